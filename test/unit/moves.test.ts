import { expect, test } from "vitest";
import { controlled } from "../support/controllers.ts";
import { failing, served, unstarted, ZONE, zoned } from "../support/set-ups/subnets.ts";
import * as w from "../support/world.ts";

const CNI = w.daemonSet("aws-node", { hostNetwork: true, tolerations: [{ operator: "Exists" }] });
const FULL_ZONE = [CNI, zoned("a1"), zoned("a2"), failing("bare", "a2", { metadata: { ownerReferences: [] } })];
const POOL = [w.nodeClass(), w.nodePool(["m7a.large"])];
const CROWDED = [zoned("b1", { pods: 1 }), served("neighbour", "b1")];
const spread = { topologySpreadConstraints: [{ topologyKey: ZONE, whenUnsatisfiable: "DoNotSchedule" }] };
const limited = (pool) => ({
  ...pool,
  spec: { ...pool.spec, limits: { cpu: "2" } },
  status: { resources: { cpu: "2" } },
});

test.for([
  ["another zone has room", [zoned("b1")], {}, true],
  ["a pool can launch a node", [CROWDED, POOL], {}, true],
  ["no node has room, and none can be launched", [CROWDED], {}, false],
  ["the pool is at its limit", [CROWDED, POOL[0], limited(POOL[1])], {}, false],
  ["its replacement would preempt", [CROWDED, POOL], { priority: 100 }, false],
  ["it has a priority, and needs to preempt nobody", [zoned("b1")], { priority: 100 }, true],
  ["it is tied to the zone", [zoned("b1"), POOL], { nodeSelector: { [ZONE]: "a" } }, false],
  ["its spread would send it back", [zoned("b1"), POOL], spread, false],
  ["it tolerates every taint", [zoned("b1")], { tolerations: [{ operator: "Exists" }] }, false],
  [
    "its template names the node",
    [zoned("b1")],
    { metadata: { managedFields: [{ fieldsV1: { "f:spec": { "f:nodeName": {} } } }] } },
    false,
  ],
  ["a Job owns it", [zoned("b1")], { metadata: w.ownedBy("Job", "batch") }, false],
])("whether a pod without an address is moved if %s", async ([_when, others, spec, isMoved]) => {
  const cluster = controlled([FULL_ZONE, others, failing("web", "a1", spec)]);
  await cluster.pass(59);
  expect(cluster.get("Pod", "web", "default")).toBeDefined();
  await cluster.pass(30);
  expect(cluster.get("Pod", "web", "default") === undefined).toBe(isMoved);
});

/** A node whose one free slot a reader has taken, with a node beside it that has room. */
const NO_ROOM = [w.bucket("data"), w.node("full", { pods: 3 }), w.plainPods("full", 1), w.node("roomy", { pods: 10 })];
const reader = (name, seconds = 0) => unstarted(name, "full", { claims: ["data"], seconds });

test.for([
  ["a carrier can show the marker", [w.carrier("full")], true],
  ["nothing would steer its replacement", [w.pod("plain", { on: "full" })], false],
])("whether a pod without room for its companion is moved if %s", async ([_when, others, isMoved]) => {
  const cluster = controlled([NO_ROOM, others, reader("web")]);
  await cluster.pass(90);
  expect(cluster.get("Pod", "web", "default") === undefined).toBe(isMoved);
});

test.for([
  ["came after the pod, so that something adds nodes", 5, true],
  ["was there before", 600, false],
])("whether a pod is moved from the only node, which is in no pool and %s", async ([_when, age, isMoved]) => {
  const only = w.node("full", { pods: 3, creationTimestamp: w.ago(age) });
  const filler = w.pod("filler", { on: "full", metadata: { creationTimestamp: w.ago(10) } });
  const cluster = controlled([w.bucket("data"), only, filler, w.carrier("full"), reader("web", 10)]);
  await cluster.pass(90);
  expect(cluster.get("Pod", "web", "default") === undefined).toBe(isMoved);
});

test("a pod is deleted only in the version that had not started", async () => {
  const cluster = controlled([NO_ROOM, w.carrier("full"), reader("web")]);
  const { resourceVersion } = cluster.get("Pod", "web", "default").metadata;
  await cluster.pass(61);
  const { body } = cluster.calls.find(({ method }) => method === "DELETE");
  expect(body).toEqual({ preconditions: { uid: "uid-web", resourceVersion } });
});

test("after three moves in a row a workload is left where it is, until one of its new pods starts", async () => {
  const cluster = controlled([NO_ROOM, w.carrier("full")]);
  for (const round of [0, 1, 2, 3]) {
    cluster.add(reader(`web-${round}`, -round * 61));
    await cluster.pass(61);
  }
  const replicas = () => cluster.all("Pod").flatMap(({ metadata: { name } }) => (name.startsWith("web") ? name : []));
  expect(replicas()).toEqual(["web-3"]);
  expect(cluster.events.find(({ reason }) => reason === "StoppedMoving").message).toContain("moved 3 times in a row");

  cluster.add(
    w.pod("other", { on: "roomy", metadata: { creationTimestamp: w.ago(-244), ...w.ownedBy("ReplicaSet", "web") } }),
  );
  await cluster.pass(11);
  expect(replicas()).toEqual([]);
});

test("replicas that were stranded together are all moved, at the configured rate", async () => {
  const pods = Array.from({ length: 5 }, (_, each) => failing(`web-${each}`, "a1"));
  const cluster = controlled([FULL_ZONE, zoned("b1"), pods]);
  const deletions = () => cluster.calls.filter(({ method }) => method === "DELETE").length;
  await cluster.pass(85);
  expect(deletions()).toBe(3);
  await cluster.pass(20);
  expect(deletions()).toBe(5);
});
