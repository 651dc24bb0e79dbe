import { expect, test } from "vitest";
import { forecastFor } from "../../src/steering/forecast.ts";
import { controlled } from "../support/controllers.ts";
import * as w from "../support/world.ts";
import { bucket, claim, disk, node, pod, storageClass, world } from "../support/world.ts";

const because = (reason) => ({ conditions: [{ type: "PodScheduled", status: "False", reason }] });

async function waiting(spec = {}, reason = "Unschedulable") {
  const cluster = world([bucket("a"), node("n"), storageClass("local")]);
  const created = await cluster.create(pod("p", { claims: ["a"], status: because(reason), ...spec }));
  cluster.add(created.pod);
  const forecast = (stands = false, key = "default/a") => forecastFor(key, stands, cluster.engine.context());
  return { ...cluster, forecast };
}

test("an Unschedulable pod's companion is forecast for five minutes from the pod's creation", async () => {
  const cluster = await waiting();
  cluster.pass(289);
  expect(cluster.forecast()).toMatchObject({ marker: "slotkeeper.io/full.slots-2", companion: { slots: 1 } });
  cluster.pass(1);
  expect(cluster.forecast(true)).toBeUndefined();
});

test("a refusal keeps a forecast, and starts none", async () => {
  const cluster = await waiting({}, "SchedulerError");
  expect(cluster.forecast(true)).toBeDefined();
  expect(cluster.forecast(false)).toBeUndefined();
});

test("there is none for a pod that skips the rule", async () => {
  const cluster = await waiting({ metadata: { annotations: { "slotkeeper.io/skip": "companion-slots" } } });
  expect(cluster.forecast()).toBeUndefined();
});

test("nor is there one under volume limits, where a pod has no term either way", async () => {
  const skipping = { annotations: { "slotkeeper.io/skip": "companion-slots" } };
  const pods = [
    w.pod("skips", { claims: ["a"], status: w.UNSCHEDULABLE, metadata: skipping }),
    w.pod("heeds", { claims: ["b"], status: w.UNSCHEDULABLE }),
  ];
  const cluster = controlled([bucket("a"), bucket("b"), pods], { volumeLimits: true, launchAhead: true });
  await cluster.pass(2);
  const forecasts = cluster.all("Pod").filter(({ metadata }) => metadata.namespace === "slotkeeper");
  expect(forecasts.map(({ metadata }) => metadata.annotations["slotkeeper.io/forecast"])).toEqual(["default/b"]);
});

test("there is none for a claim without a companion, nor once a disk ties the pod to a node", async () => {
  const cluster = await waiting({ claims: ["a", "disk"] });
  cluster.add(claim("disk", { storageClassName: "local" }));
  expect(cluster.forecast()).toBeDefined();
  expect(cluster.forecast(false, "default/disk")).toBeUndefined();
  cluster.add(disk("pv", "n", { takenBy: "disk" }));
  expect(cluster.forecast()).toBeUndefined();
});

test("there is none for a pod that is preempting", async () => {
  const cluster = await waiting({ status: { ...because("Unschedulable"), nominatedNodeName: "n" } });
  expect(cluster.forecast()).toBeUndefined();
});

test("there is none while another claim of the pod waits for its volume, unless that waits for the pod", async () => {
  const cluster = await waiting({ claims: ["a", "b"] });
  cluster.add(storageClass("ebs", { volumeBindingMode: "Immediate" }), claim("b", { storageClassName: "ebs" }));
  expect(cluster.forecast()).toBeUndefined();
  cluster.add(claim("b", { storageClassName: "local" }));
  expect(cluster.forecast()).toBeDefined();
});

