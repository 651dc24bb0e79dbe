import { expect, test } from "vitest";
import { sleep } from "../../src/plumbing/clock.ts";
import { withShedding } from "../../src/server/overload.ts";
import { manualClock } from "../support/clock.ts";

const JUDGED = { findings: [], patch: [] };
const { signal } = new AbortController();

test("once a turn of the event loop has run long, the rest of it is admitted unjudged, until the loop catches up", async () => {
  const clock = manualClock();
  let blockedMs = 0;
  const slow = async () => {
    blockedMs += 250;
    return JUDGED;
  };
  const review = withShedding(slow, { ...clock, elapsed: () => clock.elapsed() + blockedMs }, signal);
  const causes = [];
  for (let each = 0; each < 5; each++) causes.push((await review({}, 1000)).failOpen?.cause);
  expect(causes).toEqual([undefined, undefined, undefined, "overload", "overload"]);
  await clock.pass(300);
  expect(await review({}, 1000)).toBe(JUDGED);
});

test("reviews that wait do not pile up without bound", async () => {
  const clock = manualClock();
  const review = withShedding(() => sleep(clock, 400).then(() => JUDGED), clock, signal);
  const all = Promise.all(Array.from({ length: 600 }, () => review({}, 1000)));
  await clock.pass(400);
  expect((await all).filter(({ failOpen }) => failOpen?.cause === "overload")).toHaveLength(600 - 512);
  const next = review({}, 1000);
  await clock.pass(400);
  expect(await next).toBe(JUDGED);
});

test("costly reviews that arrive together are judged in order, with turns for other work between them", async () => {
  const clock = manualClock();
  const order = [];
  let blockedMs = 0;
  const costly = async ({ name }) => {
    blockedMs += 30;
    order.push(name);
    setImmediate(() => order.push("other"));
    return JUDGED;
  };
  const review = withShedding(costly, { ...clock, elapsed: () => clock.elapsed() + blockedMs }, signal);
  expect(await Promise.all(["a", "b", "c"].map((name) => review({ name }, 1000)))).toEqual([JUDGED, JUDGED, JUDGED]);
  expect(order.filter((name) => name !== "other")).toEqual(["a", "b", "c"]);
  expect(order.indexOf("other")).toBeLessThan(order.indexOf("c"));
});

test("a binding is judged at once, however far behind the server is", async () => {
  const clock = manualClock();
  const order = [];
  let blockedMs = 0;
  const costly = async ({ name }) => {
    blockedMs += 400;
    order.push(name);
    return JUDGED;
  };
  const review = withShedding(costly, { ...clock, elapsed: () => clock.elapsed() + blockedMs }, signal);
  const binding = (name) => ({ name, phase: "validate", operation: "CREATE", group: "", kind: "Binding" });
  const requests = [{ name: "pod-1" }, { name: "pod-2" }, ...["a", "b", "c"].map(binding)];
  const verdicts = await Promise.all(requests.map((request) => review(request, 1000)));
  expect(order).toEqual(["pod-1", "a", "b", "c"]);
  expect(verdicts.map(({ failOpen }) => failOpen?.cause)).toEqual([undefined, "overload", ...Array(3).fill(undefined)]);
});
