import { mayRunDrivers } from "../cluster/daemons.ts";
import { runsOn } from "../cluster/matching.ts";
import { claimsOf, type ResolvedClaim, volumesOn } from "../cluster/storage/claims.ts";
import type { Demand, LocalClass } from "../cluster/storage/classes.ts";
import { demandsIn, freeDisks, localClasses, localStores, type Store } from "../cluster/storage/classes.ts";
import { keyOf, NONE } from "../objects/fields.ts";
import type { Node } from "../objects/node.ts";
import { isWaiting, type Pod } from "../objects/pod.ts";
import { formatSize, parseUnits } from "../objects/quantity.ts";
import type { Volume } from "../objects/storage.ts";
import { counted } from "../plumbing/text.ts";
import { topologiesOf } from "../store/indexes.ts";
import type { ClusterView } from "../store/view.ts";
import { deadlineAfter, identityOf, timeOfPods } from "./needs.ts";
import type { Moment } from "./reservations.ts";
import type { Entry } from "./resources.ts";

/** Room for the volumes of one class. */
interface Space {
  /** The sizes of volumes that are made and unclaimed, smallest first. */
  readonly disks: readonly number[];
  /** The bytes from which a provisioner can make more, and the most that one of them can have. */
  readonly free: number;
  readonly largest: number;
  /** False where `free` is no sum, so that each claim is weighed alone, as the scheduler does. */
  readonly addsUp: boolean;
}

/** The entry for the bytes of one class. */
export interface Supply extends Space, Entry {
  readonly store: Store;
  /** The bytes of volumes that are claimed. */
  readonly used: number;
  /** The bytes that are being provisioned or added to a volume. They are gone from `free`, though not yet published. */
  readonly pending: number;
  /** As it would be without any claim. */
  readonly whenEmpty: Space;
}

export interface Storage {
  /** Only of the classes for which the node's figures are known. */
  readonly entries: readonly Entry[];
  readonly changesAt: number;
}

const NO_STORAGE: Storage = { entries: NONE, changesAt: Number.POSITIVE_INFINITY };

export function sumOf(sizes: readonly number[]): number {
  return sizes.reduce((total, size) => total + size, 0);
}

/** As the volume binder does, each claim takes the smallest disk that holds it, and the others are provisioned. */
function hasSpaceFor(sizes: readonly number[], { disks, free, largest, addsUp }: Space): boolean {
  let next = 0;
  const toMake = sizes.filter((size) => {
    while ((disks[next] ?? Number.POSITIVE_INFINITY) < size) next++;
    return next++ >= disks.length;
  });
  if (toMake.length === 0) return true;
  return free > 0 && toMake.every((size) => size <= largest) && (!addsUp || sumOf(toMake) <= free);
}

const MOST_LISTED = 4;

export function listedSizes(sizes: readonly number[], separator: string): string {
  const largest = sizes.slice(-MOST_LISTED).reverse().map(formatSize);
  return [...largest, ...(sizes.length > MOST_LISTED ? ["..."] : [])].join(separator);
}

type Bytes = Omit<Supply, keyof Entry>;

/** `20Gi free (100Gi - 40Gi used - 40Gi being provisioned)`, or `2 free disks (400Gi, 50Gi)`. */
function describeSupply({ store, disks, free, largest, used, pending }: Bytes): string {
  const sized = disks.filter(Number.isFinite);
  const whole = counted(disks.length, "free disk") + (sized.length > 0 ? ` (${listedSizes(sized, ", ")})` : "");
  if (store.isStatic) return whole;
  if (!Number.isFinite(free)) return `room for volumes of up to ${formatSize(largest)}`;
  const taken = [used > 0 && `${formatSize(used)} used`, pending > 0 && `${formatSize(pending)} being provisioned`];
  const sum = [formatSize(free + used + pending), ...taken.filter(Boolean)];
  return [
    `${formatSize(free)} free${sum.length > 1 ? ` (${sum.join(" - ")})` : ""}`,
    largest < free && `at most ${formatSize(largest)} in one volume`,
    disks.length > 0 && whole,
  ]
    .filter(Boolean)
    .join(", ");
}

function bytesEntry(bytes: Bytes): Supply {
  return {
    resource: `bytes/${bytes.store.name}`,
    className: bytes.store.name,
    left: bytes.free + sumOf(bytes.disks),
    holds: (sizes) => hasSpaceFor(sizes, bytes),
    describe: () => describeSupply(bytes),
    ...bytes,
  };
}

/** The entry for a class that has a count, given the node's volumes of it. */
export function disksEntry(localClass: LocalClass, volumes: readonly Volume[]): Entry {
  const { name, onDemand, perNode } = localClass;
  const left = freeDisks(localClass, volumes);
  return {
    resource: `disks/${name}`,
    className: name,
    left,
    // Marked for more than it can ever have, each new node would have the autoscaler launch another.
    holds: (counts) => sumOf(counts) <= left || (onDemand && left === perNode),
    describe: () => counted(Math.max(0, left), "free disk"),
  };
}

type Figure = Pick<Space, "free" | "largest">;

/** The scheduler goes by `maximumVolumeSize` where that is given, and takes any object that suffices. */
function publishedFor({ name, annotation = "", isTracked }: Store, node: Node, view: ClusterView): Figure | undefined {
  const objects = topologiesOf(node)
    .flatMap((topology) => [...view.find("capacitiesByTopology", topology)])
    .filter(({ storageClass, namespace }) => isTracked && storageClass === name && mayRunDrivers(namespace, view));
  if (objects.length === 0) {
    const free = parseUnits(node.annotations[annotation] ?? "");
    return free === undefined ? undefined : { free, largest: free };
  }
  const largest = Math.max(...objects.map((each) => each.largest ?? each.free ?? 0));
  const free = Math.max(...objects.map((each) => each.free ?? (each.largest ? Number.POSITIVE_INFINITY : 0)));
  return { free: Math.max(free, largest), largest };
}

