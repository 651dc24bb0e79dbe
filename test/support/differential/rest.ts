import type { V1PersistentVolumeClaim, V1Pod } from "@kubernetes/client-node";
import type { Autoscaler } from "../cluster/autoscaler.ts";
import { keyOf } from "../cluster/caches.ts";
import { SELECTED_NODE } from "../cluster/carved-volumes.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { isReady } from "../cluster/kubelets.ts";
import {
  daemonSetOf,
  isFinished,
  isRunning,
  isTerminating,
  isUnschedulable,
  nodeOf,
  uidOf,
  volumesOf,
  whyUnscheduled,
} from "../cluster/pods.ts";
import { waitFor } from "../cluster/wait.ts";
import { wouldDeschedule } from "./descheduler.ts";
import { marksIn } from "./marks.ts";
import { LOCAL, TOPOLOGY, workloadOf } from "./objects.ts";
import type { Plan, Workload } from "./plan.ts";
import { Room } from "./room.ts";

/** Thrice the scheduler's longest backoff. Only a run that fails waits this long. */
export const PATIENCE_MS = 30_000;
/** A refusal may last for a minute. */
const REFUSAL_MS = 60_000 + PATIENCE_MS;
const STEP_MS = 150_000;

export type Mechanism = "markers" | "limits";

/** One of the two runs of a plan. */
export interface Run {
  readonly cluster: Cluster;
  readonly plan: Plan;
  /** How slotkeeper steers pods with companions. The baseline has none. */
  readonly mechanism?: Mechanism;
  readonly autoscaler?: Autoscaler;
  /** The replicas that each workload has been given so far. */
  readonly replicas: Map<Workload, number>;
  /** Once it is killed, its marks may stand in the way until the watchdog has lifted them. */
  slotkeeper: "serving" | "killed" | "absent";
}

const isRefused = (pod: V1Pod): boolean => !nodeOf(pod) && whyUnscheduled(pod) === "SchedulerError";

const isBeingMade = ({ metadata, spec }: V1PersistentVolumeClaim): boolean =>
  !spec?.volumeName && !!metadata?.annotations?.[SELECTED_NODE];

export function podsOf({ cluster, plan }: Run, workload: Workload): V1Pod[] {
  return cluster.pods.all().filter((pod) => workloadOf(plan, pod) === workload && !isFinished(pod));
}

/**
 * Under a quota that bans slotkeeper's terms, nothing steers a pod that needs one from a node that only seems to fit.
 * It waits there in either run, for its companion or for its refusal to end.
 */
export function isUnsteered({ mechanism }: Run, pod: V1Pod, { quota, mount, disk }: Workload, room: Room): boolean {
  const isCounted = mechanism === "limits" && mount?.driver === "mountpoint" && !mount.cpu;
  const needsTerm = disk !== undefined || (mount !== undefined && !isCounted);
  return quota === "no-cross-namespace-terms" && needsTerm && room.hosts.some((host) => room.lures(pod, host));
}

/** A quota's count can lag while pods come and go, and then lets in one too many. */
export function hasItsPods(run: Run, workload: Workload): boolean {
  const [count, replicas] = [podsOf(run, workload).length, run.replicas.get(workload) ?? 0];
  return (
    count <= replicas &&
    count >= Math.min(replicas, typeof workload.quota === "object" ? workload.quota.pods : replicas)
  );
}

function withState(pod: V1Pod): string {
  const nominated = pod.status?.nominatedNodeName && `nominated for ${pod.status.nominatedNodeName}`;
  return `${keyOf(pod)} (${[nodeOf(pod), whyUnscheduled(pod), nominated].filter(Boolean).join(", ")})`;
}

