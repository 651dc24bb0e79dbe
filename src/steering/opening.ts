import { derivedFacts, type Facts, skips } from "../cluster/facts.ts";
import { runsOn } from "../cluster/matching.ts";
import { claimsOf, pinnedNode } from "../cluster/storage/claims.ts";
import { freeOn } from "../ledger/hidden.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { mountsOf } from "../ledger/needs.ts";
import { likeliestVictim, roomFreedBy, victimsFor } from "../ledger/preemption.ts";
import { fits, footprintOf, plus } from "../ledger/resources.ts";
import { podsHeldBackBy } from "../ledger/spread.ts";
import { unshared, withCompanions } from "../ledger/tally.ts";
import { OWN_TAINT } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { type Pod, workloadKeyOf } from "../objects/pod.ts";
import { inTurns } from "../plumbing/groups.ts";
import type { Context } from "../rules/rule.ts";
import type { ClusterView } from "../store/view.ts";

/** Each is weighed against every marked node. As they are placed, the next ones get their turn. */
const MOST_CONTENDERS = 128;
const MOST_OF_A_WORKLOAD = 8;

/** For this long after it has had to refuse a pod, a node does not open for one that was already waiting. */
export const REFUSAL_CLOSES_MS = 30_000;

/** Whether some pod has a lower priority than this one, or may well have. */
export function mayPreempt({ preempts, priority }: Pod, view: ClusterView): boolean {
  return (
    preempts && (priority > 0 || [...view.values("podsByNegativePriority")].some((lower) => Number(lower) < priority))
  );
}

/** Whether it may fit where a mark says that the plainest pod, which has one volume and an address, does not. */
export function isUnusual(pod: Pod, facts: Facts): boolean {
  return (pod.claims.length + pod.inlineVolumes.length > 1 || !pod.needsAddress) && mountsOf(pod, facts).length > 0;
}

/** Whether it skips a rule whose limits or markers apply to it all the same. */
function isReleased(pod: Pod): boolean {
  return pod.claims.length + pod.terms.length > 0 && (skips(pod, "companion-slots") || skips(pod, "local-disks"));
}

/** The waiting pods that a mark may be wronging, most urgent first. Namespaces take turns, and so do their workloads. */
export const contenders = derivedFacts((facts): readonly Pod[] => {
  const { view } = facts;
  const urgent = [...view.find("waitingPods", "unschedulable")].filter(
    (pod) => mayPreempt(pod, view) || isReleased(pod),
  );
  const unusual = [...view.find("waitingPods", "several")].filter((pod) => isUnusual(pod, facts));
  const pods = [...new Set([...urgent, ...unusual])].sort(
    (a, b) => b.priority - a.priority || a.createdAt - b.createdAt,
  );
  const counts = new Map<string, number>();
  const few = pods.filter((pod) => {
    const workload = workloadKeyOf(pod);
    return (counts.set(workload, (counts.get(workload) ?? 0) + 1).get(workload) ?? 0) <= MOST_OF_A_WORKLOAD;
  });
  return inTurns(few, ({ namespace }) => namespace, MOST_CONTENDERS);
});

/** Whether the scheduler would consider the node for this pod, were it not for our marks. */
export function mayGoTo(pod: Pod, node: Node, view: ClusterView): boolean {
  const isAllowed = runsOn(pod.placement, node, OWN_TAINT);
  return isAllowed && (pinnedNode(pod, claimsOf(pod, view), view) ?? node.name) === node.name;
}

/**
 * The pods that the scheduler would preempt for this one, if the pod and its companions have room on the node once
 * those are gone. There are none if it has room already. Undefined if it could not start there.
 */
export function costOfStarting(pod: Pod, ledger: Ledger, context: Context): readonly Pod[] | undefined {
  const { view } = context;
  const counted = victimsFor(pod, ledger.node, view);
  if (!counted) return undefined;
  const mounts = mountsOf(pod, context);
  const wanted = withCompanions(footprintOf(pod), unshared(mounts, ledger));
  const fitsWithout = (victims: readonly Pod[]): boolean =>
    fits(wanted, plus(freeOn(ledger, context), roomFreedBy(victims, ledger, mounts)));
  if (fitsWithout(counted)) return counted;
  // It may have to preempt for something that no ledger holds, such as a GPU. If it does not, it is refused, once.
  const isUnclear = counted.length === 0 && pod.competes && !context.refusals.knows(pod);
  const victim = isUnclear ? likeliestVictim(pod, ledger.node, view) : undefined;
  return victim && fitsWithout([victim]) ? [victim] : undefined;
}

const known = new WeakMap<Ledger, readonly Pod[]>();

/**
 * The waiting pods that no mark may keep off this node, because they could start there, if need be by preempting. One
 * that has preempted there is let in whatever came of it, or it would go on to preempt on the next node, and the next.
 * So is one whose place here would let another replica start.
 */
export function opensFor(ledger: Ledger, context: Context): readonly Pod[] {
  const { view, now } = context;
  const { node } = ledger;
  const weighed =
    known.get(ledger) ??
    contenders(context).filter(
      (pod) =>
        (pod.nominatedNode ?? node.name) === node.name &&
        mayGoTo(pod, node, view) &&
        costOfStarting(pod, ledger, context),
    );
  known.set(ledger, weighed);
  // An open node misleads the other pods. The one that it opened for has had its chance, and may never take it.
  const refusedAt = context.refusals.latestOn(node.name);
  const mayWait = (pod: Pod): boolean =>
    refusedAt < context.refusals.askedAt(pod) || refusedAt + REFUSAL_CLOSES_MS <= now;
  const headed = [...view.find("podsHeadedFor", node.name)].filter(
    (pod) => pod.opens || context.hasPreempted(pod, node.name),
  );
  return [...new Set([...headed, ...[...weighed, ...podsHeldBackBy(node, context)].filter(mayWait)])];
}
