import type { Autoscaler, Deployment } from "../objects/installation.ts";
import type { Kind } from "../objects/kinds.ts";
import { COMPUTE_TYPE, NODE_POOL, SYSTEM_NAMESPACE } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { type ClusterView, derived, summary } from "../store/view.ts";
import { derivedFacts, type Facts } from "./facts.ts";

/** The kinds that say which autoscalers the cluster has. */
export const AUTOSCALER_READS: readonly Kind[] = ["Deployment", "AutoscalerStatus", "ClusterRoleBinding"];

/** Any tenant can give an object an autoscaler's name. None can give it the rights that an autoscaler needs. */
function mayRun(autoscaler: Autoscaler, namespace: string, view: ClusterView): boolean {
  const bindings = [...view.list("ClusterRoleBinding")].filter(({ autoscalers }) => autoscalers.includes(autoscaler));
  // A repository is the operator's own, and may hold Karpenter's settings without its rights.
  if (autoscaler === "karpenter" && view.source === "files" && bindings.length === 0) return true;
  return namespace === SYSTEM_NAMESPACE || bindings.some(({ namespaces }) => namespaces.includes(namespace));
}

/** The Deployments of an autoscaler that are believed. */
export function deploymentsOf(autoscaler: Autoscaler, view: ClusterView): Deployment[] {
  return [...view.list("Deployment")].filter(
    ({ runs, namespace }) => runs === autoscaler && mayRun(runs, namespace, view),
  );
}

const showsClusterAutoscaler = derived(
  (view): boolean =>
    [...view.list("AutoscalerStatus")].some(({ namespace }) => mayRun("cluster-autoscaler", namespace, view)) ||
    deploymentsOf("cluster-autoscaler", view).length > 0,
);

export function hasClusterAutoscaler({ view, config }: Facts): boolean {
  return config.clusterAutoscaler ?? showsClusterAutoscaler(view);
}

/**
 * Whether Cluster Autoscaler may plan new nodes by copying this one, with its taints and its daemon pods. Nothing in
 * the cluster says which groups it manages, so that is any node that neither Karpenter nor Auto Mode has launched.
 */
export function mayBeCopied({ labels }: Node, facts: Facts): boolean {
  return labels[NODE_POOL] === undefined && labels[COMPUTE_TYPE] !== "auto" && hasClusterAutoscaler(facts);
}

/** Whether Cluster Autoscaler copies a node's volume limits too. Without its Deployment to go by, its defaults hold. */
export const copiesLimits = derivedFacts(
  (facts): boolean =>
    hasClusterAutoscaler(facts) && deploymentsOf("cluster-autoscaler", facts.view).some((each) => each.copiesLimits),
);

/** Of several Deployments, those in the system's namespace count, and they must agree. */
const deployed = summary((view): number => {
  const all = deploymentsOf("karpenter", view);
  const ofSystem = all.filter(({ namespace }) => namespace === SYSTEM_NAMESPACE);
  const [value = 0, ...others] = new Set((ofSystem.length > 0 ? ofSystem : all).map((each) => each.reservedEnis));
  return others.length > 0 ? 0 : value;
});

/** Karpenter's RESERVED_ENIS. */
export function reservedEnisOf({ view, config }: Facts): number {
  return config.reservedEnis ?? deployed(view);
}
