import { parseUnits } from "../../objects/quantity.ts";
import type { StorageClass, Volume } from "../../objects/storage.ts";
import { type ClusterView, derived, summary } from "../../store/view.ts";
import { mayRunDrivers } from "../daemons.ts";
import type { ResolvedClaim } from "./claims.ts";

export const VOLUMES_PER_NODE = "slotkeeper.io/volumes-per-node";

export const NO_PROVISIONER = "kubernetes.io/no-provisioner";

/** A StorageClass whose volumes are single-use disks of one node. */
export interface LocalClass {
  readonly name: string;
  readonly perNode: number;
  /** A driver creates its volumes on demand, so a free disk does not show as a volume. */
  readonly onDemand: boolean;
}

/** The annotation's value: undefined if it is absent, NaN if it is not a count. */
export function declaredPerNode({ annotations }: StorageClass): number | undefined {
  const value = annotations[VOLUMES_PER_NODE]?.trim();
  if (value === undefined) return undefined;
  return /^[1-9]\d{0,3}$/.test(value) ? Number(value) : Number.NaN;
}

/** The most volumes of the class on one node, at least 1. Undefined if one of them is not tied to a node. */
function observedPerNode(className: string, view: ClusterView): number | undefined {
  const counts = new Map<string, number>();
  let most = 1;
  for (const { topology } of view.find("volumesByClass", className)) {
    if (topology === undefined) return undefined;
    const count = (counts.get(topology) ?? 0) + 1;
    counts.set(topology, count);
    most = Math.max(most, count);
  }
  return most;
}

export const localClasses = derived((view): ReadonlyMap<string, LocalClass> => {
  const classes = new Map<string, LocalClass>();
  for (const storageClass of view.list("StorageClass")) {
    const { name, provisioner, waitsForConsumer } = storageClass;
    const onDemand = provisioner !== NO_PROVISIONER;
    const perNode =
      declaredPerNode(storageClass) || (!onDemand && waitsForConsumer ? observedPerNode(name, view) : undefined);
    if (perNode) classes.set(name, { name, perNode, onDemand });
  }
  return classes;
});

export function freeDisks({ perNode, onDemand }: LocalClass, volumes: readonly Volume[]): number {
  const taken = volumes.filter(({ claim, deleting }) => claim !== undefined || deleting).length;
  return (onDemand ? perNode : volumes.length) - taken;
}

export const SIZE_PER_NODE = "slotkeeper.io/size-per-node";

export const INSTANCE_STORE_DRIVER = "lis.csi.aws.com";

const TOPOLVM = ["topolvm.io", "topolvm.cybozu.com"];

const ZFS = "zfs.csi.openebs.io";

/** The drivers that are known to carve their volumes from a node's block devices. */
export const CARVERS = [...TOPOLVM, "local.csi.openebs.io", ZFS, INSTANCE_STORE_DRIVER];

/** A StorageClass whose volumes take bytes of one node. */
export interface Store {
  readonly name: string;
  readonly provisioner: string;
  /** Its volumes are made beforehand, and each is taken whole. */
  readonly isStatic: boolean;
  /** Equal for the classes that draw on the same bytes. */
  readonly group: string;
  /** The Node annotation that may hold its free bytes. */
  readonly annotation: string | undefined;
  /** The scheduler reads its CSIStorageCapacity objects. */
  readonly isTracked: boolean;
  /** Its volumes take only the bytes that are written to them. */
  readonly isThin: boolean;
  /** Its figure is a sum that claims use up. Otherwise it only bounds each claim. */
  readonly addsUp: boolean;
  /** Some node has a figure for it, so one that stays without has none of it. */
  readonly isPublished: boolean;
  /** The bytes of each node, where nothing is published. */
  readonly declared: number | undefined;
}

/** The annotation's value: undefined if it is absent, NaN if it is no size. A bare `100` is a slip, and not bytes. */
export function declaredSize({ annotations }: StorageClass): number | undefined {
  const value = annotations[SIZE_PER_NODE];
  if (value === undefined) return undefined;
  const bytes = parseUnits(value) ?? 0;
  return bytes >= 1_000_000 ? bytes : Number.NaN;
}

