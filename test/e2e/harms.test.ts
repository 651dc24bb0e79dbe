import { describe, expect } from "vitest";
import type { Cluster } from "../support/cluster/cluster.ts";
import { markersOn } from "../support/cluster/diagnosis.ts";
import { provisionLocalVolumes } from "../support/cluster/local-volumes.ts";
import { awsNode, claim, createNamespace, pod, priorityClass, S3_DRIVER } from "../support/cluster/manifests.ts";
import { C6A_LARGE, inPool, M7A_MEDIUM, withSlots } from "../support/cluster/node-types.ts";
import { isRunning, isUnschedulable, nodeOf } from "../support/cluster/pods.ts";
import { DO_NOT_DISRUPT, eventMessage, watchTraces } from "../support/cluster/traces.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";

/** One node with a daemon, two fillers and one slot left. */
async function nearlyFull(cluster: Cluster, config = {}) {
  await cluster.addDaemons(1);
  const [nodeName] = await cluster.addNodes(withSlots(C6A_LARGE, 4));
  await cluster.api.createAll(["one", "two"].map((name) => pod(name, { spec: { nodeName } })));
  await cluster.addBuckets(["a", "b"]);
  await cluster.startMountpoint();
  await cluster.startSlotkeeper({ config });
  return nodeName;
}

describe("a pod with several needs runs as soon as room is freed, and not at the scheduler's five-minute sweep", () => {
  test.for([
    ["two buckets", ["a", "b"]],
    ["a bucket and a disk", ["a", "disk"]],
  ])("with %s", async ([, claims], { cluster }) => {
    await provisionLocalVolumes(cluster, { storageClass: "local", disksOn: () => 1 });
    await cluster.api.create(claim("disk", "local"));
    await nearlyFull(cluster);
    await cluster.api.create(pod("reader", { claims }));
    const isKeptOff = ({ status } = {}) =>
      status?.conditions?.some(({ message }) => message?.includes("anti-affinity"));
    await waitFor("its term to keep the pod off", () => isKeptOff(cluster.pod("reader")));
    await Promise.all(["one", "two"].map((name) => cluster.api.delete(pod(name))));
    await waitFor("the pod to run", () => isRunning(cluster.pod("reader")));
    const { podAntiAffinity } = cluster.pod("reader").spec.affinity;
    expect(podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution).toHaveLength(1);
  });
});

test("the one binding that another scheduler sends is allowed, unless the config says that it retries", async ({
  cluster,
}) => {
  const name = await nearlyFull(cluster, { retryingSchedulers: ["patient"] });
  async function bind(schedulerName) {
    await cluster.api.create(pod(schedulerName, { claims: ["a"], spec: { schedulerName } }));
    const binding = { apiVersion: "v1", kind: "Binding", metadata: { name: schedulerName }, target: { name } };
    return cluster.api.send("POST", `/api/v1/namespaces/default/pods/${schedulerName}/binding`, binding);
  }
  await expect(bind("patient")).rejects.toThrow("has 1 slot free");
  await bind("yunikorn");
  expect(await eventMessage(cluster, "SchedulerDoesNotRetry", "default/yunikorn")).toContain("retryingSchedulers");
});

describe("a node that is out of addresses", () => {
  async function outOfAddresses(cluster: Cluster) {
    await cluster.api.create(awsNode());
    const [nodeName] = await cluster.addNodes(inPool(withSlots(M7A_MEDIUM, 58), "web"));
    await cluster.addBuckets(["a"]);
    await cluster.api.createAll(Array.from({ length: 6 }, (_, each) => pod(`plain-${each}`, { spec: { nodeName } })));
    const slotkeeper = await cluster.startSlotkeeper();
    const marks = () => {
      const { spec, metadata } = cluster.nodes.get(nodeName);
      const taints = spec.taints?.filter(({ key }) => key.includes("slotkeeper")) ?? [];
      return [
        markersOn(cluster, nodeName).length,
        taints.length,
        Number(DO_NOT_DISRUPT in (metadata.annotations ?? {})),
      ];
    };
    await waitFor("the taint and a hold", () => marks().slice(1).every(Boolean));
    return { slotkeeper, marks };
  }

  test("still takes a pod on the host network, and no other", async ({ cluster }) => {
    await outOfAddresses(cluster);
    await cluster.api.createAll([pod("web"), pod("agent", { spec: { hostNetwork: true } })]);
    await waitFor("the agent to run", () => isRunning(cluster.pod("agent")));
    expect(isUnschedulable(cluster.pod("web"))).toBe(true);
  });

  test.for([
    ["takes a host-network pod that could preempt on another node", {}, true],
    ["sends that pod to preempt if it skips the rule", { "slotkeeper.io/skip": "node-addresses" }, false],
  ] as const)("%s", async ([, annotations, isSpared], { cluster }) => {
    await outOfAddresses(cluster);
    const [nodeName] = await cluster.addNodes(withSlots(C6A_LARGE, 2));
    await cluster.api.createAll([priorityClass("high", 1000), pod("victim", { spec: { nodeName } })]);
    await waitFor("the other node to be full", () => isRunning(cluster.pod("victim")));
    const agent = pod("agent", { spec: { hostNetwork: true, priorityClassName: "high" } });
    await cluster.api.create({ ...agent, metadata: { ...agent.metadata, annotations } });
    await waitFor("the agent to run", () => isRunning(cluster.pod("agent")));
    await expect.poll(() => cluster.pods.get("default/victim") !== undefined).toBe(isSpared);
  });

  test("loses every mark when a server starts with every rule off", async ({ cluster }) => {
    const { slotkeeper, marks } = await outOfAddresses(cluster);
    await cluster.api.create(pod("reader", { claims: ["a"] }));
    await waitFor("a marker too", () => marks().every(Boolean));
    await slotkeeper.stop();
    await cluster.startSlotkeeper({ config: { mode: "off" } });
    await expect.poll(marks, { timeout: 30_000 }).toEqual([0, 0, 0]);
  });
});

