import assert from "node:assert/strict";
import * as make from "./fixtures.ts";
import { here, load, median, type Result, type Rig, ratios, type Server, spread } from "./rig.ts";

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 9);
const NODES = 100;

export const podReviews = Array.from({ length: NODES }, (_, number) => JSON.stringify(make.podReview(number)));

/** slotkeeper with default settings, following a small cluster that has an unconstrained pool. */
export async function smallSlotkeeper(rig: Rig): Promise<Server> {
  const server = await rig.slotkeeper((await rig.standInApi(NODES)).env);
  assert.ok(JSON.parse(await server.post("/mutate", podReviews[0])).response.patch, "the review is not patched");
  return server;
}

/** Measures the sides in turn, round after round, so that the machine's moods fall on all alike. The first warm up. */
export async function inTurns<T>(sides: readonly (() => Promise<T>)[], rounds = ROUNDS, warmUps = 1): Promise<T[][]> {
  const samples = sides.map((): T[] => []);
  for (let round = 1 - warmUps; round <= rounds; round++) {
    for (const [side, measure] of sides.entries()) {
      const sample = await measure();
      if (round > 0) samples[side].push(sample);
    }
  }
  return samples;
}

export const medianRatio = (a: readonly number[], b: readonly number[]) => median(ratios(a, b));

/** A line for a ratio that should stay at or below its target. */
export function atMost(
  target: number,
  measure: string,
  a: readonly number[],
  b: readonly number[],
  detail: string,
): Result {
  return { measure, figure: spread(ratios(a, b)), target: `${target}x`, met: medianRatio(a, b) <= target, detail };
}

/** Each waiting pod goes to one node after another, so every binding changes two ledgers. Every other has a bucket. */
const bindings = Array.from({ length: 5000 }, (_, each) =>
  JSON.stringify(make.bindingReview(each % make.WAITING, (each * 37 + Math.floor(each / make.WAITING)) % NODES)),
);

export async function reviewCost(rig: Rig): Promise<Result[]> {
  const ours = await smallSlotkeeper(rig);
  const bare = await rig.server(here("bare-fastify.mjs"), [rig.certificate.certFile, rig.certificate.keyFile]);
  assert.deepEqual(Object.keys(JSON.parse(await ours.post("/validate", bindings[1])).response), ["uid", "allowed"]);
  const results: Result[] = [];
  for (const [what, path, bodies, target] of [
    ["patched pod review", "/mutate", podReviews, 1.8],
    ["binding", "/validate", bindings, 1.6],
  ] as const) {
    const cpu = (server: Server) => async () => (await load(server, path, bodies, 10_000)).cpuUs;
    const [judged, parsed] = await inTurns([cpu(ours), cpu(bare)]);
    const detail = `${median(judged).toFixed(0)} us against ${median(parsed).toFixed(0)} us, for ${bodies[0].length} bytes`;
    results.push(atMost(target, `CPU per ${what}, to a bare Fastify handler`, judged, parsed, detail));
  }
  return results;
}

export async function classCost(rig: Rig): Promise<Result[]> {
  const ours = await smallSlotkeeper(rig);
  const classReview = (maxPods: number) => [JSON.stringify(make.review("EC2NodeClass", make.nodeClass(maxPods)))];
  const verdicts = [
    ["allowed", classReview(4)],
    ["denied, with its fixes", classReview(110)],
  ] as const;
  for (const [verdict, [body]] of verdicts)
    assert.equal(JSON.parse(await ours.post("/validate", body)).response.allowed, verdict === "allowed");
  const cpu = (path: string, bodies: readonly string[], count: number) => async () =>
    (await load(ours, path, bodies, count)).cpuUs;
  const [pods, ...classes] = await inTurns(
    [cpu("/mutate", podReviews, 5000), ...verdicts.map(([, bodies]) => cpu("/validate", bodies, 500))],
    5,
  );
  return classes.map((samples, side) => {
    const measure = `CPU to judge a class against an unconstrained pool (${verdicts[side][0]}), to a pod review`;
    return atMost(10, measure, samples, pods, `${median(samples).toFixed(0)} us`);
  });
}
