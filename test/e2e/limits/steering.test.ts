import { describe, expect } from "vitest";
import { keyOf } from "../../support/cluster/caches.ts";
import { startJuiceFs } from "../../support/cluster/juicefs.ts";
import { PRIORITY_CLASSES, pod, priorityClass, S3_DRIVER, statefulSet } from "../../support/cluster/manifests.ts";
import { strandedPods } from "../../support/cluster/mountpoint.ts";
import { C6A_LARGE } from "../../support/cluster/node-types.ts";
import { isRunning, isUnschedulable, nodeOf } from "../../support/cluster/pods.ts";
import { watchTraces } from "../../support/cluster/traces.ts";
import { test } from "../../support/cluster/vitest.ts";
import { waitFor } from "../../support/cluster/wait.ts";
import { buckets, limitIs, nodeWith, reader, running } from "../../support/set-ups/limits.ts";

const waits = (cluster, name) => waitFor(`${name} to turn Unschedulable`, () => isUnschedulable(cluster.pod(name)));

describe("on a node with three free slots, a second pod with a bucket", () => {
  test("waits unchanged, leaves the last slot to a plain pod, and is woken when room is freed", async ({ cluster }) => {
    const node = await nodeWith(cluster, 3, buckets(2));
    const traces = watchTraces(cluster);
    await cluster.startSlotkeeper();
    await limitIs(cluster, node, 1);
    await cluster.api.create(reader("s3-0"));
    await running(cluster, 1);
    await cluster.api.createAll([reader("s3-1"), pod("plain")]);
    await Promise.all([waits(cluster, "s3-1"), running(cluster, 2)]);

    await cluster.api.delete(pod("s3-0"));
    await waitFor("the second pod to run", () => isRunning(cluster.pod("s3-1")));
    expect([...traces].filter((trace) => trace !== "refusal")).toEqual(["limit"]);
  });

  test("with the rule off, strands", async ({ cluster }) => {
    await nodeWith(cluster, 3, buckets(2));
    await cluster.startSlotkeeper({ config: { rules: { "companion-slots": "off" } } });
    await cluster.api.create(reader("s3-0"));
    await running(cluster, 1);
    await cluster.api.create(reader("s3-1"));
    await waitFor("the second pod to strand", () => strandedPods(cluster).length === 1);
  });

  test("preempts nothing to get under the limit, whatever its priority", async ({ cluster }) => {
    await nodeWith(cluster, 3, buckets(2));
    await cluster.api.create(priorityClass("urgent", 1000));
    await cluster.startSlotkeeper();
    await cluster.api.create(reader("s3-0"));
    await running(cluster, 1);
    await cluster.api.create(reader("s3-1", { priorityClassName: "urgent" }));
    await waits(cluster, "s3-1");
    await cluster.startAutoscaler({ types: [C6A_LARGE] });
    await running(cluster, 2);
    expect(cluster.lostPods.size).toBe(0);
  });

  test.for([
    ["under another fsGroup", { claims: ["s3-0"], spec: { securityContext: { fsGroup: 7 } } }],
    ["written inline", { spec: { volumes: [{ name: "data", csi: { driver: S3_DRIVER } }] } }],
  ])("gets a term and another node if its bucket is %s", async ([, options], { cluster }) => {
    const node = await nodeWith(cluster, 3, buckets(1));
    await cluster.startSlotkeeper();
    await cluster.api.create(reader("s3-0"));
    await running(cluster, 1);
    await cluster.startAutoscaler({ types: [C6A_LARGE] });
    await cluster.api.create(pod("second", options));
    await running(cluster, 2);
    expect(nodeOf(cluster.pod("second"))).not.toBe(node);
  });
});

test("a pod with three buckets gets a node with four free slots, where pods with one would fit only two", async ({
  cluster,
}) => {
  const node = await nodeWith(cluster, 4, buckets(3));
  await cluster.startSlotkeeper();
  await limitIs(cluster, node, 2);
  await cluster.api.create(pod("reader", { claims: buckets(3) }));
  await running(cluster, 1);
  expect(cluster.pod("reader")?.spec?.affinity).toBeUndefined();
});

test("a node that is closed to a large companion takes a small one", async ({ cluster }) => {
  const node = await nodeWith(cluster, 6, ["small"]);
  await cluster.addBuckets(["large"], { mountpointContainerResourcesRequestsCpu: "1" });
  await cluster.api.create(pod("ballast", { requests: { cpu: "1" }, spec: { nodeName: node } }));
  await cluster.startSlotkeeper();
  await cluster.api.create(reader("large"));
  await waits(cluster, "large");
  await cluster.api.create(reader("small"));
  await running(cluster, 2);
  expect([nodeOf(cluster.pod("small")), nodeOf(cluster.pod("large"))]).toEqual([node, undefined]);
});

test("the slots that one driver's companions take are gone from another driver's limit", async ({ cluster }) => {
  await startJuiceFs(cluster, "juice");
  const node = await nodeWith(cluster, 5, buckets(2));
  await cluster.startSlotkeeper();
  await limitIs(cluster, node, 2);
  await cluster.api.create(reader("juice"));
  // The mount pod is the second.
  await Promise.all([running(cluster, 2), limitIs(cluster, node, 1)]);
  await cluster.startAutoscaler({ types: [C6A_LARGE] });
  await cluster.api.createAll(buckets(2).map((name) => reader(name)));
  await running(cluster, 4);
  expect(cluster.podsOn(node)).toHaveLength(5);
});

test("beside three PriorityClasses, of seven ordinary pods only the one whose companion has requests gets a term", async ({
  cluster,
}) => {
  const { api } = cluster;
  const node = await nodeWith(cluster, 13, ["bare", "batch", "urgent", "grouped", "db"]);
  await Promise.all([
    api.createAll(PRIORITY_CLASSES),
    cluster.addBuckets(["own-identity"], { authenticationSource: "pod" }),
    cluster.addBuckets(["heavy"], { mountpointContainerResourcesRequestsMemory: "512Mi" }),
  ]);
  const [traces, labelled] = [watchTraces(cluster), new Set<string>()];
  cluster.pods.listen(
    (each) => JSON.stringify(each.metadata?.labels ?? {}).includes("slotkeeper") && labelled.add(keyOf(each)),
  );
  await cluster.startSlotkeeper();

  await api.createAll([
    reader("bare"),
    reader("batch", { priorityClassName: "batch" }),
    reader("urgent", { priorityClassName: "urgent" }),
    reader("grouped", { securityContext: { fsGroup: 1000 } }),
    reader("own-identity"),
    statefulSet("db", 1, { claims: ["db"], spec: { priorityClassName: "service", securityContext: { fsGroup: 999 } } }),
  ]);
  await running(cluster, 6);
  await limitIs(cluster, node, 0);
  await waitFor(
    "the node's copy of its limit",
    () => cluster.nodes.get(node)?.metadata?.annotations?.["slotkeeper.io/volume-limits"] === `${S3_DRIVER}=0`,
  );
  expect([[...traces], [...labelled]]).toEqual([["limit"], []]);

  await api.create(reader("heavy"));
  await Promise.all([waits(cluster, "heavy"), waitFor("its marker", () => traces.has("marker"))]);
  expect(
    cluster
      .workloads()
      .filter(({ spec }) => spec?.affinity)
      .map(keyOf),
  ).toEqual(["default/heavy"]);
});
