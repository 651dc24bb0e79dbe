import { hasClusterAutoscaler } from "../cluster/autoscalers.ts";
import { runsOn } from "../cluster/matching.ts";
import { OWN_TAINT } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { type Pod, workloadKeyOf } from "../objects/pod.ts";
import { groupsBy, inTurns } from "../plumbing/groups.ts";
import { derived } from "../store/view.ts";
import { freeOn } from "./hidden.ts";
import { ledgerOf } from "./ledger.ts";
import { KEPT_MS, mountsOf } from "./needs.ts";
import type { Moment } from "./reservations.ts";
import { fits, footprintOf } from "./resources.ts";
import { unshared, withCompanions } from "./tally.ts";

/**
 * A required topology spread counts a zone without room as a zone without replicas, and so holds replicas back from the
 * other zones too. If no node comes, one replica has to take the place where it cannot start, so that the next can run.
 */

/** By then an autoscaler that is going to launch a node has begun. */
const PATIENCE_MS = 60_000;
const MOST_WORKLOADS = 8;
const MOST_NODES = 128;
export const SPREAD_RECHECK_MS = 10_000;

/** The waiting replicas of each workload that has a required spread and more than one of them, oldest first. */
export const spreadReplicas = derived((view): readonly (readonly Pod[])[] => {
  const pods = [...view.find("waitingPods", "spread")].sort((a, b) => a.createdAt - b.createdAt);
  const several = [...groupsBy(pods, workloadKeyOf).values()].filter(({ length }) => length > 1);
  return inTurns(several, ([{ namespace }]) => namespace, MOST_WORKLOADS);
});

function isOverdue({ createdAt }: Pod, moment: Moment): boolean {
  const mayGetNode =
    hasClusterAutoscaler(moment) || [...moment.view.list("NodeClaim")].some((claim) => claim.createdAt >= createdAt);
  return moment.now >= createdAt + (mayGetNode ? KEPT_MS : PATIENCE_MS);
}

/** The nodes on which the pod could start but for its spread. None where there are too many to weigh. */
function placesFor(pod: Pod, moment: Moment): readonly Node[] {
  const nodes = [...moment.view.list("Node")].filter((node) => runsOn(pod.placement, node, OWN_TAINT));
  if (nodes.length > MOST_NODES || !isOverdue(pod, moment)) return [];
  return nodes.filter((node) => {
    const ledger = ledgerOf(node, moment);
    return fits(withCompanions(footprintOf(pod), unshared(mountsOf(pod, moment), ledger)), freeOn(ledger, moment));
  });
}

const weighed = new WeakMap<Pod, { readonly until: number; readonly places: readonly Node[] }>();

/** The pods whose spread waits for a replica on this node or one like it, while there is room elsewhere. */
export function podsHeldBackBy(node: Node, moment: Moment): Pod[] {
  return spreadReplicas(moment.view).flatMap((replicas) => {
    const [pod] = replicas;
    if (!pod || moment.now < pod.createdAt + PATIENCE_MS || !runsOn(pod.placement, node, OWN_TAINT)) return [];
    if (!(moment.now < (weighed.get(pod)?.until ?? 0)))
      weighed.set(pod, { until: moment.now + SPREAD_RECHECK_MS, places: placesFor(pod, moment) });
    const places = weighed.get(pod)?.places ?? [];
    const isOnlyElsewhere = (key: string): boolean => places.every(({ labels }) => labels[key] !== node.labels[key]);
    return places.length > 0 && pod.spreadKeys.some(isOnlyElsewhere) ? replicas.slice(0, MOST_WORKLOADS) : [];
  });
}
