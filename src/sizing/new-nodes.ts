import { PASSING_TAINT, settlesOn } from "../cluster/daemons.ts";
import { derivedFacts, type Facts } from "../cluster/facts.ts";
import { keysAskedBy, selects, toleratesAll } from "../cluster/matching.ts";
import { classOf, futureNodes, isAutoMode, launchOf } from "../cluster/pools/pools.ts";
import { type Offering, offeringsOf, templateOf } from "../cluster/pools/templates.ts";
import type { InstanceType } from "../ec2/catalog.ts";
import { defaultMaxPods, EVICTION_THRESHOLD, expectedAllocatable, reservesForMaxPods } from "../ec2/kubelet.ts";
import { canonicalKey, isTypeLabel, LAUNCH_LABELS } from "../ec2/labels.ts";
import { EVERYTHING, intersect, isEmpty, type Launch, setOf, setsOf, type ValueSet } from "../ec2/requirements.ts";
import { capacityOf, type Footprint, plus, totalOf } from "../ledger/resources.ts";
import type { Kubelet, NodeClass, NodePool } from "../objects/karpenter.ts";
import { ANYWHERE, OS, ZONE } from "../objects/labels.ts";
import { MIB, parseUnits } from "../objects/quantity.ts";
import { BoundedCache, oncePer } from "../plumbing/cache.ts";
import type { ClusterView } from "../store/view.ts";

/** A node that a pool could launch. */
export interface NewNode {
  readonly type: InstanceType;
  readonly maxPods: number;
  readonly addresses: number | undefined;
  /** What is left for workloads once its daemons run. */
  readonly room: Footprint;
}

/** What one pool could launch. */
export interface PoolNodes {
  /** Its `usage` is out of date here. */
  readonly pool: NodePool;
  readonly launch: Launch;
  /** The labels of its nodes that do not come from their type. */
  readonly labels: ReadonlyMap<string, ValueSet>;
  readonly nodes: readonly NewNode[];
  /** Karpenter launches from it for a waiting pod. */
  readonly launches: boolean;
  /** False if the kubelet reserves an amount that we cannot read, so that `room` is a guess. */
  readonly knowsRoom: boolean;
  /** False if its class's images may cover only some of `nodes`. */
  readonly knowsImages: boolean;
}

/** The memory that the kubelet keeps free beyond its default. NaN if a threshold cannot be read. */
function extraEviction(kubelet: Kubelet | undefined, { memoryMiB = 0 }: InstanceType): number {
  const thresholds = (kubelet?.memoryThresholds ?? []).map((written) => {
    if (written === "100%") return 0;
    if (written.endsWith("%")) return (Number(written.slice(0, -1)) / 100) * memoryMiB * MIB;
    return parseUnits(written) ?? Number.NaN;
  });
  return Math.max(EVICTION_THRESHOLD, ...thresholds) - EVICTION_THRESHOLD;
}

function isReadable(kubelet: Kubelet | undefined): boolean {
  return [kubelet?.kubeReserved, kubelet?.systemReserved]
    .flatMap((reserved) => [reserved?.cpu, reserved?.memory])
    .every((written) => written === undefined || parseUnits(written) !== undefined);
}

function labelsOfLaunch({ provider, requirements }: Launch, nodeClass: NodeClass | undefined): Map<string, ValueSet> {
  const labels = new Map(LAUNCH_LABELS.map((key) => [key, EVERYTHING]));
  for (const [key, set] of setsOf(requirements)) {
    if (isEmpty(set)) labels.delete(key);
    else if (!isTypeLabel(key, provider)) labels.set(key, set);
  }
  const narrow = (key: string, values: readonly string[] | undefined): void => {
    if (values) labels.set(key, intersect(labels.get(key) ?? EVERYTHING, setOf({ key, operator: "In", values })));
  };
  narrow(OS, [nodeClass?.family === "Windows" ? "windows" : "linux"]);
  narrow(ZONE, nodeClass?.zones);
  return labels;
}

const sizing = derivedFacts(({ view }) => {
  const daemonSets = [...view.list("DaemonSet")];
  const asked = new Set(daemonSets.flatMap(({ placement }) => keysAskedBy(placement)));
  return { daemonSets, asked, byLikeness: new BoundedCache<Map<InstanceType, NewNode>>(512) };
});

