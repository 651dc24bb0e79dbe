// One burst with the real controllers, and the watch that follows it. Prints "settled" between them, and then a Run.
import { setTimeout as sleep } from "node:timers/promises";
import { startApiServer } from "../../test/support/cluster/api-server.ts";
import { runBurst } from "../../test/support/cluster/burst.ts";
import { startCluster } from "../../test/support/cluster/cluster.ts";
import { statefulSet } from "../../test/support/cluster/manifests.ts";
import { isRunning } from "../../test/support/cluster/pods.ts";
import { DO_NOT_DISRUPT, watchFullHolds, watchTraces } from "../../test/support/cluster/traces.ts";
import { binariesOrThrow } from "../planes.ts";
import { CLI } from "../rig.ts";
import { type Run, WAYS, type Way } from "./ways.ts";

const BOOT_MS = 10_000;
const WATCH_MS = 300_000;
const STILL_MS = 120_000;
const MOST_HALVING_MS = 900_000;

const way = process.argv[2] as Run["way"];
const { config, headroom, halves }: Way = WAYS[way];
const binaries = await binariesOrThrow();
const server = await startApiServer(binaries, true);
const cluster = await startCluster({ binaries, cli: CLI, server });
const running = () => cluster.workloads().filter(isRunning).length;

async function halve(launches: readonly unknown[]): Promise<Run["halved"]> {
  const [began, before] = [performance.now(), launches.length];
  for (let index = 0; index < 100; index += 2) await cluster.api.delete(statefulSet(`s3-${index}`, 1, {}));
  const state = () => `${cluster.nodes.all().length} ${launches.length} ${cluster.lostPods.size}`;
  for (let [last, since] = ["", began]; performance.now() < began + MOST_HALVING_MS; await sleep(1000)) {
    if (state() !== last) [last, since] = [state(), performance.now()];
    if (performance.now() < since + STILL_MS) continue;
    return { nodes: cluster.nodes.all().length, started: running(), launches: launches.length - before };
  }
  throw new Error("Consolidation did not end");
}

try {
  let [peakNodes, removed] = [0, 0];
  cluster.nodes.listen((_node, deleted) => {
    peakNodes = Math.max(peakNodes, cluster.nodes.all().length);
    removed += Number(deleted);
  });
  const [traces, heldWhenFull] = [watchTraces(cluster), watchFullHolds(cluster)];
  if (config) await cluster.startSlotkeeper({ config });
  const options = { plainPods: 0, daemons: 4, bootMs: BOOT_MS, consolidates: true, headroom };
  const { started, pods, evicted, waves, seconds, failedOpen, nodes, launches } = await runBurst(cluster, options);
  const removedBefore = removed;
  console.log("settled");

  await sleep(WATCH_MS);
  const run: Run = {
    way,
    started,
    evicted,
    waves,
    firstWave: launches.filter(({ at }) => at < launches[0].at + BOOT_MS).length,
    seconds: started === pods ? Math.round(seconds) : null,
    failedOpen,
    peakNodes,
    finalNodes: cluster.nodes.all().length,
    finallyStarted: running(),
    laterEvicted: cluster.lostPods.size - evicted,
    laterNodeChanges: launches.length - nodes + removed - removedBefore,
    traces: config && [...traces].sort(),
    heldWhenFull: heldWhenFull.size,
    finallyHeld: cluster.nodes.all().filter(({ metadata }) => metadata?.annotations?.[DO_NOT_DISRUPT]).length,
    halved: halves ? await halve(launches) : undefined,
  };
  for (const fault of cluster.faults) console.error(fault);
  console.log(JSON.stringify(run));
} finally {
  await cluster.stop();
  await server.stop();
}
