import { driversOf } from "../cluster/drivers/installed.ts";
import type { Facts } from "../cluster/facts.ts";
import { claimsOf } from "../cluster/storage/claims.ts";
import type { Node } from "../objects/node.ts";
import type { InlineVolume, Pod } from "../objects/pod.ts";
import { derived } from "../store/derived.ts";
import { isSureCompanion } from "./companions.ts";
import { needOf } from "./needs.ts";
import type { Footprint } from "./resources.ts";
import { fits } from "./resources.ts";
import type { Need } from "./tally.ts";
import { withCompanions } from "./tally.ts";

/** How long room is kept for anything that has not come. By then it is blocked by something else. */
export const KEPT_MS = 5 * 60_000;

export function deadlineAfter(since: number): number {
  // Objects in files may have no age.
  return since === 0 ? Number.POSITIVE_INFINITY : since + KEPT_MS;
}

const latestPodTime = derived((view) =>
  [...view.list("Pod")].reduce((latest, { createdAt, boundAt }) => Math.max(latest, createdAt, boundAt), 0),
);

/** The time by which a pod's deadline is judged. In files it stands still, at the latest that they show. */
export function timeOfPods({ view, now }: Facts & { readonly now: number }): number {
  return view.source === "files" ? Math.min(now, latestPodTime(view)) : now;
}

/** The inline volumes for which a companion can come. Anyone can write one, for any driver, installed or not. */
function believedInline({ inlineVolumes }: Pod, node: Node, facts: Facts): readonly InlineVolume[] {
  const { view } = facts;
  return inlineVolumes.filter(({ driver }, position) => {
    const declared = view.get("CSIDriver", driver);
    if (declared) return declared.mountsInline;
    // Without its CSIDriver to go by, one volume of a driver that is seen to run.
    const runs =
      view.get("CSINode", node.name)?.drivers.includes(driver) ||
      driversOf(facts).some((each) => each.name === driver && each.daemonSeen);
    return position === 0 && runs;
  });
}

/** What a pod takes on its node, as far as other pods must believe it. A claim that is not bound mounts nothing. */
export function believedNeed(pod: Pod, node: Node, facts: Facts): Need {
  const claims = claimsOf(pod, facts.view).filter(({ bound }) => bound || !pod.nodeName);
  const believed = pod.inlineVolumes.length > 0 ? { ...pod, inlineVolumes: believedInline(pod, node, facts) } : pod;
  return needOf(believed, facts, claims);
}

/**
 * Until when room is kept for a pod's companions, or for a companion that waits. None is kept for what could not fit
 * even into `room`, which is the node's without its workloads.
 */
export function keptUntil(need: Need, pod: Pod | undefined, room: Footprint, facts: Facts): number {
  if (need.placed && (need.stage !== "starting" || need.mounts.length === 0)) return Number.POSITIVE_INFINITY;
  if (!fits(withCompanions(need.footprint, need.mounts), room)) return 0;
  if (!need.placed && pod) {
    return pod.gates.length === 0 && isSureCompanion(driversOf(facts), pod) ? deadlineAfter(pod.createdAt) : 0;
  }
  // A binding that the cache does not show yet has the deadline of its reservation.
  return pod?.nodeName ? deadlineAfter(pod.boundAt || pod.createdAt) : Number.POSITIVE_INFINITY;
}
