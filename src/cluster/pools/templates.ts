import { addressCount, type Network, podLimit } from "../../ec2/addresses.ts";
import { autoNetworkOfPool } from "../../ec2/auto-mode.ts";
import { type Catalog, catalogOf, type InstanceType } from "../../ec2/catalog.ts";
import { type Boot, maxPodsBy } from "../../ec2/kubelet.ts";
import { type Launch, launchableTypes } from "../../ec2/launchable.ts";
import { readUserData } from "../../ec2/user-data.ts";
import type { NodeClass, NodePool } from "../../objects/karpenter.ts";
import type { Facts } from "../facts.ts";
import type { KnownCni } from "./cni.ts";
import { cniInClass, cniOfPool } from "./cni.ts";
import { hostNetworkPodsOf } from "./host-network.ts";
import { classOf, isAutoMode, launchOf } from "./pools.ts";
import { reservedEnisOf } from "./reserved-enis.ts";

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
  return launchableTypes(catalogOf(facts.config.instanceTypes), launch).map((type) => {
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