/** What the controllers and stand-ins have still to do. */
function unfinished(run: Run, room: Room): string[] {
  const { cluster, plan, autoscaler, replicas } = run;
  const pods = cluster.pods.all();
  const disks = cluster.volumes.all().filter(({ spec }) => spec?.storageClassName === LOCAL);
  const isSettled = ({ spec, status }: (typeof disks)[number]): boolean =>
    status?.phase === (spec?.claimRef ? "Bound" : "Available");
  const isOwned = ({ metadata }: { metadata?: V1Pod["metadata"] }): boolean =>
    (metadata?.ownerReferences ?? []).every(({ uid }) => pods.some((pod) => uidOf(pod) === uid));
  // From 1.35 a pod is also nominated while its volume is being made. Without slotkeeper, those tries may never end.
  const triesVolume = (pod: V1Pod): boolean =>
    run.slotkeeper !== "serving" && !!workloadOf(plan, pod)?.carved && volumesOf(cluster, pod).includes(undefined);
  const isNominated = (pod: V1Pod): boolean => !!pod.status?.nominatedNodeName && !triesVolume(pod);
  const isPending = (pod: V1Pod): boolean =>
    nodeOf(pod) ? !isRunning(pod) && !room.isStranded(pod) : !whyUnscheduled(pod) || isNominated(pod);
  return [
    ...[...replicas.keys()].flatMap((workload) => (hasItsPods(run, workload) ? [] : workload.name)),
    ...pods.filter((pod) => isTerminating(pod) || (!isFinished(pod) && isPending(pod))).map(withState),
    ...room.idleCompanions().map(keyOf),
    ...cluster.nodes.all().flatMap((node) => (isReady(node) ? [] : keyOf(node))),
    ...(autoscaler?.launches ?? []).flatMap(({ name }) => (cluster.nodes.get(name) ? [] : name)),
    ...cluster.claims.all().flatMap((claim) => (isOwned(claim) ? [] : keyOf(claim))),
    // While its volume is being made, a pod still says that it is Unschedulable.
    ...cluster.claims
      .all()
      .flatMap((claim) => (run.slotkeeper === "serving" && isBeingMade(claim) ? keyOf(claim) : [])),
    ...(disks.filter(isSettled).length === room.hosts.length * plan.disksPerNode ? [] : ["the disks"]),
  ].map((what) => `Still waiting for ${what}.`);
}

/** Pods that wait although a node has room: room that the scheduler sees, or with slotkeeper, room to start in. */
function keptFromRoom(run: Run, room: Room): string[] {
  const { cluster, plan, mechanism, slotkeeper } = run;
  const places = (pod: V1Pod, hosts = room.hosts) =>
    hosts.filter((host) => (mechanism ? room.runs(pod, host) : room.seemsToFit(pod, host)));
  // Without slotkeeper, a provisioner on a full node may refuse a pod for good, and each try takes room from others.
  if (slotkeeper === "absent" && cluster.pods.all().some(isRefused)) return [];
  const workloads = plan.workloads.flatMap((workload) =>
    podsOf(run, workload)
      .filter((pod) => !nodeOf(pod) && !(isRefused(pod) && isUnsteered(run, pod, workload, room)))
      .flatMap((pod) => {
        const [host] = places(pod);
        if (host) return `${keyOf(pod)} waits (${whyUnscheduled(pod)}), though it could run on ${host.name}.`;
        const [freed] = places(pod, workload.urgent ? room.hosts.map((each) => room.afterPreemption(pod, each)) : []);
        if (freed) return `${keyOf(pod)} waits (${whyUnscheduled(pod)}), though it could preempt on ${freed.name}.`;
        const needsNode = isRefused(pod) && room.launchable().some((each) => room.runs(pod, each));
        return needsNode ? `${keyOf(pod)} is refused, so no node is launched for it.` : [];
      }),
  );
  const daemons = cluster.daemonSets.all().flatMap((set) =>
    places({ spec: set.spec?.template.spec })
      .filter(({ pods }) => !pods.some((pod) => daemonSetOf(pod) === set.metadata?.uid))
      .map(({ name }) => `${keyOf(set)} has no pod on ${name}, though one could run there.`),
  );
  return [...workloads, ...daemons];
}

/** The pods that stay in a zone without addresses, although they are free to go and another node has room. */
function leftInFullZone(run: Run, room: Room): string[] {
  if (run.slotkeeper !== "serving" || !run.plan.fullZones) return [];
  const isFree = ({ hostNetwork, spread }: Workload): boolean =>
    !hostNetwork && !(spread?.required && spread.over === "zone");
  return run.plan.workloads.filter(isFree).flatMap((workload) =>
    podsOf(run, workload).flatMap((pod) => {
      const zone = run.cluster.nodes.get(nodeOf(pod) ?? "")?.metadata?.labels?.[TOPOLOGY.zone] ?? "";
      const place = run.plan.fullZones?.includes(zone) && room.hosts.find((host) => room.runs(pod, host));
      return place
        ? `${keyOf(pod)} stays on ${nodeOf(pod)} without an address, though it could run on ${place.name}.`
        : [];
    }),
  );
}