const published = summary((view) => {
  const believed = [...view.values("capacitiesByClassAndReach")].flatMap((value) => {
    const [name, reach, namespace = ""] = value.split(" ");
    return mayRunDrivers(namespace, view) ? `${name} ${reach}` : [];
  });
  return new Set([...believed, ...view.values("nodesByCapacityAnnotation")]);
});

function annotationOf({ provisioner, parameters }: StorageClass): string | undefined {
  if (!TOPOLVM.includes(provisioner)) return undefined;
  return `capacity.${provisioner}/${parameters[`${provisioner}/device-class`] || "00default"}`;
}

/** Classes that differ only in their file system share a volume group. */
function groupOf({ provisioner, parameters }: StorageClass): string {
  const placing = Object.entries(parameters).filter(([key]) => !/^fstype$|^csi\.storage\.k8s\.io\//i.test(key));
  return JSON.stringify([provisioner, placing.sort()]);
}

/** OpenEBS publishes the free bytes of the largest pool that matches. */
const SEVERAL_POOLS = /^(vg|pool)pattern$/i;

function parameterOf({ parameters }: StorageClass, name: RegExp): string | undefined {
  return Object.entries(parameters).find(([key]) => name.test(key))?.[1];
}

/**
 * A ZFS dataset reserves nothing unless it is told to. A thin pool of TopoLVM needs no mention: its figure is the
 * virtual size that is left, which claims do use up.
 */
function isThinClass(storageClass: StorageClass): boolean {
  const stated = parameterOf(storageClass, /(^|\/)thin(-?provision(ing|ed)?)?$/i);
  if (stated) return /^(yes|true)$/i.test(stated);
  return storageClass.provisioner === ZFS && parameterOf(storageClass, /(^|\/)fstype$/i) === "zfs";
}

function storeOf(storageClass: StorageClass, view: ClusterView): Store | undefined {
  const { name, provisioner, waitsForConsumer } = storageClass;
  const shown = published(view);
  // Files seldom hold the CSIDriver.
  const driver = view.get("CSIDriver", provisioner);
  const isTracked = driver?.publishesCapacity ?? view.source === "files";
  // An immediate claim has its node before the scheduler or the autoscaler sees its pod.
  if (!waitsForConsumer || (isTracked && shown.has(`${name} shared`))) return undefined;
  const isStatic = provisioner === NO_PROVISIONER;
  const annotation = annotationOf(storageClass);
  const isPublished = (isTracked && shown.has(`${name} local`)) || shown.has(annotation ?? "");
  const declared = (!isStatic && !isPublished && declaredSize(storageClass)) || undefined;
  // Pods need their terms before the first node has come and published anything.
  const mayPublish = CARVERS.includes(provisioner) || driver?.publishesCapacity;
  if (!(isStatic || isPublished || declared || mayPublish)) return undefined;
  const group = isStatic || declared ? name : (annotation ?? groupOf(storageClass));
  const isThin = isThinClass(storageClass);
  const addsUp = declared !== undefined || !(isThin || parameterOf(storageClass, SEVERAL_POOLS));
  return { name, provisioner, isStatic, group, annotation, isTracked, isThin, addsUp, isPublished, declared };
}

export const localStores = derived((view): ReadonlyMap<string, Store> => {
  const stores = [...view.list("StorageClass")].flatMap((storageClass) => storeOf(storageClass, view) ?? []);
  return new Map(stores.map((store) => [store.name, store]));
});

/** What one pod asks of one group of classes. */
export interface Demand {
  /** That of its first claim. */
  readonly store: Store;
  /** Smallest first. */
  readonly sizes: readonly number[];
  readonly total: number;
}

export function demandsIn(claims: readonly ResolvedClaim[], view: ClusterView): Demand[] {
  const stores = localStores(view);
  const byGroup = new Map<string, { store: Store; sizes: number[]; total: number }>();
  for (const { className = "", size } of claims) {
    const store = stores.get(className);
    if (!store) continue;
    const demand = byGroup.get(store.group) ?? { store, sizes: [], total: 0 };
    demand.sizes.push(size);
    demand.total += size;
    byGroup.set(store.group, demand);
  }
  for (const { sizes } of byGroup.values()) sizes.sort((a, b) => a - b);
  return [...byGroup.values()];
}
