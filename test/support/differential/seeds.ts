import { crowdedPlan } from "./crowded.ts";
import { Dice } from "./dice.ts";
import { mixedPlan, type Plan, STEPS } from "./plan.ts";

const FULL_ZONES = [["a", "b"], ["a"], ["b"], ["a"], ["a"]];

/**
 * Every fourth seed is crowded. Only every sixth kills slotkeeper, because it then has to wait for the watchdog. Of the
 * others, every fifth has full subnets.
 */
export function planFor(seed: number): Plan {
  const plan = seed % 4 === 0 ? crowdedPlan(new Dice(`crowded ${seed}`)) : mixedPlan(seed);
  if (seed % 5 === 0 && seed % 4 !== 0 && seed % 6 !== 0)
    return { ...mixedPlan(seed, false), fullZones: FULL_ZONES[(seed / 5) % 5] };
  if (seed % 6 !== 0) return plan;
  const dice = new Dice(`kill ${seed}`);
  const [step, afterMs] = [dice.oneOf(STEPS.slice(0, 3)), dice.between(0, 2000)];
  return { ...plan, kill: { step, from: dice.oneOf(["start", "rest"]), afterMs } };
}

/** Reads a list such as `3,7,20-25`. */
export function seedsIn(list: string): number[] {
  return list.split(",").flatMap((part) => {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part.trim()) ?? [];
    const count = Number(last) - Number(first) + 1;
    if (!(count > 0)) throw new Error(`${JSON.stringify(part)} is not a seed, such as 7, or a range, such as 1-40`);
    return Array.from({ length: count }, (_, index) => Number(first) + index);
  });
}