test("on Auto Mode, a daemon of any namespace and priority that mounts the host steers a pod from a taken disk", async ({
  cluster,
}) => {
  const type = inPool(C6A_LARGE, "general", { "eks.amazonaws.com/compute-type": "auto" });
  await createNamespace(cluster.api, "storage");
  const template = {
    metadata: { labels: { app: "disks" } },
    spec: {
      ...pod("").spec,
      volumes: [{ name: "disks", hostPath: { path: "/mnt/disks" } }],
      tolerations: [{ operator: "Exists" }],
    },
  };
  const spec = { selector: { matchLabels: { app: "disks" } }, template };
  await cluster.api.create({
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: { name: "disks", namespace: "storage" },
    spec,
  });
  await cluster.addNodes(type);
  await provisionLocalVolumes(cluster, { storageClass: "local", disksOn: () => 1 });
  await cluster.api.createAll([claim("old", "local"), claim("new", "local"), pod("old", { claims: ["old"] })]);
  await waitFor("the first pod to take the disk", () => isRunning(cluster.pod("old")));
  await cluster.startSlotkeeper();
  const autoscaler = await cluster.startAutoscaler({ types: [type] });
  await cluster.api.create(pod("new", { claims: ["new"] }));
  await waitFor("the second pod to run", () => isRunning(cluster.pod("new")));
  expect([autoscaler.launches.length, cluster.lostPods.size]).toEqual([1, 0]);
});

test("a tenant's pods that pose as companions and daemons, or ask for too much, close no node", async ({ cluster }) => {
  await cluster.api.create(awsNode());
  const [nodeName] = await cluster.addNodes(inPool(withSlots({ ...C6A_LARGE, addresses: 27 }, 29), "web"));
  await cluster.addBuckets(["a"]);
  await cluster.startMountpoint();
  await createNamespace(cluster.api, "team-a");
  await cluster.startSlotkeeper();
  const traces = watchTraces(cluster);
  const theirs = (name, options, metadata = {}) => ({
    ...pod(name, options),
    metadata: { name, namespace: "team-a", ...metadata },
  });
  const pinned = { requests: { cpu: "1000" }, spec: { nodeSelector: { "kubernetes.io/hostname": nodeName } } };
  const inline = (count, volumeAttributes) =>
    Array.from({ length: count }, (_, each) => ({ name: `v${each}`, csi: { driver: S3_DRIVER, volumeAttributes } }));
  // The garbage collector leaves a pod alone while it cannot look its owner up.
  const owner = { apiVersion: "example.com/v1", kind: "DaemonSet", name: "x", uid: "x", controller: true };
  cluster.kubelets.startGates.push(({ metadata }) => metadata.namespace !== "team-a");
  await cluster.api.createAll([
    theirs("mount", pinned, { labels: { "app.kubernetes.io/name": "juicefs-mount" } }),
    theirs("daemon", pinned, { ownerReferences: [owner] }),
    theirs("many", { spec: { nodeName, volumes: inline(60) } }),
    theirs("large", { spec: { nodeName, volumes: inline(1, { mountpointContainerResourcesRequestsCpu: "1000" }) } }),
  ]);
  await cluster.api.createAll([pod("web"), pod("reader", { claims: ["a"] })]);
  await waitFor(
    "the others' pods to run",
    () => ["web", "reader"].every((name) => isRunning(cluster.pod(name))),
    30_000,
  );
  expect([nodeOf(cluster.pod("many", "team-a")), [...traces]]).toEqual([nodeName, ["patch"]]);
});
