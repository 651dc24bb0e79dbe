import { expect, test } from "vitest";
import { ApiError } from "../../src/kube/api.ts";
import { RESYNC_MS, Reconciler } from "../../src/steering/reconciler.ts";
import { manualClock } from "../support/clock.ts";

/** A reconciler in which each key needs one write. */
function queueOf({ fails = () => false, paused = () => false, keys = [], error = new ApiError(500, "refused") } = {}) {
  const [attempts, logged, done, clock] = [[], [], new Set(), manualClock()];
  const send = (key) => async () => {
    attempts.push(key);
    if (fails(key)) throw error;
    done.add(key);
  };
  const controller = {
    failure: "could not write",
    keys: () => keys,
    follow: () => () => {},
    plan: (key) => (done.has(key) ? {} : { write: { urgent: key.startsWith("remove"), send: send(key) } }),
  };
  const log = { warn: (entry) => logged.push(["warn", entry]), error: (entry) => logged.push(["error", entry]) };
  return { queue: new Reconciler(controller, { paused, log, clock }), attempts, logged, done, clock };
}

test("writes go out as a burst of 100 and then 50 a second, removals first", async () => {
  const { queue, attempts, clock } = queueOf();
  for (let each = 0; each < 300; each++) queue.touch(`add-${each}`);
  await clock.pass(15);
  expect(attempts).toHaveLength(100);
  queue.touch("remove-0");
  await clock.pass(2000);
  expect([attempts.length, attempts[100]]).toEqual([200, "remove-0"]);
});

test("a write that fails is retried ever more slowly, however often its key is touched", async () => {
  const { queue, attempts, clock } = queueOf({ fails: () => attempts.length < 5 });
  for (let each = 0; each < 100; each++) {
    queue.touch("a");
    await clock.pass(10);
  }
  expect(attempts).toHaveLength(3);
  await clock.pass(60_000);
  expect([attempts.length, queue.idle]).toEqual([5, true]);
});

test("a paused queue writes nothing, and forgets nothing", async () => {
  const { queue, attempts, clock } = queueOf({ paused: () => clock.elapsed() < 5000 });
  queue.touch("a");
  await clock.pass(4000);
  expect(attempts).toEqual([]);
  await clock.pass(2000);
  expect(attempts).toEqual(["a"]);
});

test("a resync makes good a change that nothing reported", async () => {
  const { attempts, done, clock } = queueOf({ keys: ["a"] });
  await clock.pass();
  done.delete("a");
  await clock.pass(RESYNC_MS - 1);
  expect(attempts).toEqual(["a"]);
  await clock.pass(1);
  expect(attempts).toEqual(["a", "a"]);
});

test("a fault of ours is logged with its stack, and the API server's no without", async () => {
  const error = new TypeError("undefined is not a function");
  const [ours, theirs] = [{ error }, {}].map((given) => queueOf({ keys: ["a"], fails: () => true, ...given }));
  await Promise.all([ours.clock.pass(), theirs.clock.pass()]);
  expect(ours.logged).toEqual([["error", { name: "a", cause: error.message, err: error }]]);
  expect(theirs.logged).toEqual([["warn", { name: "a", cause: "500 refused" }]]);
});
