import { setTimeout as sleep } from "node:timers/promises";
import { type ApiServer, startApiServer } from "../test/support/cluster/api-server.ts";
import { type BurstFigures, runBurst } from "../test/support/cluster/burst.ts";
import { type Cluster, startCluster } from "../test/support/cluster/cluster.ts";
import { isRunning, nodeOf } from "../test/support/cluster/pods.ts";
import { waitFor } from "../test/support/cluster/wait.ts";
import { binariesOrThrow } from "./planes.ts";
import { CLI, type Result } from "./rig.ts";

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
const HEALING_MS = 300_000;

/** Runs the burst on two replicas, and kills the Lease's holder as soon as `after` pods are bound. */
async function killDuringBurst(cluster: Cluster, after: number): Promise<BurstFigures & Record<string, number>> {
  const args = ["--leader-elect", "--advertise-address", "127.0.0.1", "--namespace", "default"];
  const slotkeeper = await cluster.startSlotkeeper({ replicas: 2, args });
  const holder = await slotkeeper.holder();
  const bound = (): number => cluster.workloads().filter(nodeOf).length;
  let atKill = 0;
  cluster.pods.listen(() => {
    if (atKill > 0 || bound() < after) return;
    atKill = bound();
    holder.service.signal("SIGKILL");
  });
  async function gap(): Promise<number> {
    await waitFor("the holder to be killed", () => !holder.service.running, 120_000);
    await slotkeeper.holder(holder);
    return bound() - atKill;
  }
  const [figures, boundInGap] = await Promise.all([runBurst(cluster, { daemons: 4 }), gap()]);
  const waiting = (): number => figures.pods - cluster.workloads().filter(isRunning).length;
  const began = performance.now();
  while (waiting() > 0 && performance.now() < began + HEALING_MS) await sleep(500);
  return { ...figures, boundInGap, left: waiting(), healing: Math.round((performance.now() - began) / 1000) };
}

async function round(server: ApiServer, number: number) {
  await server.wipe();
  const cluster = await startCluster({ binaries: server.binaries, cli: CLI, server });
  // Each round kills at another point of a wave.
  return killDuringBurst(cluster, 3 + 7 * number).finally(() => cluster.stop());
}

export async function failover(): Promise<Result[]> {
  const results: Result[] = [];
  for (const volumeLimits of [true, false]) {
    const server = await startApiServer(await binariesOrThrow(), volumeLimits);
    try {
      const rounds = [];
      while (rounds.length < ROUNDS) rounds.push(await round(server, rounds.length));
      const each = (key: string) => rounds.map((figures) => figures[key]).join(", ");
      results.push({
        measure: `Pods that stay stranded when the Lease's holder is killed in a burst, with ${volumeLimits ? "volume limits" : "markers"}`,
        figure: each("left"),
        target: "none",
        met: rounds.every(({ left }) => left === 0),
        detail: `stranded at first ${each("stranded")}; seconds to heal ${each("healing")}; bound without a holder ${each("boundInGap")}; calls failed open ${each("failedOpen")}`,
      });
    } finally {
      await server.stop();
    }
  }
  return results;
}
