import type { Facts } from "../cluster/facts.ts";
import type { NodeAddresses } from "../cluster/pools/cni.ts";
import { isNitro } from "../ec2/addresses.ts";
import { AUTO_NODE_CLASS, COMPUTE_TYPE, NODE_CLASS, NODE_GROUP, NODE_POOL } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { quote } from "../plumbing/text.ts";

/** What an operator edits to change how nodes like this one are launched. */
export function launcherOf({ labels }: Node, { view }: Facts): string {
  const [pool, group] = [labels[NODE_POOL], labels[NODE_GROUP]];
  const ofPool = view.get("NodePool", pool ?? "")?.classRef?.name;
  const named = (kind: string, name: string | undefined): string =>
    name ? `${kind} ${quote(name)}` : `the node's ${kind}`;
  if (labels[COMPUTE_TYPE] === "auto") return named("Auto Mode NodeClass", labels[AUTO_NODE_CLASS] ?? ofPool);
  if (pool !== undefined || NODE_CLASS in labels) return named("EC2NodeClass", labels[NODE_CLASS] ?? ofPool);
  if (group !== undefined) return `the launch template of managed node group ${quote(group)}`;
  const ofEksctl = labels["alpha.eksctl.io/nodegroup-name"];
  return ofEksctl ? `eksctl's node group ${quote(ofEksctl)}` : "the node's launch template";
}

export const WIDER_RANGE =
  "give each node a wider range (Cilium's ipam.operator.clusterPoolIPv4MaskSize, or the controller manager's --node-cidr-mask-size)";

function moreAddresses({ type, network: { cni } }: NodeAddresses): string {
  if (cni.mode === "overlay") return WIDER_RANGE;
  if (cni.mode === "auto-mode" || cni.prefixDelegation || !isNitro(type)) return "use a type with more addresses";
  return cni.mode === "cilium-eni"
    ? "turn on prefix delegation (Cilium's eni.awsEnablePrefixDelegation)"
    : "turn on prefix delegation (ENABLE_PREFIX_DELEGATION on aws-node)";
}

/** How to give a node as many addresses as slots, as the start of a sentence. */
export function addressRemedy(node: Node, addresses: NodeAddresses, facts: Facts): string {
  const launcher = launcherOf(node, facts);
  return addresses.network.cni.mode === "auto-mode"
    ? `Auto Mode sets maxPods itself. Check the pod subnets of ${launcher}, or ${moreAddresses(addresses)}`
    : `Lower maxPods in ${launcher}, or ${moreAddresses(addresses)}`;
}
