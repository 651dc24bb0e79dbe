import { addressCount, type Network, podLimit } from "../../ec2/addresses.ts";
import { type Catalog, catalogOf, type InstanceType } from "../../ec2/catalog.ts";
import { type Boot, maxPodsBy } from "../../ec2/kubelet.ts";
import { isTypeLabel, labelOf } from "../../ec2/labels.ts";
import type { Launch } from "../../ec2/requirements.ts";
import { readUserData } from "../../ec2/user-data.ts";
import type { DaemonSet } from "../../objects/daemon-set.ts";
import type { NodeClass, NodePool } from "../../objects/karpenter.ts";
import { NODE_POOL, type Taint } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import { BoundedCache } from "../../plumbing/cache.ts";
import { reservedEnisOf } from "../autoscalers.ts";
import { isKeptFromHost, settlesOn } from "../daemons.ts";
import { derivedFacts, type Facts } from "../facts.ts";
import { keysAskedBy } from "../matching.ts";
import { autoNetworkOfPool, ciliumIn, cniInClass, cniOfPool, type KnownCni } from "./cni.ts";
import { classOf, futureNodes, isAutoMode, launchOf, typesOf } from "./pools.ts";

/** The CNI's agent and kube-proxy, which files seldom hold. */
const USUAL = /^(aws-node|cilium|kube-proxy)$/;

const onHostNetwork = derivedFacts(({ view }) => ({
  daemons: [...view.list("DaemonSet")].filter(
    ({ needsAddress, namespace }) => !needsAddress && !isKeptFromHost(namespace, view),
  ),
  byLaunch: new BoundedCache<readonly DaemonSet[]>(512),
}));

function podsOf(pool: string, { config, view }: Facts, running: () => readonly DaemonSet[]): number {
  const set = config.nodePools[pool]?.hostNetworkPods ?? config.hostNetworkPods;
  if (set !== undefined) return set;
  const usual = ciliumIn(view)?.config.replacesKubeProxy ? 1 : 2;
  const daemons = running();
  const isWhole = view.source === "live" || daemons.some(({ name }) => USUAL.test(name));
  return isWhole ? Math.max(usual, daemons.length) : usual + daemons.length;
}

/** One type is tried for each set of values of the labels that the daemon asks about. */
function runsOnAll(daemon: DaemonSet, launch: Launch, taints: readonly Taint[], facts: Facts): boolean {
  const keys = keysAskedBy(daemon.placement).filter((key) => isTypeLabel(key, launch.provider));
  const all = typesOf(launch, facts);
  const types = keys.length > 0 ? all : all.slice(0, 1);
  const samples = new Map(types.map((type) => [keys.map((key) => labelOf(type, key, launch.provider)).join(), type]));
  const nodeOfType = futureNodes(launch, taints);
  return [...samples.values()].every((type) => settlesOn(daemon, nodeOfType(type)));
}

/** The pods that need no address on every node of a launch. */
export function hostNetworkPodsOf(pool: string, launch: Launch, taints: readonly Taint[], facts: Facts): number {
  return podsOf(pool, facts, () => {
    const { daemons, byLaunch } = onHostNetwork(facts);
    const running = (): DaemonSet[] => daemons.filter((daemon) => runsOnAll(daemon, launch, taints, facts));
    return daemons.length > 0 ? byLaunch.get(JSON.stringify([launch, taints]), running) : daemons;
  });
}

export function hostNetworkPodsOn(node: Node, facts: Facts): number {
  const running = (): DaemonSet[] => onHostNetwork(facts).daemons.filter((daemon) => settlesOn(daemon, node));
  return podsOf(node.labels[NODE_POOL] ?? "", facts, running);
}

/** A pool and its class, reduced to what decides their nodes' pod counts. */
export interface NodeTemplate {
  /** Undefined stands for any pool that the class may get. */
  readonly pool: NodePool | undefined;
  readonly nodeClass: NodeClass;
  readonly catalog: Catalog;
  readonly launch: Launch;
  readonly boot: Boot;
  readonly knownCni: KnownCni;
  /** Undefined if the CNI is unknown, and on Windows, where the scheduler counts addresses itself. */
  readonly network: Network | undefined;
}

export function templateOf(pool: NodePool | undefined, nodeClass: NodeClass, facts: Facts): NodeTemplate {
  const { family, efaOnlyEnis } = nodeClass;
  const name = pool?.name ?? "";
  const launch = launchOf(pool, nodeClass);
  const knownCni = cniOfPool(name, launch, facts);
  const kubelet = pool?.kubelet ?? nodeClass.kubelet;
  const cni = knownCni.cni && cniInClass(knownCni.cni, nodeClass, facts.view);
  return {
    pool,
    nodeClass,
    catalog: catalogOf(facts.config.instanceTypes),
    launch,
    knownCni,
    boot: {
      family,
      maxPods: kubelet?.maxPods,
      podsPerCore: kubelet?.podsPerCore,
      userData: readUserData(nodeClass.userData),
      reservedEnis: reservedEnisOf(facts) + efaOnlyEnis,
      setsReservedMemory: kubelet?.kubeReserved.memory !== undefined,
    },
    network:
      cni && family !== "Windows"
        ? { cni, efaOnlyEnis, hostNetworkPods: hostNetworkPodsOf(name, launch, pool?.taints ?? [], facts) }
        : undefined,
  };
}

/** A node that a pool can launch. What cannot be known is undefined. */
export interface Offering {
  readonly type: InstanceType;
  /** What its kubelet will advertise. */
  readonly maxPods: number | undefined;
  readonly addresses: number | undefined;
  /** The addresses and the host-network allowance: the highest maxPods at which each pod has an address. */
  readonly limit: number | undefined;
  readonly network: Network | undefined;
}

/** Every type that a pool can launch; undefined if its class is neither Auto Mode's nor an EC2NodeClass in the view. */
export function offeringsOf(pool: NodePool, facts: Facts): readonly Offering[] | undefined {
  const nodeClass = classOf(pool, facts);
  if (!nodeClass && !isAutoMode(pool)) return undefined;
  const template = nodeClass && templateOf(pool, nodeClass, facts);
  const launch = launchOf(pool, nodeClass);
  const auto = (type: InstanceType): Network => autoNetworkOfPool(pool, type, facts.view);
  const maxPodsOf = template ? maxPodsBy(template.boot) : (type: InstanceType): number => podLimit(type, auto(type));
  return typesOf(launch, facts).map((type) => {
    const maxPods = maxPodsOf(type);
    const network = template ? template.network : auto(type);
    return {
      type,
      maxPods: typeof maxPods === "number" ? maxPods : undefined,
      addresses: network && addressCount(type, network),
      limit: network && podLimit(type, network),
      network,
    };
  });
}
