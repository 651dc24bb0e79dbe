import { NONE } from "../../objects/fields.ts";
import { type Labels, SELECTED_NODE } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import { isWaiting, type Pod, type PodClaim } from "../../objects/pod.ts";
import type { Ask, Shape, StorageClass, Volume } from "../../objects/storage.ts";
import { BoundedCache } from "../../plumbing/cache.ts";
import { topologiesOf } from "../../store/indexes.ts";
import { type ClusterView, derived, first } from "../../store/view.ts";
import { matchesLabels } from "../matching.ts";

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

/** The distinct claims of these pods, by the driver of the volume that each has or will be made. */
export function claimsByDriver(pods: readonly Pod[], view: ClusterView): Map<string, Set<string>> {
  const byDriver = new Map<string, Set<string>>();
  for (const { key = "", volume, className = "" } of pods.flatMap((pod) => claimsOf(pod, view))) {
    const driver = volume ? volume.driver : view.get("StorageClass", className)?.provisioner;
    if (driver) byDriver.set(driver, (byDriver.get(driver) ?? new Set<string>()).add(key));
  }
  return byDriver;
}

/** The replicas of a workload ask alike, so few answers are wanted at a time. */
const MOST_REMEMBERED = 100;

/** What a file leaves out rules nothing out. */
function holds(offer: Shape, ask: Shape): boolean {
  return (
    (offer.size ?? Number.POSITIVE_INFINITY) >= (ask.size ?? 0) &&
    offer.volumeMode === ask.volumeMode &&
    offer.attributesClass === ask.attributesClass &&
    (offer.accessModes.length === 0 || ask.accessModes.every((mode) => offer.accessModes.includes(mode)))
  );
}

/** The volume whose claimRef names a claim. Its class and labels do not matter, but it must hold the claim. */
function volumeSetAside(key: string, ask: Ask | undefined, view: ClusterView): Volume | undefined {
  for (const volume of view.find("volumesByClaim", key)) {
    if (!volume.offer || !ask || (!volume.deleting && holds(volume.offer, ask))) return volume;
  }
  return undefined;
}

/** Reads none of the lists past the end of the shortest. */
function shortest<T>(lists: readonly Iterable<T>[]): Iterable<T> {
  const readers = lists.map((list) => ({ list, items: list[Symbol.iterator]() }));
  while (readers.length > 1) for (const { list, items } of readers) if (items.next().done) return list;
  return lists[0] ?? NONE;
}

/** The smallest free volume that a claim can bind to. */
function bestFit(className: string, ask: Ask, taken: ReadonlySet<Volume>, view: ClusterView): Volume | undefined {
  const { selector = NONE } = ask;
  const labelled = selector
    .filter(({ operator, values }) => operator === "In" && values?.length === 1)
    .map(({ key, values }) => view.find("freeVolumesByLabel", `${key}=${values?.[0]}`));
  let best: Volume | undefined;
  let least = Number.POSITIVE_INFINITY;
  for (const volume of shortest([view.find("freeVolumesByClass", className), ...labelled])) {
    const { offer } = volume;
    const size = offer?.size ?? Number.MAX_VALUE;
    if (size >= least || !offer || volume.storageClass !== className || taken.has(volume)) continue;
    if (holds(offer, ask) && matchesLabels(selector, offer.labels)) [best, least] = [volume, size];
  }
  return best;
}

const NO_VOLUMES: ReadonlyMap<ResolvedClaim, Volume> = new Map();

const remembered = derived((view) => {
  // Reading the revision makes any change to a volume start a new cache.
  view.revision("PersistentVolume");
  return new BoundedCache<{ readonly volume: Volume | undefined }>(MOST_REMEMBERED);
});

/**
 * The free volume that each of a pod's unbound claims would get, as the volume binder chooses: the smallest claim
 * first, and no volume twice. The node is not known yet, so a volume's node affinity is not weighed.
 */
export function likelyVolumes(claims: readonly ResolvedClaim[], view: ClusterView): ReadonlyMap<ResolvedClaim, Volume> {
  if (!claims.some(({ ask }) => ask)) return NO_VOLUMES;
  const likely = new Map<ResolvedClaim, Volume>();
  const taken = new Set<Volume>();
  for (const claim of claims.filter(({ ask }) => ask).sort((a, b) => (a.ask?.size ?? 0) - (b.ask?.size ?? 0))) {
    const { className, ask, annotations } = claim;
    // The scheduler selects a node only for a claim that it has left to the provisioner.
    if (!ask || className === undefined || annotations?.[SELECTED_NODE]) continue;
    const question = JSON.stringify([className, ask, [...taken].map(({ name }) => name)]);
    const { volume } = remembered(view).get(question, () => ({ volume: bestFit(className, ask, taken, view) }));
    if (!volume) continue;
    likely.set(claim, volume);
    taken.add(volume);
  }
  return likely;
}
