import { keyOf } from "../../objects/fields.ts";
import type { Node } from "../../objects/node.ts";
import type { Labels } from "../../objects/placement.ts";
import { isWaiting, type Pod, type PodClaim } from "../../objects/pod.ts";
import type { Ask, StorageClass, Volume } from "../../objects/storage.ts";
import { derived, first } from "../../store/derived.ts";
import { topologiesOf } from "../../store/indexes.ts";
import type { ClusterView } from "../../store/view.ts";
import { volumeSetAside } from "./binder.ts";

/** As much as is known of one of a pod's claims. */
export interface ResolvedClaim {
  /** `namespace/name`. Unknown for an ephemeral volume of a pod without a name. */
  readonly key: string | undefined;
  readonly ephemeral: boolean;
  readonly annotations: Labels | undefined;
  /** "" for none. Undefined if the claim does not exist. */
  readonly className: string | undefined;
  /** The volume that it is bound to, or that has been set aside for it. */
  readonly volume: Volume | undefined;
  /** It names a volume, whether or not that is known. */
  readonly bound: boolean;
  /** In bytes; 0 if unknown. */
  readonly size: number;
  /** What it asks of a volume, while it has none. */
  readonly ask: Ask | undefined;
  /** It is a companion's, and does not exist yet. */
  readonly isCache?: boolean;
}

const DEFAULT_CLASS = [
  "storageclass.kubernetes.io/is-default-class",
  "storageclass.beta.kubernetes.io/is-default-class",
];

/** Of several default classes, Kubernetes takes the newest. */
export const defaultClass = derived((view): StorageClass | undefined =>
  [...view.list("StorageClass")]
    .filter(({ annotations }) => DEFAULT_CLASS.some((key) => annotations[key] === "true"))
    .sort((a, b) => b.createdAt - a.createdAt || a.name.localeCompare(b.name))
    .at(0),
);

function resolve(pod: Pod, { name, template }: PodClaim, view: ClusterView): ResolvedClaim {
  const key = name && `${pod.namespace}/${name}`;
  // An ephemeral claim that exists before its pod is a namesake's, on its way out.
  const lookup = template && !pod.createdAt && !pod.uid ? undefined : key;
  const claim = lookup ? view.get("PersistentVolumeClaim", lookup) : undefined;
  let volume: Volume | undefined;
  const asked = claim ?? template;
  if (asked?.volumeName) volume = view.get("PersistentVolume", asked.volumeName);
  else if (lookup) volume = volumeSetAside(lookup, asked?.ask, view);
  return {
    key,
    ephemeral: template !== undefined,
    annotations: claim?.annotations,
    className: asked && (asked.storageClass ?? volume?.storageClass ?? defaultClass(view)?.name ?? ""),
    volume,
    bound: volume !== undefined || asked?.volumeName !== undefined,
    size: asked?.size ?? 0,
    ask: volume ? undefined : asked?.ask,
  };
}

export function claimsOf(pod: Pod, view: ClusterView): ResolvedClaim[] {
  return pod.claims.map((claim) => resolve(pod, claim, view));
}

/** The node that a volume is tied to, if it is tied to one and that one exists. */
export function nodeOf(volume: Volume | undefined, view: ClusterView): Node | undefined {
  return volume?.topology === undefined ? undefined : first(view.find("nodesByTopology", volume.topology));
}

export function topologyOf({ topology }: Volume): { readonly key: string; readonly value: string } | undefined {
  const at = topology?.indexOf("=") ?? -1;
  return topology === undefined ? undefined : { key: topology.slice(0, at), value: topology.slice(at + 1) };
}

/** Whether a volume's one node is gone. A driver labels a node only when it registers, so a node of that name counts. */
export function isOrphaned(volume: Volume | undefined, view: ClusterView): boolean {
  const topology = volume && topologyOf(volume);
  return topology !== undefined && !nodeOf(volume, view) && !view.get("Node", topology.value);
}

export function volumesOn(node: Node, view: ClusterView): Volume[] {
  const volumes: Volume[] = [];
  for (const topology of topologiesOf(node))
    for (const volume of view.find("volumesByTopology", topology)) volumes.push(volume);
  return volumes;
}

/** The one node that a pod can run on, by its spec or by a disk that it holds. */
export function pinnedNode(pod: Pod, claims: readonly ResolvedClaim[], view: ClusterView): string | undefined {
  return pod.nodeName ?? pod.targetNode ?? claims.map(({ volume }) => nodeOf(volume, view)).find(Boolean)?.name;
}

/** The unbound pods that hold a disk on this node, and so can go nowhere else. */
export function podsAwaitingDisks(node: Node, view: ClusterView): Pod[] {
  const volumes = volumesOn(node, view);
  if (volumes.length === 0) return [];
  const holders = volumes.flatMap(({ claim, released }) =>
    claim && !released ? [...view.find("podsByClaim", claim)] : [],
  );
  return [...new Set(holders)].filter(isWaiting);
}

/** The unbound pods for whose claims the scheduler has chosen this node, and whose volumes are still being made. */
export function podsSelecting(node: Node, view: ClusterView): Pod[] {
  const claims = [...view.find("claimsBySelectedNode", node.name)];
  return [...new Set(claims.flatMap((claim) => [...view.find("podsByClaim", keyOf(claim))]))].filter(isWaiting);
}

/** The distinct claims of these pods, by the driver of the volume that each has or will be made. */
export function claimsByDriver(pods: readonly Pod[], view: ClusterView): Map<string, Set<string>> {
  const byDriver = new Map<string, Set<string>>();
  for (const { key = "", volume, className = "" } of pods.flatMap((pod) => claimsOf(pod, view))) {
    const driver = volume ? volume.driver : view.get("StorageClass", className)?.provisioner;
    if (driver) byDriver.set(driver, (byDriver.get(driver) ?? new Set<string>()).add(key));
  }
  return byDriver;
}
