import { setTimeout as sleep } from "node:timers/promises";
import type { V1ResourceQuota } from "@kubernetes/client-node";
import { objectPath, tolerate } from "../cluster/api.ts";
import { keyOf } from "../cluster/caches.ts";
import { carveVolumes } from "../cluster/carved-volumes.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { isMountPod, playJuiceFs } from "../cluster/juicefs.ts";
import { installKarpenterCrds, nodeClass, nodePool } from "../cluster/karpenter.ts";
import { provisionLocalVolumes } from "../cluster/local-volumes.ts";
import { awsNode, createNamespace, pod, priorityClass } from "../cluster/manifests.ts";
import { daemonSetOf, isFinished, isForecast, nodeOf, shortage, uidOf } from "../cluster/pods.ts";
import { reconcile } from "../cluster/stand-in.ts";
import { productCli } from "../cluster/vitest.ts";
import { waitFor } from "../cluster/wait.ts";
import { type Census, census, type Outcome } from "./compare.ts";
import { type Losses, watchLosses } from "./losses.ts";
import { marksIn } from "./marks.ts";
import {
  CARVED,
  daemonManifest,
  GIBIBYTES_PER_NODE,
  LOCAL,
  launchableTypes,
  mountManifests,
  nodeType,
  quotaManifest,
  workloadManifest,
  workloadOf,
} from "./objects.ts";
import { type Plan, STEPS, type Workload } from "./plan.ts";
import { comeToRest, hasItsPods, type Mechanism, PATIENCE_MS, podsOf, type Run } from "./rest.ts";

/** The watchdog has a minute. */
const WATCHDOG_MS = 60_000 + PATIENCE_MS;

async function addQuota({ api }: Cluster, workload: Workload): Promise<void> {
  const quota = quotaManifest(workload);
  await createNamespace(api, workload.name);
  await api.create(quota);
  await waitFor("the quota to count", async () => (await api.get<V1ResourceQuota>(objectPath(quota))).status?.used);
}

/** JuiceFS keeps making a mount pod that the kubelet has rejected. Here it waits for room first, so that there is rest. */
function retryMounts(cluster: Cluster): void {
  reconcile(cluster, "retrying mounts", async () => {
    for (const pod of cluster.pods.all().filter((each) => isMountPod(each) && isFinished(each))) {
      const node = nodeOf(pod) ?? "";
      const others = cluster.podsOn(node).filter((each) => !isFinished(each));
      if (shortage([...others, pod], cluster.nodes.get(node)?.status?.allocatable)) continue;
      await cluster.api.delete(pod, { preconditions: { uid: uidOf(pod) } });
    }
  });
}

