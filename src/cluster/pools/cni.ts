import { type AutoMode, addressCount, type Cni, type Network, VPC_CNI_DEFAULTS } from "../../ec2/addresses.ts";
import { catalogOf, type InstanceType } from "../../ec2/catalog.ts";
import type { Launch } from "../../ec2/requirements.ts";
import type { Container, DaemonSet } from "../../objects/daemon-set.ts";
import { type CiliumConfig, versionOfImage } from "../../objects/installation.ts";
import type { NodeClass, NodePool } from "../../objects/karpenter.ts";
import {
  AUTO_MODE,
  AUTO_NODE_CLASS,
  COMPUTE_TYPE,
  INSTANCE_TYPE,
  NODE_CLASS,
  NODE_POOL,
  OS,
  type Placement,
  SYSTEM_NAMESPACE,
} from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import { quote } from "../../plumbing/text.ts";
import { type ClusterView, derived, first, summary } from "../../store/view.ts";
import { isBefore, mayBeOn } from "../drivers/plugins.ts";
import type { Facts } from "../facts.ts";
import { selects } from "../matching.ts";
import { runsOnLaunch } from "./pools.ts";

interface Cilium {
  readonly config: CiliumConfig;
  readonly agent: DaemonSet | undefined;
  /** Undefined if its settings do not say how many addresses a node has. */
  readonly cni: Cni | undefined;
}

function cniOfCilium({
  ipam,
  prefixDelegation,
  firstInterfaceIndex,
  maskSize,
  checksHealth,
}: CiliumConfig): Cni | undefined {
  if (ipam === "cluster-pool") return { mode: "overlay", maskSize, reservedAddresses: 2 };
  if (ipam !== "eni") return undefined;
  return { mode: "cilium-eni", prefixDelegation, firstInterfaceIndex, reservedAddresses: checksHealth ? 2 : 1 };
}

/** Any tenant can write a ConfigMap of that name, and a small range in it would close nodes. So a cluster's must be the system's. */
export const ciliumIn = derived((view): Cilium | undefined => {
  const [only, second] = view.source === "files" ? view.list("CiliumConfig") : [];
  const config = view.get("CiliumConfig", `${SYSTEM_NAMESPACE}/cilium-config`) ?? (second ? undefined : only);
  return config && { config, agent: view.get("DaemonSet", `${config.namespace}/cilium`), cni: cniOfCilium(config) };
});

function networkOf(className: string, view: ClusterView, shown?: AutoMode["shown"]): Network {
  const podSubnets = view.get("NodeClass", className)?.podSubnets;
  return { cni: { mode: "auto-mode", podSubnets, shown }, efaOnlyEnis: 0, hostNetworkPods: 0 };
}

function classNameOfNode({ labels }: Node, view: ClusterView): string {
  return labels[AUTO_NODE_CLASS] ?? view.get("NodePool", labels[NODE_POOL] ?? "")?.classRef?.name ?? "";
}

/** A figure that only confirms the formula is left out, so that the arithmetic is still shown. */
function advertising(pods: number | undefined, className: string, type: InstanceType, view: ClusterView): Network {
  const inferred = networkOf(className, view);
  return !pods || pods === addressCount(type, inferred)
    ? inferred
    : networkOf(className, view, { pods, by: "advertised" });
}

function autoNetworkOfNode(node: Node, type: InstanceType, view: ClusterView): Network {
  const className = classNameOfNode(node, view);
  const network = advertising(node.allocatable.pods, className, type, view);
  if (node.allocatable.pods) return network;
  const pods = [...view.find("podsByNode", node.name)].filter((pod) => pod.needsAddress && pod.hasAddress).length;
  return pods > addressCount(type, network) ? networkOf(className, view, { pods, by: "already running" }) : network;
}

