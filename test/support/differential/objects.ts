import type { V1Affinity, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import type { Manifest } from "../cluster/api.ts";
import { JUICEFS_DRIVER } from "../cluster/juicefs.ts";
import { bucket, daemonSet, deployment, sizedClaim, statefulSet } from "../cluster/manifests.ts";
import {
  HOSTNAME,
  INSTANCE_TYPE,
  inPool,
  M7A_LARGE,
  M7A_MEDIUM,
  NODE_POOL,
  type NodeType,
  withSlots,
} from "../cluster/node-types.ts";
import type { Daemon, Plan, TypeName, Workload } from "./plan.ts";

export const LOCAL = "local";
export const CARVED = "carved";
export const GIBIBYTES_PER_NODE = 100;
export const TOPOLOGY = { host: HOSTNAME, zone: "topology.kubernetes.io/zone" } as const;
const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";

export const TYPES: Record<TypeName, NodeType> = {
  "m7a.medium": M7A_MEDIUM,
  "m7a.large": M7A_LARGE,
  "m7a.xlarge": {
    name: "m7a.xlarge",
    price: 4,
    allocatable: { pods: "58", cpu: "3920m", memory: "14Gi" },
    addresses: 56,
  },
};

export const addressesOf = (type: string | undefined): number => TYPES[type as TypeName].addresses ?? 0;

export function nodeType({ pools }: Plan, pool: string, name: TypeName, zone = "a"): NodeType {
  const maxPods = pools.find((each) => each.name === pool)?.maxPods;
  return inPool(maxPods ? withSlots(TYPES[name], maxPods) : TYPES[name], pool, { [TOPOLOGY.zone]: zone });
}

export function launchableTypes(plan: Plan): NodeType[] {
  return plan.grows ? plan.pools.flatMap(({ name, types }) => types.map((type) => nodeType(plan, name, type))) : [];
}

export const namespaceOf = ({ name, quota }: Workload): string => (quota ? name : "default");

export function workloadOf({ workloads }: Plan, pod: V1Pod): Workload | undefined {
  return workloads.find(({ name }) => name === pod.metadata?.labels?.app);
}

export function daemonManifest({ name, critical, hostNetwork }: Daemon): Manifest {
  const manifest = daemonSet(name, critical);
  (manifest.spec as { template: { spec: V1PodSpec } }).template.spec.hostNetwork = hostNetwork;
  return manifest;
}

/** What its owner wrote, before any patch. */
export function affinityOf({ pool, types, avoids, follows }: Workload): V1Affinity {
  const term = (app: string, topologyKey: string) => ({ labelSelector: { matchLabels: { app } }, topologyKey });
  const matchExpressions = [
    ...(pool ? [{ key: NODE_POOL, operator: "In", values: [pool] }] : []),
    ...(types ? [{ key: INSTANCE_TYPE, operator: "In", values: [...types] }] : []),
  ];
  return {
    nodeAffinity: pool || types ? { [REQUIRED]: { nodeSelectorTerms: [{ matchExpressions }] } } : undefined,
    podAntiAffinity: avoids ? { [REQUIRED]: [term(avoids, HOSTNAME)] } : undefined,
    podAffinity: follows && { [REQUIRED]: [term(follows.workload, TOPOLOGY[follows.within])] },
  };
}

/** A replica's own mount is a claim that is there before the StatefulSet would make it. */
function mountNames({ name, mount, replicas, scaledTo = 0 }: Workload): string[] {
  if (!mount) return [];
  if (mount.shared) return [`mount-${name}`];
  return Array.from({ length: Math.max(replicas, scaledTo) }, (_, index) => `mount-${name}-${index}`);
}

/** The volumes and claims of its mounts. */
export function mountManifests(workload: Workload): Manifest[] {
  const { driver, cpu } = workload.mount ?? {};
  const key = driver === "juicefs" ? "juicefs/mount-cpu-request" : "mountpointContainerResourcesRequestsCpu";
  const volumeAttributes = cpu ? { [key]: cpu } : {};
  return mountNames(workload).flatMap((name) =>
    bucket(name, volumeAttributes, namespaceOf(workload)).map((object) => {
      if (driver !== "juicefs" || object.kind !== "PersistentVolume") return object;
      const csi = { driver: JUICEFS_DRIVER, volumeHandle: name, volumeAttributes };
      return { ...object, spec: { ...(object.spec as object), csi } };
    }),
  );
}

export function quotaManifest({ name, quota }: Workload): Manifest {
  const scopeSelector = { matchExpressions: [{ scopeName: "CrossNamespacePodAffinity", operator: "Exists" }] };
  const spec = typeof quota === "object" ? { hard: quota } : { hard: { pods: 0 }, scopeSelector };
  return { apiVersion: "v1", kind: "ResourceQuota", metadata: { name, namespace: name }, spec };
}

export function workloadManifest(workload: Workload): Manifest {
  const { name, replicas, cpu, priority, hostNetwork, mount, disk, carved, spread } = workload;
  const diskRequest = sizedClaim("disk", carved ? CARVED : LOCAL, carved ?? 1).spec;
  const spec = {
    priorityClassName: priority,
    hostNetwork,
    affinity: affinityOf(workload),
    topologySpreadConstraints: spread && [
      {
        maxSkew: 1,
        topologyKey: TOPOLOGY[spread.over],
        whenUnsatisfiable: spread.required ? "DoNotSchedule" : "ScheduleAnyway",
        labelSelector: { matchLabels: { app: name } },
      },
    ],
    volumes: [
      ...(mount?.shared ? [{ name: "mount", persistentVolumeClaim: { claimName: `mount-${name}` } }] : []),
      ...(disk === "ephemeral" ? [{ name: "disk", ephemeral: { volumeClaimTemplate: { spec: diskRequest } } }] : []),
    ],
  } as Partial<V1PodSpec>;
  const options = { namespace: namespaceOf(workload), requests: { cpu, memory: "16Mi" }, spec };
  const own = [...(disk === "claim" ? ["disk"] : []), ...(mount?.shared === false ? ["mount"] : [])];
  if (own.length === 0) return deployment(name, replicas, options);
  const set = statefulSet(name, replicas, options);
  const volumeClaimTemplates = own.map((each) => ({
    metadata: { name: each },
    spec: each === "disk" ? diskRequest : sizedClaim(each, LOCAL, 1).spec,
  }));
  return { ...set, spec: { ...(set.spec as object), volumeClaimTemplates } };
}
