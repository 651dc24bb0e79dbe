import { copiesLimits } from "../cluster/autoscalers.ts";
import { isDueOn } from "../cluster/daemons.ts";
import { driversOf, type InstalledDriver } from "../cluster/drivers/installed.ts";
import { derivedFacts, type Facts } from "../cluster/facts.ts";
import { claimsOf } from "../cluster/storage/claims.ts";
import type { Demand } from "../cluster/storage/classes.ts";
import type { Engine } from "../engine/engine.ts";
import { modeOn } from "../engine/modes.ts";
import { asCompanion, installedFootprint } from "../ledger/companions.ts";
import { cachesOf, type HiddenNeed, storageNeeds } from "../ledger/hidden.ts";
import { mountsOf } from "../ledger/needs.ts";
import type { Moment } from "../ledger/reservations.ts";
import { type Footprint, footprint, RESOURCE_NAMES, RESOURCES, type Resource } from "../ledger/resources.ts";
import type { Mount } from "../ledger/tally.ts";
import { NONE } from "../objects/fields.ts";
import { MARKER } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { digest } from "../plumbing/digest.ts";
import { inTurns } from "../plumbing/groups.ts";
import type { Marks, Rule } from "../rules/rule.ts";
import { claimKeysOf } from "../store/indexes.ts";
import { type ClusterView, first, summary } from "../store/view.ts";

const showsLimits = summary((view) => first(view.values("limitedNodesByDriver")) !== undefined);

/** What else fits beside such a companion depends on each pod's own requests, which no count of volumes can follow. */
function hasRequests(companion: Footprint): boolean {
  return RESOURCE_NAMES.some((resource) => RESOURCES[resource].requested && companion[resource] > 0);
}

/** A limit applies to every pod with one of the driver's claims, so each volume must bring one companion to a node. */
function hasOneForEachVolume(driver: InstalledDriver): boolean {
  const { startsCompanions, onlyWith, sidecarLabel, serverlessLabel, sharesByClass, sharesByFileSystem } = driver;
  const hasExceptions = onlyWith || sidecarLabel || serverlessLabel || sharesByClass || sharesByFileSystem;
  return startsCompanions && !hasExceptions && driver.sharing !== "never";
}

/** The drivers whose volumes get limits. Where no server has asked the API server, the limits that stand are the answer. */
export const limitedDrivers = derivedFacts((facts): readonly InstalledDriver[] => {
  if (!(facts.config.volumeLimits ?? showsLimits(facts.view))) return NONE;
  return driversOf(facts).filter((each) => hasOneForEachVolume(each) && !hasRequests(installedFootprint(each, {})));
});

/** Whether one driver's limit says exactly where these mounts fit, as long as each volume has one companion. */
export function isCounted(mounts: readonly Mount[], facts: Facts): boolean {
  const driver = limitedDrivers(facts).find(({ name }) => name === mounts[0]?.driver);
  return mounts.every((mount) => mount.driver === driver?.name && !mount.inline && !hasRequests(mount.companion));
}

/** After an upgrade of a driver all its companions are retired, so a few nodes speak for the rest. */
const MOST_NODES_ASKED = 16;

/**
 * Whether some node has one of the pod's volumes, or will, and no companion that the pod could share. A volume that is
 * on a node already passes any limit.
 */
function needsSecondCompanion(pod: Pod, mounts: readonly Mount[], facts: Facts): boolean {
  const { view } = facts;
  const identities = new Map<string, Pod>();
  const nodes = new Set<string>();
  for (const claim of claimKeysOf(pod)) {
    for (const other of view.find("podsByClaim", claim)) {
      if (other.fsGroup !== pod.fsGroup || other.serviceAccount !== pod.serviceAccount)
        identities.set(`${claim} ${other.fsGroup} ${other.serviceAccount}`, other);
      if (other.nodeName && nodes.size < MOST_NODES_ASKED) nodes.add(other.nodeName);
      if (identities.size > MOST_NODES_ASKED) return true;
    }
  }
  const isOtherwise = ({ group, key }: Mount): boolean => mounts.some((own) => own.group === group && own.key !== key);
  const isRetired = (other: Pod): boolean => {
    const serves = asCompanion(driversOf(facts), other);
    return serves?.state === "retired" && mounts.some(({ group }) => group === serves.group);
  };
  return (
    [...identities.values()].some((other) => mountsOf(other, facts).some(isOtherwise)) ||
    [...nodes].some((node) => [...view.find("podsByNode", node)].some(isRetired))
  );
}

