import type { V1Pod } from "@kubernetes/client-node";
import { keyOf } from "../cluster/caches.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { daemonSetOf, isRunning, isTerminating, nodeOf, uidOf, volumesOf, whyUnscheduled } from "../cluster/pods.ts";
import { type Host, limitsOn } from "../cluster/simulation.ts";
import { barringTaints, repellers } from "./marks.ts";
import { workloadOf } from "./objects.ts";
import type { Plan } from "./plan.ts";
import { priorityOf, Room } from "./room.ts";

/** A mark is lifted only after the watch has shown the room. */
const LAG_MS = 1000;

export interface Losses {
  /** The workloads whose pods the plan itself has begun to remove. */
  readonly churned: Set<string>;
  /** Every pod that was preempted, for whatever reason. */
  readonly preempted: readonly V1Pod[];
  readonly harms: ReadonlySet<string>;
}

/**
 * Judges each loss of a started pod when it happens. How many pods are preempted is a matter of chance, so a count
 * would not do. A preemption is slotkeeper's if a mark kept the preemptor from a node that would have served, or if a
 * refusal where it had preempted sent it on to a second node.
 */
export function watchLosses(cluster: Cluster, plan: Plan): Losses {
  const [churned, harms, started] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const preempted: V1Pod[] = [];
  const nominated = new Map<string, string>();
  const refusedAfterPreempting = new Set<string>();
  /** A kubelet's next report can overwrite the condition. */
  const disruptions = new Map<string, string | undefined>();
  const leftAt = new Map<string | undefined, number>();
  const preemptedAt = new Map<string | undefined, number>();
  const isRecent = (at = 0): boolean => Date.now() < at + LAG_MS;

  /** The limits that bar the pod. The scheduler heeds one only for a new volume, and only slotkeeper sets any here. */
  function limitsAgainst(pod: V1Pod, { name, pods }: Host): { driver: string; limit: number }[] {
    return Object.entries(limitsOn(cluster, name)).flatMap(([driver, limit = Infinity]) => {
      const after = countVolumes([...pods, pod], driver);
      return after > limit && after > countVolumes(pods, driver) ? { driver, limit } : [];
    });
  }

  function countVolumes(pods: readonly V1Pod[], driver: string): number {
    const volumes = pods.flatMap((pod) => volumesOf(cluster, pod));
    return new Set(volumes.filter((volume) => volume?.spec?.csi?.driver === driver)).size;
  }

  function judgeNomination(pod: V1Pod, node: string): void {
    const room = new Room(cluster, plan);
    // From 1.35 the scheduler also nominates a pod that fits, if there is work to do before its binding.
    const fits = room.hosts.some((host) => host.name === node && room.seemsToFit(pod, host));
    if (fits && !isRecent(preemptedAt.get(node))) return;
    if (refusedAfterPreempting.has(uidOf(pod)))
      harms.add(`${keyOf(pod)} preempted on ${nominated.get(uidOf(pod))}, was refused, and preempted on ${node}.`);
    nominated.set(uidOf(pod), node);
    for (const host of room.hosts) {
      const marked =
        [...barringTaints(cluster, pod, host.name), ...repellers(cluster, pod, host.name)].length > 0 ||
        limitsAgainst(pod, host).length > 0;
      // Where victims have begun to leave, the room may be what the preemption made.
      const isChanging = host.pods.some(isTerminating) || isRecent(leftAt.get(host.name));
      if (marked && !isChanging && room.runs(pod, host) && host.name !== node)
        harms.add(`${keyOf(pod)} preempted on ${node}, because a mark kept it from the room on ${host.name}.`);
    }
  }

  function judgeVictim(victim: V1Pod): void {
    const room = new Room(cluster, plan);
    const host = room.hosts.find(({ name }) => name === nodeOf(victim));
    if (!host) return;
    for (const pod of cluster.pods.all()) {
      if (nodeOf(pod) || priorityOf(pod) <= priorityOf(victim) || !room.seemsToFit(pod, host)) continue;
      if (repellers(cluster, pod, host.name).some((each) => uidOf(each) === uidOf(victim)))
        harms.add(`${keyOf(victim)} was preempted for a label that a term of ${keyOf(pod)} names.`);
      // No victim gets a pod under a limit of 0.
      for (const { driver, limit } of limitsAgainst(pod, host))
        if (limit > 0 && countVolumes([victim], driver) > 0)
          harms.add(`${keyOf(victim)} was preempted to get ${keyOf(pod)} under the limit of ${limit} on ${host.name}.`);
    }
  }

  function judgeLoss(pod: V1Pod): void {
    const reason = disruptions.get(uidOf(pod));
    if (reason === "PreemptionByScheduler") {
      preempted.push(pod);
      judgeVictim(pod);
    } else if (reason || !churned.has(workloadOf(plan, pod)?.name ?? "")) {
      harms.add(`${keyOf(pod)} had started, and was removed (${reason ?? "deleted"}).`);
    }
  }

  cluster.pods.listen((pod, deleted) => {
    const conditionOf = (wanted: string) => pod.status?.conditions?.find(({ type }) => type === wanted);
    if (deleted) leftAt.set(nodeOf(pod), Date.now());
    if (conditionOf("DisruptionTarget")) disruptions.set(uidOf(pod), conditionOf("DisruptionTarget")?.reason);
    if (disruptions.get(uidOf(pod)) === "PreemptionByScheduler") preemptedAt.set(nodeOf(pod), Date.now());
    if (!workloadOf(plan, pod) && !daemonSetOf(pod)) return;
    if (isRunning(pod) && !deleted) started.add(uidOf(pod));
    else if ((deleted || isTerminating(pod)) && started.delete(uidOf(pod))) judgeLoss(pod);

    if (nodeOf(pod) || daemonSetOf(pod)) return;
    const node = pod.status?.nominatedNodeName;
    if (whyUnscheduled(pod) === "SchedulerError") {
      const isThere = conditionOf("PodScheduled")?.message?.includes(`"${nominated.get(uidOf(pod))}"`);
      if (isThere) refusedAfterPreempting.add(uidOf(pod));
    } else if (node && node !== nominated.get(uidOf(pod))) judgeNomination(pod, node);
  });
  return { churned, preempted, harms };
}
