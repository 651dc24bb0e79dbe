import { setTimeout as sleep } from "node:timers/promises";
import { type Api, ApiError } from "./api.ts";
import type { Caches } from "./caches.ts";

/** What every stand-in works with. */
export interface World extends Caches {
  readonly api: Api;
  readonly signal: AbortSignal;
  /** Errors that stand-ins met and did not expect, for a failed test's output. */
  readonly faults: Set<string>;
}

/** Runs a pass over the caches again and again. A pass that fails is simply made good by the next. */
export function reconcile(world: World, name: string, pass: () => Promise<unknown>): void {
  void (async () => {
    while (!world.signal.aborted) {
      try {
        await pass();
      } catch (error) {
        const lostRace = error instanceof ApiError && [404, 409].includes(error.status);
        if (!lostRace) world.faults.add(`${name}: ${(error as Error).message}`);
      }
      await sleep(50);
    }
  })();
}
