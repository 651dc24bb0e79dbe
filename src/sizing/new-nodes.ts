import { PASSING_TAINT, settlesOn } from "../cluster/daemons.ts";
import type { Facts } from "../cluster/facts.ts";
import { derivedFacts } from "../cluster/facts.ts";
import { keysAskedBy, selects, toleratesAll } from "../cluster/matching.ts";
import { classOf, futureNodes, isAutoMode, launchOf } from "../cluster/pools/pools.ts";
import { type Offering, offeringsOf } from "../cluster/pools/templates.ts";
import { EVICTION_THRESHOLD, expectedAllocatable } from "../ec2/allocatable.ts";
import type { InstanceType } from "../ec2/catalog.ts";
import { defaultMaxPods } from "../ec2/kubelet.ts";
import { canonicalKey, isTypeLabel, LAUNCH_LABELS } from "../ec2/labels.ts";
import type { Launch } from "../ec2/launchable.ts";
import type { ValueSet } from "../ec2/requirements.ts";
import { EVERYTHING, intersect, isEmpty, setOf, setsOf } from "../ec2/requirements.ts";
import type { Footprint } from "../ledger/resources.ts";
import { capacityOf, plus, totalOf } from "../ledger/resources.ts";
import type { Kubelet, NodeClass, NodePool } from "../objects/karpenter.ts";
import { OS, ZONE } from "../objects/labels.ts";
import { ANYWHERE } from "../objects/placement.ts";
import { MIB, parseUnits } from "../objects/quantity.ts";
import { BoundedCache } from "../plumbing/cache.ts";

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
  const askedByImages = images ? keysAskedBy(images) : [];
  const isAsked = (key: string): boolean =>
    !isTypeLabel(key, launch.provider) && (asked.has(key) || askedByImages.includes(key));
  const likeness = JSON.stringify([
    { ...launch, requirements: launch.requirements.filter(({ key }) => isAsked(canonicalKey(key))) },
    daemonSets.map(({ placement }) => toleratesAll(placement.tolerations, pool.taints, PASSING_TAINT)),
    kubelet,
    images,
  ]);
  const known = byLikeness.get(likeness, () => new Map());
  const nodeOfType = futureNodes(launch, pool.taints);

  function size({ type, maxPods, addresses }: Offering): NewNode | undefined {
    const same = known.get(type);
    if (same && same.maxPods === maxPods && same.addresses === addresses) return same;
    const node = nodeOfType(type);
    if (maxPods === undefined || (images && !selects(images, node))) return undefined;
    // Amazon Linux reserves memory for the ENI-limited pod count, whatever maxPods is.
    const reservedFor = launch.family?.startsWith("AL2") ? defaultMaxPods(type, 0) : maxPods;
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

const byPool = new WeakMap<NodePool, (facts: Facts) => PoolNodes>();

/** Kept for each pool by itself, so that a change to one costs nothing for the others. */
export function newNodesOf(pool: NodePool, facts: Facts): PoolNodes {
  const current = byPool.get(pool) ?? derivedFacts((latest) => poolNodes(pool, latest));
  byPool.set(pool, current);
  return current(facts);
}

/** Every node that the cluster's pools could launch, where its size is known. */
export const newNodes = derivedFacts((facts): readonly PoolNodes[] =>
  [...facts.view.list("NodePool")].flatMap((pool) => (pool.deleting ? [] : newNodesOf(pool, facts))),
);