/** The pods that a required spread bars from room, because a sibling is kept from a node where it would strand. */
function heldBySpread(run: Run, room: Room): string[] {
  return run.plan.workloads.flatMap((workload) => {
    const [pod, sibling] = podsOf(run, workload).filter((each) => !nodeOf(each));
    if (!pod || !sibling || run.slotkeeper !== "serving" || isUnsteered(run, pod, workload, room)) return [];
    const trap = room.hosts.find((host) => room.seemsToFit(pod, host) && !room.runs(pod, host));
    const barred = trap && room.hosts.find((host) => room.runsUnspread(pod, host) && !room.runs(pod, host));
    return barred ? `${keyOf(pod)} is kept from ${trap.name}, so its spread bars a sibling from ${barred.name}.` : [];
  });
}

/**
 * A pod with an anti-affinity term of its own beside slotkeeper's is retried only by the scheduler's five-minute sweep.
 * So is one that was turned away by the term of a preemptor whose nomination has since ended.
 * A restart of the scheduler stands in for that wait.
 */
async function sweep({ cluster, plan }: Run, room: Room): Promise<void> {
  for (const pod of cluster.pods.all()) {
    const terms = pod.spec?.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
    const workload = workloadOf(plan, pod);
    const isAvoided = plan.workloads.some(({ avoids, priority }) => avoids === workload?.name && priority === "high");
    if (nodeOf(pod) || !isUnschedulable(pod) || !(isAvoided || (workload?.avoids && terms.length > 1))) continue;
    // One that has preempted the pod it avoids is not retried either when that has gone.
    if (!pod.status?.nominatedNodeName && !room.hosts.some((host) => room.runs(pod, host))) continue;
    console.log(`${keyOf(pod)} would have waited for the scheduler's sweep.`);
    await cluster.plane.restartScheduler();
    return;
  }
}

/** No launch is for less than one pod, or for one forecast. */
function launchLimit({ workloads }: Plan): number {
  return 2 * workloads.reduce((sum, { replicas, scaledTo = 0 }) => sum + Math.max(replicas, scaledTo), 0);
}

/**
 * Waits until the state itself shows that nothing more will happen, and that nothing is amiss. If the cluster stands
 * still short of that, it returns what is in the way.
 */
export async function comeToRest(run: Run): Promise<string[]> {
  const { cluster, plan, autoscaler } = run;
  const began = Date.now();
  let last = { state: "", at: began, batch: autoscaler?.expected };
  let swept: typeof last | undefined;
  return waitFor(
    "the cluster to come to rest",
    async () => {
      const pods = cluster.pods.all();
      const launches = autoscaler?.launches.length ?? 0;
      if (launches > launchLimit(plan)) return [`Launches do not end: there have been ${launches}.`];
      const state = JSON.stringify([
        launches,
        pods.map((pod) => [uidOf(pod), nodeOf(pod), pod.status?.phase, whyUnscheduled(pod), pod.metadata?.labels]),
        cluster.nodes.all().map(({ spec }) => spec?.taints),
      ]);
      if (state !== last.state) {
        last = { state, at: Date.now(), batch: autoscaler?.expected };
        if (Date.now() < began + STEP_MS) return undefined;
      }

      const room = new Room(cluster, plan);
      const harms = run.slotkeeper === "killed" ? [] : [...keptFromRoom(run, room), ...wouldDeschedule(cluster)];
      const held = heldBySpread(run, room);
      const amiss = [...unfinished(run, room), ...harms, ...held, ...leftInFullZone(run, room)];
      if (Date.now() >= began + STEP_MS) return [`It does not come to rest, after ${launches} launches.`, ...amiss];
      if (Date.now() > last.at + PATIENCE_MS / 2 && swept !== last) {
        swept = last;
        await sweep(run, room);
      }
      // A refusal and a spread's wait end by their deadlines, and a dead server's marks by the watchdog, each in a minute.
      const awaitsDeadline =
        pods.some(isRefused) || held.length > 0 || (run.slotkeeper === "killed" && marksIn(cluster).length > 0);
      if (Date.now() > last.at + (awaitsDeadline ? REFUSAL_MS : PATIENCE_MS)) return amiss;
      // The autoscaler replaces `expected` with each batch, so a new one shows that it saw this state and let it be.
      const mayLaunch = autoscaler?.expected === last.batch && plan.grows && pods.some(wantsNode);
      return amiss.length === 0 && !mayLaunch && amiss;
    },
    2 * STEP_MS,
  );
}

const wantsNode = (pod: V1Pod): boolean => !nodeOf(pod) && isUnschedulable(pod) && !daemonSetOf(pod);
