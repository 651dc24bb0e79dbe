import { NO_LABELS, NONE } from "../objects/fields.ts";
import { classNameOf } from "../objects/karpenter.ts";
import type { Kind, Objects } from "../objects/kinds.ts";
import { COMPUTE_TYPE, INSTANCE_TYPE, SELECTED_NODE } from "../objects/labels.ts";
import { isMarker } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { isTerminal, isWaiting, type Pod } from "../objects/pod.ts";
import { NODE_NAME, namesOneNode, TOPOLVM_CAPACITY, type Volume } from "../objects/storage.ts";
import { isPass } from "../objects/terms.ts";
import { oncePer } from "../plumbing/cache.ts";

export interface IndexSpec<K extends Kind> {
  readonly kind: K;
  values(object: Objects[K]): readonly string[];
}

function index<K extends Kind>(kind: K, values: (object: Objects[K]) => readonly string[]): IndexSpec<K> {
  return { kind, values };
}

function one(value: string | undefined): readonly string[] {
  return value === undefined ? NONE : [value];
}

/** Every way in which a volume can be tied to this node. See `Volume.topology`. */
export const topologiesOf = oncePer((node: Node): readonly string[] => {
  const labels = Object.entries(node.labels).filter(([key]) => namesOneNode(key));
  return [`${NODE_NAME}=${node.name}`, ...labels.map(([key, value]) => `${key}=${value}`)];
});

export function claimKeysOf({ namespace, claims }: Pod): readonly string[] {
  return claims.filter(({ name }) => name).map(({ name }) => `${namespace}/${name}`);
}

/** Only a pod with volumes is ever given a term, and one that is gated has no use for it yet. */
function avoidedMarkers({ terms, claims, inlineVolumes, gates }: Pod): readonly string[] {
  if (terms.length === 0 || claims.length + inlineVolumes.length === 0 || gates.length > 0) return NONE;
  return terms.flatMap(({ marker, parts }) => [marker, ...parts]);
}

function isFree({ offer, claim, deleting }: Volume): boolean {
  return offer !== undefined && claim === undefined && !deleting;
}

function inNamespace(pod: Pod): readonly string[] {
  return avoidedMarkers(pod).map((marker) => `${marker} ${pod.namespace}`);
}

/** With `several` volumes, or with one and no need of an address, a pod may fit where others do not. */
function waysOfWaiting(pod: Pod): readonly string[] {
  if (!isWaiting(pod) || pod.gates.length > 0 || pod.opens) return NONE;
  const volumes = pod.claims.length + pod.inlineVolumes.length;
  return [
    ...(pod.unschedulable ? ["unschedulable"] : NONE),
    ...(pod.spreadKeys.length > 0 && pod.owner ? ["spread"] : NONE),
    ...(pod.claims.length > 0 ? ["claims"] : NONE),
    ...(volumes > (pod.needsAddress ? 1 : 0) ? ["several"] : NONE),
  ];
}

export const INDEXES = {
  /** Pods that take room on a node, or can go nowhere else. */
  podsByNode: index("Pod", (pod) => (isTerminal(pod) || pod.opens ? NONE : one(pod.nodeName ?? pod.targetNode))),
  podsByClaim: index("Pod", (pod) => (isTerminal(pod) || pod.opens ? NONE : claimKeysOf(pod))),
  podsByMarkerAndNamespace: index("Pod", (pod) => (isTerminal(pod) ? NONE : inNamespace(pod))),
  waitingPodsByMarkerAndNamespace: index("Pod", (pod) => (isWaiting(pod) ? inNamespace(pod) : NONE)),
  waitingPodsByMarker: index("Pod", (pod) => (isWaiting(pod) ? avoidedMarkers(pod) : NONE)),
  waitingPods: index("Pod", waysOfWaiting),
  /** The pods that are nominated for a node, and those that are being created and that it is to open for. */
  podsHeadedFor: index("Pod", (pod) => pod.opens ?? (isWaiting(pod) ? one(pod.nominatedNode) : NONE)),
  podsByNegativePriority: index("Pod", (pod) =>
    pod.priority < 0 && pod.nodeName && !isTerminal(pod) ? [String(pod.priority)] : NONE,
  ),
  carriersByMarker: index("Pod", ({ labels, nodeName }) =>
    labels === NO_LABELS || !nodeName ? NONE : Object.keys(labels).filter((key) => isMarker(key) && !isPass(key)),
  ),
  limitedNodesByDriver: index("CSINode", ({ limited }) => limited),
  closedNodesByDriver: index("CSINode", ({ counts }) =>
    counts.flatMap(({ driver, count, isOurs }) => (isOurs && count === 0 ? driver : NONE)),
  ),
  nodesShortOfAddresses: index("Node", ({ shortage, lacksNetwork }) => (shortage || lacksNetwork ? [""] : NONE)),
  nodesByComputeType: index("Node", ({ labels }) => one(labels[COMPUTE_TYPE])),
  claimsByClassAndNamespace: index("PersistentVolumeClaim", ({ storageClass, namespace, volumeName }) =>
    volumeName ? NONE : [`${storageClass ?? ""} ${namespace}`],
  ),
  nodesByInstanceType: index("Node", ({ labels }) => one(labels[INSTANCE_TYPE])),
  nodesByCapacityAnnotation: index("Node", ({ annotations }) =>
    Object.keys(annotations).filter((key) => TOPOLVM_CAPACITY.test(key)),
  ),
  /** Those that the scheduler has chosen a node for, and that have no volume yet. */
  claimsBySelectedNode: index("PersistentVolumeClaim", ({ volumeName, annotations }) =>
    volumeName ? NONE : one(annotations[SELECTED_NODE]),
  ),
  capacitiesByTopology: index("CSIStorageCapacity", ({ topology }) => one(topology)),
  /** `CLASS local NAMESPACE` or `CLASS shared NAMESPACE`. */
  capacitiesByClassAndReach: index("CSIStorageCapacity", ({ storageClass, isReachable, topology, namespace }) =>
    isReachable ? [`${storageClass} ${topology ? "local" : "shared"} ${namespace}`] : NONE,
  ),
  poolsByClass: index("NodePool", (pool) => one(classNameOf(pool))),
  outdatedClaimsByNode: index("NodeClaim", ({ outdated, nodeName }) => (outdated ? one(nodeName) : NONE)),
  nodesByTopology: index("Node", topologiesOf),
  volumesByTopology: index("PersistentVolume", (volume) => one(volume.topology)),
  volumesByClaim: index("PersistentVolume", (volume) => (volume.released ? NONE : one(volume.claim))),
  volumesByClass: index("PersistentVolume", (volume) => [volume.storageClass]),
  freeVolumesByClass: index("PersistentVolume", (volume) => (isFree(volume) ? [volume.storageClass] : NONE)),
  freeVolumesByLabel: index("PersistentVolume", (volume) =>
    isFree(volume) ? Object.entries(volume.offer?.labels ?? {}).map(([key, value]) => `${key}=${value}`) : NONE,
  ),
  volumesByDriver: index("PersistentVolume", (volume) => one(volume.driver)),
  affinityQuotasByNamespace: index("ResourceQuota", (quota) =>
    quota.coversCrossNamespaceAffinity ? [quota.namespace] : NONE,
  ),
};

export type Index = keyof typeof INDEXES;
export type Indexed<I extends Index> = Objects[(typeof INDEXES)[I]["kind"]];