test("a forecast that outlives its workload's binding may be planned on that node, and on no other full one", async () => {
  const full = ["n", "m"].map((name) => [node(name, { pods: 3 }), w.carrier(name)]);
  const base = [full, w.plainPods("m", 1), bucket("a")];
  const { pod: waiting } = await world(base).create(pod("w", { claims: ["a"], status: w.UNSCHEDULABLE }));
  const cluster = controlled([base, waiting], { launchAhead: true }, ({ method }) => method === "DELETE");
  await cluster.pass(2);
  cluster.add({ ...waiting, spec: { ...waiting.spec, nodeName: "n" }, status: { phase: "Pending" } });
  await cluster.pass(2);
  const forecast = cluster.all("Pod").find(({ metadata }) => metadata.namespace === "slotkeeper");
  const shown = ["n", "m"].map((name) => cluster.get("Pod", `proxy-${name}`, "kube-system").metadata.labels);
  expect(shown.map((labels) => ["slotkeeper.io/full.slots-2" in labels, w.repels(forecast, labels)])).toEqual([
    [true, false],
    [true, true],
  ]);
});

test.for([
  ["there is a NodePool", true, () => false, 1],
  ["there is none", false, () => false, 0],
  ["the dry run is denied", true, ({ path }) => path.includes("dryRun"), 0],
])("by default, if %s, the forecasts are as expected, and no write fails", async ([_when, hasPool, fails, count]) => {
  const pods = ["a", "b"].map((name) => w.pod(name, { claims: ["data"], status: w.UNSCHEDULABLE }));
  const pool = hasPool ? [w.nodeClass(), w.nodePool(["m7a.large"])] : [];
  const cluster = controlled([w.bucket("data"), pods, pool], { volumeLimits: true }, fails);
  await cluster.pass(60);
  expect(cluster.all("Pod").filter(({ metadata }) => metadata.namespace === "slotkeeper")).toHaveLength(count);
  expect(cluster.calls.filter(({ path }) => path.includes("dryRun"))).toHaveLength(Number(hasPool));
  expect(cluster.controllers.marks().find(({ kind }) => kind === "forecast")).toMatchObject({
    failedWrites: 0,
    isForbidden: false,
  });
});

const forecastClaims = (cluster) =>
  cluster.all("Pod").flatMap(({ metadata }) => metadata.annotations?.["slotkeeper.io/forecast"] ?? []);

test("a policy that denies one namespace's forecast stops no other's", async () => {
  const theirs = w
    .bucket("theirs")
    .map((each) =>
      each.kind === "PersistentVolumeClaim" ? { ...each, metadata: { ...each.metadata, namespace: "other" } } : each,
    );
  const pods = [
    w.pod("first", { claims: ["theirs"], status: w.UNSCHEDULABLE, metadata: { namespace: "other" } }),
    w.pod("second", { claims: ["data"], status: w.UNSCHEDULABLE }),
  ];
  const isTheirs = ({ body }) => body?.metadata?.annotations?.["slotkeeper.io/forecast"] === "other/theirs";
  const pool = [w.nodeClass(), w.nodePool(["m7a.large"])];
  const cluster = controlled([theirs, w.bucket("data"), pods, pool], { volumeLimits: true }, isTheirs);
  await cluster.pass(60);
  expect([cluster.calls.filter(isTheirs).length, forecastClaims(cluster)]).toEqual([1, ["default/data"]]);
});

test("there is none while a zone is out of addresses", async () => {
  const zoned = (zone, annotations) => node(zone, { labels: { "topology.kubernetes.io/zone": zone }, annotations });
  const nodes = [zoned("a", { "slotkeeper.io/out-of-addresses": `0/120/${w.ago(-60)}` }), zoned("b")];
  const waits = w.pod("w", { claims: ["a"], status: w.UNSCHEDULABLE });
  const cluster = controlled([nodes, bucket("a"), waits], { volumeLimits: true, launchAhead: true });
  await cluster.pass(5);
  expect(forecastClaims(cluster)).toEqual([]);
});

test("a forecast goes when its workload's binding is allowed, before the watch shows it and a companion can come", async () => {
  const waiting = pod("w", { claims: ["a"], status: w.UNSCHEDULABLE });
  const cluster = controlled([node("n"), bucket("a"), waiting], { volumeLimits: true, launchAhead: true });
  const forecasts = () => cluster.all("Pod").filter(({ metadata }) => metadata.namespace === "slotkeeper");
  await cluster.pass(2);
  expect(forecasts()).toHaveLength(1);
  await cluster.engine.review(w.binding(waiting, "n"));
  await cluster.pass(0.1);
  expect(forecasts()).toEqual([]);
});
