import { NONE } from "../objects/fields.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import type { ClusterView } from "../store/view.ts";
import type { Ledger } from "./ledger.ts";
import { identityOf } from "./needs.ts";
import { capacityOf, type Footprint, fits, footprintOf, plus, totalOf } from "./resources.ts";
import { type Mount, withCompanions } from "./tally.ts";

/** The order in which the scheduler spares pods. */
function byImportance(a: Pod, b: Pod): number {
  return b.priority - a.priority || (a.boundAt || a.createdAt) - (b.boundAt || b.createdAt);
}

/**
 * The pods that the scheduler would preempt to place this one on the node: none if it sees room there, and undefined if
 * preempting would not make any. It takes all pods of a lower priority away, and puts back as many as it can.
 */
export function victimsFor(pod: Pod, node: Node, view: ClusterView): readonly Pod[] | undefined {
  const others = [...view.find("podsByNode", node.name)].filter(({ nodeName }) => nodeName);
  const wanted = { ...footprintOf(pod), addresses: 0 };
  const lower = pod.preempts ? others.filter(({ priority }) => priority < pod.priority).sort(byImportance) : [];
  let free = plus(plus(capacityOf(node.allocatable), totalOf(others), -1), totalOf(lower));
  if (!fits(wanted, free)) return undefined;
  return lower.filter((other) => {
    const left = plus(free, footprintOf(other), -1);
    if (fits(wanted, left)) free = left;
    return free !== left;
  });
}

/** The pod that the scheduler would preempt first, were it to lack something that we do not count. */
export function likeliestVictim(pod: Pod, node: Node, view: ClusterView): Pod | undefined {
  const lower = [...view.find("podsByNode", node.name)].filter(
    (other) => other.nodeName && other.priority < pod.priority,
  );
  return pod.preempts ? lower.sort(byImportance).at(-1) : undefined;
}

/** What these pods give back when they go: their own room, and that of the companions which nobody else uses. */
export function roomFreedBy(victims: readonly Pod[], { needs }: Ledger, stillUsed: readonly Mount[]): Footprint {
  const going = new Set(victims.map(identityOf));
  const kept = [...stillUsed, ...needs.flatMap(({ uid, mounts }) => (going.has(uid) ? NONE : mounts))];
  const counted = new Set(kept.map(({ key }) => key));
  const ending = needs
    .flatMap(({ uid, mounts }) => (going.has(uid) ? mounts : NONE))
    .filter(({ key }) => key === undefined || (!counted.has(key) && counted.add(key)));
  return withCompanions(totalOf(victims), ending);
}
