/** The labels and annotations that Kubernetes, Karpenter and EKS define. */

export const KARPENTER_AWS = "karpenter.k8s.aws";
export const AUTO_MODE = "eks.amazonaws.com";

export const HOSTNAME = "kubernetes.io/hostname";
export const INSTANCE_TYPE = "node.kubernetes.io/instance-type";
export const ARCH = "kubernetes.io/arch";
export const OS = "kubernetes.io/os";
export const ZONE = "topology.kubernetes.io/zone";
export const NODE_POOL = "karpenter.sh/nodepool";
export const CAPACITY_TYPE = "karpenter.sh/capacity-type";
export const NODE_CLASS = `${KARPENTER_AWS}/ec2nodeclass`;
export const AUTO_NODE_CLASS = `${AUTO_MODE}/nodeclass`;
export const NODE_GROUP = `${AUTO_MODE}/nodegroup`;
export const COMPUTE_TYPE = `${AUTO_MODE}/compute-type`;

/** No tenant can create a pod here. */
export const SYSTEM_NAMESPACE = "kube-system";

export const DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt";
/** Cluster Autoscaler takes a pod with this annotation for a daemon, and copies it to the nodes that it plans. */
export const COPIED_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod";
export const SELECTED_NODE = "volume.kubernetes.io/selected-node";

export type Labels = Readonly<Record<string, string>>;

export interface Expression {
  readonly key: string;
  readonly operator: string;
  readonly values?: readonly string[];
}

export function asRequirements(labels: Labels): readonly Expression[] {
  return Object.entries(labels).map(([key, value]) => ({ key, operator: "In", values: [value] }));
}

export interface NodeTerm {
  readonly matchExpressions?: readonly Expression[];
  readonly matchFields?: readonly Expression[];
}

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: string;
  readonly timeAdded?: string;
}

export interface Toleration {
  readonly key?: string;
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
}

/** Where a pod may run. `terms` is its required node affinity: any one must hold, and none means anywhere. */
export interface Placement {
  readonly nodeSelector: Labels;
  readonly terms: readonly NodeTerm[];
  readonly tolerations: readonly Toleration[];
}

export const ANYWHERE: Placement = { nodeSelector: {}, terms: [], tolerations: [] };