/** The pools are older than slotkeeper, which would deny one that overstates maxPods. */
async function setUp(cluster: Cluster, plan: Plan, mechanism?: Mechanism): Promise<Run> {
  const { api, kubelets, volumes } = cluster;
  for (const zone of plan.fullZones ?? []) kubelets.fullZones.add(zone);
  playJuiceFs(cluster);
  retryMounts(cluster);
  await Promise.all([
    installKarpenterCrds(cluster.plane),
    cluster.startMountpoint(),
    provisionLocalVolumes(cluster, { storageClass: LOCAL, disksOn: () => plan.disksPerNode }),
    carveVolumes(cluster, { storageClass: CARVED, gibibytesOn: () => GIBIBYTES_PER_NODE, publishes: plan.publishes }),
    ...plan.workloads.filter(({ quota }) => quota).map((workload) => addQuota(cluster, workload)),
  ]);
  // The provisioner wipes a released disk, and offers it again.
  reconcile(cluster, "wiping disks", async () => {
    for (const volume of volumes
      .all()
      .filter((each) => each.status?.phase === "Released" && each.spec?.storageClassName !== CARVED))
      await api.delete(volume, { preconditions: { uid: volume.metadata?.uid } });
  });
  const daemons = [awsNode(), ...plan.daemons.filter(({ late }) => !late).map(daemonManifest)];
  await api.createAll([
    ...daemons,
    priorityClass("low", -10),
    priorityClass("high", 1000),
    ...plan.pools.flatMap(({ name, types, maxPods }) => [nodeClass(name, maxPods), nodePool(name, name, types)]),
    ...plan.workloads.flatMap(mountManifests),
  ]);
  await waitFor("the DaemonSets", () => cluster.daemonSets.all().length === daemons.length);
  for (const { pool, type, zone } of plan.nodes) await kubelets.register(nodeType(plan, pool, type, zone));
  if (mechanism && plan.kill) {
    const args = [productCli(), "watchdog", "--kubeconfig", cluster.plane.kubeconfig, "--namespace", "default"];
    cluster.plane.startPeer("watchdog", process.execPath, args);
  }
  const stranded = plan.fullZones && { afterSeconds: 8, evictionsPerMinute: 60 };
  if (mechanism) await cluster.startSlotkeeper({ config: { launchAhead: plan.launchAhead, stranded } });
  const claims = plan.workloads.flatMap(mountManifests).filter(({ kind }) => kind === "PersistentVolumeClaim");
  await waitFor("the claims", () => claims.every((each) => cluster.claims.get(keyOf(each))?.status?.phase === "Bound"));
  const autoscaler = plan.grows ? await cluster.startAutoscaler({ types: launchableTypes(plan) }) : undefined;
  return { cluster, plan, mechanism, autoscaler, replicas: new Map(), slotkeeper: mechanism ? "serving" : "absent" };
}

/** A controller that a quota has turned down backs off for minutes, and does not hear when the quota has room again. */
function promptControllers(run: Run): void {
  reconcile(run.cluster, "prompting controllers", async () => {
    await sleep(1000);
    const metadata = { annotations: { prompted: String(Date.now()) } };
    for (const workload of run.replicas.keys())
      if (workload.quota && !hasItsPods(run, workload))
        await run.cluster.api.patch(workloadManifest(workload), { metadata });
  });
}

async function deploy({ cluster, plan, replicas }: Run, wave: Workload["wave"]): Promise<void> {
  const workloads = plan.workloads.filter((each) => each.wave === wave);
  const daemons = plan.daemons.filter((each) => wave === 2 && each.late).map(daemonManifest);
  await cluster.api.createAll([...daemons, ...workloads.map(workloadManifest)]);
  for (const workload of workloads) replicas.set(workload, workload.replicas);
  await waitFor("the late daemons", () => daemons.every((each) => cluster.daemonSets.get(keyOf(each))));
}

async function churn(run: Run, { churned }: Losses): Promise<void> {
  const { api, pods } = run.cluster;
  const change = async (workload: Workload): Promise<void> => {
    const { name, scaledTo, deleted = 0 } = workload;
    if (scaledTo !== undefined || deleted > 0) churned.add(name);
    if (scaledTo !== undefined) {
      await api.patch(workloadManifest(workload), { spec: { replicas: scaledTo } });
      run.replicas.set(workload, scaledTo);
    }
    const doomed = podsOf(run, workload)
      .sort((a, b) => keyOf(a).localeCompare(keyOf(b)))
      .slice(0, deleted);
    await Promise.all(doomed.map((pod) => api.delete(pod).catch(tolerate(404))));
    await waitFor("the pods to go", () => doomed.every((pod) => uidOf(pods.get(keyOf(pod)) ?? {}) !== uidOf(pod)));
  };
  await Promise.all([...run.replicas.keys()].map(change));
}

/** A pod that starts on each node shows that at once. Without one, the marks would stand for their pause. */
async function refillSubnets({ api, kubelets, nodes }: Cluster): Promise<void> {
  kubelets.fullZones.clear();
  await api.createAll(nodes.all().map((node) => pod(`after-${keyOf(node)}`, { spec: { nodeName: keyOf(node) } })));
}

