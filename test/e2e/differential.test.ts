import { inject } from "vitest";
import { stringify } from "yaml";
import { differences, type Outcome, total } from "../support/differential/compare.ts";
import { play } from "../support/differential/play.ts";
import { planFor, seedsIn } from "../support/differential/seeds.ts";
import { test } from "../support/differential/vitest.ts";

const seeds = seedsIn(process.env.SLOTKEEPER_SEEDS || "14,22,40,132");

function summary({ censuses, aftermath }: Outcome): string {
  const all = [...censuses, ...(aftermath ? [aftermath] : [])];
  const last = all.at(-1);
  if (!last) return "no step was played";
  const running = all.map((each) => total("running", each)).join(", ");
  return `${running} running${aftermath ? " after the kill" : ""}, ${last.launches} launched, ${total("victims", last)} preempted`;
}

// vitest.config.ts says how many run at once.
test.concurrent.for(seeds)(
  "the cluster of seed %i is no worse off with slotkeeper",
  // Each step may wait for a deadline, or for pods to be moved one by one.
  { timeout: 720_000 },
  async (seed, { cluster, twin, expect, onTestFailed }) => {
    const plan = planFor(seed);
    const [project, mechanism] = inject("volumeLimits") ? ["limits", "limits" as const] : ["e2e", "markers" as const];
    onTestFailed(() => {
      const command = `SLOTKEEPER_SEEDS=${seed} npx vitest run --project ${project} differential`;
      console.error(`Seed ${seed} failed. To run it again: ${command}\n${stringify(plan)}`);
    });

    const [without, withIt] = await Promise.all([play(twin, plan), play(cluster, plan, mechanism)]);
    console.log(`Seed ${seed}. Without: ${summary(without)}. With: ${summary(withIt)}.`);

    expect(without.harms, `The test is at fault, for without slotkeeper:\n${without.harms.join("\n")}`).toEqual([]);
    const harms = [...withIt.harms, ...differences(plan, without, withIt)];
    expect(harms, harms.join("\n")).toEqual([]);
  },
);
