import { describe, expect, type TestContext } from "vitest";
import type { Cluster } from "../../support/cluster/cluster.ts";
import { claim, PRIORITY_CLASSES, pod, S3_DRIVER } from "../../support/cluster/manifests.ts";
import { strandedPods } from "../../support/cluster/mountpoint.ts";
import { C6A_LARGE, inPool } from "../../support/cluster/node-types.ts";
import { isRunning, isTerminating, isUnschedulable, nodeOf, whyUnscheduled } from "../../support/cluster/pods.ts";
import { watchTraces } from "../../support/cluster/traces.ts";
import { test } from "../../support/cluster/vitest.ts";
import { waitFor } from "../../support/cluster/wait.ts";
import { buckets, nodeWith, reader, running } from "../../support/set-ups/limits.ts";

async function since(minor: number, { api }: Cluster, skip: TestContext["skip"]) {
  const version = await api.get<{ minor: string }>("/version");
  skip(Number.parseInt(version.minor, 10) < minor, `needs Kubernetes 1.${minor}`);
}

const inMode = (mode: string) => ({ config: { rules: { "companion-slots": mode } } });

describe("a pod that is nominated only because it waits for a volume, on a node where another pod then preempts,", () => {
  /** By the time the volume comes, the daemon, the victim and a latecomer leave the pod one slot. */
  async function start(cluster: Cluster, mode: string) {
    const { api } = cluster;
    const nodeName = await nodeWith(cluster, 3, ["data"]);
    const slow = { provisioner: "example.com/slow", volumeBindingMode: "WaitForFirstConsumer" };
    await api.createAll([
      ...PRIORITY_CLASSES,
      { apiVersion: "storage.k8s.io/v1", kind: "StorageClass", metadata: { name: "slow" }, ...slow },
      claim("scratch", "slow"),
      pod("victim", { spec: { nodeName } }),
    ]);
    await Promise.all([cluster.startSlotkeeper(inMode(mode)), running(cluster, 1)]);
    const spec = { priorityClassName: "urgent" };
    await api.create(pod("db", { claims: ["data", "scratch"], spec }));
    await waitFor("the nomination", () => cluster.pod("db")?.status?.nominatedNodeName === nodeName);

    cluster.kubelets.stopGates.push(() => false);
    await api.create(pod("latecomer", { spec: { ...spec, nodeName } }));
    await running(cluster, 2);
    await api.create(pod("preemptor", { spec }));
    await waitFor("the preemption", () => isTerminating(cluster.pod("victim") ?? {}));
    await api.create({
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name: "scratch" },
      spec: {
        storageClassName: "slow",
        accessModes: ["ReadWriteOnce"],
        capacity: { storage: "1Gi" },
        claimRef: { namespace: "default", name: "scratch" },
        nfs: { server: "example.com", path: "/" },
      },
    });
  }

  test("is refused", async ({ cluster, skip }) => {
    await since(35, cluster, skip);
    const traces = watchTraces(cluster);
    await start(cluster, "enforce");
    await waitFor("the binding to be decided", () => nodeOf(cluster.pod("db")) || whyUnscheduled(cluster.pod("db")));
    expect([nodeOf(cluster.pod("db")), traces.has("refusal")]).toEqual([undefined, true]);
  });

  test("with the rule off, strands", async ({ cluster, skip }) => {
    await since(35, cluster, skip);
    await start(cluster, "off");
    await waitFor("the pod to strand", () => strandedPods(cluster).length === 1);
  });
});

test("where the scheduler itself waits for a driver, the one node that is launched for a pod is kept for it", async ({
  cluster,
  skip,
}) => {
  await since(37, cluster, skip);
  cluster.kubelets.driversAtBoot = [];
  const spec = { attachRequired: false, preventPodSchedulingIfMissing: true };
  await cluster.api.create({ apiVersion: "storage.k8s.io/v1", kind: "CSIDriver", metadata: { name: S3_DRIVER }, spec });
  await Promise.all([cluster.addDaemons(2), cluster.addBuckets(["data"]), cluster.startMountpoint()]);
  const traces = watchTraces(cluster);
  await cluster.startSlotkeeper();
  const autoscaler = await cluster.startAutoscaler({ types: [inPool(C6A_LARGE, "web")], consolidates: true });
  await cluster.api.create(reader("data"));
  const { name: node } = await waitFor("a launch", () => autoscaler.launches[0]);
  await waitFor("the node's daemons", () => cluster.podsOn(node).filter(isRunning).length === 2);
  await autoscaler.reconsidered(2);
  expect(isUnschedulable(cluster.pod("data"))).toBe(true);

  await cluster.kubelets.registerDriver(node, S3_DRIVER);
  await running(cluster, 1);
  expect(autoscaler.launches.map(({ name }) => name)).toEqual([node]);
  expect(traces).not.toContain("refusal");
});

describe("a gang of two, on a node that has the CPU for only one of their companions,", () => {
  async function start(cluster: Cluster, mode: string) {
    const { api, plane } = cluster;
    const gate = { "feature-gates": "GenericWorkload=true" };
    await plane.restartApiServer(undefined, { ...gate, "runtime-config": "scheduling.k8s.io/v1beta1=true" });
    await plane.restartScheduler(gate);
    await nodeWith(cluster, 10, []);
    await cluster.addBuckets(buckets(2), { mountpointContainerResourcesRequestsCpu: "1" });
    await cluster.startSlotkeeper(inMode(mode));
    await api.create({
      apiVersion: "scheduling.k8s.io/v1beta1",
      kind: "PodGroup",
      metadata: { name: "gang", namespace: "default" },
      spec: { schedulingPolicy: { gang: { minCount: 2 } } },
    });
    const members = buckets(2).map((name) => reader(name, { schedulingGroup: { podGroupName: "gang" } }));
    for (const member of members) expect(await api.create(member)).toHaveProperty("spec.schedulingGroup");
  }

  test("has one member refused, which then runs on a new node", async ({ cluster, skip }) => {
    await since(37, cluster, skip);
    const traces = watchTraces(cluster);
    await start(cluster, "enforce");
    const { launches } = await cluster.startAutoscaler({ types: [C6A_LARGE] });
    await running(cluster, 2);
    expect(traces).toContain("refusal");
    expect([launches.length, cluster.lostPods.size]).toEqual([1, 0]);
  });

  test("with the rule off, has one member stranded", async ({ cluster, skip }) => {
    await since(37, cluster, skip);
    await start(cluster, "off");
    await running(cluster, 1);
    await waitFor("the other to strand", () => strandedPods(cluster).length === 1);
  });
});
