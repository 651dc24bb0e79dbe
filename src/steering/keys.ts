import type { Facts } from "../cluster/facts.ts";
import { claimsOf } from "../cluster/storage/claims.ts";
import type { Demand } from "../cluster/storage/classes.ts";
import { cachesOf, type HiddenNeed, storageNeeds } from "../ledger/hidden.ts";
import { mountsOf } from "../ledger/needs.ts";
import { type Footprint, footprint, RESOURCE_NAMES, RESOURCES, type Resource } from "../ledger/resources.ts";
import type { Pod } from "../objects/pod.ts";
import { MARKER } from "../objects/terms.ts";
import { digest } from "../plumbing/digest.ts";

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
