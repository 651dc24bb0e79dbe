import { SYSTEM_NAMESPACE } from "../objects/labels.ts";
import { summary } from "../store/derived.ts";
import type { ClusterView } from "../store/view.ts";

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