/** By `class/type`, the pods that the newest node advertises. A drifted node shows what its class used to be. */
const advertised = summary((view): ReadonlyMap<string, number | undefined> => {
  const newest = new Map<string, Node>();
  for (const node of view.list("Node")) {
    if (node.labels[COMPUTE_TYPE] !== "auto" || !node.allocatable.pods) continue;
    if (first(view.find("outdatedClaimsByNode", node.name))) continue;
    const key = `${classNameOfNode(node, view)}/${node.labels[INSTANCE_TYPE]}`;
    if (node.createdAt >= (newest.get(key)?.createdAt ?? 0)) newest.set(key, node);
  }
  return new Map([...newest].map(([key, { allocatable }]) => [key, allocatable.pods]));
});

export function autoNetworkOfPool({ classRef }: NodePool, type: InstanceType, view: ClusterView): Network {
  const className = classRef?.name ?? "";
  return advertising(advertised(view).get(`${className}/${type.name}`), className, type, view);
}

/** "assumed" is the VPC CNI's defaults, for files that say nothing of the CNI. */
export type KnownCni =
  | { readonly source: "config" | "aws-node" | "cilium-config" | "auto-mode" | "assumed"; readonly cni: Cni }
  | { readonly source: "unknown"; readonly cni?: undefined; readonly reason: string };

const AWS_NODE = "kube-system/aws-node";

const AUTO: KnownCni = { source: "auto-mode", cni: { mode: "auto-mode" } };

/** The first release of the VPC CNI that can leave the primary ENI out. */
const FIRST_TO_EXCLUDE = "1.22.1";
const FIRST_WITH_MULTI_NIC = "1.20.0";

const SWITCHES = {
  prefixDelegation: "ENABLE_PREFIX_DELEGATION",
  customNetworking: "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG",
  podEni: "ENABLE_POD_ENI",
  ipv6: "ENABLE_IPv6",
  multiNic: "ENABLE_MULTI_NIC",
};

function unknown(reason: string): KnownCni {
  return { source: "unknown", reason };
}

export function awsNodeContainer(view: ClusterView): Container | undefined {
  const { containers = [] } = view.get("DaemonSet", AWS_NODE) ?? {};
  return containers.find(({ name }) => name === "aws-node") ?? containers[0];
}

/** An image whose tag names no release is taken to be a recent one. */
function isAtLeast(container: Container | undefined, first: string): boolean {
  const release = versionOfImage(container?.image ?? "");
  return release === undefined || !isBefore(release, first);
}

const awsNodeSettings = derived((view): KnownCni => {
  const container = awsNodeContainer(view);
  if (!container) return unknown("aws-node has no container");
  const { env, envFrom } = container;
  const hidden = [...Object.values(SWITCHES), "MAX_ENI"].find(
    (name) => env[name] === null || (envFrom && env[name] === undefined),
  );
  if (hidden) return unknown("aws-node takes settings from a reference");
  const maxEni = Number(env.MAX_ENI);
  return {
    source: "aws-node",
    cni: {
      mode: "vpc-cni",
      prefixDelegation: mayBeOn(env[SWITCHES.prefixDelegation]),
      customNetworking: mayBeOn(env[SWITCHES.customNetworking]),
      podEni: mayBeOn(env[SWITCHES.podEni]),
      ipv6: mayBeOn(env[SWITCHES.ipv6]),
      multiNic: (mayBeOn(env[SWITCHES.multiNic]) && isAtLeast(container, FIRST_WITH_MULTI_NIC)) || undefined,
      maxEni: Number.isInteger(maxEni) && maxEni > 0 ? maxEni : undefined,
    },
  };
});

/** Whether the CNI heeds a subnet's `kubernetes.io/role/cni=0`. Where nothing says, whoever set the tag is believed. */
const heedsSubnetTag = derived((view): boolean => {
  const container = awsNodeContainer(view);
  if (/^(0|f|false)$/i.test(container?.env.ENABLE_SUBNET_DISCOVERY ?? "")) return false;
  return isAtLeast(container, FIRST_TO_EXCLUDE);
});

