import { expect, test } from "vitest";
import { Metrics } from "../../src/server/metrics.ts";
import { controlled } from "../support/controllers.ts";
import { bucket, companion, node, pod, S3 } from "../support/world.ts";

const reader = (name, phase, metadata = {}) => pod(name, { on: "n", claims: ["a"], phase, metadata });
const mount = (volume = "pv-a", on = "n") => companion("mp", volume, { on });

/** A cluster in which the pod "w" has been seen to start. */
async function starting(...more) {
  const cluster = controlled([node("n"), node("m"), bucket("a"), reader("w", "Pending"), more]);
  await cluster.pass();
  const metrics = new Metrics({
    counts: () => cluster.controllers.counts(),
    isLeader: () => true,
    isStale: () => false,
    cacheAges: () => [],
    certificateExpiry: () => 0,
  });
  async function missingAfter(seconds) {
    await cluster.pass(seconds);
    const { values } = await metrics.registry.getSingleMetric("slotkeeper_missing_companions_total").get();
    return values.find(({ labels }) => labels.driver === S3).value;
  }
  return { ...cluster, missingAfter };
}

test.each([
  ["there is none", []],
  ["the node has only another volume's", mount("pv-b")],
  ["only another node has one", mount("pv-a", "m")],
])("a pod that runs without its companion is counted once, where %s", async (_where, more) => {
  const { add, missingAfter } = await starting(more);
  expect(await missingAfter(600)).toBe(0);
  add(reader("w", "Running"));
  expect([await missingAfter(14), await missingAfter(2)]).toEqual([0, 1]);
  add(reader("w", "Running", { labels: { changed: "yes" } }));
  expect(await missingAfter(1200)).toBe(1);
});

test("a companion that the cache shows late is not missed", async () => {
  const { add, missingAfter } = await starting();
  add(reader("w", "Running"));
  await missingAfter(10);
  add(mount());
  expect(await missingAfter(60)).toBe(0);
});

test("nor is one that two pods share", async () => {
  const { add, missingAfter } = await starting(mount(), reader("v", "Pending"));
  add(reader("w", "Running"), reader("v", "Running"));
  expect(await missingAfter(60)).toBe(0);
});

test("nor one that came and was deleted", async () => {
  const { add, remove, missingAfter } = await starting(mount());
  remove(mount());
  add(reader("w", "Running"));
  expect(await missingAfter(60)).toBe(0);
});

test("a pod that is being deleted, or that ran before this replica led, is not judged", async () => {
  const { add, missingAfter } = await starting(reader("old", "Running"));
  add(reader("w", "Running"));
  await missingAfter(5);
  add(reader("w", "Running", { deletionTimestamp: "2026-01-01T00:00:00Z" }));
  expect(await missingAfter(60)).toBe(0);
});