/** Whether limits steer a pod's companions, so that it needs no term. Nothing that another namespace does changes this. */
export function limitsSteer(pod: Pod, mounts: readonly Mount[], facts: Facts): boolean {
  return isCounted(mounts, facts) && !copiesLimits(facts) && !needsSecondCompanion(pod, mounts, facts);
}

/** The label of a pod that is about to take a node's only disk of a class. */
export const TAKES_DISK = "slotkeeper.io/disk.";

/** A label's name may have 63 characters, and a class's 253. */
export function labelName(className: string, longest = 48): string {
  return className.length <= longest ? className : `${className.slice(0, longest - 17)}-${digest(className)}`;
}

/** What a marker's silence about a resource means: one for each pod, or where pods choose, none. */
function implied(resource: Resource, pods: number): number {
  return RESOURCES[resource].requested ? 0 : pods;
}

function roomMarker(room: Footprint): string {
  const parts = RESOURCE_NAMES.flatMap((resource) => {
    if (resource !== "slots" && room[resource] === implied(resource, room.slots)) return [];
    const { word, suffix, unit, most } = RESOURCES[resource].label;
    return `${word}-${Math.min(Math.ceil(room[resource] / unit), most)}${suffix}`;
  });
  return MARKER.full + parts.join(".");
}

/** The marker spells the room out, so that a new replica can tell from the pods' terms what to mark. */
function roomIn(marker: string): Footprint {
  const parts = marker.slice(MARKER.full.length).split(".");
  const amounts = new Map(parts.map((part) => [part.split("-")[0], Number.parseInt(part.split("-")[1] ?? "", 10)]));
  return footprint(
    (resource, { label }) => (amounts.get(label.word) ?? implied(resource, amounts.get("slots") ?? 0)) * label.unit,
  );
}

/** All but one size in whole gibibytes are hashed. */
function spaceMarker({ store, sizes, total }: Demand): string {
  const gibibytes = total / 2 ** 30;
  const isPlain = sizes.length === 1 && /^\d{1,9}$/.test(String(gibibytes));
  return `${MARKER.noDisk}-${isPlain ? `${gibibytes}gi` : digest(sizes.join())}.${labelName(store.name, 38)}`;
}

/** The key of the label that says "this node lacks it". */
export function markerOf(need: HiddenNeed): string {
  if (need.kind === "room") return roomMarker(need.room);
  if (need.kind === "space") return spaceMarker(need.demand);
  const { className, count, isForCache } = need;
  if (isForCache) return `${MARKER.noDisk}-for-cache-${count}.${labelName(className, 38)}`;
  return `${MARKER.noDisk}${count === 1 ? "" : `s-${count}`}.${labelName(className)}`;
}

/** The need that a marker in a pod's term stands for. Anyone can write a term, so the pod's volumes must bear it out. */
export function needBehind(marker: string, pod: Pod, facts: Facts): HiddenNeed | undefined {
  const mounts = mountsOf(pod, facts);
  if (marker.startsWith(MARKER.full)) {
    const room = roomIn(marker);
    const isPossible = mounts.length > 0 && room.slots > 0 && room.slots <= 1 + mounts.length;
    return isPossible && roomMarker(room) === marker ? { kind: "room", room } : undefined;
  }
  const needs = storageNeeds([...claimsOf(pod, facts.view), ...cachesOf(mounts)], facts.view);
  // Some of its claims may have had a disk already when it got the term.
  const orFewer = (need: HiddenNeed): HiddenNeed[] =>
    need.kind === "disks"
      ? Array.from({ length: need.count }, (_, less) => ({ ...need, count: need.count - less }))
      : [need];
  return needs.flatMap(orFewer).find((need) => markerOf(need) === marker);
}

