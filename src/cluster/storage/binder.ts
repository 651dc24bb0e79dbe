import { NO_LABELS, NONE } from "../../objects/fields.ts";
import { SELECTED_NODE } from "../../objects/labels.ts";
import { ANYWHERE, type Labels } from "../../objects/placement.ts";
import type { Ask, Shape, Volume } from "../../objects/storage.ts";
import { BoundedCache } from "../../plumbing/cache.ts";
import { derived } from "../../store/derived.ts";
import type { ClusterView } from "../../store/view.ts";
import { selects } from "../matching.ts";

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
export function volumeSetAside(key: string, ask: Ask | undefined, view: ClusterView): Volume | undefined {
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
  const placement = { ...ANYWHERE, terms: [{ matchExpressions: selector }] };
  const isSelected = (labels = NO_LABELS): boolean =>
    selector.length === 0 || selects(placement, { name: "", labels, taints: NONE });
  let best: Volume | undefined;
  let least = Number.POSITIVE_INFINITY;
  for (const volume of shortest([view.find("freeVolumesByClass", className), ...labelled])) {
    const { offer } = volume;
    const size = offer?.size ?? Number.MAX_VALUE;
    if (size >= least || !offer || volume.storageClass !== className || taken.has(volume)) continue;
    if (holds(offer, ask) && isSelected(offer.labels)) [best, least] = [volume, size];
  }
  return best;
}

const remembered = derived((view) => {
  // Reading the revision makes any change to a volume start a new cache.
  view.revision("PersistentVolume");
  return new BoundedCache<{ readonly volume: Volume | undefined }>(MOST_REMEMBERED);
});

interface Seeker {
  readonly className: string | undefined;
  readonly annotations: Labels | undefined;
  readonly ask: Ask | undefined;
}

/**
 * The free volume that each of a pod's unbound claims would get, as the volume binder chooses: the smallest claim
 * first, and no volume twice. The node is not known yet, so a volume's node affinity is not weighed.
 */
export function likelyVolumes(claims: readonly Seeker[], view: ClusterView): ReadonlyMap<Seeker, Volume> {
  const likely = new Map<Seeker, Volume>();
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
