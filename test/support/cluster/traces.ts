import type { CoreV1Event } from "@kubernetes/client-node";
import type { Manifest } from "./api.ts";
import { keyOf } from "./caches.ts";
import type { Cluster } from "./cluster.ts";
import { markersOf } from "./diagnosis.ts";
import { isCompanion } from "./mountpoint.ts";
import { daemonSetOf, isForecast, whyUnscheduled } from "./pods.ts";
import { waitFor } from "./wait.ts";

export const DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt";

export type Trace = "limit" | "marker" | "taint" | "hold" | "patch" | "refusal";

/** Collects the kinds of change that slotkeeper makes from now on, however briefly. Workloads must set no affinity. */
export function watchTraces({ nodes, pods }: Cluster): ReadonlySet<Trace> {
  const traces = new Set<Trace>();
  nodes.listen(({ metadata, spec }) => {
    if (spec?.taints?.some(({ key }) => key.includes("slotkeeper"))) traces.add("taint");
    if (metadata?.annotations?.["slotkeeper.io/volume-limits"]) traces.add("limit");
    if (metadata?.annotations?.[DO_NOT_DISRUPT]) traces.add("hold");
  });
  pods.listen((pod) => {
    if (markersOf(pod).length > 0) traces.add("marker");
    const isOfChart = pod.metadata?.labels?.["app.kubernetes.io/name"] === "slotkeeper";
    if (pod.spec?.affinity && !(daemonSetOf(pod) || isCompanion(pod) || isForecast(pod) || isOfChart))
      traces.add("patch");
    if (whyUnscheduled(pod) === "SchedulerError") traces.add("refusal");
  });
  return traces;
}

/** Collects the nodes that are full when their hold is set, unlike one that is held while it waits for its drivers. */
export function watchFullHolds(cluster: Cluster): ReadonlySet<string> {
  const [held, full] = [new Set<string>(), new Set<string>()];
  cluster.nodes.listen((node) => {
    const name = keyOf(node);
    if (!node.metadata?.annotations?.[DO_NOT_DISRUPT]) return void held.delete(name);
    const needed = cluster
      .podsOn(name)
      .reduce((sum, pod) => sum + (daemonSetOf(pod) ? 1 : isCompanion(pod) ? 0 : 2), 0);
    if (!held.has(name) && needed + 2 > Number(node.status?.allocatable?.pods)) full.add(name);
    held.add(name);
  });
  return full;
}

export function skipping(rule: string, object: Manifest): Manifest {
  return { ...object, metadata: { ...object.metadata, annotations: { "slotkeeper.io/skip": rule } } };
}

export async function slotkeeperEvents({ api }: Cluster): Promise<CoreV1Event[]> {
  return (await api.get<{ items: CoreV1Event[] }>("/api/v1/events?fieldSelector=source%3Dslotkeeper")).items;
}

/** Waits for an Event of slotkeeper's, and returns its message. `subject` is a node's name or `namespace/name`. */
export function eventMessage(cluster: Cluster, reason: string, subject: string): Promise<string> {
  const isMeant = (event: CoreV1Event): boolean =>
    event.reason === reason && keyOf({ metadata: event.involvedObject }) === subject;
  return waitFor(
    `a ${reason} Event on ${subject}`,
    async () => (await slotkeeperEvents(cluster)).find(isMeant)?.message,
  );
}
