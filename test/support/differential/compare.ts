import { keyOf } from "../cluster/caches.ts";
import { isRunning, nodeOf } from "../cluster/pods.ts";
import type { Losses } from "./losses.ts";
import { workloadOf } from "./objects.ts";
import { type Plan, STEPS, type Workload } from "./plan.ts";
import { isUnsteered, podsOf, type Run } from "./rest.ts";
import { Room } from "./room.ts";

/** One workload, in a cluster at rest. */
export interface Tally {
  readonly running: number;
  /** Its pods that have been preempted so far. */
  readonly victims: number;
  /** Its pods that do not run, and for which a lack of room is no excuse. */
  readonly unexcused: readonly string[];
}

export interface Census {
  readonly workloads: ReadonlyMap<string, Tally>;
  readonly launches: number;
}

export interface Outcome {
  /** After each step that it got through, until slotkeeper was killed. */
  readonly censuses: readonly Census[];
  /** After the watchdog had lifted the marks. */
  readonly aftermath?: Census;
  readonly harms: readonly string[];
}

function tally(run: Run, workload: Workload, room: Room, { preempted }: Losses): Tally {
  const pods = podsOf(run, workload);
  const unexcused = pods
    .filter((pod) => !isRunning(pod) && !isUnsteered(run, pod, workload, room))
    .flatMap((pod) => {
      const state = `${keyOf(pod)} ${nodeOf(pod) ? `is stranded on ${nodeOf(pod)}` : "waits"}`;
      const place = [...room.hosts, ...room.launchable()].find((host) => room.runs(pod, host));
      return place ? `${state}, and could run on ${place.name}` : [];
    });
  const victims = preempted.filter((pod) => workloadOf(run.plan, pod) === workload).length;
  return { running: pods.filter(isRunning).length, victims, unexcused };
}

export function census(run: Run, losses: Losses): Census {
  const room = new Room(run.cluster, run.plan);
  const workloads = new Map([...run.replicas.keys()].map((each) => [each.name, tally(run, each, room, losses)]));
  return { workloads, launches: run.autoscaler?.launches.length ?? 0 };
}

export function total(figure: "running" | "victims", { workloads }: Census, names = [...workloads.keys()]): number {
  return names.reduce((sum, name) => sum + (workloads.get(name)?.[figure] ?? 0), 0);
}

const runningIn = (counted: Census, names: string[]): number => total("running", counted, names);

/**
 * Where nodes can be launched, workloads do not compete, so each must run as many pods as without slotkeeper. On fixed
 * nodes one's gain is another's loss, so the totals are compared. Fewer pods are let pass only if none of the missing
 * ones has room anywhere: which pods got the last room is chance, and a pod with its companion rightly takes more of it.
 */
function shortfalls({ grows }: Plan, without: Census, withIt: Census): string[] {
  const names = [...withIt.workloads.keys()];
  return (grows ? names.map((name) => [name]) : [names]).flatMap((group) => {
    const [before, after] = [runningIn(without, group), runningIn(withIt, group)];
    if (after >= before) return [];
    return group
      .filter((name) => runningIn(withIt, [name]) < runningIn(without, [name]))
      .flatMap((name) => withIt.workloads.get(name)?.unexcused ?? [])
      .map((pod) => `${after} pods of ${group.join(", ")} run, and ${before} without slotkeeper. ${pod}.`);
  });
}

/** These pods must run, and the nodes that they may use must have lost no more pods than without slotkeeper. */
function urgencies({ workloads }: Plan, urgent: readonly Workload[], without: Census, withIt: Census): string[] {
  return urgent.flatMap(({ name, pool }) => {
    if (runningIn(withIt, [name]) < runningIn(without, [name])) return `${name} runs only without slotkeeper.`;
    const neighbours = workloads.filter((each) => !pool || each.pool === pool).map((each) => each.name);
    const [before, after] = [total("victims", without, neighbours), total("victims", withIt, neighbours)];
    return after > before ? `${after} pods were preempted beside ${name}, and ${before} without slotkeeper.` : [];
  });
}

/** Each further node must be paid for by a pod that runs only with slotkeeper. One is let pass, as batches fall by chance. */
function excessLaunches({ workloads }: Plan, steps: readonly (readonly [Census, Census])[]): string[] {
  const gainOf = ({ name }: Workload): number =>
    Math.max(0, ...steps.map(([without, withIt]) => runningIn(withIt, [name]) - runningIn(without, [name])));
  const gained = workloads.reduce((sum, workload) => sum + gainOf(workload), 0);
  const [before = 0, after = 0] = steps.at(-1)?.map(({ launches }) => launches) ?? [];
  if (after <= before + gained + 1) return [];
  return [`${after} nodes were launched, and ${before} without slotkeeper, for ${gained} more running pods.`];
}

/** The ways in which the run with slotkeeper did worse than the baseline, which must have got through every step. */
export function differences(plan: Plan, baseline: Outcome, { censuses, aftermath }: Outcome): string[] {
  const [, secondWave] = baseline.censuses;
  const last = baseline.censuses.at(-1);
  if (!secondWave || !last) throw new Error("The baseline did not get through its steps");
  const urgent = plan.workloads.filter((each) => each.urgent && runningIn(secondWave, [each.name]) > 0);
  const steps = censuses.map((withIt, step) => [baseline.censuses[step] ?? last, withIt] as const);
  return [
    ...steps.flatMap((pair, step) =>
      [...shortfalls(plan, ...pair), ...urgencies(plan, urgent, ...pair)].map(
        (harm) => `After ${STEPS[step]}: ${harm}`,
      ),
    ),
    ...excessLaunches(plan, steps),
    // Pods strand by chance once nothing judges them, so only the urgent ones are compared.
    ...(aftermath ? urgencies(plan, urgent, last, aftermath) : []).map((harm) => `After the kill: ${harm}`),
  ];
}
