// Runs the burst with the real controllers, each way or in those named, and replaces their runs in docs/comparison.json.
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { here } from "../rig.ts";
import { type Run, WAYS } from "./ways.ts";

const RUNS = Number(process.env.BENCH_ROUNDS ?? 5);

if (!process.env.SLOTKEEPER_KARPENTER || !process.env.SLOTKEEPER_MOUNTPOINT) {
  console.error("Set SLOTKEEPER_KARPENTER and SLOTKEEPER_MOUNTPOINT to the real controllers. See TESTING.md.");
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

const file = here("../docs/comparison.json");
const ways = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(WAYS);
const results: Promise<Run>[] = [];
for (let round = 0; round < RUNS; round++) for (const way of ways) results.push((await begin(way)).result);
const made = await Promise.all(results);
const kept = JSON.parse(readFileSync(file, "utf8")).filter(({ way }: Run) => way in WAYS && !ways.includes(way));
writeFileSync(file, `[\n${[...kept, ...made].map((run) => JSON.stringify(run)).join(",\n")}\n]\n`);
