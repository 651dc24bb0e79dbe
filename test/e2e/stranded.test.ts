import { expect } from "vitest";
import type { Cluster } from "../support/cluster/cluster.ts";
import { deployment, pod, statefulSet } from "../support/cluster/manifests.ts";
import { strandedPods } from "../support/cluster/mountpoint.ts";
import { C6A_LARGE, HOSTNAME, inPool, withSlots } from "../support/cluster/node-types.ts";
import { isRunning, nodeOf } from "../support/cluster/pods.ts";
import { eventsOf, strandedGauge } from "../support/cluster/reports.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";
import { witnessPast } from "../support/cluster/witness.ts";

const CAUSE = "no-companion-room";
const POOLED = inPool(C6A_LARGE, "web");
const THREE_SLOTS = withSlots(POOLED, 3);
const READS = { claims: ["data"] };

const podsOf = (cluster: Cluster, app: string) =>
  cluster.workloads().filter(({ metadata }) => metadata?.labels?.app === app);

/** Four full nodes without a companion. The first has the pods that must stay, the rest a web replica each. */
async function strand(cluster: Cluster) {
  const { api } = cluster;
  await cluster.addDaemons(1);
  await cluster.addBuckets(["data"]);
  const [first = ""] = await cluster.addNodes(withSlots(C6A_LARGE, 4));
  const tied = deployment("tied", 1, { ...READS, spec: { nodeSelector: { [HOSTNAME]: first } } });
  await api.createAll([pod("bare", READS), deployment("started", 1, READS), tied]);
  await waitFor("three pods to be placed", () => cluster.workloads().filter(nodeOf).length === 3);
  for (const each of podsOf(cluster, "started")) await api.patch(each, { status: { phase: "Running" } }, "status");

  const nodes = await cluster.addNodes(THREE_SLOTS, 3);
  await api.createAll(nodes.map((nodeName) => pod(`filler-${nodeName}`, { spec: { nodeName } })));
  await waitFor("the fillers to run", () => cluster.workloads().filter(isRunning).length === 4);
  await api.create(deployment("web", 3, READS));
  await waitFor("the replicas to be placed", () => podsOf(cluster, "web").filter(nodeOf).length === 3);
  await cluster.startMountpoint();
  await waitFor("five pods to strand", () => strandedPods(cluster).length === 5);
  return podsOf(cluster, "web").map(({ metadata }) => metadata?.name);
}

function install(cluster: Cluster, stranded: object, rules = {}) {
  return cluster.startSlotkeeper({
    config: { rules, metrics: { port: 0 }, stranded: { afterSeconds: 1, ...stranded } },
  });
}

test("pods stranded before the install are reported, and moved unless that is off", async ({ cluster }) => {
  const { api } = cluster;
  const replicas = await strand(cluster);
  const autoscaler = await cluster.startAutoscaler({ types: [POOLED] });

  const off = await install(cluster, {}, { "companion-slots": "off" });
  await witnessPast(cluster, 2000);
  expect(await strandedGauge(off, CAUSE)).toBe(0);
  expect((await eventsOf(api, "NoRoomForCompanion")).size).toBe(0);
  expect(strandedPods(cluster)).toHaveLength(5);
  await off.stop();

  const reporting = await install(cluster, { evict: false });
  await waitFor("five Events", async () => (await eventsOf(api, "NoRoomForCompanion")).size >= 5);
  await Promise.all([witnessPast(cluster, 2000), autoscaler.reconsidered(1)]);
  const events = await eventsOf(api, "NoRoomForCompanion");
  expect([...events.keys()].sort()).toEqual(["bare", podsOf(cluster, "tied")[0]?.metadata?.name, ...replicas].sort());
  expect(events.get("bare")).toMatch(/s3\.csi\.aws\.com.*"node-1" has no room/);
  expect(await strandedGauge(reporting, CAUSE)).toBe(5);
  expect(cluster.lostPods.size).toBe(0);
  expect(autoscaler.launches).toEqual([]);
  await reporting.stop();

  const intervalMs = 2000;
  const evicting = await install(cluster, { afterSeconds: 8, evictionsPerMinute: 60_000 / intervalMs });
  await waitFor("every replica to run", () => podsOf(cluster, "web").filter(isRunning).length === 3);
  await witnessPast(cluster, intervalMs + 500);
  expect([...cluster.lostPods.values()].sort()).toEqual(replicas.map((name) => `default/${name}`).sort());
  expect([...(await eventsOf(api, "EvictedStrandedPod")).keys()].sort()).toEqual(replicas.toSorted());
  expect(await strandedGauge(evicting, CAUSE)).toBe(2);

  const evictions = evicting.logs().filter(({ msg }) => msg === "evicted a stranded pod");
  const times = evictions.map(({ time }) => new Date(time as string | number).getTime());
  expect(times).toHaveLength(3);
  // A line is logged when the answer comes, and the first answer may be the slowest.
  expect(Math.max(...times) - Math.min(...times)).toBeGreaterThan(1.5 * intervalMs);
});

test("by default, a burst that was placed while no replica ran is running within three minutes", async ({
  cluster,
}) => {
  const names = Array.from({ length: 16 }, (_, index) => `s3-${index}`);
  const type = withSlots(POOLED, 10);
  await cluster.addDaemons(2);
  await Promise.all([cluster.addBuckets(names), cluster.addNodes(type, 2)]);
  await cluster.api.createAll(names.map((name) => statefulSet(name, 1, { claims: [name] })));
  await waitFor("the pods to be placed", () => cluster.workloads().filter(nodeOf).length === names.length);
  await Promise.all([cluster.startMountpoint(), cluster.startAutoscaler({ types: [type] })]);
  await waitFor("all to strand", () => strandedPods(cluster).length === names.length);

  const began = Date.now();
  await cluster.startSlotkeeper();
  const runs = () => cluster.workloads().filter(isRunning).length === names.length;
  await waitFor("all to run", runs, began + 180_000 - Date.now());
  console.log(
    `Healed ${names.length} pods by ${cluster.lostPods.size} moves in ${Math.round((Date.now() - began) / 1000)} s`,
  );
  expect(cluster.lostPods.size).toBe(names.length / 2);
});

test("a replica whose template names its node is not moved, since it would come back", async ({ cluster }) => {
  const { api } = cluster;
  await cluster.addDaemons(1);
  await cluster.addBuckets(["data"]);
  const nodes = await cluster.addNodes(THREE_SLOTS, 2);
  await api.createAll(nodes.map((nodeName) => pod(`filler-${nodeName}`, { spec: { nodeName } })));
  await waitFor("the daemons", () => nodes.every((name) => cluster.podsOn(name).length === 2));
  await api.create(deployment("named", 1, { ...READS, spec: { nodeName: nodes[0] } }));
  await waitFor("the first node to fill", () => cluster.podsOn(nodes[0]).length === 3);
  await api.create(deployment("web", 1, READS));
  await waitFor("the second to be placed", () => podsOf(cluster, "web").some(nodeOf));
  await cluster.startMountpoint();
  await cluster.startAutoscaler({ types: [POOLED] });
  await install(cluster, { afterSeconds: 8, evictionsPerMinute: 600 });
  await waitFor("the other replica to run", () => podsOf(cluster, "web").some(isRunning));
  await witnessPast(cluster, 3000);
  expect(new Set([...cluster.lostPods.values()].map((name) => name.split("-")[0]))).toEqual(new Set(["default/web"]));
});
