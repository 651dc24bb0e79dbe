import { expect } from "vitest";
import { clientOf } from "../support/cluster/chart.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { sandboxFailure, withoutSandbox } from "../support/cluster/kubelets.ts";
import { awsNode, deployment, pod, statefulSet } from "../support/cluster/manifests.ts";
import { inPool, inZone, M7A_LARGE, ZONE } from "../support/cluster/node-types.ts";
import { isRunning, nodeOf } from "../support/cluster/pods.ts";
import { eventsOf } from "../support/cluster/reports.ts";
import { watchTraces } from "../support/cluster/traces.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";
import { witnessPast } from "../support/cluster/witness.ts";
import { marksIn } from "../support/differential/marks.ts";
import { installOnLoopback, serveAsInstalled } from "../support/set-ups/chart.ts";
import { isTainted, running } from "../support/set-ups/node-addresses.ts";

/** Zone a is the cheaper one, so an autoscaler that is told nothing launches there. */
const [IN_A, IN_B] = [inZone(inPool(M7A_LARGE, "web"), "a"), { ...inZone(inPool(M7A_LARGE, "web"), "b"), price: 3 }];

/** Four to a node, so that zone b has to grow. */
const NINE = statefulSet("web", 9, { requests: { cpu: "450m" } });

const QUICK = { stranded: { afterSeconds: 2 } };

async function twoZones(cluster: Cluster, ...full: string[]) {
  await cluster.api.create(awsNode());
  await waitFor("aws-node", () => cluster.daemonSets.all().length);
  const [inA] = await Promise.all([cluster.addNodes(IN_A, 2), cluster.addNodes(IN_B)]);
  for (const zone of full) cluster.kubelets.fullZones.add(zone);
  return { inA, autoscaler: await cluster.startAutoscaler({ types: [IN_A, IN_B] }) };
}

const failing = (cluster: Cluster) => cluster.workloads().filter(({ status }) => status?.containerStatuses);

test("as installed by default, nine pods leave a zone whose subnet is full, and its marks go by themselves", async ({
  cluster,
}) => {
  const { inA, autoscaler } = await twoZones(cluster, "a");
  await installOnLoopback(cluster);
  const { forbidden } = await serveAsInstalled(cluster);
  const began = Date.now();
  await cluster.api.create(NINE);
  await waitFor("both nodes to close", () => inA.every((name) => isTainted(cluster.nodes.get(name))));
  await waitFor("all nine to run", () => running(cluster).length === 9, began + 180_000 - Date.now());
  const zones = autoscaler.launches.map(({ type }) => type.labels?.[ZONE]);
  console.log(`Full subnet: all ran after ${Math.round((Date.now() - began) / 1000)} s, with launches in: ${zones}`);
  expect(zones.filter((zone) => zone === "a").length).toBeLessThanOrEqual(1);
  expect(zones).toContain("b");

  cluster.kubelets.fullZones.clear();
  await waitFor("every mark to go", () => marksIn(cluster).length === 0, 150_000);
  const created = await cluster.api.create(pod("later"));
  expect(created.spec.affinity).toBeUndefined();
  expect(forbidden()).toEqual([]);
});

test("with node-addresses off, the pods in that zone stay where they are", async ({ cluster }) => {
  const { autoscaler } = await twoZones(cluster, "a");
  await cluster.startSlotkeeper({ config: { ...QUICK, rules: { "node-addresses": "off" } } });
  await cluster.api.create(NINE);
  await waitFor("six pods to fail", () => failing(cluster).length === 6 && running(cluster).length === 3);
  await witnessPast(cluster, 5000, { [ZONE]: "b" });
  expect([running(cluster).length, cluster.lostPods.size, autoscaler.launches.length]).toEqual([3, 0, 0]);
});

test("where every subnet is full, nothing is marked, moved or launched, and an Event says so", async ({ cluster }) => {
  const { autoscaler } = await twoZones(cluster, "a", "b");
  const traces = watchTraces(cluster);
  await cluster.startSlotkeeper({ config: { stranded: { afterSeconds: 12 } } });
  await cluster.api.create(NINE);
  await waitFor("the Events", async () => (await eventsOf(cluster.api, "EveryZoneOutOfAddresses")).size === 3);
  await witnessPast(cluster, 0, { [ZONE]: "a" });
  await autoscaler.reconsidered(1);
  expect([[...traces], marksIn(cluster), cluster.lostPods.size, autoscaler.launches]).toEqual([[], [], 0, []]);
});