/** Pools that look alike to the daemons and to the kubelet share their nodes, of which each may have a thousand. */
function nodesOf(pool: NodePool, nodeClass: NodeClass | undefined, launch: Launch, facts: Facts): NewNode[] {
  const { daemonSets, asked, byLikeness } = sizing(facts);
  const kubelet = pool.kubelet ?? nodeClass?.kubelet;
  const images = nodeClass?.images && { ...ANYWHERE, terms: nodeClass.images };
  // Auto Mode runs Bottlerocket.
  const followsMaxPods = !nodeClass || reservesForMaxPods(templateOf(pool, nodeClass, facts).boot);
  const askedByImages = images ? keysAskedBy(images) : [];
  const isAsked = (key: string): boolean =>
    !isTypeLabel(key, launch.provider) && (asked.has(key) || askedByImages.includes(key));
  const likeness = JSON.stringify([
    { ...launch, requirements: launch.requirements.filter(({ key }) => isAsked(canonicalKey(key))) },
    daemonSets.map(({ placement }) => toleratesAll(placement.tolerations, pool.taints, PASSING_TAINT)),
    kubelet,
    followsMaxPods,
    images,
  ]);
  const known = byLikeness.get(likeness, () => new Map());
  const nodeOfType = futureNodes(launch, pool.taints);

  function size({ type, maxPods, addresses }: Offering): NewNode | undefined {
    const same = known.get(type);
    if (same && same.maxPods === maxPods && same.addresses === addresses) return same;
    const node = nodeOfType(type);
    if (maxPods === undefined || (images && !selects(images, node))) return undefined;
    const reservedFor = followsMaxPods ? maxPods : defaultMaxPods(type, 0);
    const allocatable = expectedAllocatable(type, reservedFor, kubelet);
    const memory = (allocatable?.memory ?? Number.NaN) - extraEviction(kubelet, type);
    if (Number.isNaN(memory)) return undefined;
    const daemons = totalOf(daemonSets.filter((daemonSet) => settlesOn(daemonSet, node)));
    const room = plus(capacityOf({ pods: maxPods, addresses, cpu: allocatable?.cpu, memory }), daemons, -1);
    const sized = { type, maxPods, addresses, room };
    known.set(type, sized);
    return sized;
  }
  return (offeringsOf(pool, facts) ?? []).map(size).filter((node) => node !== undefined);
}

function poolNodes(pool: NodePool, facts: Facts): PoolNodes {
  const nodeClass = classOf(pool, facts);
  const launch = launchOf(pool, nodeClass);
  const labels = labelsOfLaunch(launch, nodeClass);
  const isIdle = pool.isStatic || pool.unready || nodeClass?.unready || nodeClass?.deleting;
  return {
    pool,
    launch,
    labels,
    nodes: nodesOf(pool, nodeClass, launch, facts),
    launches: !isIdle && ![...labels.values()].some(isEmpty),
    knowsRoom: isReadable(pool.kubelet ?? nodeClass?.kubelet),
    knowsImages: isAutoMode(pool) || nodeClass?.images !== undefined || nodeClass?.hasAlias === true,
  };
}

const byPool = oncePer((pool: NodePool) => derivedFacts((facts) => poolNodes(pool, facts)));

/** Kept for each pool by itself, so that a change to one costs nothing for the others. */
export function newNodesOf(pool: NodePool, facts: Facts): PoolNodes {
  return byPool(pool)(facts);
}

/** Every node that the cluster's pools could launch, where its size is known. */
export const newNodes = derivedFacts((facts): readonly PoolNodes[] =>
  [...facts.view.list("NodePool")].flatMap((pool) => (pool.deleting ? [] : newNodesOf(pool, facts))),
);

const gpus =
  (maker: string) =>
  ({ type }: NewNode): number =>
    type.gpuManufacturer === maker ? (type.gpuCount ?? 0) : 0;

/** The extended resources of which the table says how many a type has. */
export const DEVICES: ReadonlyMap<string, (node: NewNode) => number> = new Map([
  ["nvidia.com/gpu", gpus("nvidia")],
  ["amd.com/gpu", gpus("amd")],
  ["habana.ai/gaudi", gpus("habana")],
  ["vpc.amazonaws.com/pod-eni", ({ type }: NewNode): number => type.branchEnis ?? 0],
]);

/** The most that a node adds to its pool's usage. CPU is in millicores. */
function charge(resource: string, node: NewNode): number {
  const { vcpus = 0, memoryMiB = 0, acceleratorCount } = node.type;
  if (resource === "cpu") return vcpus * 1000;
  if (resource === "memory") return memoryMiB * MIB;
  if (resource === "pods") return node.maxPods;
  if (resource === "nodes") return 1;
  if (resource.startsWith("aws.amazon.com/neuron") && !acceleratorCount) return 0;
  return DEVICES.get(resource)?.(node) ?? Number.POSITIVE_INFINITY;
}

/** What is left of each of a pool's limits that may stop a launch. */
export type Allowance = readonly (readonly [resource: string, left: number])[];

const largest = oncePer(
  ({ pool, nodes }: PoolNodes): Allowance =>
    Object.keys(pool.limits).map((key) => [key, Math.max(0, ...nodes.map((node) => charge(key, node)))]),
);

/** Read from the view on each call, as usage changes with every launch. Far from its limits, a pool's is empty. */
export function allowanceOf(source: PoolNodes, view: ClusterView): Allowance {
  const { name, limits } = source.pool;
  const usage = view.get("NodePool", name)?.usage;
  return largest(source).flatMap(([resource, most]) => {
    const left = (limits[resource] ?? 0) - (usage?.[resource] ?? 0);
    return left >= most ? [] : [[resource, left] as const];
  });
}

export function isWithin(allowance: Allowance, node: NewNode): boolean {
  return allowance.every(([resource, left]) => charge(resource, node) <= left);
}
