import { setTimeout as sleep } from "node:timers/promises";

type Falsy = false | undefined | null | 0 | "";

/** Polls until `probe` gives something truthy, and returns it. `what` completes "waiting for". */
export async function waitFor<T>(
  what: string,
  probe: () => T | Falsy | Promise<T | Falsy>,
  timeoutMs = 60_000,
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Gave up after ${timeoutMs / 1000} s of waiting for ${what}`);
    await sleep(100);
  }
}