/** The waiting pods whose volumes are being made on the node, by its claims or by a selection that was just allowed. */
export function podsProvisioning(node: Node, { view, selections, now }: Moment): Pod[] {
  const allowed = selections?.on(node.name, now).flatMap(({ pod }) => view.get("Pod", pod) ?? []) ?? NONE;
  const claims = [...view.find("claimsBySelectedNode", node.name)];
  const selecting = claims.flatMap((claim) => [...view.find("podsByClaim", keyOf(claim))]);
  return [...new Set([...selecting, ...allowed])].filter(
    (pod) => isWaiting(pod) && pod.gates.length === 0 && runsOn(pod.placement, node),
  );
}

function sizesOf(volumes: readonly Volume[]): number[] {
  return volumes.map(({ size }) => size ?? Number.POSITIVE_INFINITY).sort((a, b) => a - b);
}

function growthOf({ name, claim, size }: Volume, view: ClusterView): number {
  const holder = view.get("PersistentVolumeClaim", claim ?? "");
  return holder?.volumeName === name && size ? Math.max(0, (holder.size ?? 0) - size) : 0;
}

/** `volumes` are the node's of the store's group, and `coming` is the bytes that each pod is being given. */
function bytesOf(store: Store, node: Node, volumes: Volume[], coming: number[], moment: Moment): Bytes | undefined {
  const { view, now } = moment;
  const isFree = ({ claim, deleting }: Volume): boolean => claim === undefined && !deleting;
  const disks = sizesOf(volumes.filter((volume) => isFree(volume) && volume.storageClass === store.name));
  const used = sumOf(volumes.map((volume) => (isFree(volume) ? 0 : (volume.size ?? 0))));
  if (store.isStatic) {
    const none = { free: 0, largest: 0, addsUp: true };
    const whenEmpty = { disks: sizesOf(volumes), ...none };
    return volumes.length > 0 ? { store, disks, ...none, used, pending: 0, whenEmpty } : undefined;
  }

  const made = sumOf(volumes.map(({ size = 0 }) => size));
  const left = Math.max(0, (store.declared ?? 0) - made);
  const figure = store.declared ? { free: left, largest: left } : publishedFor(store, node, view);
  // A driver may publish a zero before it has found a new node's disks.
  const isBlank = !figure || figure.free + made === 0;
  if (isBlank && (!store.isPublished || now < deadlineAfter(node.createdAt))) return undefined;
  const { free: offered = 0, largest = 0 } = figure ?? {};

  // What does not fit will fail, and so takes nothing.
  const { addsUp } = store;
  const wanted = addsUp ? [...volumes.map((volume) => growthOf(volume, view)), ...coming] : [];
  const pending = wanted.reduce((taken, bytes) => (taken + bytes <= offered ? taken + bytes : taken), 0);
  const [free, total] = [offered - pending, store.declared ?? offered + made];
  const whenEmpty = { disks, free: total, largest: made > 0 ? total : largest, addsUp };
  return { store, disks, free, largest: Math.min(largest, free), addsUp, used, pending, whenEmpty };
}

/** The local storage of a node. `candidate` is a pod that asks for some, and is left out. */
export function storageOf(node: Node, moment: Moment, candidate?: Pod): Storage {
  const { view, now } = moment;
  const [classes, stores] = [localClasses(view), localStores(view)];
  if (classes.size + stores.size === 0) return NO_STORAGE;
  // Anyone can annotate a claim, and one that is never provisioned must not keep its bytes for good.
  const keptUntil = ({ createdAt }: Pod): number => deadlineAfter(Math.max(createdAt, node.createdAt));
  const pods = podsProvisioning(node, moment).filter(
    (pod) => keptUntil(pod) > timeOfPods(moment) && (!candidate || identityOf(pod) !== identityOf(candidate)),
  );
  const unbound = (pod: Pod): ResolvedClaim[] => claimsOf(pod, view).filter(({ bound }) => !bound);
  const demands = pods.flatMap((pod) => demandsIn(unbound(pod), view));
  const volumes = volumesOn(node, view);
  const supplies = [...stores.values()].flatMap((store) => {
    const coming = demands.flatMap((demand) => (demand.store.group === store.group ? demand.total : []));
    const own = volumes.filter(({ storageClass }) => stores.get(storageClass)?.group === store.group);
    return bytesOf(store, node, own, coming, moment) ?? [];
  });
  const disks = [...classes.values()].flatMap((localClass) => {
    const own = volumes.filter(({ storageClass }) => storageClass === localClass.name);
    // A node's disks appear after it is ready.
    return own.length > 0 || localClass.onDemand ? disksEntry(localClass, own) : [];
  });
  const allowed = moment.selections?.on(node.name, now) ?? NONE;
  const ends = [deadlineAfter(node.createdAt), ...pods.map(keptUntil), ...allowed.map(({ expiresAt }) => expiresAt)];
  return { entries: [...disks, ...supplies.map(bytesEntry)], changesAt: Math.min(...ends.filter((end) => end > now)) };
}

export function isSupply(entry: Entry): entry is Supply {
  return "store" in entry;
}

export function supplyFor({ name }: Store, { entries }: Storage): Supply | undefined {
  return entries.filter(isSupply).find(({ className }) => className === name);
}

/** Whether the node would lack the space even without any claim. False where its figures are not known yet. */
export function isTooLarge({ store, sizes }: Demand, storage: Storage): boolean {
  const supply = supplyFor(store, storage);
  return supply !== undefined && !hasSpaceFor(sizes, supply.whenEmpty);
}
