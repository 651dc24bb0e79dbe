import type { Facts } from "../../cluster/facts.ts";
import { advice } from "../../cluster/finding.ts";
import { runsOn } from "../../cluster/matching.ts";
import { claimsOf, pinnedNode, volumesOn } from "../../cluster/storage/claims.ts";
import { freeDisks, localClasses } from "../../cluster/storage/classes.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { isWaiting } from "../../objects/pod.ts";
import { counted } from "../../plumbing/text.ts";
import { derived } from "../../store/view.ts";
import type { Cause, Explanation } from "../rule.ts";
import { explainShortage } from "./no-space.ts";

/** The disks of one class. */
interface Disks {
  disks: number;
  taken: number;
  /** The nodes that have a free disk, and how many. */
  readonly free: Map<Node, number>;
  /** Whether a need can be met. Replicas ask the same, and each answer may cost a pass over the nodes. */
  readonly answers: Map<string, boolean>;
}

const disksByClass = derived((view): ReadonlyMap<string, Disks> => {
  const byClass = new Map<string, Disks>();
  for (const localClass of localClasses(view).values()) {
    const supply: Disks = { disks: 0, taken: 0, free: new Map(), answers: new Map() };
    for (const node of view.list("Node")) {
      const volumes = volumesOn(node, view).filter(({ storageClass }) => storageClass === localClass.name);
      const free = freeDisks(localClass, volumes);
      const disks = freeDisks(localClass, []) || volumes.length;
      supply.disks += disks;
      supply.taken += Math.min(disks, disks - free);
      if (free > 0) supply.free.set(node, free);
    }
    byClass.set(localClass.name, supply);
  }
  return byClass;
});

function canMeet({ free, answers }: Disks, count: number, { placement }: Pod, pinned: Node | undefined): boolean {
  const suits = (node: Node): boolean => (free.get(node) ?? 0) >= count && runsOn(placement, node);
  if (pinned) return (free.get(pinned) ?? 0) >= count;
  const need = JSON.stringify([count, placement]);
  const answer = answers.get(need) ?? [...free.keys()].some(suits);
  answers.set(need, answer);
  return answer;
}

function describe({ disks, taken }: Disks, count: number, className: string): string {
  const needs = `It needs ${counted(count, "free disk")} of StorageClass ${JSON.stringify(className)}`;
  if (disks === 0) return `${needs}, and no node has a disk of that class.`;
  if (taken === disks) return `${needs}, and none is free (${taken} of ${disks} taken).`;
  return `${needs}, and no node that it may run on has as many (${taken} of ${disks} taken in the cluster).`;
}

function fixFor(pod: Pod, { disks }: Disks, pinned: Node | undefined): string {
  if (pinned) return `It can run only on ${JSON.stringify(pinned.name)}: add or free a disk there.`;
  if (disks === 0) return "Add a node with such a disk, and check that the class's provisioner runs on it.";
  return pod.terms.length > 0
    ? "Add a node with such a disk, or free one. Check that a NodePool can launch such a node."
    : "Add a node with such a disk, or free one. Karpenter does not count disks, and launches none for this pod.";
}

/** Why a waiting pod cannot get the local disks that its unbound claims ask for, if it cannot. */
function explain(pod: Pod, { view }: Facts): Explanation | undefined {
  if (!isWaiting(pod) || pod.gates.length > 0) return undefined;
  const claims = claimsOf(pod, view);
  const wanted = claims.flatMap(({ bound, className }) => (className && !bound ? className : []));
  const pinned = view.get("Node", pinnedNode(pod, claims, view) ?? "");
  for (const className of new Set(wanted)) {
    const supply = disksByClass(view).get(className);
    const count = wanted.filter((name) => name === className).length;
    if (supply && !canMeet(supply, count, pod, pinned)) {
      return {
        message: describe(supply, count, className),
        facts: { storageClass: className, needed: count, disks: supply.disks, taken: supply.taken },
        fixes: advice(fixFor(pod, supply, pinned)),
      };
    }
  }
  return undefined;
}

export const noFreeDisk: Cause = {
  code: "no-free-disk",
  title: "No free local disk",
  ofUnplacedPod: (pod, context) => explain(pod, context) ?? explainShortage(pod, context, true),
};
