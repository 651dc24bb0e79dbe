import { hasClusterAutoscaler } from "../../cluster/autoscalers.ts";
import { advice, type Fix } from "../../cluster/finding.ts";
import { runsOn } from "../../cluster/matching.ts";
import { claimsOf, pinnedNode, type ResolvedClaim, volumesOn } from "../../cluster/storage/claims.ts";
import { type Demand, demandsIn, freeDisks, localClasses } from "../../cluster/storage/classes.ts";
import { cameAfter } from "../../ledger/hidden.ts";
import { isTooLarge, type Storage, type Supply, storageOf, sumOf, supplyFor } from "../../ledger/storage.ts";
import { INSTANCE_TYPE, NODE_POOL, type Placement, SELECTED_NODE } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { formatSize } from "../../objects/quantity.ts";
import { groupsBy } from "../../plumbing/groups.ts";
import { counted, quote, shellWord } from "../../plumbing/text.ts";
import { describeDemand, factsOfDemand, LARGER_DISKS, sizingOf } from "../../rules/local-disks/too-large.ts";
import { type LostDisk, lostDiskOf } from "../../rules/lost-disks/rule.ts";
import type { Explanation } from "../../rules/rule.ts";
import { type Cause, nodesOf, once, type Scene } from "../cause.ts";

/** A StatefulSet makes a missing claim for a pod that waits, and so does the controller of ephemeral volumes. */
function afterwards(pod: Pod, lost: readonly LostDisk[]): Fix[] {
  const isEphemeral = ({ claim }: LostDisk): boolean =>
    pod.claims.some(({ name, template }) => template && name === claim.name);
  if (pod.owner?.kind === "StatefulSet" || lost.every(isEphemeral)) return [];
  const text = "No StatefulSet owns the pod. Unless its operator does, make the claim again; and delete the pod too:";
  return [{ text, command: `kubectl delete pod -n ${shellWord(pod.namespace)} ${shellWord(pod.name)}` }];
}

export const lostDisk: Cause = {
  code: "lost-disk",
  title: "Disk lost with its node",
  rule: "lost-disks",
  reason: "DiskLost",
  isFinal: true,
  ofUnplacedPod(pod, { view }) {
    const lost = claimsOf(pod, view).flatMap(({ volume }) => lostDiskOf(volume, view) ?? []);
    if (lost.length === 0) return undefined;
    return {
      message: lost.map(({ message }) => message).join(" "),
      facts: { claims: lost.map(({ claim }) => claim.name) },
      fixes: [...lost.flatMap(({ fixes }) => fixes), ...afterwards(pod, lost)],
    };
  },
};

function launchedInVain(pod: Pod, demands: readonly Demand[], scene: Scene): Explanation | undefined {
  for (const node of scene.view.list("Node")) {
    if (!cameAfter(pod, node, scene) || !(NODE_POOL in node.labels || hasClusterAutoscaler(scene))) continue;
    const storage = storageOf(node, scene);
    const demand = demands.find((each) => isTooLarge(each, storage));
    const supply = demand && supplyFor(demand.store, storage);
    if (!demand || !supply) continue;
    const { disks, free, largest } = supply.whenEmpty;
    const [bytes, most] = [Math.max(free, sumOf(disks)), Math.max(largest, ...disks)];
    const type = node.labels[INSTANCE_TYPE];
    return {
      message:
        `The pod needs ${describeDemand(demand)}. The new node ${quote(node.name)}${type ? ` (${type})` : ""} has ` +
        `${formatSize(Number.isFinite(bytes) ? bytes : most)} in all${most < bytes ? `, and at most ${formatSize(most)} in one volume` : ""}. No other is launched.`,
      facts: { ...factsOfDemand(demand), node: node.name, instanceType: type },
      fixes: advice(LARGER_DISKS),
    };
  }
  return undefined;
}

export const claimTooLarge: Cause = {
  code: "claim-too-large",
  title: "No node can hold the claim",
  rule: "local-disks",
  reason: "ClaimTooLarge",
  ofUnplacedPod(pod, scene) {
    const { unbound, pinned } = claimsToBind(pod, scene);
    const demands = demandsIn(unbound, scene.view);
    if (demands.length === 0 || pinned) return undefined;
    const { findings, isHopeless } = sizingOf(pod, demands, scene);
    return launchedInVain(pod, demands, scene) ?? (isHopeless ? findings[0] : undefined);
  },
};

/** With the node that the pod's spec or its other claims tie it to. */
function claimsToBind(pod: Pod, { view }: Scene): { unbound: ResolvedClaim[]; pinned: string | undefined } {
  const claims = claimsOf(pod, view);
  return { unbound: claims.filter(({ bound }) => !bound), pinned: pinnedNode(pod, claims, view) };
}

/** The disks of one class. */
interface Disks {
  disks: number;
  taken: number;
  /** The nodes that have a free disk, and how many. */
  readonly free: Map<Node, number>;
}

const disksOf = once((className: string, { view }: Scene): Disks | undefined => {
  const localClass = localClasses(view).get(className);
  if (!localClass) return undefined;
  const supply: Disks = { disks: 0, taken: 0, free: new Map() };
  for (const node of view.list("Node")) {
    const volumes = volumesOn(node, view).filter(({ storageClass }) => storageClass === className);
    const free = freeDisks(localClass, volumes);
    const disks = freeDisks(localClass, []) || volumes.length;
    supply.disks += disks;
    supply.taken += Math.min(disks, disks - free);
    if (free > 0) supply.free.set(node, free);
  }
  return supply;
});

