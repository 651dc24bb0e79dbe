import { expect, test } from "vitest";
import { bindingRequest } from "../../src/engine/request.ts";
import { NO_OBJECTION } from "../../src/engine/verdict.ts";
import { sleep } from "../../src/plumbing/clock.ts";
import { RemoteError } from "../../src/plumbing/errors.ts";
import { withShedding } from "../../src/server/overload.ts";
import { withRelay } from "../../src/server/relay.ts";
import { manualClock } from "../support/clock.ts";
import { keptLog } from "../support/log.ts";

const BINDING = bindingRequest("default/w", "uid", "n");
const ALLOWED = { uid: "forwarded", allowed: true };
const at = (port) => ({ host: "127.0.0.1", port });

/** A replica that follows the leader at port 1. `story` has what it did, in order. */
function follower(ask, known = {}) {
  const clock = manualClock();
  const { log, lines } = keptLog();
  const story = [];
  const leadership = {
    isLeader: false,
    leaderAddress: at(1),
    isHandingOver: false,
    poke: () => story.push("poked"),
    ...known,
  };
  const decide = async (_request, deadlineMs) => {
    story.push(`decided at ${clock.elapsed()} within ${deadlineMs}`);
    return NO_OBJECTION;
  };
  const review = withRelay(decide, {
    leadership,
    peers: { ask: async ({ port }, _request, timeoutMs) => ask({ port, timeoutMs, clock }) },
    clock,
    log,
    onAllowed: ({ name }) => story.push(`entered ${name}`),
    count: (outcome) => story.push(outcome),
  });
  return { review, leadership, clock, story, lines };
}

test.for([
  [true, ["entered w", "forwarded"]],
  [false, ["forwarded"]],
])("the leader's answer (allowed: %s) is passed on, with no finding of this replica's", async ([allowed, expected]) => {
  const { review, story } = follower(() => ({ ...ALLOWED, allowed }));
  expect(await review(BINDING, 1000)).toEqual({ findings: [], patch: [], relayed: { ...ALLOWED, allowed } });
  expect(story).toEqual(expected);
});

test.for([
  ["a binding on the leader", BINDING, { isLeader: true }],
  ["a new pod on a follower", { ...BINDING, phase: "mutate", kind: "Pod" }, {}],
])("%s is decided where it is", async ([_what, request, known]) => {
  const { review, story } = follower(() => ALLOWED, known);
  await review(request, 1000);
  expect(story).toEqual(["decided at 0 within 1000"]);
});

test.for([
  ["gets the leader's answer", () => ALLOWED, { relayed: ALLOWED }],
  ["keeps this replica's own if the leader is gone", () => Promise.reject(new RemoteError("gone")), { expected: {} }],
])("a new pod for which the marks must change %s", async ([_what, ask, verdict]) => {
  const leadership = { isLeader: false, leaderAddress: at(1) };
  const options = { leadership, peers: { ask: async () => ask() }, clock: manualClock() };
  const review = withRelay(async () => ({ ...NO_OBJECTION, expected: {} }), options);
  expect(await review({ ...BINDING, phase: "mutate", kind: "Pod" }, 1000)).toEqual({ ...NO_OBJECTION, ...verdict });
});

test("a binding waits through a handover, and goes to the new leader with the time that is left", async () => {
  const { review, leadership, clock, story } = follower(({ port, timeoutMs }) =>
    port === 2 ? { ...ALLOWED, timeoutMs } : undefined,
  );
  const reviewed = review(BINDING, 1000);
  await clock.pass();
  Object.assign(leadership, { leaderAddress: undefined, isHandingOver: true });
  await clock.pass(290);
  Object.assign(leadership, { leaderAddress: at(2), isHandingOver: false });
  await clock.pass(10);
  expect((await reviewed).relayed).toEqual({ ...ALLOWED, timeoutMs: 700 });
  expect(story).toEqual(["poked", "entered w", "forwarded"]);
});

test("a replica that becomes the leader while a binding waits decides it, and is not counted as alone", async () => {
  const { review, leadership, clock, story } = follower(() => ALLOWED, {
    leaderAddress: undefined,
    isHandingOver: true,
  });
  void review(BINDING, 1000);
  await clock.pass(90);
  leadership.isLeader = true;
  await clock.pass(10);
  expect(story).toEqual(["decided at 100 within 500"]);
});

test.for([
  ["there is no leader", { leaderAddress: undefined }, "no replica holds the Lease"],
  ["a handover never ends", { leaderAddress: undefined, isHandingOver: true }, "no replica holds the Lease"],
  ["the leader fails", {}, "no TLS handshake"],
])("a replica decides alone when %s, and says so once", async ([_when, known, cause]) => {
  const { review, clock, story, lines } = follower(() => Promise.reject(new RemoteError("no TLS handshake")), known);
  await Promise.all([review(BINDING, 1000), review(BINDING, 1000), clock.pass(2000)]);
  const decided = "decided at 1000 within 500";
  expect(story.toSorted()).toEqual(["alone", "alone", decided, decided]);
  expect(lines.map((line) => [line.msg, line.cause, line.err])).toEqual([
    ["deciding bindings without the holder", cause, undefined],
  ]);
});

test("bindings wait for the watch only in the first second after each loss of the leader", async () => {
  let isUp = false;
  const { review, clock, story } = follower(() => (isUp ? ALLOWED : Promise.reject(new RemoteError("refused"))));
  for (const [up, ms] of [
    [false, 600],
    [false, 900],
    [false, 100],
    [true, 400],
    [false, 2000],
  ]) {
    isUp = up;
    await Promise.all([void review(BINDING, 1000), clock.pass(ms)]);
  }
  const times = story.flatMap((each) => /^decided at (\d+)/.exec(each)?.[1] ?? []);
  expect(times.map(Number)).toEqual([1000, 1000, 1500, 3000]);
});

test("of 900 bindings that wait for a slow leader, 512 are forwarded and the rest shed", async () => {
  const { review, clock, story } = follower(({ clock }) => sleep(clock, 400).then(() => ALLOWED));
  const shedding = withShedding(review, clock, new AbortController().signal);
  const all = Promise.all(Array.from({ length: 900 }, () => shedding(BINDING, 1000)));
  await clock.pass(400);
  expect((await all).filter(({ failOpen }) => failOpen?.cause === "overload")).toHaveLength(900 - 512);
  expect(story.filter((each) => each === "forwarded")).toHaveLength(512);
});