/** Anyone who can create a pod can name a new marker, so each kind of them needs a bound. */
const MOST_MARKERS = 128;

/** Replicas are alike, so a few speak for all. One would not do, because its claim may be gone. */
const MOST_ASKED = 16;

function needsBehind(marker: string, pod: Pod, facts: Facts): HiddenNeed[] | undefined {
  const parts = pod.terms.find((term) => term.marker === marker)?.parts ?? [marker];
  const needs = parts.flatMap((part) => needBehind(part, pod, facts) ?? []);
  // A bound pod's term speaks for its successor, which gets none if limits can steer it.
  const isOutdated =
    pod.nodeName && needs.some(({ kind }) => kind === "room") && limitsSteer(pod, mountsOf(pod, facts), facts);
  return needs.length === parts.length && !isOutdated ? needs : undefined;
}

function askedFor(prefix: string, facts: Facts): (readonly [string, readonly HiddenNeed[]])[] {
  const { view } = facts;
  const found = new Map<string, { marker: string; namespace: string; needs: readonly HiddenNeed[] }>();
  const counts = new Map<string, number>();
  for (const index of ["waitingPodsByMarkerAndNamespace", "podsByMarkerAndNamespace"] as const) {
    for (const value of view.values(index)) {
      const [marker = "", namespace = ""] = value.startsWith(prefix) && !found.has(value) ? value.split(" ") : NONE;
      const count = counts.get(namespace) ?? 0;
      let asked = 0;
      for (const pod of marker && count < MOST_MARKERS ? view.find(index, value) : NONE) {
        const needs = needsBehind(marker, pod, facts);
        if (needs) found.set(value, { marker, namespace, needs });
        if (needs) counts.set(namespace, count + 1);
        if (needs || ++asked === MOST_ASKED) break;
      }
    }
  }
  const ordered = inTurns(found.values(), ({ namespace }) => namespace, Number.POSITIVE_INFINITY);
  return [...new Map(ordered.map(({ marker, needs }) => [marker, needs]))].slice(0, MOST_MARKERS);
}

/**
 * The markers that pods have terms against, each with the needs that it stands for. No other marker is ever set.
 * Namespaces take turns, and within one the markers of waiting pods come first.
 */
export const markersInUse = derivedFacts((facts): ReadonlyMap<string, readonly HiddenNeed[]> => {
  const all = [MARKER.full, MARKER.noDisk, MARKER.any].flatMap((prefix) => askedFor(prefix, facts));
  return new Map(all.sort(([a], [b]) => (a < b ? -1 : 1)));
});

/** The rules that are enforced on a node, and want this kind of mark for what they find. */
export function rulesWanting(kind: keyof Marks, node: Node, engine: Engine): Rule[] {
  const context = engine.context();
  return engine.rules.filter(({ name, marks }) => marks?.[kind] && modeOn(name, node, context) === "enforce");
}

/** The pods that are bound to a node, and those whose binding was just allowed. */
export function podsPlacedOn(node: Node, { view, reservations, now }: Moment): Pod[] {
  const arriving = reservations.on(node.name, now).flatMap(({ pod }) => view.get("Pod", pod) ?? []);
  return [...new Set([...[...view.find("podsByNode", node.name)].filter(({ nodeName }) => nodeName), ...arriving])];
}

export function daemonsDueOn(node: Node, view: ClusterView): Pod[] {
  return [...view.find("podsByNode", node.name)].filter((pod) => !pod.nodeName && isDueOn(pod, node, view));
}