test("a tenant's forged Events close nothing, whatever its pods' status is", async ({ cluster }) => {
  const { api, kubelets } = cluster;
  const { inA } = await twoZones(cluster);
  await cluster.startSlotkeeper({ config: QUICK });
  kubelets.startGates.push(({ metadata }) => !/^(unreported|hanging|annotated)/.test(metadata.name));
  const missing = [{ name: "missing", secret: { secretName: "missing" } }];
  for (const node of inA) {
    const spec = { nodeSelector: { "kubernetes.io/hostname": node } };
    const annotated = pod(`annotated-${node}`, { spec });
    annotated.metadata.annotations = { "k8s.v1.cni.cncf.io/networks": "missing" };
    await api.createAll([
      ...["running", "unreported"].map((name) => pod(`${name}-${node}`, { spec })),
      pod(`hanging-${node}`, { spec: { ...spec, volumes: missing } }),
      annotated,
    ]);
  }
  await waitFor("the pods to be bound", () => cluster.workloads().filter(nodeOf).length === 8);
  for (const each of cluster.workloads()) {
    if (/^(hanging|annotated)/.test(each.metadata.name)) await api.patch(each, withoutSandbox(each), "status");
    await api.create(sandboxFailure(each));
  }
  const traces = watchTraces(cluster);
  await witnessPast(cluster, 6000, { [ZONE]: "b" });
  expect([[...traces], marksIn(cluster)]).toEqual([[], []]);

  // The kubelet's word for a pod that cannot hang by itself does close its node.
  const honest = cluster.pod(`unreported-${inA[0]}`);
  await api.patch(honest, withoutSandbox(honest), "status");
  await waitFor("the taint", () => isTainted(cluster.nodes.get(inA[0])));
});

test("the chart's account can delete only a pod that has a controller and has never started", async ({ cluster }) => {
  const { api } = cluster;
  await cluster.addNodes(M7A_LARGE);
  cluster.kubelets.startGates.push(({ metadata }) => metadata.name.startsWith("running"));
  await api.createAll([...["running", "initialising", "waiting"].map((name) => deployment(name, 1)), pod("bare")]);
  const named = (start: string) => cluster.workloads().find(({ metadata }) => metadata.name.startsWith(start));
  await waitFor("the pods", () => cluster.workloads().filter(nodeOf).length === 4 && isRunning(named("running")));
  const ran = { name: "main", image: "pause", ready: false, state: { running: {} } };
  await api.patch(named("initialising"), { status: { containerStatuses: [ran] } }, "status");
  await installOnLoopback(cluster);
  const account = await clientOf(cluster, "ops", "slotkeeper");

  for (const name of ["running", "initialising", "bare"])
    await expect(account.delete(named(name))).rejects.toThrow(/may delete no pod but/);
  const { name } = named("running").metadata;
  const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name } };
  await expect(account.send("POST", `/api/v1/namespaces/default/pods/${name}/eviction`, eviction)).rejects.toThrow(
    /forbidden/,
  );
  await account.delete(named("waiting"));
  await waitFor("the one deletion", () => cluster.lostPods.size === 1);
});

test("a DaemonSet that will not fit is admitted with a warning, and its pod then waits", async ({ cluster }) => {
  const [full] = await cluster.addNodes(M7A_LARGE, 3);
  await cluster.api.create(pod("large", { requests: { cpu: "1800m" }, spec: { nodeName: full } }));
  await waitFor("the pod to run", () => running(cluster).length === 1);
  await cluster.startSlotkeeper();
  const { spec, ...rest } = deployment("agent", undefined, { requests: { cpu: "200m" } });
  const { stderr, code } = await cluster.plane.kubectl(
    ["apply", "-f", "-"],
    JSON.stringify({ ...rest, kind: "DaemonSet", spec }),
  );
  expect([code, stderr]).toEqual([0, expect.stringMatching(/will not fit on 1 of 3 nodes.*200m CPU.*130m/s)]);
  const agents = () => cluster.pods.all().filter(({ metadata }) => metadata.labels?.app === "agent");
  await waitFor("two of its three pods to run", () => agents().length === 3 && agents().filter(isRunning).length === 2);
  expect(cluster.podsOn(full)).toHaveLength(1);
});
