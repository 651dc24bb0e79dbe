import type { z } from "zod";
import { type CsiNode, csiNodeSchema } from "./csi-node.ts";
import { type DaemonSet, daemonSetSchema } from "./daemon-set.ts";
import * as driverConfig from "./driver-config.ts";
import type { Meta } from "./fields.ts";
import * as installation from "./installation.ts";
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
import { type Node, nodeSchema } from "./node.ts";
import { type Pod, podSchema } from "./pod.ts";
import * as storage from "./storage.ts";
import type { StorageCapacity } from "./storage-capacity.ts";
import { storageCapacitySchema } from "./storage-capacity.ts";

/** The kinds that rules read, as the small types that they read them in. */
export interface Objects {
  Pod: Pod;
  Node: Node;
  Namespace: Meta;
  CSINode: CsiNode;
  CSIDriver: installation.CsiDriver;
  CSIStorageCapacity: StorageCapacity;
  DaemonSet: DaemonSet;
  Deployment: installation.Deployment;
  PersistentVolumeClaim: storage.Claim;
  PersistentVolume: storage.Volume;
  StorageClass: storage.StorageClass;
  ResourceQuota: storage.Quota;
  ClusterRoleBinding: installation.AutoscalerBinding;
  AutoscalerStatus: Meta;
  JuiceFsConfig: driverConfig.JuiceFsConfig;
  CiliumConfig: driverConfig.CiliumConfig;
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

const V1 = ["v1"];
const KARPENTER = ["v1", "v1beta1"];

export const KINDS: { readonly [K in Kind]: KindSpec<Objects[K]> } = {
  Pod: { group: "", versions: V1, plural: "pods", schema: podSchema },
  Node: { group: "", versions: V1, plural: "nodes", schema: nodeSchema },
  Namespace: { group: "", versions: V1, plural: "namespaces", setup: true, schema: installation.namespaceSchema },
  CSINode: { group: "storage.k8s.io", versions: V1, plural: "csinodes", schema: csiNodeSchema },
  CSIDriver: {
    group: "storage.k8s.io",
    versions: V1,
    plural: "csidrivers",
    setup: true,
    optional: true,
    schema: installation.csiDriverSchema,
  },
  CSIStorageCapacity: {
    group: "storage.k8s.io",
    versions: V1,
    plural: "csistoragecapacities",
    optional: true,
    schema: storageCapacitySchema,
  },
  Deployment: {
    group: "apps",
    versions: V1,
    plural: "deployments",
    setup: true,
    optional: true,
    isRead: installation.isAutoscaler,
    schema: installation.deploymentSchema,
  },
  DaemonSet: { group: "apps", versions: V1, plural: "daemonsets", setup: true, schema: daemonSetSchema },
  PersistentVolumeClaim: { group: "", versions: V1, plural: "persistentvolumeclaims", schema: storage.claimSchema },
  PersistentVolume: { group: "", versions: V1, plural: "persistentvolumes", schema: storage.volumeSchema },
  StorageClass: {
    group: "storage.k8s.io",
    versions: V1,
    plural: "storageclasses",
    setup: true,
    schema: storage.storageClassSchema,
  },
  ResourceQuota: { group: "", versions: V1, plural: "resourcequotas", schema: storage.quotaSchema },
  ClusterRoleBinding: {
    group: "rbac.authorization.k8s.io",
    versions: V1,
    plural: "clusterrolebindings",
    setup: true,
    optional: true,
    isRead: installation.bindsAutoscaler,
    schema: installation.autoscalerBindingSchema,
  },
  AutoscalerStatus: {
    group: "",
    versions: V1,
    plural: "configmaps",
    kind: "ConfigMap",
    name: "cluster-autoscaler-status",
    setup: true,
    optional: true,
    schema: installation.presenceSchema,
  },
  JuiceFsConfig: {
    group: "",
    versions: V1,
    plural: "configmaps",
    kind: "ConfigMap",
    name: "juicefs-csi-driver-config",
    setup: true,
    optional: true,
    schema: driverConfig.juiceFsConfigSchema,
  },
  CiliumConfig: {
    group: "",
    versions: V1,
    plural: "configmaps",
    kind: "ConfigMap",
    name: "cilium-config",
    setup: true,
    optional: true,
    schema: driverConfig.ciliumConfigSchema,
  },
  NodePool: {
    group: "karpenter.sh",
    versions: KARPENTER,
    plural: "nodepools",
    setup: true,
    custom: true,
    schema: nodePoolSchema,
  },
  NodeClaim: {
    group: "karpenter.sh",
    versions: KARPENTER,
    plural: "nodeclaims",
    custom: true,
    schema: nodeClaimSchema,
  },
  EC2NodeClass: {
    group: "karpenter.k8s.aws",
    versions: KARPENTER,
    plural: "ec2nodeclasses",
    setup: true,
    custom: true,
    schema: nodeClassSchema,
  },
  NodeClass: {
    group: "eks.amazonaws.com",
    versions: V1,
    plural: "nodeclasses",
    setup: true,
    custom: true,
    optional: true,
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
