import type { V1Pod } from "@kubernetes/client-node";
import { keyOf } from "./caches.ts";
import type { Cluster } from "./cluster.ts";
import { daemonSetOf, isRunning, nodeOf } from "./pods.ts";
import { webhookCalls } from "./webhook-calls.ts";

/** slotkeeper's labels on a daemon pod. */
export function markersOf(pod: V1Pod): string[] {
  const labels = daemonSetOf(pod) ? Object.keys(pod.metadata?.labels ?? {}) : [];
  return labels.filter((label) => /^([^/]+\.)?slotkeeper\.io\//.test(label)).sort();
}

export function markersOn(cluster: Cluster, node: string): string[] {
  return cluster.podsOn(node).flatMap(markersOf);
}

function describeWaiting(pod: V1Pod): string {
  const { reason = "", message = "" } = pod.status?.conditions?.find(({ type }) => type === "PodScheduled") ?? {};
  return `${keyOf(pod)} ${pod.status?.phase} on ${nodeOf(pod) ?? "no node"} ${reason} ${message.slice(0, 300)}`;
}

/** The state of a cluster, for the output of a failed scenario. */
export async function diagnose(cluster: Cluster): Promise<string> {
  const nodes = cluster.nodes.all().map((node) => {
    const name = keyOf(node);
    const markers = markersOn(cluster, name).slice(0, 5).join(" ");
    return `${name} ${cluster.podsOn(name).length}/${node.status?.allocatable?.pods} pods ${markers}`;
  });
  const waiting = cluster.pods.all().filter((pod) => !isRunning(pod));
  const unbound = cluster.volumes.all().filter(({ status }) => status?.phase !== "Bound");
  const replicas = cluster.slotkeepers.flatMap((slotkeeper) => slotkeeper.replicas.map(({ service }) => service));
  const ended = cluster.plane.services.filter(({ name, running }) => !running || name === "karpenter");
  const calls = await webhookCalls(cluster.api).then(JSON.stringify, String);
  const sections: [string, string[]][] = [
    ["Nodes", nodes],
    [`Pods not running (${waiting.length})`, waiting.slice(0, 15).map(describeWaiting)],
    ["Volumes not bound", unbound.slice(0, 15).map((volume) => `${keyOf(volume)} ${volume.status?.phase}`)],
    ["Pods lost", [...cluster.lostPods.values()]],
    ["Errors in the stand-ins", [...cluster.faults].slice(0, 10)],
    ["Webhook calls", [calls]],
    ...[...replicas, ...ended].map(({ name, lines }): [string, string[]] => [
      name,
      lines.filter((line) => !line.includes('"message":"Starting ')).slice(-30),
    ]),
  ];
  return sections
    .filter(([, lines]) => lines.length > 0)
    .map(([title, lines]) => [`${title}:`, ...lines].join("\n  "))
    .join("\n");
}
