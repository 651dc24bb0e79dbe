import { hasClusterAutoscaler, mayBeCopied } from "../cluster/autoscalers.ts";
import { isKeptFromHost, looksLikeDaemon } from "../cluster/daemons.ts";
import { driversOf } from "../cluster/drivers/installed.ts";
import { isAutoMode } from "../cluster/pools/pools.ts";
import { COMPUTE_TYPE, COPIED_POD } from "../objects/labels.ts";
import { isMarker } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { type Pod, SYSTEM_CRITICAL } from "../objects/pod.ts";
import { MOST_NAMESPACES } from "../objects/terms.ts";
import type { Context } from "../rules/rule.ts";
import { type ClusterView, derived, first } from "../store/view.ts";

/** The highest priority that a PriorityClass of a user's can have. Only a system-critical pod can preempt such a pod. */
const HIGHEST_OF_USERS = 1_000_000_000;

function hasAutoMode(view: ClusterView): boolean {
  return first(view.find("nodesByComputeType", "auto")) !== undefined || hasAutoModePool(view);
}

const hasAutoModePool = derived((view) => [...view.list("NodePool")].some(isAutoMode));

/** A tenant with a carrier in its namespace could forge markers. It may not mount a node's paths, as real daemons do. */
const daemonNamespaces = derived((view) =>
  [...view.list("DaemonSet")]
    .filter(({ mountsHost, namespace }) => mountsHost && !isKeptFromHost(namespace, view))
    .sort((a, b) => a.createdAt - b.createdAt)
    .map(({ namespace }) => namespace),
);

/** Whether some nodes may have no carrier, or only one that can be preempted. */
export function mayLackCarriers(context: Context): boolean {
  return hasAutoMode(context.view) || hasClusterAutoscaler(context);
}

/**
 * Where carriers may run. Under Cluster Autoscaler no daemon can be one, and Auto Mode runs none of its own, so those
 * clusters look further: to the companions, and on Auto Mode to administrators' other daemons.
 */
export function carrierNamespaces(context: Context): readonly string[] {
  const { view, config } = context;
  if (!mayLackCarriers(context)) return [config.markers.namespace];
  const autoMode = hasAutoMode(view);
  const inUse = driversOf(context).filter(({ name }) => first(view.find("volumesByDriver", name)));
  const others = [...inUse.flatMap(({ namespace }) => namespace ?? []), ...(autoMode ? daemonNamespaces(view) : [])];
  return [...new Set([config.markers.namespace, ...others])].slice(0, MOST_NAMESPACES);
}

/** Whether a pod with a term could preempt this carrier to get onto its node. Then only pods without a priority see it. */
export function isPreemptible({ namespace, priority }: Pod, { config }: Context): boolean {
  return priority < (namespace === config.markers.namespace ? SYSTEM_CRITICAL : HIGHEST_OF_USERS);
}

/** The pod that carries a node's markers. It stays the same for as long as there is no better one. */
export function carrierOf(node: Node, context: Context): Pod | undefined {
  const isCopied = mayBeCopied(node, context);
  const isOrdinary = !isCopied && node.labels[COMPUTE_TYPE] !== "auto";
  const namespaces = isOrdinary ? [context.config.markers.namespace] : carrierNamespaces(context);
  const suits = (pod: Pod): boolean => {
    if (!pod.nodeName || pod.deleting || pod.priority < 0 || pod.terms.length > 0) return false;
    if (!namespaces.includes(pod.namespace)) return false;
    if (isOrdinary) return pod.owner?.kind === "DaemonSet" && !isPreemptible(pod, context);
    // A copy of a marked daemon would make every node that Cluster Autoscaler plans look full.
    return (
      !(isCopied && (looksLikeDaemon(pod) || pod.annotations[COPIED_POD] === "true")) && pod.owner?.kind !== "Node"
    );
  };
  const merits = [
    (pod: Pod) => !isPreemptible(pod, context),
    (pod: Pod) => pod.namespace === namespaces[0],
    looksLikeDaemon,
    (pod: Pod) => Object.keys(pod.labels).some(isMarker),
  ];
  const better = (a: Pod, b: Pod): number =>
    merits.map((has) => Number(has(b)) - Number(has(a))).find(Boolean) ||
    b.priority - a.priority ||
    a.name.localeCompare(b.name);
  return [...context.view.find("podsByNode", node.name)].filter(suits).sort(better)[0];
}

/** Whether a marker on this node would keep the pod away. */
export function seesCarrier(pod: Pod, node: Node, context: Context): boolean {
  const carrier = carrierOf(node, context);
  const isSeen = carrier && pod.terms.some(({ namespaces }) => namespaces.includes(carrier.namespace));
  return !!isSeen && (pod.priority <= 0 || !isPreemptible(carrier, context));
}
