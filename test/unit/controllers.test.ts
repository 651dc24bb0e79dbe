import { describe, expect, test } from "vitest";
import { controlled } from "../support/controllers.ts";
import * as w from "../support/world.ts";

const labels = { "karpenter.sh/nodepool": "web", "node.kubernetes.io/instance-type": "m7a.medium" };
const pods = w.plainPods("n", 6);
const full = [w.daemonSet("aws-node"), w.node("n", { pods: 58, labels }), w.carrier("n"), w.asking(), pods];
const ALL = { markers: ["slotkeeper.io/full.slots-2"], taints: ["slotkeeper.io/no-addresses"], held: true };
const NONE = { markers: [], taints: [], held: false };

test("a node without an address left gets every mark, and loses them when pods leave", async () => {
  const cluster = controlled(full);
  await cluster.pass();
  expect(cluster.marksOn("n")).toEqual(ALL);
  for (const pod of pods.slice(0, 2)) cluster.remove(pod);
  await cluster.pass();
  expect(cluster.marksOn("n")).toEqual(NONE);
});

test.each([
  ["marker", ({ body }) => body.metadata?.labels, { markers: [] }],
  ["taint", ({ body }) => body.spec?.taints, { taints: [] }],
  ["hold", ({ body }) => body.metadata?.annotations, { held: false }],
])("a %s that cannot be written keeps no other mark back, and comes once it can", async (_kind, isIt, missing) => {
  let broken = true;
  const cluster = controlled(full, {}, (call) => broken && isIt(call));
  await cluster.pass(120);
  expect(cluster.marksOn("n")).toEqual({ ...ALL, ...missing });
  broken = false;
  await cluster.pass(30);
  expect(cluster.marksOn("n")).toEqual(ALL);
});

test("turning on prefix delegation lifts the marks at once", async () => {
  const cluster = controlled(full);
  await cluster.pass();
  const env = [{ name: "ENABLE_PREFIX_DELEGATION", value: "true" }];
  cluster.add(w.daemonSet("aws-node", { containers: [{ name: "aws-node", env }] }));
  await cluster.pass();
  expect(cluster.marksOn("n")).toEqual(NONE);
});

test("a cluster that is as it should be gets no write, however many resyncs pass", async () => {
  const cluster = controlled(full);
  await cluster.pass();
  const writes = () => cluster.calls.filter(({ method }) => method === "PATCH").length;
  const before = writes();
  await cluster.pass(3600);
  expect([before > 0, writes()]).toEqual([true, before]);
});

describe("a disk that is lost", () => {
  const lost = [w.node("n"), w.disk("d", "gone", { takenBy: "data" }), w.pod("db-0", { claims: ["data"] })];

  test("always has an Event that is under an hour old", async () => {
    const cluster = controlled(lost);
    await cluster.pass(5 * 3600);
    const times = cluster.events.filter(({ reason }) => reason === "DiskLost").map(({ at }) => at);
    const gaps = [...times, w.NOW + 5 * 3_600_000].map((at, position) => at - (times[position - 1] ?? w.NOW));
    expect(Math.max(...gaps)).toBeLessThan(3_600_000);
    expect(cluster.controllers.counts().stranded).toEqual(["lost-disk"]);
  });

  test("has its claim released after the class's time, and not before", async () => {
    const annotations = { "slotkeeper.io/release-after-node-loss": "5m" };
    const cluster = controlled([lost, w.storageClass("local", { annotations })]);
    await cluster.pass(299);
    expect(cluster.all("PersistentVolumeClaim")).toHaveLength(1);
    await cluster.pass(1);
    expect(cluster.all("PersistentVolumeClaim")).toEqual([]);
    expect(cluster.get("Pod", "db-0", "default").metadata.annotations).toHaveProperty([
      "slotkeeper.io/claim-released-at",
    ]);
  });
});

test("a stranded pod is reported after a minute, and moved unless the config says not to", async () => {
  const late = w.pod("late", { on: "n", phase: "Pending", metadata: w.ownedBy("ReplicaSet", "web") });
  const [reporting, evicting] = [false, true].map((evict) => controlled([full, late], { stranded: { evict } }));
  const reasons = ({ events }) =>
    events.filter((each) => each.involvedObject.name === "late").map(({ reason }) => reason);
  await Promise.all([reporting.pass(49), evicting.pass(49)]);
  expect([reasons(reporting), reasons(evicting)]).toEqual([[], []]);
  await Promise.all([reporting.pass(11), evicting.pass(11)]);
  expect([reasons(reporting), reasons(evicting)]).toEqual([["NoAddress"], ["NoAddress", "EvictedStrandedPod"]]);
  expect([reporting, evicting].map(({ get }) => get("Pod", "late", "default") !== undefined)).toEqual([true, false]);
});

test("a forecast stands while its pod is Unschedulable, for five minutes at most", async () => {
  const status = { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] };
  const { pod } = await w.world([w.bucket("a")]).create(w.pod("p", { claims: ["a"], status }));
  const cluster = controlled([w.bucket("a"), pod], { launchAhead: true });
  const forecasts = () => cluster.all("Pod").filter(({ metadata }) => metadata.namespace === "slotkeeper");
  await cluster.pass(289);
  expect(forecasts()).toMatchObject([{ status }]);
  await cluster.pass(1);
  expect(forecasts()).toEqual([]);
});
