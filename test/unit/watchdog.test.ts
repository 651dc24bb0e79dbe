import { expect, onTestFinished, test } from "vitest";
import { keepWatch } from "../../src/commands/watchdog/watchdog.ts";
import { manualClock } from "../support/clock.ts";
import { keptLog } from "../support/log.ts";

/** A watchdog on a clock that the test moves. A replica that leads puts a mark back, and a sweep takes one second. */
function watched() {
  const clock = manualClock();
  const { log, lines } = keptLog();
  const world = { lease: undefined, isUp: true, isMarked: false, failures: 0, sweeps: [] };
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  async function readLease() {
    if (!world.isUp) throw Object.assign(new Error("connection refused"), { code: "ECONNREFUSED" });
    return world.lease;
  }
  async function sweep({ signal, report }) {
    world.sweeps.push(signal);
    await new Promise((resolve) => clock.after(1000, resolve));
    if (signal.aborted || !world.isMarked) return;
    if (world.failures-- > 0) return report("the marks of Node a", "503 unavailable");
    world.isMarked = false;
    report("the marks of Node a");
  }
  void keepWatch({ clock, log, readLease, sweep }, stop.signal);

  const pass = (seconds: number) => clock.pass(seconds * 1000);
  /** Its clock is years behind. */
  async function lead(holderIdentity: string, seconds: number) {
    world.isMarked = true;
    for (let led = 0; led < seconds; led += 2) {
      world.lease = { holderIdentity, renewTime: new Date(clock.elapsed()).toISOString() };
      await pass(2);
    }
  }
  async function outage(seconds: number) {
    world.isUp = false;
    await pass(seconds);
    world.isUp = true;
  }
  return { world, lines, pass, lead, outage };
}

const ENDS = {
  "stands still": (lease) => lease,
  "is released": ({ renewTime }) => ({ renewTime }),
  "is deleted": () => undefined,
};

test.for(Object.entries(ENDS))("when the Lease %s, the marks go after half a minute", async ([, end]) => {
  const { world, pass, lead } = watched();
  await lead("a", 600);
  world.lease = end(world.lease);
  await pass(25);
  expect(world.sweeps).toEqual([]);
  await pass(7);
  expect(world.isMarked).toBe(false);
});

test("once a sweep has found nothing, the cluster is not listed again until a server has come and gone", async () => {
  const { world, pass, lead } = watched();
  await lead("a", 20);
  await pass(3600);
  expect(world.sweeps).toHaveLength(2);
  await lead("b", 20);
  await pass(25);
  expect(world.isMarked).toBe(true);
  await pass(3600);
  expect([world.isMarked, world.sweeps.length]).toEqual([false, 4]);
});

test("without a Lease it sweeps once, and names the flag that a server may lack", async () => {
  const { world, lines, pass } = watched();
  await pass(3600);
  expect(world.sweeps).toHaveLength(1);
  expect(lines).toMatchObject([{ cause: expect.stringContaining("--leader-elect") }]);
});

test.for([2, 4, 8])("a crash loop that leads for %i s at a time does not put the lifting off", async (seconds) => {
  const { world, pass, lead } = watched();
  await lead("steady", 60);
  const lifted = [];
  for (let at = 0; at < 120; at += 8 + seconds) {
    await pass(8);
    if (!world.isMarked) lifted.push(at + 8);
    await lead(`crashing-${at}`, seconds);
  }
  expect(lifted[0]).toBeLessThanOrEqual(45);
  expect(lifted[1] - lifted[0]).toBe(8 + seconds);
});

test("rolling updates in quick succession, and a killed leader, lift nothing", async () => {
  const { world, pass, lead } = watched();
  for (let replica = 0; replica < 20; replica++) {
    await lead(`rolled-${replica}`, 4);
    world.lease = { renewTime: world.lease.renewTime };
    await pass(1);
  }
  for (let replica = 0; replica < 20; replica++) {
    await lead(`killed-${replica}`, 14);
    await pass(10);
  }
  expect(world.sweeps).toEqual([]);
});

test("an outage of two minutes lifts nothing, though the replicas then take 45 s to lead again", async () => {
  const { world, lines, pass, lead, outage } = watched();
  await lead("a", 60);
  // A renewal that the watchdog sees only after the outage.
  world.lease = { ...world.lease, renewTime: "later" };
  await outage(120);
  await pass(45);
  await lead("b", 60);
  expect(world.sweeps).toEqual([]);
  expect(lines).toMatchObject([{ msg: "could not read the Lease" }]);
});

test("if the server died in an outage, the marks go within a minute of its end", async () => {
  const { world, pass, lead, outage } = watched();
  await lead("a", 60);
  await outage(3600);
  await pass(55);
  expect(world.isMarked).toBe(false);
});

test("an API server that fails now and then only delays the lifting", async () => {
  const { world, pass, lead, outage } = watched();
  await lead("a", 60);
  for (let round = 0; round < 5; round++) {
    await outage(1);
    await pass(9);
  }
  expect(world.isMarked).toBe(false);
});

test("a sweep that fails is tried again, and the cause is logged", async () => {
  const { world, lines, pass, lead } = watched();
  await lead("a", 20);
  world.failures = 3;
  await pass(55);
  expect(world.isMarked).toBe(false);
  expect(lines.filter(({ cause }) => cause === "the marks of Node a: 503 unavailable")).toHaveLength(3);
});

test("a renewal ends the sweep that is under way, and its retries", async () => {
  const { world, pass, lead } = watched();
  await lead("a", 20);
  world.failures = Number.POSITIVE_INFINITY;
  while (world.sweeps.length === 0) await pass(1);
  await lead("b", 600);
  expect(world.sweeps.map(({ aborted }) => aborted)).toEqual([true]);
});
