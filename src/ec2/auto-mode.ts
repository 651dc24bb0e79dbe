import type { NodePool } from "../objects/karpenter.ts";
import { AUTO_NODE_CLASS, COMPUTE_TYPE, INSTANCE_TYPE, NODE_POOL } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { first, summary } from "../store/derived.ts";
import type { ClusterView } from "../store/view.ts";
import { type AutoMode, addressCount, type Network } from "./addresses.ts";
import type { InstanceType } from "./catalog.ts";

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

export function autoNetworkOfNode(node: Node, type: InstanceType, view: ClusterView): Network {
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