/** Replicas ask the same, and each answer costs a pass over the nodes. */
const mostFreeDisks = once((className: string, placement: Placement, scene: Scene): number =>
  [...(disksOf(className, scene)?.free ?? [])].reduce(
    (most, [node, free]) => (free > most && runsOn(placement, node) ? free : most),
    0,
  ),
);

function describe({ disks, taken }: Disks, count: number, className: string): string {
  const needs = `It needs ${counted(count, "free disk")} of StorageClass ${JSON.stringify(className)}`;
  if (disks === 0) return `${needs}, and no node has a disk of that class.`;
  if (taken === disks) return `${needs}, and none is free (${taken} of ${disks} taken).`;
  return `${needs}, and no node that it may run on has as many (${taken} of ${disks} taken in the cluster).`;
}

/** A pod with a term is kept off the nodes that lack it, so Karpenter sees that it needs another. */
function toAddNode({ terms }: Pod, having: string, uncounted: string): string {
  return terms.length > 0
    ? `Add a node with ${having}. Check that a NodePool can launch such a node.`
    : `Add a node with ${having}. Karpenter does not count ${uncounted}, and launches none for this pod.`;
}

function fixFor(pod: Pod, { disks }: Disks, pinned: Node | undefined): string {
  if (pinned) return `It can run only on ${quote(pinned.name)}: add or free a disk there.`;
  if (disks === 0) return "Add a node with such a disk, and check that the class's provisioner runs on it.";
  return toAddNode(pod, "such a disk, or free one", "disks");
}

export const noFreeDisk: Cause = {
  code: "no-free-disk",
  title: "No free local disk",
  rule: "local-disks",
  ofUnplacedPod(pod, scene) {
    const { unbound, pinned } = claimsToBind(pod, scene);
    const node = scene.view.get("Node", pinned ?? "");
    for (const [className, { length: count }] of groupsBy(unbound, ({ className = "" }) => className)) {
      const supply = disksOf(className, scene);
      if (!supply || count <= (node ? (supply.free.get(node) ?? 0) : mostFreeDisks(className, pod.placement, scene)))
        continue;
      return {
        message: describe(supply, count, className),
        facts: { storageClass: className, needed: count, disks: supply.disks, taken: supply.taken },
        fixes: advice(fixFor(pod, supply, node)),
      };
    }
    return explainShortage(pod, scene, true);
  },
};

/** The nodes that a pod may run on, none of which has the space, and the one that has the most. */
interface Shortage {
  readonly nodes: number;
  readonly node: Node;
  readonly supply: Supply;
}

function shortageAmong(nodes: readonly Node[], demand: Demand, of: (node: Node) => Storage): Shortage | undefined {
  const most = ({ largest, disks }: Supply): number => Math.max(largest, disks.at(-1) ?? 0);
  let best: Shortage | undefined;
  for (const node of nodes) {
    const storage = of(node);
    const supply = supplyFor(demand.store, storage);
    // A new node may publish its capacity at any moment.
    if (supply ? supply.holds(demand.sizes) : !demand.store.isStatic) return undefined;
    if (supply && (!best || most(supply) > most(best.supply))) best = { nodes: nodes.length, node, supply };
  }
  return best;
}

const shortageEverywhere = once((demand: Demand, placement: Placement, scene: Scene) => {
  const nodes = nodesOf(scene).filter((node) => runsOn(placement, node));
  return shortageAmong(nodes, demand, (node) => scene.engine.ledgerOf(node).storage);
});

/** Why a waiting pod's claims are too large for what is left, of static classes or of the others. */
function explainShortage(pod: Pod, scene: Scene, isStatic: boolean): Explanation | undefined {
  const { unbound, pinned } = claimsToBind(pod, scene);
  const selected = unbound.map(({ annotations }) => annotations?.[SELECTED_NODE]).find(Boolean);
  const tied = scene.view.get("Node", pinned ?? selected ?? "");
  for (const demand of demandsIn(unbound, scene.view).filter(({ store }) => store.isStatic === isStatic)) {
    const shortage = tied
      ? shortageAmong([tied], demand, (node) => storageOf(node, scene, pod))
      : shortageEverywhere(demand, pod.placement, scene);
    if (!shortage) continue;
    const { nodes, node, supply } = shortage;
    const where =
      nodes === 1
        ? `The one node that it may run on, ${quote(node.name)}, has`
        : `Of the ${counted(nodes, "node")} that it may run on, ${quote(node.name)} has the most:`;
    const there = tied && `It can run only on ${quote(tied.name)}: free space there, or delete its claims and the pod.`;
    const freeBytes = isStatic ? (supply.disks.at(-1) ?? 0) : supply.free;
    return {
      message: `It needs ${describeDemand(demand)}. ${where} ${supply.describe()}.`,
      facts: { ...factsOfDemand(demand), node: node.name, freeBytes },
      fixes: advice(there ?? toAddNode(pod, "that much, or free some", "local storage")),
    };
  }
  return undefined;
}

export const noLocalStorage: Cause = {
  code: "no-local-storage",
  title: "Local storage is used up",
  rule: "local-disks",
  ofUnplacedPod: (pod, scene) => explainShortage(pod, scene, false),
};
