/** The names under which marks are written. The watchdog loads this file, so it imports nothing. */

/** How the keys of the labels on a carrier start. */
export const MARKER = {
  /** The node lacks room for this need. */
  full: "slotkeeper.io/full.",
  /** The node lacks free disks of this class. */
  noDisk: "slotkeeper.io/no-disk",
  /** The node shows one of several markers. It lets a pod avoid them all with one term. */
  any: "slotkeeper.io/any.",
  /** A pass: the node runs the companion that a pod with this mount would share. */
  mount: "slotkeeper.io/mount.",
  /** A pass for one pod: it is on the node already, can go nowhere else, or could start there. */
  pod: "slotkeeper.io/pod.",
  /** A pass for every pod that could preempt this carrier. */
  preemptible: "slotkeeper.io/preemptible",
} as const;

const PREFIXES = Object.values(MARKER);

/** Whether a label is one that a carrier may show. */
export function isMarker(key: string): boolean {
  return PREFIXES.some((prefix) => key.startsWith(prefix));
}

/** Says that the node's do-not-disrupt annotation is ours, and so ours to remove. */
export const HOLD = "slotkeeper.io/holds-node";

/** On a Node whose pods get no address: `ADDRESSES IN USE/PAUSE IN SECONDS/WHEN A POD MAY TRY AGAIN`. */
export const SHORTAGE = "slotkeeper.io/out-of-addresses";

/** On a forecast pod: as a label to find it by, and as an annotation that names its claim. */
export const FORECAST = "slotkeeper.io/forecast";

/** On a Node, a copy of its limits. Karpenter reads a CSINode only when its Node changes. */
export const LIMITS_COPY = "slotkeeper.io/volume-limits";

/** More volumes than any node has. Only a count that rises wakes waiting pods, and Karpenter may keep the last one. */
export const OPEN = 1_000_000;

/** With a driver's name, an annotation on a CSINode. Its value is our count, and after a slash the driver's own if any. */
export const LIMIT_PREFIX = "volume-limit.slotkeeper.io/";

/** How many volumes of one driver a node takes. */
export interface VolumeCount {
  readonly driver: string;
  /** As the scheduler sees it. Undefined is no limit. */
  readonly count: number | undefined;
  /** What the driver itself reported. */
  readonly own: number | undefined;
  /** Whether `count` is one that we wrote, or an edit of one by hand. It is not once the kubelet has written again. */
  readonly isOurs: boolean;
}

/** An entry of `managedFields`, as far as it says who set a driver's count. */
export interface Manager {
  readonly manager?: string;
  readonly fieldsV1?: {
    readonly "f:spec"?: {
      readonly "f:drivers"?: Readonly<Record<string, { readonly "f:allocatable"?: { readonly "f:count"?: object } }>>;
    };
  };
}

/** Whether the count was last set with kubectl, so that it is not the kubelet's word. */
function isSetByHand(driver: string, managers: readonly Manager[]): boolean {
  return managers.some(
    ({ manager, fieldsV1 }) =>
      manager?.startsWith("kubectl") &&
      fieldsV1?.["f:spec"]?.["f:drivers"]?.[`k:{"name":"${driver}"}`]?.["f:allocatable"]?.["f:count"],
  );
}

function volumeCount(
  driver: string,
  count: number | undefined,
  record: string | undefined,
  managers: readonly Manager[],
): VolumeCount {
  const [, written, own] = /^(\d+)(?:\/(\d+))?$/.exec(record ?? "") ?? [];
  const isOurs = written !== undefined && (Number(written) === count || isSetByHand(driver, managers));
  if (!isOurs) return { driver, count, own: count, isOurs };
  return { driver, count, own: own === undefined ? undefined : Number(own), isOurs };
}

/** Whether it can be raised. A driver's own count may be above `OPEN`, as the highest 32-bit number is. */
export function isClosed({ count = OPEN, own = OPEN, isOurs }: VolumeCount): boolean {
  return isOurs && count < Math.min(own, OPEN);
}

/** What a CSINode says of its drivers and of our limits. */
export interface VolumeLimits {
  readonly drivers: readonly string[];
  /** In the order of `drivers`. */
  readonly counts: readonly VolumeCount[];
  /** The drivers that have our annotation, registered or not. */
  readonly limited: readonly string[];
  /** The cache keeps no annotations, and a patch must know whether there are any. */
  readonly isAnnotated: boolean;
}

export interface RegisteredDriver {
  readonly name: string;
  readonly allocatable?: { readonly count?: number | null } | null;
}

export function volumeLimitsOf(
  drivers: readonly RegisteredDriver[],
  annotations: Readonly<Record<string, string>>,
  managers: readonly Manager[],
): VolumeLimits {
  const keys = Object.keys(annotations);
  return {
    drivers: drivers.map(({ name }) => name),
    counts: drivers.map(({ name, allocatable }) =>
      volumeCount(name, allocatable?.count ?? undefined, annotations[LIMIT_PREFIX + name], managers),
    ),
    limited: keys.flatMap((key) => (key.startsWith(LIMIT_PREFIX) ? key.slice(LIMIT_PREFIX.length) : [])),
    isAnnotated: keys.length > 0,
  };
}

export const NO_ADDRESSES = "slotkeeper.io/no-addresses";

/** Cluster Autoscaler leaves a taint with this prefix out when it copies a node. */
export const NOT_COPIED = "status-taint.cluster-autoscaler.kubernetes.io/slotkeeper-no-addresses";

export const OWN_TAINTS = [NO_ADDRESSES, NOT_COPIED];

export const OWN_TAINT = new RegExp(OWN_TAINTS.join("|"));
