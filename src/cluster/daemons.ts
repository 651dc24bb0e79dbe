import type { DaemonSet } from "../objects/daemon-set.ts";
import { NODE_POOL, SYSTEM_NAMESPACE } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { type ClusterView, summary } from "../store/view.ts";
import { type Host, runsOn } from "./matching.ts";

/** Taints that come and go: Kubernetes's and Karpenter's own, the drivers' startup taints, and ours. */
export const PASSING_TAINT =
  /^(node\.kubernetes\.io|node\.cloudprovider\.kubernetes\.io|karpenter\.sh|readiness\.k8s\.io|slotkeeper\.io)\/|not-ready$|\/slotkeeper-/;

/** Whether a node will run this daemon once it has settled. */
export function settlesOn({ deleting, placement }: DaemonSet, host: Host): boolean {
  return !deleting && runsOn(placement, host, PASSING_TAINT);
}

/** Whether a pod may run on a node once that has started, as an autoscaler takes it. */
export function runsOnceStarted({ placement }: Pod, node: Node, view: ClusterView): boolean {
  const { startupTaints = [] } = view.get("NodePool", node.labels[NODE_POOL] ?? "") ?? {};
  const taints = node.taints.filter(({ key }) => !startupTaints.some((each) => each.key === key));
  return runsOn(placement, { ...node, taints }, PASSING_TAINT);
}

/** Whether a pod says that it is a DaemonSet's, or the mirror of a static pod. Other controllers take its word. */
export function looksLikeDaemon({ owner }: Pod): boolean {
  return owner?.kind === "DaemonSet" || owner?.kind === "Node";
}

export function daemonSetOf({ owner, namespace }: Pod, view: ClusterView): DaemonSet | undefined {
  return owner?.kind === "DaemonSet" ? view.get("DaemonSet", `${namespace}/${owner.name}`) : undefined;
}

/** Anyone can write an owner reference, so outside the system's namespace the DaemonSet must exist. */
export function isDaemon(pod: Pod, view: ClusterView): boolean {
  return looksLikeDaemon(pod) && (pod.namespace === SYSTEM_NAMESPACE || daemonSetOf(pod, view) !== undefined);
}

/** Whether a daemon that waits is the one that this node lacks. A second, or one that does not belong here, is not. */
export function isDueOn(pod: Pod, node: Node, view: ClusterView): boolean {
  if (pod.deleting || pod.gates.length > 0 || !isDaemon(pod, view)) return false;
  const daemonSet = daemonSetOf(pod, view);
  if (!daemonSet || pod.namespace === SYSTEM_NAMESPACE) return true;
  const isPlaced = (other: Pod): boolean =>
    !!other.nodeName && !other.deleting && daemonSetOf(other, view) === daemonSet;
  return settlesOn(daemonSet, node) && ![...view.find("podsByNode", node.name)].some(isPlaced);
}

export function hasPodOn({ namespace, name }: DaemonSet, node: Node, view: ClusterView): boolean {
  return [...view.find("podsByNode", node.name)].some(
    (pod) => pod.owner?.name === name && pod.namespace === namespace && looksLikeDaemon(pod),
  );
}

/** Pod Security turns away a pod that uses the host, and yet admits the DaemonSet that asks for one. */
export function isKeptFromHost(namespace: string, view: ClusterView): boolean {
  const level = view.get("Namespace", namespace)?.labels["pod-security.kubernetes.io/enforce"];
  return level === "baseline" || level === "restricted";
}

const mountingHost = summary((view) => {
  const namespaces = [...view.list("DaemonSet")].flatMap(({ mountsHost, namespace }) => (mountsHost ? namespace : []));
  return new Set(namespaces.filter((namespace) => !isKeptFromHost(namespace, view)));
});

/**
 * Whether what a namespace says of a driver is believed. Every driver mounts a path of the node, which no tenant may.
 * Files that show no such mount at all have been cut short.
 */
export function mayRunDrivers(namespace: string, view: ClusterView): boolean {
  const shown = mountingHost(view);
  return namespace === SYSTEM_NAMESPACE || shown.has(namespace) || (view.source === "files" && shown.size === 0);
}
