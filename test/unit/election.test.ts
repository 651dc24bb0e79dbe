import { once } from "node:events";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ApiError } from "../../src/kube/api.ts";
import { sleep } from "../../src/plumbing/clock.ts";
import { Election } from "../../src/server/leader/election.ts";
import { manualClock } from "../support/clock.ts";
import { keptLog } from "../support/log.ts";

/** One Lease in memory, which like the API server takes a write only against its current version. */
function contest() {
  const clock = manualClock();
  const { log, lines } = keptLog();
  const watchers = new Set<(version: string) => void>();
  const state = { lease: undefined, conflicts: 0 };
  const write = (current, change) => {
    if (current?.version !== state.lease?.version) {
      state.conflicts++;
      throw new ApiError(409, "the object has been modified");
    }
    state.lease = { ...state.lease, ...change, version: String(Number(state.lease?.version ?? 0) + 1) };
    for (const watcher of watchers) queueMicrotask(() => watcher(state.lease.version));
    return state.lease;
  };

  /** A replica at this port. Its `link` says what becomes of its calls, and `calls` what the election told it. */
  function join(port, overrides = {}) {
    const link = { fault: undefined, answerMs: 0, eligible: true, ...overrides };
    const calls = [];
    const call = async (act) => {
      if (link.fault) throw link.fault;
      const answer = act();
      if (link.answerMs > 0) await sleep(clock, link.answerMs);
      return answer;
    };
    const election = new Election({
      identity: `replica@127.0.0.1:${port}`,
      clock,
      log,
      lease: {
        read: () => call(() => state.lease),
        acquireOrRenew: (current, holderIdentity, seconds) =>
          call(() => write(current, { holderIdentity, seconds, handover: undefined })),
        release: (current, handover) => call(() => write(current, { holderIdentity: "", handover })),
        async watch(onChange, signal) {
          watchers.add(onChange);
          await once(signal, "abort");
        },
      },
      eligible: () => link.eligible,
      onElected: async (handover) => void calls.push(`elected with ${handover}`),
      async onDeposed() {
        calls.push("deposed");
        return `the reservations of ${port}`;
      },
    });
    void election.run(new AbortController().signal);
    return { election, link, calls };
  }

  async function leaderAndFollower() {
    const first = join(1);
    await clock.pass();
    const second = join(2);
    await clock.pass();
    return [first, second];
  }
  return { clock, lines, state, join, leaderAndFollower };
}

const DOWN = new ApiError(503, "unavailable");
const leading = (...replicas) => replicas.map(({ election }) => election.isLeader);

test("a free Lease is acquired at once and kept, and the others know where the leader listens", async () => {
  const { clock, leaderAndFollower } = contest();
  const [a, b] = await leaderAndFollower();
  expect(leading(a, b)).toEqual([true, false]);
  await clock.pass(60_000);
  expect([a.calls, b.calls]).toEqual([["elected with undefined"], []]);
  expect([a.election.leaderAddress, b.election.leaderAddress]).toEqual([undefined, { host: "127.0.0.1", port: 1 }]);
});

test("a leader that cannot renew stands down at 6 s, and is waited out for 8 s", async () => {
  const { clock, lines, leaderAndFollower } = contest();
  const [a, b] = await leaderAndFollower();
  a.link.fault = DOWN;
  await clock.pass(5999);
  expect(leading(a, b)).toEqual([true, false]);
  await clock.pass(1);
  expect([leading(a, b), a.calls.at(-1)]).toEqual([[false, false], "deposed"]);
  await clock.pass(2000);
  expect(leading(a, b)).toEqual([false, false]);
  await clock.pass(1000);
  expect(leading(a, b)).toEqual([false, true]);
  expect(lines.map(({ msg, cause }) => [msg, cause])).toEqual([["could not use the Lease", "503 unavailable"]]);

  a.link.fault = undefined;
  await clock.pass(20_000);
  expect([leading(a, b), a.election.leaderAddress.port]).toEqual([[false, true], 2]);
});

test("a leader whose call hangs stops leading on time all the same", async () => {
  const { clock, leaderAndFollower } = contest();
  const [a] = await leaderAndFollower();
  a.link.answerMs = 60_000;
  await clock.pass(6000);
  expect(a.election.isLeader).toBe(false);
});

test("a leader that leaves hands its reservations over at once, and never leads again", async () => {
  const { clock, leaderAndFollower } = contest();
  const [a, b] = await leaderAndFollower();
  await a.election.leave();
  expect(a.election.isHandingOver).toBe(true);
  await clock.pass();
  expect([leading(a, b), b.calls]).toEqual([[false, true], ["elected with the reservations of 1"]]);
  expect(a.election.leaderAddress.port).toBe(2);

  await b.election.leave();
  await clock.pass(20_000);
  expect([leading(a, b), a.election.isHandingOver]).toEqual([[false, false], false]);
});

test("a leader whose cache goes stale releases the Lease, and acquires it again once it is fresh", async () => {
  const { clock, state, join } = contest();
  const a = join(1);
  await clock.pass();
  a.link.eligible = false;
  await clock.pass(1000);
  expect([a.election.isLeader, state.lease.holderIdentity]).toEqual([false, ""]);
  a.link.eligible = true;
  await clock.pass(1000);
  expect(a.calls).toEqual(["elected with undefined", "deposed", "elected with the reservations of 1"]);
});

test("of two that find the Lease free, the one that gets a 409 follows, and logs no warning", async () => {
  const { clock, state, lines, join } = contest();
  const [a, b] = [join(1, { answerMs: 10 }), join(2, { answerMs: 20 })];
  await clock.pass(2000);
  expect([state.conflicts, leading(a, b), b.calls, lines]).toEqual([1, [true, false], [], []]);
  expect(b.election.leaderAddress.port).toBe(1);
});

test("an internal error is logged with its stack, and the election goes on", async () => {
  const { clock, lines, join } = contest();
  const a = join(1, { fault: new TypeError("a bug") });
  await clock.pass();
  expect(lines[0].err.stack).toMatch(/a bug\n\s+at /);
  a.link.fault = undefined;
  await clock.pass(1000);
  expect(a.election.isLeader).toBe(true);
});

test("whatever befalls three replicas, two never lead at once, and one leads when all is well again", async () => {
  const link = fc.record({
    fault: fc.constantFrom(undefined, undefined, DOWN),
    answerMs: fc.constantFrom(0, 300, 1900, 9000),
    eligible: fc.constantFrom(true, true, false),
  });
  const steps = fc.array(fc.tuple(fc.nat(2), link, fc.nat(50)), { minLength: 5, maxLength: 12 });
  const property = fc.asyncProperty(steps, async (steps) => {
    const { clock, join } = contest();
    const replicas = [join(1), join(2), join(3)];
    const leaders = () => leading(...replicas).filter(Boolean).length;
    for (const [which, link, quarters] of steps) {
      Object.assign(replicas[which].link, link);
      for (let each = 0; each < quarters; each++) {
        await clock.pass(250);
        expect(leaders()).toBeLessThan(2);
      }
    }
    for (const { link } of replicas) Object.assign(link, { fault: undefined, answerMs: 0, eligible: true });
    await clock.pass(30_000);
    expect(leaders()).toBe(1);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});