/** The CNI on nodes of a class. The subnet's tag lives in EC2, and shows only where the class selects subnets by it. */
export function cniInClass(cni: Cni, nodeClass: NodeClass | undefined, view: ClusterView): Cni {
  if (cni.mode !== "vpc-cni" || !nodeClass?.subnetsClosedToPods) return cni;
  return { ...cni, excludePrimaryEni: cni.excludePrimaryEni ?? heedsSubnetTag(view) };
}

function cniOf(pool: string, { view, config }: Facts, covers: (placement: Placement) => boolean): KnownCni {
  const cni = config.nodePools[pool]?.cni ?? config.cni;
  if (cni) return { source: "config", cni };
  const awsNode = view.get("DaemonSet", AWS_NODE);
  const hasAwsNode = awsNode !== undefined && covers(awsNode.placement);
  const cilium = ciliumIn(view);
  // Where both run, Cilium sets the other's settings aside. Its ConfigMap alone may be left over.
  if (cilium?.config.ipam && (cilium.agent ? covers(cilium.agent.placement) : !hasAwsNode)) {
    const mode = `Cilium's ipam mode is ${quote(cilium.config.ipam)}`;
    return cilium.cni ? { source: "cilium-config", cni: cilium.cni } : unknown(mode);
  }
  if (awsNode) return hasAwsNode ? awsNodeSettings(view) : unknown("aws-node does not run on its nodes");
  if (view.source !== "files") return unknown("there is no aws-node DaemonSet");
  return config.againstDefaults ? unknown(config.againstDefaults) : { source: "assumed", cni: VPC_CNI_DEFAULTS };
}

/** The CNI on the nodes that a pool launches. `launchOf` gives the launch. */
export function cniOfPool(pool: string, launch: Launch, facts: Facts): KnownCni {
  if (launch.provider === AUTO_MODE) return AUTO;
  return cniOf(pool, facts, (placement) => runsOnLaunch(placement, launch, [], facts));
}

export function cniOfNode(node: Node, facts: Facts): KnownCni {
  const computeType = node.labels[COMPUTE_TYPE];
  if (computeType === "auto") return AUTO;
  if (computeType === "fargate" || computeType === "hybrid") return unknown("it is not an EC2 node");
  if (node.labels[OS] === "windows") return unknown("Windows schedules addresses as a resource");
  return cniOf(node.labels[NODE_POOL] ?? "", facts, (placement) => selects(placement, node));
}

export interface NodeAddresses {
  readonly type: InstanceType;
  /** For pods that need one. Infinity with IPv6. */
  readonly count: number;
  readonly network: Network;
  readonly source: KnownCni["source"];
}

export function typeOfNode({ labels }: Node, { config }: Facts): InstanceType | undefined {
  const name = labels[INSTANCE_TYPE] ?? labels["beta.kubernetes.io/instance-type"];
  return name ? catalogOf(config.instanceTypes).get(name) : undefined;
}

/** The addresses that a node really has, whatever it advertises. Undefined if its type or its CNI is unknown. */
export function addressesOfNode(node: Node, facts: Facts): NodeAddresses | undefined {
  const type = typeOfNode(node, facts);
  if (!type) return undefined;
  const { cni, source } = cniOfNode(node, facts);
  if (!cni) return undefined;
  const { view } = facts;
  const nodeClass = view.get("EC2NodeClass", node.labels[NODE_CLASS] ?? "");
  const network =
    cni.mode === "auto-mode"
      ? autoNetworkOfNode(node, type, view)
      : { cni: cniInClass(cni, nodeClass, view), efaOnlyEnis: nodeClass?.efaOnlyEnis ?? 0, hostNetworkPods: 0 };
  return { type, count: addressCount(type, network), network, source };
}

/** How many addresses a node is seen to have given out. A pod that is leaving may have returned its own already. */
export function addressesInUse(node: Node, view: ClusterView): number {
  let count = 0;
  for (const pod of view.find("podsByNode", node.name))
    if (pod.needsAddress && pod.hasAddress && !pod.deleting) count++;
  return count;
}
