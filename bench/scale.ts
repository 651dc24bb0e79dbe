import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import * as make from "./fixtures.ts";
import { timeUntilReady } from "./ready.ts";
import { inTurns, medianRatio } from "./reviews.ts";
import { median, percentile, type Result, type Rig, ratios, spread, until } from "./rig.ts";

const LARGE = Number(process.env.BENCH_NODES ?? 5000);

/** Of each 100 nodes' pods, one is replaced every second: the whole cluster in 50 minutes. */
const churnOf = (nodes: number) => nodes / 100;

async function cluster(rig: Rig, nodes: number) {
  const api = await rig.standInApi(nodes);
  await api.ask({ podsPerSecond: churnOf(nodes) });
  return { api, ...(await following(rig, api.env, nodes)) };
}

/** slotkeeper, following a cluster that is made of the fixtures. */
export async function following(rig: Rig, env: Record<string, string>, nodes: number, uids: readonly string[] = []) {
  const began = performance.now();
  const server = await rig.slotkeeper(env);
  const readySeconds = (performance.now() - began) / 1000;
  const bindings = Array.from({ length: 5000 }, (_, each) =>
    JSON.stringify(make.bindingReview(each % make.WAITING, (each * 7919) % nodes, uids[each % make.WAITING])),
  );
  let sent = 0;

  /** One at a time, as the scheduler's come. Resolves to the round trips. */
  async function bind(count: number): Promise<number[]> {
    const times: number[] = [];
    while (times.length < count) {
      const start = performance.now();
      const answer = await server.post("/validate", bindings[sent++ % bindings.length]);
      times.push(performance.now() - start);
      assert.ok(!answer.includes("unchecked"), answer);
    }
    return times;
  }
  return { nodes, server, readySeconds, bind };
}

const pods = (nodes: number) =>
  `${nodes.toLocaleString("en")} nodes and ${(nodes * make.PODS_PER_NODE).toLocaleString("en")} pods`;

export async function bindingTimes(sides: readonly Awaited<ReturnType<typeof following>>[]): Promise<Result[]> {
  await Promise.all(sides.map(({ server }) => server.ask({ timeDecisions: true })));
  await sleep(5000);
  const samples = await inTurns(
    sides.map(({ server, bind }) => async () => ({
      trips: await bind(3000),
      decisions: (await server.ask()).decisions,
    })),
  );
  const results: Result[] = [];
  for (const [what, key] of [
    ["Time to decide a binding", "decisions"],
    ["Round trip of a binding", "trips"],
  ]) {
    for (const share of [0.5, 0.99]) {
      const [big, tenth] = samples.map((rounds) => rounds.map((round) => percentile(round[key], share)));
      const ratio = medianRatio(big, tenth);
      results.push({
        measure: `${what}, p${share * 100}, at ${pods(sides[0].nodes)}, to a tenth of that`,
        figure: spread(ratios(big, tenth)),
        detail: `${(median(big) * 1000).toFixed(0)} us against ${(median(tenth) * 1000).toFixed(0)} us`,
        ...(key === "decisions" && { target: "1.2x", met: ratio <= 1.2 }),
      });
    }
  }
  return results;
}

export async function scale(rig: Rig): Promise<Result[]> {
  const large = await cluster(rig, LARGE);
  const sides = [large, await cluster(rig, LARGE / 10)];
  const results = await bindingTimes(sides);
  await large.server.ask({ watchStalls: true });
  const { listedPods } = await large.api.ask({ relist: true });
  await until("the relist", async () => {
    const state = await large.api.ask();
    return state.listedPods > listedPods && state.watchesPods;
  });
  await sleep(2000);
  const [{ stallMs, collectionMs, peakMiB }, tenth] = await Promise.all(sides.map(({ server }) => server.ask()));
  return [
    ...results,
    {
      measure: "Longest event-loop stall during a full relist",
      figure: `${stallMs.toFixed(0)} ms`,
      target: "100 ms",
      met: stallMs < 100,
      detail: `the longest garbage collection took ${collectionMs.toFixed(0)} ms`,
    },
    {
      measure: `Peak resident memory at ${pods(LARGE)}, first list and relist included`,
      figure: `${peakMiB.toFixed(0)} MiB`,
      target: "280 MiB",
      met: peakMiB <= 280,
      detail: `ready in ${large.readySeconds.toFixed(0)} s; ${tenth.peakMiB.toFixed(0)} MiB at a tenth`,
    },
  ];
}

export async function ready(rig: Rig): Promise<Result[]> {
  const { env, child } = await rig.standInApi(LARGE);
  return [await timeUntilReady(rig, env, child.pid, pods(LARGE))];
}

export async function soak(rig: Rig): Promise<Result[]> {
  const minutes = Number(process.env.BENCH_SOAK_MINUTES ?? 10);
  const { server, bind } = await cluster(rig, LARGE);
  const [byMinute, heaps]: [number[], string[]] = [[], []];
  for (let minute = 0; minute < minutes; minute++) {
    const [samples, heap]: number[][] = [[], []];
    for (const end = Date.now() + 60_000; Date.now() < end; await sleep(1000)) {
      await bind(churnOf(LARGE));
      const { rssMiB, heapMiB } = await server.ask();
      samples.push(rssMiB);
      heap.push(heapMiB);
    }
    byMinute.push(median(samples));
    heaps.push(`${Math.min(...heap).toFixed(0)}-${Math.max(...heap).toFixed(0)}`);
  }
  const third = Math.ceil(minutes / 3);
  const ratio = median(byMinute.slice(-third)) / median(byMinute.slice(0, third));
  const measure = `Resident memory in the last third of a ${minutes}-minute soak, to the first`;
  const detail = `MiB by minute: ${byMinute.map((value) => value.toFixed(0)).join(" ")}; heap in use: ${heaps.join(" ")}`;
  return [{ measure, figure: `${ratio.toFixed(2)}x`, target: "1.02x", met: ratio <= 1.02, detail }];
}
