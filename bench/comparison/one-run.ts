// One burst with the real controllers, and the watch that follows it. Prints "settled" between them, and then a Run.
import { setTimeout as sleep } from "node:timers/promises";
import { runBurst } from "../../test/support/cluster/burst.ts";
import { startCluster } from "../../test/support/cluster/cluster.ts";
import { isRunning } from "../../test/support/cluster/pods.ts";
import { binariesOrThrow } from "../planes.ts";
import { CLI } from "../rig.ts";
import { type Run, WAYS, type Way } from "./ways.ts";

const BOOT_MS = 10_000;
const WATCH_MS = 300_000;

const way = process.argv[2] as Run["way"];
const { config, headroom }: Way = WAYS[way];
const cluster = await startCluster({ binaries: await binariesOrThrow(), cli: CLI });
try {
  let [peakNodes, removed] = [0, 0];
  cluster.nodes.listen((_node, deleted) => {
    peakNodes = Math.max(peakNodes, cluster.nodes.all().length);
    removed += Number(deleted);
  });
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
    seconds: started === pods ? Math.round(seconds) : null,
    failedOpen,
    peakNodes,
    finalNodes: cluster.nodes.all().length,
    finallyStarted: cluster.workloads().filter(isRunning).length,
    laterEvicted: cluster.lostPods.size - evicted,
    laterNodeChanges: launches.length - nodes + removed - removedBefore,
  };
  for (const fault of cluster.faults) console.error(fault);
  console.log(JSON.stringify(run));
} finally {
  await cluster.stop();
}
