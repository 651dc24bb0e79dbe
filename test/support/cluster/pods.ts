import type { V1PersistentVolume, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import type { Caches } from "./caches.ts";

export const uidOf = (pod: V1Pod): string => pod.metadata?.uid ?? "";
export const nodeOf = (pod: V1Pod | undefined): string | undefined => pod?.spec?.nodeName;
export const isTerminating = (pod: V1Pod): boolean => pod.metadata?.deletionTimestamp !== undefined;
export const isFinished = (pod: V1Pod): boolean => ["Succeeded", "Failed"].includes(pod.status?.phase ?? "");

export const isForecast = (pod: V1Pod): boolean => pod.metadata?.labels?.["slotkeeper.io/forecast"] !== undefined;

/** Cluster Autoscaler takes a pod with this annotation for a daemon. */
export const AS_DAEMON = "cluster-autoscaler.kubernetes.io/daemonset-pod";

export function isRunning(pod: V1Pod | undefined): boolean {
  return pod?.status?.phase === "Running" && !isTerminating(pod);
}

export function daemonSetOf(pod: V1Pod): string | undefined {
  return pod.metadata?.ownerReferences?.find(({ kind }) => kind === "DaemonSet")?.uid;
}

/** `Unschedulable` if no node fits, `SchedulerError` if the binding was refused. */
export function whyUnscheduled(pod: V1Pod | undefined): string | undefined {
  return pod?.status?.conditions?.find(({ type, status }) => type === "PodScheduled" && status === "False")?.reason;
}

export const isUnschedulable = (pod: V1Pod | undefined): boolean => whyUnscheduled(pod) === "Unschedulable";

/** The pods that hold a slot, by node. */
export function podsByNode({ pods }: Caches): Map<string, V1Pod[]> {
  const byNode = new Map<string, V1Pod[]>();
  for (const pod of pods.all()) {
    const node = nodeOf(pod);
    if (node && !isFinished(pod)) byNode.set(node, [...(byNode.get(node) ?? []), pod]);
  }
  return byNode;
}

/** The volume behind each of the pod's claims; undefined where the caches show none yet. */
export function volumesOf({ claims, volumes }: Caches, pod: V1Pod): (V1PersistentVolume | undefined)[] {
  return (pod.spec?.volumes ?? []).flatMap((volume) => {
    const claim = volume.ephemeral ? `${pod.metadata?.name}-${volume.name}` : volume.persistentVolumeClaim?.claimName;
    return claim ? [volumes.get(claims.get(`${pod.metadata?.namespace}/${claim}`)?.spec?.volumeName ?? "")] : [];
  });
}

export const RESOURCES = ["pods", "cpu", "memory"] as const;
export type Resource = (typeof RESOURCES)[number];
export type Quantities = Readonly<Record<string, string | undefined>>;

const SCALES: Record<string, number> = {
  "": 1,
  m: 1e-3,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
};

export function thousandths(quantity = "0"): number {
  const [, digits, suffix = "?"] = /^([\d.]+)(\w*)$/.exec(quantity) ?? [];
  const scale = SCALES[suffix];
  if (scale === undefined) throw new Error(`The stand-ins cannot read the quantity ${JSON.stringify(quantity)}`);
  return Math.round(Number(digits) * scale * 1000);
}

function requested(spec: V1PodSpec | undefined, resource: Resource): number {
  if (resource === "pods") return thousandths("1");
  return (spec?.containers ?? []).reduce((sum, { resources }) => sum + thousandths(resources?.requests?.[resource]), 0);
}

/** The first resource of which these pods need more than there is. */
export function shortage(pods: readonly { spec?: V1PodSpec }[], allocatable: Quantities = {}): Resource | undefined {
  return RESOURCES.find(
    (resource) =>
      pods.reduce((sum, { spec }) => sum + requested(spec, resource), 0) > thousandths(allocatable[resource]),
  );
}
