import { setTimeout as sleep } from "node:timers/promises";
import { BOOT_MS, type Launch } from "./autoscaler.ts";
import type { Cluster } from "./cluster.ts";
import { type PodOptions, pod, S3_DRIVER, statefulSet } from "./manifests.ts";
import { strandedPods } from "./mountpoint.ts";
import { C6A_LARGE, type NodeType } from "./node-types.ts";
import { isRunning, isUnschedulable } from "./pods.ts";
import { waitFor } from "./wait.ts";
import { webhookCalls } from "./webhook-calls.ts";

export interface BurstOptions {
  readonly statefulSets?: number;
  readonly plainPods?: number;
  readonly daemons?: number;
  /** Laid over the spec of the StatefulSets' pods. */
  readonly spec?: PodOptions["spec"];
  readonly type?: NodeType;
  readonly bootMs?: number;
  readonly consolidates?: boolean;
  /** Whether the pods ask for the driver's own headroom. Only its real controller gives that. */
  readonly headroom?: boolean;
  /** The autoscaler starts once every pod waits. On a busy machine, a pause in their creation would end its batch. */
  readonly inOneBatch?: boolean;
  /** The figures are returned as they stand after this long. */
  readonly timeoutMs?: number;
}

export interface BurstFigures {
  /** StatefulSet pods and plain pods together. */
  readonly pods: number;
  readonly started: number;
  readonly stranded: number;
  readonly evicted: number;
  /** All that were launched, whether or not they still exist. */
  readonly nodes: number;
  readonly leastNodes: number;
  readonly waves: number;
  readonly failedOpen: number;
  readonly seconds: number;
}

/**
 * On an empty cluster, starts StatefulSets with a bucket each among plain pods, and follows them until each runs or
 * is stranded. It brings its own daemons, driver and autoscaler; starting slotkeeper is up to the caller.
 */
export async function runBurst(
  cluster: Cluster,
  options: BurstOptions = {},
): Promise<BurstFigures & { launches: readonly Launch[] }> {
  const { statefulSets = 100, plainPods = 20, daemons = 5, type = C6A_LARGE } = options;
  const { bootMs = BOOT_MS, consolidates, headroom, timeoutMs = 180_000 } = options;
  const spec = {
    ...options.spec,
    ...(headroom && { schedulingGates: [{ name: `${S3_DRIVER}/reserve-headroom-for-mppod` }] }),
  };
  const names = Array.from({ length: statefulSets }, (_, index) => `s3-${index}`);
  await cluster.addDaemons(daemons);
  await cluster.addBuckets(names);
  await cluster.startMountpoint();
  const start = () => cluster.startAutoscaler({ types: [type], bootMs, consolidates });
  const early = options.inOneBatch ? undefined : await start();

  const mixed = [
    ...names.map((name, index) => ({
      at: index / statefulSets,
      manifest: statefulSet(name, 1, { claims: [name], spec }),
    })),
    ...Array.from({ length: plainPods }, (_, index) => ({ at: index / plainPods, manifest: pod(`plain-${index}`) })),
  ].sort((a, b) => a.at - b.at);
  const began = performance.now();
  for (const { manifest } of mixed) await cluster.api.create(manifest);
  if (!early)
    await waitFor("every pod to wait", () => cluster.workloads().filter(isUnschedulable).length === mixed.length);
  const autoscaler = early ?? (await start());

  const started = (): number => cluster.workloads().filter(isRunning).length;
  // With headroom a companion preempts, so it is Unschedulable only for a moment.
  const stranded = (): number => (headroom ? 0 : strandedPods(cluster).length);
  while (started() + stranded() < mixed.length && performance.now() - began < timeoutMs) await sleep(200);

  return {
    pods: mixed.length,
    started: started(),
    stranded: stranded(),
    evicted: cluster.lostPods.size,
    nodes: autoscaler.launches.length,
    leastNodes: leastNodes(statefulSets, plainPods, Number(type.allocatable.pods) - daemons),
    launches: autoscaler.launches,
    waves: wavesOf(autoscaler.launches, bootMs),
    seconds: (performance.now() - began) / 1000,
    failedOpen: (await webhookCalls(cluster.api)).failedOpen,
  };
}

/** A launch begins a new wave if the last wave's first node had already arrived. */
function wavesOf(launches: readonly Launch[], bootMs: number): number {
  const starts: number[] = [];
  for (const { at } of launches) if (at - (starts.at(-1) ?? 0) >= bootMs) starts.push(at);
  return starts.length;
}

/** A workload and its companion cannot be split, so an odd last slot is of use only to a plain pod. */
function leastNodes(pairs: number, singles: number, slots: number): number {
  return Math.max(Math.ceil(pairs / Math.floor(slots / 2)), Math.ceil((2 * pairs + singles) / slots));
}

export function describeBurst(figures: BurstFigures): string {
  const { started, pods, stranded, evicted, nodes, leastNodes, waves, failedOpen, seconds } = figures;
  return (
    `started ${started}/${pods}, stranded ${stranded}, evicted ${evicted}, nodes ${nodes} ` +
    `(least possible ${leastNodes}), waves ${waves}, failed open ${failedOpen}, ${seconds.toFixed(1)} s`
  );
}
