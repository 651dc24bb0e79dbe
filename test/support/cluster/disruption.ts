import { setTimeout as sleep } from "node:timers/promises";
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { objectPath, tolerate } from "./api.ts";
import { keyOf } from "./caches.ts";
import { isReady } from "./kubelets.ts";
import { daemonSetOf, isUnschedulable, nodeOf, podsByNode, whyUnscheduled } from "./pods.ts";
import { fits, type Host, tolerates } from "./simulation.ts";
import { reconcile, type World } from "./stand-in.ts";
import { waitFor } from "./wait.ts";

const DISRUPTED = { key: "karpenter.sh/disrupted", effect: "NoSchedule" };

/** Karpenter's wait before it removes a node. The stand-in takes a tenth, except to outlast a refused pod's backoff. */
const VALIDATION_MS = 15_000;

export interface Fleet {
  /** The nodes that the autoscaler has launched. */
  launched(): readonly string[];
  /** Every node that takes pods, as a fresh copy. */
  hosts(): Host[];
  /** An empty node of each type that is cheaper than this node's, as a fresh copy. */
  cheaperThan(name: string): Host[];
  readonly drifted: ReadonlySet<string>;
  readonly consolidates: boolean;
}

/** Karpenter does not read `matchFields`, so it plans a companion on any node at all. */
function unpinned(pod: V1Pod): V1Pod {
  const terms = pod.spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return terms?.some(({ matchFields }) => matchFields)
    ? ({ ...pod, spec: { ...pod.spec, affinity: {} } } as V1Pod)
    : pod;
}

function seemsSpare(world: World, name: string, hosts: readonly Host[]): boolean {
  const others = hosts.filter((host) => host.name !== name);
  const moving = (podsByNode(world).get(name) ?? []).filter((pod) => !daemonSetOf(pod)).map(unpinned);
  // Larger requests go first, and companions mostly have none.
  const requests = (pod: V1Pod): number => Number(pod.spec?.containers[0]?.resources?.requests !== undefined);
  return moving
    .sort((a, b) => requests(b) - requests(a))
    .every((pod) => others.find(({ shape, pods }) => fits(world, pod, shape, pods))?.pods.push(pod));
}

function candidate(world: World, fleet: Fleet): V1Node | undefined {
  const byNode = podsByNode(world);
  const isDue = (name: string): boolean =>
    fleet.drifted.has(name) ||
    (fleet.consolidates &&
      [[], ...fleet.cheaperThan(name).map((host) => [host])].some((replacement) =>
        seemsSpare(world, name, [...fleet.hosts(), ...replacement]),
      ));
  return fleet
    .launched()
    .flatMap((name) => world.nodes.get(name) ?? [])
    .filter((node) => isReady(node) && node.metadata?.annotations?.["karpenter.sh/do-not-disrupt"] !== "true")
    .sort((a, b) => (byNode.get(keyOf(a))?.length ?? 0) - (byNode.get(keyOf(b))?.length ?? 0))
    .find((node) => isDue(keyOf(node)));
}

async function remove(world: World, node: V1Node): Promise<void> {
  const { api } = world;
  const { resourceVersion } = node.metadata ?? {};
  await api.patch(node, { metadata: { resourceVersion }, spec: { taints: [...(node.spec?.taints ?? []), DISRUPTED] } });
  const onNode = (): V1Pod[] => podsByNode(world).get(keyOf(node)) ?? [];
  const evictable = (): V1Pod[] => onNode().filter((pod) => !daemonSetOf(pod) && !tolerates(pod, DISRUPTED));
  await waitFor("the node to drain", async () => {
    for (const { metadata } of evictable()) {
      const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: metadata?.name } };
      const path = `${objectPath({ kind: "Pod", metadata })}/eviction`;
      await api.send("POST", path, eviction).catch(tolerate(404, 429));
    }
    return evictable().length === 0;
  });
  await api.delete(node);
  // The pod garbage collector would take a minute.
  const left = world.pods.all().filter((pod) => nodeOf(pod) === keyOf(node));
  await Promise.all(left.map((pod) => api.delete(pod, { gracePeriodSeconds: 0 }).catch(tolerate(404))));
}

/**
 * Plays Karpenter's removal of nodes, one at a time: a drifted one, or one whose pods seem to fit for less. Returns a
 * function that counts the rounds that have ended.
 */
export function disrupt(world: World, fleet: Fleet): () => number {
  let rounds = 0;
  const isRefused = (pod: V1Pod): boolean => !nodeOf(pod) && whyUnscheduled(pod) === "SchedulerError";
  const choose = (): V1Node | undefined =>
    world.pods.all().some(isUnschedulable) ? undefined : candidate(world, fleet);
  reconcile(world, "disruption", async () => {
    const first = (fleet.consolidates || fleet.drifted.size > 0) && choose();
    const validUntil = Date.now() + VALIDATION_MS;
    do await sleep(VALIDATION_MS / 10);
    while (first && Date.now() < validUntil && world.pods.all().some(isRefused));
    const node = first && choose();
    if (first && node && keyOf(node) === keyOf(first)) await remove(world, node);
    rounds++;
  });
  return () => rounds;
}
