import { setMaxListeners } from "node:events";
import type { V1Pod } from "@kubernetes/client-node";
import type { ApiServer } from "./api-server.ts";
import { type Autoscaler, type AutoscalerOptions, StandInAutoscaler } from "./autoscaler.ts";
import type { Binaries } from "./binaries.ts";
import { followCluster, keyOf } from "./caches.ts";
import { type ControlPlane, startControlPlane } from "./control-plane.ts";
import { isReady, Kubelets } from "./kubelets.ts";
import { bucket, daemonSet } from "./manifests.ts";
import {
  bucketsMounted,
  installMountpoint,
  type Mountpoint,
  NAMESPACE,
  notMounted,
  StandInMountpoint,
} from "./mountpoint.ts";
import type { NodeType } from "./node-types.ts";
import { realPeer } from "./peers.ts";
import { daemonSetOf, isForecast, isRunning, isTerminating, nodeOf, uidOf } from "./pods.ts";
import { startKarpenter } from "./real-karpenter.ts";
import { startMountpointController } from "./real-mountpoint.ts";
import { Slotkeeper, type SlotkeeperOptions } from "./slotkeeper.ts";
import type { World } from "./stand-in.ts";
import { waitFor } from "./wait.ts";

export interface ClusterOptions {
  readonly binaries: Binaries;
  /** The path of the built cli/main.js. */
  readonly cli: string;
  /** An empty API server to use, in place of one of its own. */
  readonly server?: ApiServer;
}

/** A control plane with stand-in kubelets. The other stand-ins, and slotkeeper, start on request. */
export interface Cluster extends World {
  readonly plane: ControlPlane;
  readonly kubelets: Kubelets;
  readonly slotkeepers: readonly Slotkeeper[];
  /** The config that a scenario's own is laid over. It holds slotkeeper to markers where limits were not asked for. */
  readonly baseConfig: object;
  /** By uid, the names of workloads that were deleted, evicted or rejected by a kubelet, and of daemons that lost their room. */
  readonly lostPods: ReadonlyMap<string, string>;
  /** Creates DaemonSets in kube-system. The first two are system-critical. Call it once, before there are nodes. */
  addDaemons(count: number): Promise<void>;
  /** Registers nodes, and waits until they are ready and run the daemons of `addDaemons`. */
  addNodes(type: NodeType, count?: number): Promise<string[]>;
  /** Creates Mountpoint volumes and claims in the default namespace, and waits until they are bound. */
  addBuckets(names: readonly string[], attributes?: Record<string, string>): Promise<void>;
  startMountpoint(): Promise<Mountpoint>;
  startAutoscaler(options: AutoscalerOptions): Promise<Autoscaler>;
  startSlotkeeper(options?: SlotkeeperOptions): Promise<Slotkeeper>;
  pod(name: string, namespace?: string): V1Pod | undefined;
  podsOn(node: string): V1Pod[];
  /** Every pod that is not a daemon, a forecast or Mountpoint's. */
  workloads(): V1Pod[];
  stop(): Promise<void>;
}

const isWorkload = (pod: V1Pod): boolean =>
  !daemonSetOf(pod) && !isForecast(pod) && pod.metadata?.namespace !== NAMESPACE;

export async function startCluster({ binaries, cli, server }: ClusterOptions): Promise<Cluster> {
  const plane = await startControlPlane(binaries, server);
  const { api } = plane;
  const lifetime = new AbortController();
  setMaxListeners(0, lifetime.signal);
  const slotkeepers: Slotkeeper[] = [];

  async function stop(): Promise<void> {
    lifetime.abort();
    await Promise.all(slotkeepers.map((slotkeeper) => slotkeeper.stop()));
    await plane.stop();
  }

  const caches = await followCluster(api, lifetime.signal).catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  const world: World = { ...caches, api, signal: lifetime.signal, faults: new Set() };
  const kubelets = new Kubelets(world);
  kubelets.startGates.push(bucketsMounted(caches));
  kubelets.stopGates.push(notMounted);

  const lostPods = new Map<string, string>();
  caches.pods.listen((pod, deleted) => {
    const preempted = pod.status?.conditions?.some(({ reason }) => reason === "PreemptionByScheduler");
    const removed = (deleted || isTerminating(pod)) && (isWorkload(pod) || (daemonSetOf(pod) && preempted));
    if (removed || (pod.status?.reason?.startsWith("OutOf") && pod.metadata?.namespace !== NAMESPACE))
      lostPods.set(uidOf(pod), keyOf(pod));
  });

  const podsOn = (node: string): V1Pod[] => caches.pods.all().filter((pod) => nodeOf(pod) === node);
  const baseConfig = server?.volumeLimits ? {} : { volumeLimits: false };
  let daemons = 0;

  return {
    ...world,
    plane,
    kubelets,
    slotkeepers,
    baseConfig,
    lostPods,
    podsOn,
    stop,
    pod: (name, namespace = "default") => caches.pods.get(`${namespace}/${name}`),
    workloads: () => caches.pods.all().filter(isWorkload),
    async startMountpoint() {
      const binary = realPeer("SLOTKEEPER_MOUNTPOINT");
      await installMountpoint(world);
      return binary ? startMountpointController(binary, plane) : new StandInMountpoint(world);
    },
    async startAutoscaler(options) {
      const binary = realPeer("SLOTKEEPER_KARPENTER");
      return binary
        ? startKarpenter(binary, plane, world, kubelets, options)
        : new StandInAutoscaler(world, kubelets, options);
    },
    async addDaemons(count) {
      daemons = count;
      await api.createAll(Array.from({ length: count }, (_, index) => daemonSet(`daemon-${index}`, index < 2)));
      await waitFor("the DaemonSets", () => caches.daemonSets.all().length >= count);
    },
    async addNodes(type, count = 1) {
      const names = await Promise.all(Array.from({ length: count }, () => kubelets.register(type)));
      const isUp = (name: string): boolean =>
        isReady(caches.nodes.get(name) ?? {}) && podsOn(name).filter(daemonSetOf).filter(isRunning).length >= daemons;
      await waitFor("the nodes to run their daemons", () => names.every(isUp));
      return names;
    },
    async addBuckets(names, attributes) {
      await api.createAll(names.flatMap((name) => bucket(name, attributes)));
      const isBound = (name: string): boolean => caches.claims.get(`default/${name}`)?.status?.phase === "Bound";
      await waitFor("the buckets' claims to be bound", () => names.every(isBound));
    },
    async startSlotkeeper(options) {
      const slotkeeper = new Slotkeeper(plane, cli, { ...options, config: { ...baseConfig, ...options?.config } });
      slotkeepers.push(slotkeeper);
      await slotkeeper.install();
      return slotkeeper;
    },
  };
}
