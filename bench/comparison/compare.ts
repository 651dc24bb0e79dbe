// Runs the burst each way with the real controllers, and writes the runs to docs/comparison.json.
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { here } from "../rig.ts";
import { type Run, WAYS } from "./ways.ts";

const RUNS = Number(process.env.BENCH_ROUNDS ?? 5);

if (!process.env.SLOTKEEPER_KARPENTER || !process.env.SLOTKEEPER_MOUNTPOINT) {
  console.error("Set SLOTKEEPER_KARPENTER and SLOTKEEPER_MOUNTPOINT to the real controllers. See docs/testing.md.");
  process.exit(2);
}

/** Resolves once the burst has settled. The watch that follows is nearly idle, and overlaps the next runs. */
async function begin(way: string): Promise<{ result: Promise<Run> }> {
  const onLoopback = ["--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
  const child = spawn(
    "unshare",
    [...onLoopback, process.execPath, "--import", "tsx", here("comparison/one-run.ts"), way],
    {
      stdio: ["ignore", "pipe", "inherit"],
    },
  );
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function nextLine(): Promise<string> {
    const { done, value } = await lines.next();
    if (done) throw new Error(`The run with ${way} ended early`);
    return value;
  }
  await nextLine();
  const result = nextLine().then((line) => {
    console.log(line);
    return JSON.parse(line);
  });
  return { result };
}

const results: Promise<Run>[] = [];
for (let round = 0; round < RUNS; round++) for (const way of Object.keys(WAYS)) results.push((await begin(way)).result);
const runs = (await Promise.all(results)).map((run) => JSON.stringify(run));
writeFileSync(here("../docs/comparison.json"), `[\n${runs.join(",\n")}\n]\n`);
