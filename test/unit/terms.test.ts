import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { controlled } from "../support/controllers.ts";
import * as w from "../support/world.ts";

const NO_DISK = "slotkeeper.io/no-disk.local";
const local = (name) => w.claim(name, { storageClassName: "local" });
const placed = (pod, nodeName = "n") => ({ ...pod, spec: { ...pod.spec, nodeName }, status: { phase: "Running" } });
const serving = (name) => [
  w.pod(`old-${name}`, { on: "n", claims: [name] }),
  w.companion(`mp-${name}`, `pv-${name}`, { on: "n" }),
];
const unschedulable = { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] };

test("a pod has one term, which keeps it off just the nodes that could not take it", async () => {
  const buckets = ["a", "b", "c", "d", "e"];
  const cases = fc.record({
    mounts: fc.subarray(buckets, { minLength: 1 }),
    present: fc.subarray(buckets),
    free: fc.integer({ min: 1, max: 6 }),
    disk: fc.constantFrom("none", "free", "taken"),
  });
  const property = fc.asyncProperty(cases, async ({ mounts, present, free, disk }) => {
    const cluster = w.world([
      [w.node("n", { pods: 1 + free + 2 * present.length }), w.carrier("n"), present.map(serving)],
      [buckets.map((name) => w.bucket(name)), w.storageClass("local"), local("data")],
      w.disk("disk", "n", { takenBy: disk === "taken" ? "other" : undefined }),
    ]);
    const { pod } = await cluster.create(w.pod("w", { claims: disk === "none" ? mounts : [...mounts, "data"] }));
    cluster.add(pod);
    expect(w.termsOf(pod)).toHaveLength(1);
    const fits = free > mounts.filter((name) => !present.includes(name)).length && disk !== "taken";
    expect(w.repels(pod, cluster.markers("n"))).toBe(!fits);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

describe("the descheduler finds no term broken", () => {
  const inline = [{ name: "v", csi: { driver: w.S3 } }];
  const retired = { on: "n", annotations: { [`${w.S3}/no-new-workload`]: "true" } };
  test.each([
    ["a local disk", { claims: ["data"] }, w.disk("d", "n", { takenBy: "data" })],
    ["an inline volume", { volumes: inline }, []],
    ["two buckets", { claims: ["a", "b"] }, []],
    ["a bucket and a disk", { claims: ["a", "data"] }, w.disk("d", "n", { takenBy: "data" })],
    ["a companion that takes no new workload", { claims: ["a"] }, w.companion("mp", "pv-a", retired)],
  ])("in a running pod with %s, and its twin is still kept off", async (_what, spec, later) => {
    const cluster = w.world([w.node("n", { pods: 2 }), w.carrier("n"), w.bucket("a"), w.bucket("b"), w.bucket("c")]);
    cluster.add(w.storageClass("local"), local("data"), local("more"));
    const claims = spec.claims?.map((name) => ({ data: "more", b: "c" })[name] ?? name);
    const [{ pod }, twin] = [
      await cluster.create(w.pod("w", spec)),
      await cluster.create(w.pod("twin", { ...spec, claims })),
    ];
    cluster.add(placed(pod), later, twin.pod);
    expect([pod, twin.pod].map((each) => w.repels(each, cluster.markers("n")))).toEqual([false, true]);
  });

  test("in replicas that have no name when they are made", async () => {
    const cluster = w.world([w.node("n", { pods: 2 }), w.carrier("n"), w.bucket("a")]);
    const raw = w.pod(undefined, { volumes: inline, metadata: { generateName: "web-" } });
    const [first, second] = await Promise.all(
      ["one", "two"].map(async (uid) =>
        w.applied(raw, (await cluster.engine.review({ ...w.creation(raw), uid })).patch),
      ),
    );
    cluster.add(placed({ ...first, metadata: { ...first.metadata, name: "web-x" } }));
    expect([first, second].map((each) => w.repels(each, cluster.markers("n")))).toEqual([false, true]);
  });

  test("in a pod with a term of 0.1.0, except while another pod has to be kept off", async () => {
    const term = {
      labelSelector: { matchExpressions: [{ key: NO_DISK, operator: "Exists" }] },
      namespaces: ["kube-system"],
    };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
    const cluster = controlled([w.node("n"), w.carrier("n"), w.storageClass("local"), local("more")]);
    cluster.add(w.disk("d", "n", { takenBy: "data" }), w.pod("db-0", { on: "n", claims: ["data"], affinity }));
    await cluster.pass();
    expect(cluster.marksOn("n").markers).toEqual([]);
    cluster.add(w.pod("db-1", { claims: ["more"], affinity }));
    await cluster.pass();
    expect(cluster.marksOn("n").markers).toEqual([NO_DISK]);
  });
});

test("pods that were kept apart for a node's only disk may share a node that turns out to have two", async () => {
  const before = w.world([w.storageClass("local"), local("a"), local("b")]);
  const [a, b] = await Promise.all(
    ["a", "b"].map(async (name) => (await before.create(w.pod(name, { claims: [name], status: unschedulable }))).pod),
  );
  const cluster = controlled([w.storageClass("local"), local("a"), local("b"), a, b]);
  const areKeptApart = () => {
    const [first, second] = ["a", "b"].map((name) => cluster.get("Pod", name, "default"));
    return w.repels(first, second.metadata.labels) || w.repels(second, first.metadata.labels);
  };
  await cluster.pass();
  expect(areKeptApart()).toBe(true);
  cluster.add(w.node("n"), w.disk("d1", "n"), w.disk("d2", "n"));
  await cluster.pass();
  expect(areKeptApart()).toBe(false);
});

describe("a scheduler", () => {
  const bound = (schedulerName, config) => {
    const cluster = w.world(
      [w.node("n", { pods: 3 }), w.csiNode("n", w.S3), w.plainPods("n", 2), w.bucket("a")],
      config,
    );
    return cluster.bind(w.pod("w", { claims: ["a"], schedulerName }), "n");
  };

  test("that is not known to retry is never refused, and an Event says why", async () => {
    expect(await bound("yunikorn")).toMatchObject({ allowed: true, reasons: ["SchedulerDoesNotRetry"] });
  });

  test("is refused if it is the default one, or listed", async () => {
    const verdicts = [await bound("default-scheduler"), await bound("packer", { retryingSchedulers: ["packer"] })];
    expect(verdicts.map(({ allowed }) => allowed)).toEqual([false, false]);
  });

  test("that is never refused still has its pods' companions counted", async () => {
    const cluster = w.world([w.node("n", { pods: 2 }), w.csiNode("n", w.S3), w.bucket("a")]);
    await cluster.bind(w.pod("w", { claims: ["a"], schedulerName: "yunikorn" }), "n");
    expect((await cluster.bind(w.pod("plain"), "n")).message).toContain("1 owed to companions");
  });
});
