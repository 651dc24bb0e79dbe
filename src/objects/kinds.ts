import type { z } from "zod";
import { type DaemonSet, daemonSetSchema } from "./daemon-set.ts";
import type { Meta } from "./fields.ts";
import type {
  AutoscalerBinding,
  CiliumConfig,
  CsiDriver,
  Deployment,
  JuiceFsConfig,
  PriorityClass,
} from "./installation.ts";
import {
  autoscalerBindingSchema,
  bindsAutoscaler,
  ciliumConfigSchema,
  csiDriverSchema,
  deploymentSchema,
  isAutoscaler,
  juiceFsConfigSchema,
  namespaceSchema,
  presenceSchema,
  priorityClassSchema,
} from "./installation.ts";
import {
  type AutoNodeClass,
  autoNodeClassSchema,
  type NodeClaim,
  type NodeClass,
  type NodePool,
  nodeClaimSchema,
  nodeClassSchema,
  nodePoolSchema,
} from "./karpenter.ts";
import { AUTO_MODE, KARPENTER_AWS } from "./labels.ts";
import { type CsiNode, csiNodeSchema, type Node, nodeSchema } from "./node.ts";
import { type Pod, podSchema } from "./pod.ts";
import type { Claim, Quota, StorageCapacity, StorageClass, Volume } from "./storage.ts";
import { claimSchema, quotaSchema, storageCapacitySchema, storageClassSchema, volumeSchema } from "./storage.ts";

/** The kinds that rules read, as the small types that they read them in. */
export interface Objects {
  Pod: Pod;
  Node: Node;
  Namespace: Meta;
  CSINode: CsiNode;
  CSIDriver: CsiDriver;
  CSIStorageCapacity: StorageCapacity;
  DaemonSet: DaemonSet;
  Deployment: Deployment;
  PersistentVolumeClaim: Claim;
  PersistentVolume: Volume;
  StorageClass: StorageClass;
  ResourceQuota: Quota;
  PriorityClass: PriorityClass;
  ClusterRoleBinding: AutoscalerBinding;
  AutoscalerStatus: Meta;
  JuiceFsConfig: JuiceFsConfig;
  CiliumConfig: CiliumConfig;
  NodePool: NodePool;
  NodeClaim: NodeClaim;
  EC2NodeClass: NodeClass;
  NodeClass: AutoNodeClass;
}

export type Kind = keyof Objects;

export interface KindSpec<T = unknown> {
  readonly group: string;
  /** In order of preference. */
  readonly versions: readonly string[];
  readonly plural: string;
  /** Defined by a CRD, so a cluster may lack it. */
  readonly custom?: true;
  /** It says how the cluster is set up, and so may bear on every node. */
  readonly setup?: true;
  /** What the API calls it, where we have a name of our own. */
  readonly kind?: string;
  /** Only objects of this name are asked for, in any namespace. The chart grants no others. */
  readonly name?: string;
  /** It only refines what is known, so an account that may not list it goes on without. */
  readonly optional?: true;
  /** Whether rules read this object. The view holds no others. */
  isRead?(raw: unknown): boolean;
  readonly schema: z.ZodType<T>;
}

const CORE = { group: "", versions: ["v1"] };
const APPS = { ...CORE, group: "apps" };
const STORAGE = { ...CORE, group: "storage.k8s.io" };
const KARPENTER = { group: "karpenter.sh", versions: ["v1", "v1beta1"], custom: true } as const;

/** A kind that refines what is known of the cluster's set-up. */
const REFINING = { setup: true, optional: true } as const;
const CONFIG_MAP = { ...CORE, ...REFINING, plural: "configmaps", kind: "ConfigMap" };

export const KINDS: { readonly [K in Kind]: KindSpec<Objects[K]> } = {
  Pod: { ...CORE, plural: "pods", schema: podSchema },
  Node: { ...CORE, plural: "nodes", schema: nodeSchema },
  Namespace: { ...CORE, plural: "namespaces", setup: true, schema: namespaceSchema },
  CSINode: { ...STORAGE, plural: "csinodes", schema: csiNodeSchema },
  CSIDriver: { ...STORAGE, ...REFINING, plural: "csidrivers", schema: csiDriverSchema },
  CSIStorageCapacity: { ...STORAGE, plural: "csistoragecapacities", optional: true, schema: storageCapacitySchema },
  Deployment: { ...APPS, ...REFINING, plural: "deployments", isRead: isAutoscaler, schema: deploymentSchema },
  DaemonSet: { ...APPS, plural: "daemonsets", setup: true, schema: daemonSetSchema },
  PersistentVolumeClaim: { ...CORE, plural: "persistentvolumeclaims", schema: claimSchema },
  PersistentVolume: { ...CORE, plural: "persistentvolumes", schema: volumeSchema },
  StorageClass: { ...STORAGE, plural: "storageclasses", setup: true, schema: storageClassSchema },
  ResourceQuota: { ...CORE, plural: "resourcequotas", schema: quotaSchema },
  PriorityClass: {
    ...CORE,
    ...REFINING,
    group: "scheduling.k8s.io",
    plural: "priorityclasses",
    schema: priorityClassSchema,
  },
  ClusterRoleBinding: {
    ...CORE,
    ...REFINING,
    group: "rbac.authorization.k8s.io",
    plural: "clusterrolebindings",
    isRead: bindsAutoscaler,
    schema: autoscalerBindingSchema,
  },
  AutoscalerStatus: { ...CONFIG_MAP, name: "cluster-autoscaler-status", schema: presenceSchema },
  JuiceFsConfig: { ...CONFIG_MAP, name: "juicefs-csi-driver-config", schema: juiceFsConfigSchema },
  CiliumConfig: { ...CONFIG_MAP, name: "cilium-config", schema: ciliumConfigSchema },
  NodePool: { ...KARPENTER, plural: "nodepools", setup: true, schema: nodePoolSchema },
  NodeClaim: { ...KARPENTER, plural: "nodeclaims", schema: nodeClaimSchema },
  EC2NodeClass: { ...KARPENTER, group: KARPENTER_AWS, plural: "ec2nodeclasses", setup: true, schema: nodeClassSchema },
  NodeClass: {
    ...CORE,
    ...REFINING,
    group: AUTO_MODE,
    plural: "nodeclasses",
    custom: true,
    schema: autoNodeClassSchema,
  },
};

export const ALL_KINDS = Object.keys(KINDS) as readonly Kind[];

/** Our name for an API group's kind. Other groups use some of the same names. */
export function kindOf(group: string, kind: string, name?: string): Kind | undefined {
  return ALL_KINDS.find((known) => {
    const spec = KINDS[known];
    return (spec.kind ?? known) === kind && spec.group === group && (spec.name === undefined || spec.name === name);
  });
}
