// Runs the benchmarks that are named, or all but the long ones, and prints their figures.
import { availableParallelism, cpus } from "node:os";
import { failover } from "./failover.ts";
import { fuzz } from "./fuzz.ts";
import { overload } from "./overload.ts";
import { pepr } from "./pepr.ts";
import { policyEngines } from "./policy-engines.ts";
import { poolChange } from "./pools.ts";
import { realScale } from "./real-scale.ts";
import { classCost, reviewCost } from "./reviews.ts";
import { type Result, Rig } from "./rig.ts";
import { ready, scale, soak } from "./scale.ts";
import { schedulerWithLimits, schedulerWithTerms } from "./scheduler.ts";
import { manyWaiting, snapshotSize } from "./snapshot-size.ts";
import { startUp } from "./start-up.ts";
import { watchdog } from "./watchdog.ts";
import { yamlSize } from "./yaml-size.ts";

const BENCHMARKS: Record<string, (rig: Rig) => Promise<Result[]>> = {
  review: reviewCost,
  class: classCost,
  pools: poolChange,
  pepr,
  overload,
  "start-up": startUp,
  yaml: yamlSize,
  snapshot: snapshotSize,
  waiting: manyWaiting,
  scale,
  ready,
  watchdog,
  scheduler: schedulerWithLimits,
  "scheduler-terms": schedulerWithTerms,
  failover,
  engines: policyEngines,
  "real-scale": realScale,
  soak,
  // Last, because it lowers the priority of this process.
  fuzz,
};

const LONG = ["soak", "real-scale", "scheduler-terms"];

const named = process.argv.slice(2);
const unknown = named.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) {
  console.error(`No benchmark ${JSON.stringify(unknown)}. There are: ${Object.keys(BENCHMARKS).join(", ")}`);
  process.exit(2);
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}`);
for (const name of named.length > 0 ? named : Object.keys(BENCHMARKS).filter((each) => !LONG.includes(each))) {
  const rig = new Rig();
  try {
    for (const { measure, figure, target, met, detail } of await BENCHMARKS[name](rig)) {
      const verdict = target ? `  [target ${target}: ${met ? "met" : "MISSED"}]` : "";
      console.log(`\n${measure}\n  ${figure}${verdict}${detail ? `  (${detail})` : ""}`);
    }
  } finally {
    await rig.close();
  }
}
