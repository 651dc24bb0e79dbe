import { driversOf, type InstalledDriver } from "../cluster/drivers/installed.ts";
import { type Facts, skips } from "../cluster/facts.ts";
import { claimsOf, likelyVolumes, type ResolvedClaim } from "../cluster/storage/claims.ts";
import { NO_LABELS, NONE } from "../objects/fields.ts";
import type { Node } from "../objects/node.ts";
import type { InlineVolume, Pod } from "../objects/pod.ts";
import type { Volume } from "../objects/storage.ts";
import { type ClusterView, derived } from "../store/view.ts";
import {
  asCompanion,
  cacheOf,
  groupOf,
  installedFootprint,
  isSureCompanion,
  selectedAs,
  sharedAcross,
  shareKey,
} from "./companions.ts";
import { type Footprint, fits, footprintOf } from "./resources.ts";
import { type Mount, type Need, withCompanions } from "./tally.ts";

type Source = Pick<Volume, "name" | "handle" | "driver" | "attributes">;

/** The volume that a claim has, or one like the volume that it will get. */
function sourceOf(
  { key, className, volume, bound, ask }: ResolvedClaim,
  likely: Volume | undefined,
  view: ClusterView,
): Source | undefined {
  if (bound || className === undefined) return volume;
  const storageClass = view.get("StorageClass", className);
  // Provisioners turn down a claim that has a selector.
  if (!likely && ask?.selector) return undefined;
  return {
    // No companion can show a volume that is not chosen yet, so the claim stands in for it.
    name: key ?? "",
    handle: key,
    driver: likely ? likely.driver : storageClass?.provisioner,
    attributes: likely?.attributes ?? storageClass?.parameters ?? NO_LABELS,
  };
}

function needsRoom(driver: InstalledDriver, pod: Pod, source: Source, view: ClusterView): boolean {
  const { startsCompanions, onlyWith, sidecarLabel, serverlessLabel, headroom } = driver;
  if (!startsCompanions) return false;
  for (const key in onlyWith) if (source.attributes[key] !== onlyWith[key]) return false;
  for (const label of [sidecarLabel, serverlessLabel]) {
    if (label && view.get("Namespace", pod.namespace)?.labels[label] === "true") return false;
  }
  // The driver's own placeholder makes the room, and the ledger counts that like any other pod.
  return !headroom || !(pod.gates.includes(headroom.gate) || pod.labels[headroom.label]);
}

function mountOf(pod: Pod, source: Source, claim: ResolvedClaim | undefined, facts: Facts): Mount | undefined {
  const driver = driversOf(facts).find(({ name }) => name === source.driver);
  if (!driver || !needsRoom(driver, pod, source, facts.view)) return undefined;
  const attributes = driver.readsClaimAnnotations ? { ...source.attributes, ...claim?.annotations } : source.attributes;
  const selected = claim && driver.patches?.length ? selectedAs(claim, facts.view) : undefined;
  const companion = installedFootprint(driver, attributes, selected);
  const across = sharedAcross(driver, source, claim, facts.view);
  if (across !== undefined) {
    // Volumes that ask for different mount pods do not share one.
    const key = [driver.name, across, companion.cpu, companion.memory, companion.addresses].join(":");
    return { driver: driver.name, group: groupOf(driver, { name: across, handle: across }), key, companion };
  }
  return {
    driver: driver.name,
    group: groupOf(driver, source),
    key: claim?.key && !claim.ephemeral ? shareKey(driver, claim.key, attributes, pod) : undefined,
    companion,
    cache: cacheOf(driver, attributes),
  };
}

/** The volumes of a pod that take a companion. */
export function mountsOf(pod: Pod, facts: Facts, resolved?: readonly ResolvedClaim[]): readonly Mount[] {
  if (pod.claims.length + pod.inlineVolumes.length === 0 || skips(pod, "companion-slots")) return NONE;
  const mounts: Mount[] = [];
  const claims = resolved ?? claimsOf(pod, facts.view);
  const likely = likelyVolumes(claims, facts.view);
  for (const claim of claims) {
    const source = sourceOf(claim, likely.get(claim), facts.view);
    const mount = source && mountOf(pod, source, claim, facts);
    if (mount) mounts.push(mount);
  }
  for (const { driver, attributes } of pod.inlineVolumes) {
    const mount = mountOf(pod, { name: "", handle: undefined, driver, attributes }, undefined, facts);
    if (mount) mounts.push({ ...mount, inline: true });
  }
  if (mounts.length < 2) return mounts;
  // Several of its volumes may share one companion.
  const seen = new Set<string>();
  return mounts.filter(({ key }) => key === undefined || (!seen.has(key) && seen.add(key)));
}

function stageOf({ deleting, phase }: Pod): Need["stage"] {
  if (deleting) return "leaving";
  return phase === "Pending" ? "starting" : "running";
}

export function needOf(pod: Pod, facts: Facts, claims?: readonly ResolvedClaim[]): Need {
  return {
    uid: identityOf(pod),
    createdAt: pod.createdAt,
    footprint: footprintOf(pod),
    stage: stageOf(pod),
    placed: true,
    mounts: mountsOf(pod, facts, claims),
    serves: asCompanion(driversOf(facts), pod),
  };
}

/** Pods in hand-written files have no uid. */
export function identityOf(pod: Pod): string {
  return pod.uid || `${pod.namespace}/${pod.name}`;
}

/** Whether a pod surely neither needs a companion nor is one. Quicker than `needOf`, and true of most pods. */
export function isPlain({ claims, inlineVolumes, labels }: Pod): boolean {
  return claims.length === 0 && inlineVolumes.length === 0 && labels === NO_LABELS;
}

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
