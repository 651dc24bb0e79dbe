import { advice } from "../../cluster/finding.ts";
import { runsOn } from "../../cluster/matching.ts";
import { claimsOf, pinnedNode } from "../../cluster/storage/claims.ts";
import { type Demand, demandsIn } from "../../cluster/storage/classes.ts";
import { type Storage, type Supply, storageOf, supplyFor } from "../../ledger/storage.ts";
import { ALL_KINDS } from "../../objects/kinds.ts";
import { SELECTED_NODE } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import { isWaiting, type Pod } from "../../objects/pod.ts";
import { counted, quote } from "../../plumbing/text.ts";
import { derived } from "../../store/view.ts";
import type { Cause, Context, Explanation } from "../rule.ts";
import { describeDemand, factsOfDemand } from "./wording.ts";

/** The nodes that a pod may run on, none of which has the space. */
interface Shortage {
  readonly nodes: number;
  readonly best: { readonly node: Node; readonly supply: Supply };
}

/** Replicas ask the same, and each answer costs a pass over the nodes. Any change to the cluster starts afresh. */
const remembered = derived((view) => {
  for (const kind of ALL_KINDS) view.revision(kind);
  return { storage: new Map<Node, Storage>(), answers: new Map<string, Shortage | undefined>() };
});

function shortageAmong(nodes: readonly Node[], demand: Demand, of: (node: Node) => Storage): Shortage | undefined {
  const most = ({ largest, disks }: Supply): number => Math.max(largest, disks.at(-1) ?? 0);
  let best: Shortage["best"] | undefined;
  for (const node of nodes) {
    const storage = of(node);
    const supply = supplyFor(demand.store, storage);
    // A new node may publish its capacity at any moment.
    if (supply ? supply.holds(demand.sizes) : !demand.store.isStatic) return undefined;
    if (supply && (!best || most(supply) > most(best.supply))) best = { node, supply };
  }
  return best && { nodes: nodes.length, best };
}

function shortageFor(pod: Pod, demand: Demand, tied: Node | undefined, context: Context): Shortage | undefined {
  if (tied) return shortageAmong([tied], demand, (node) => storageOf(node, context, pod));
  const { storage, answers } = remembered(context.view);
  const question = JSON.stringify([demand, pod.placement]);
  if (!answers.has(question)) {
    const nodes = [...context.view.list("Node")].filter((node) => runsOn(pod.placement, node));
    for (const node of nodes) if (!storage.has(node)) storage.set(node, storageOf(node, context));
    answers.set(
      question,
      shortageAmong(nodes, demand, (node) => storage.get(node) as Storage),
    );
  }
  return answers.get(question);
}

function fixFor(pod: Pod, tied: Node | undefined): string {
  if (tied) return `It can run only on ${quote(tied.name)}: free space there, or delete its claims and the pod.`;
  return pod.terms.length > 0
    ? "Add a node with that much, or free some. Check that a NodePool can launch such a node."
    : "Add a node with that much, or free some. Karpenter does not count local storage, and launches none for this pod.";
}

/** Why a waiting pod's claims are too large for what is left, of static classes or of the others. */
export function explainShortage(pod: Pod, context: Context, isStatic: boolean): Explanation | undefined {
  const { view } = context;
  if (!isWaiting(pod) || pod.gates.length > 0) return undefined;
  const claims = claimsOf(pod, view);
  const unbound = claims.filter(({ bound }) => !bound);
  const selected = unbound.map(({ annotations }) => annotations?.[SELECTED_NODE]).find(Boolean);
  const tied = view.get("Node", pinnedNode(pod, claims, view) ?? selected ?? "");
  for (const demand of demandsIn(unbound, view)) {
    const shortage = demand.store.isStatic === isStatic && shortageFor(pod, demand, tied, context);
    if (!shortage) continue;
    const { node, supply } = shortage.best;
    const where =
      shortage.nodes === 1
        ? `The one node that it may run on, ${quote(node.name)}, has`
        : `Of the ${counted(shortage.nodes, "node")} that it may run on, ${quote(node.name)} has the most:`;
    const freeBytes = isStatic ? (supply.disks.at(-1) ?? 0) : supply.free;
    return {
      message: `It needs ${describeDemand(demand)}. ${where} ${supply.describe()}.`,
      facts: { ...factsOfDemand(demand), node: node.name, freeBytes },
      fixes: advice(fixFor(pod, tied)),
    };
  }
  return undefined;
}

export const noLocalStorage: Cause = {
  code: "no-local-storage",
  title: "Local storage is used up",
  ofUnplacedPod: (pod, context) => explainShortage(pod, context, false),
};