/** Leaves only daemons, on nodes with room and free disks. That warrants no mark at all. */
async function marksAfterRemoval({ cluster, plan }: Run, { churned }: Losses): Promise<string[]> {
  const { api, pods, claims, volumes } = cluster;
  for (const { name } of plan.workloads) churned.add(name);
  await Promise.all(plan.workloads.map((workload) => api.delete(workloadManifest(workload))));
  await waitFor("the workloads to go", () => !pods.all().some((pod) => workloadOf(plan, pod)));
  await waitFor("their companions, claims and volumes to go", async () => {
    const going = [...pods.all().filter(isMountPod), ...claims.all()].filter(
      (each) => !each.metadata?.deletionTimestamp,
    );
    await Promise.all(going.map((each) => api.delete(each).catch(tolerate(404))));
    const podsLeft = pods.all().some((pod) => !daemonSetOf(pod) && !isForecast(pod));
    return !podsLeft && claims.all().length === 0 && volumes.all().every(({ spec }) => !spec?.claimRef);
  });
  if (plan.fullZones) await refillSubnets(cluster);
  const deadline = Date.now() + PATIENCE_MS;
  await waitFor("the marks to go", () => marksIn(cluster).length === 0 || Date.now() > deadline);
  return marksIn(cluster).map((mark) => `${mark} has outlived its cause.`);
}

/** Kills every replica after a while, and returns when that was. */
async function kill(run: Run, afterMs: number): Promise<number> {
  await sleep(afterMs);
  run.slotkeeper = "killed";
  await Promise.all(run.cluster.slotkeepers.flatMap(({ replicas }) => replicas.map(({ service }) => service.stop())));
  return Date.now();
}

/** The marks must go, and then the pods that waited for that must run. */
async function recover(run: Run, killedAt: number): Promise<string[]> {
  const isOver = (): boolean => marksIn(run.cluster).length === 0 || Date.now() > killedAt + WATCHDOG_MS;
  await waitFor("the watchdog", isOver, 2 * WATCHDOG_MS);
  const marks = marksIn(run.cluster);
  if (marks.length > 0) return marks.map((mark) => `${mark} has outlived slotkeeper.`);
  run.slotkeeper = "absent";
  return (await comeToRest(run)).map((harm) => `After the kill: ${harm}`);
}

/**
 * Plays a plan in an empty cluster, and ends at the first step after which something is amiss. After a kill the steps
 * go on at once, so that pods meet the marks that were left behind.
 */
export async function play(cluster: Cluster, plan: Plan, mechanism?: Mechanism): Promise<Outcome> {
  const run = await setUp(cluster, plan, mechanism);
  promptControllers(run);
  const losses = watchLosses(cluster, plan);
  const steps = [() => deploy(run, 1), () => deploy(run, 2), () => churn(run, losses)];
  if (plan.workloads.some(({ wave }) => wave === 3)) steps.push(() => deploy(run, 3));
  const censuses: Census[] = [];
  let killedAt: number | undefined;
  let amiss = await comeToRest(run);
  for (const [index, step] of steps.entries()) {
    if (amiss.length > 0) break;
    const due = mechanism && plan.kill?.step === STEPS[index] ? plan.kill : undefined;
    const killing = due?.from === "start" ? kill(run, due.afterMs) : undefined;
    await step();
    amiss = (await comeToRest(run)).map((harm) => `After ${STEPS[index]}: ${harm}`);
    if (!killedAt && !killing) censuses.push(census(run, losses));
    if (due) killedAt = await (killing ?? kill(run, due.afterMs));
  }
  if (mechanism && amiss.length === 0)
    amiss = await (killedAt ? recover(run, killedAt) : marksAfterRemoval(run, losses));
  return { censuses, aftermath: killedAt ? census(run, losses) : undefined, harms: [...amiss, ...losses.harms] };
}
