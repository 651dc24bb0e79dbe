import { nodeOf } from "../cluster/storage/claims.ts";
import { isPlain } from "../ledger/needs.ts";
import { fits, footprintOf } from "../ledger/resources.ts";
import { keyOf } from "../objects/fields.ts";
import { SELECTED_NODE } from "../objects/labels.ts";
import type { Pod } from "../objects/pod.ts";
import type { Volume } from "../objects/storage.ts";
import { claimKeysOf } from "../store/indexes.ts";
import { type Change, type ClusterView, first } from "../store/view.ts";

type Names = (string | undefined)[];

function ofClaim(claim: string | undefined, view: ClusterView): Names {
  return claim === undefined ? [] : [...view.find("podsByClaim", claim)].flatMap((pod) => ofPod(pod, view));
}

/** Its own node; and while it waits, the nodes that hold its disks or are making them. */
function ofPod(pod: Pod, view: ClusterView): Names {
  if (pod.nodeName) return [pod.nodeName];
  const disks = claimKeysOf(pod).flatMap((claim) => [...view.find("volumesByClaim", claim)]);
  const selected = claimKeysOf(pod).map(
    (claim) => view.get("PersistentVolumeClaim", claim)?.annotations[SELECTED_NODE],
  );
  return [
    pod.targetNode,
    pod.nominatedNode,
    ...(pod.opens ?? []),
    ...selected,
    ...disks.map((volume) => nodeOf(volume, view)?.name),
  ];
}

function ofVolume(volume: Volume, view: ClusterView): Names {
  return [nodeOf(volume, view)?.name, ...ofClaim(volume.claim, view)];
}

/** The nodes whose own ledger or disks a change may have altered. */
export function affectedNodes({ kind, before, after }: Change, view: ClusterView): string[] {
  const both = <T>(a: T | undefined, b: T | undefined, names: (object: T) => Names): string[] =>
    [...(a ? names(a) : []), ...(b ? names(b) : [])].filter((name) => name !== undefined);
  switch (kind) {
    case "Node":
    case "CSINode":
      return both<{ readonly name: string }>(before, after, ({ name }) => [name]);
    case "NodeClaim":
      return both(before, after, ({ outdated, nodeName }) => (outdated ? [nodeName] : []));
    case "Pod":
      return both(before, after, (pod) => ofPod(pod, view));
    case "PersistentVolumeClaim":
      return both(before, after, (claim) => [
        claim.annotations[SELECTED_NODE],
        nodeOf(view.get("PersistentVolume", claim.volumeName ?? ""), view)?.name,
        ...ofClaim(keyOf(claim), view),
      ]);
    case "CSIStorageCapacity":
      return both(before, after, ({ topology = "" }) => [first(view.find("nodesByTopology", topology))?.name]);
    case "PersistentVolume":
      return both(before, after, (volume) => ofVolume(volume, view));
    default:
      return [];
  }
}

function isOrdinary(pod: Pod): boolean {
  const isAimed = !pod.nodeName && (pod.targetNode ?? pod.nominatedNode ?? pod.opens) !== undefined;
  return isPlain(pod) && pod.terms.length === 0 && pod.owner?.kind !== "DaemonSet" && !isAimed;
}

/** Whether a change is a step in the life of a pod that takes nothing but its own room, and keeps its size. Most are. */
export function isRoutine(change: Change): change is Extract<Change, { kind: "Pod" }> {
  if (change.kind !== "Pod") return false;
  const { before, after } = change;
  if ((before && !isOrdinary(before)) || (after && !isOrdinary(after))) return false;
  return !before || !after || (before.uid === after.uid && fits(footprintOf(after), footprintOf(before)));
}
