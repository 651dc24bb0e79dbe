import type { Logger } from "pino";
import { type Clock, sleep } from "../../plumbing/clock.ts";
import { faultOf } from "../../plumbing/errors.ts";
import { type Sighting, Vacancy } from "../../server/leader/vacancy.ts";
import type { SweepOptions } from "../../steering/sweep.ts";

const POLL_MS = 1000;
const FIRST_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 60_000;

export interface WatchdogOptions {
  readonly clock: Clock;
  readonly log: Pick<Logger, "info" | "warn">;
  /** Undefined if there is no Lease. Rejects if the API server does not answer. */
  readLease(): Promise<Sighting | undefined>;
  sweep(options: Pick<SweepOptions, "signal" | "report">): Promise<void>;
}

/** Sweeps until a sweep finds nothing, or `signal` is aborted. */
async function lift({ clock, log, sweep }: WatchdogOptions, signal: AbortSignal): Promise<void> {
  for (let pauseMs = FIRST_PAUSE_MS; !signal.aborted; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    let [lifted, failed, cause] = [0, 0, ""];
    const report = (what: string, failure?: string): void => {
      if (failure === undefined) lifted++;
      else if (failed++ === 0) cause = `${what}: ${failure}`;
    };
    await sweep({ signal, report });
    if (lifted > 0) log.info({ objects: lifted }, "lifted marks");
    if (failed > 0) log.warn({ failures: failed, cause }, "could not lift every mark");
    if (lifted + failed === 0 && !signal.aborted) return log.info("no mark stands");
    await sleep(clock, pauseMs, signal);
  }
}

/** Lifts every mark whenever the server is gone. Resolves when `signal` is aborted. */
export async function keepWatch(options: WatchdogOptions, signal: AbortSignal): Promise<void> {
  const { clock, log, readLease } = options;
  const vacancy = new Vacancy();
  /** It is kept after the lifting is done, so that an empty cluster is not listed again. */
  let lifting: AbortController | undefined;
  let lifted = Promise.resolve();
  let lastCause: string | undefined;

  for (; !signal.aborted; await sleep(clock, POLL_MS, signal)) {
    let lease: Sighting | undefined;
    try {
      lease = await readLease();
      lastCause = undefined;
    } catch (error) {
      vacancy.miss();
      const fault = faultOf(error);
      if (fault.cause !== lastCause) log.warn(fault, "could not read the Lease");
      lastCause = fault.cause;
      continue;
    }
    if (vacancy.see(lease ?? {}, clock.elapsed()) && lifting) {
      log.info({ identity: lease?.holderIdentity }, "a replica holds the Lease again");
      lifting.abort();
      lifting = undefined;
    }
    if (vacancy.isVacant && !lifting) {
      const cause = lease
        ? "it is not renewed"
        : "there is none; a server needs --leader-elect and the same --namespace";
      log.warn({ cause }, "no replica holds the Lease, so every mark is lifted");
      lifting = new AbortController();
      const renewed = lifting.signal;
      lifted = lifted.then(() => lift(options, renewed));
    }
  }
  lifting?.abort();
  await lifted;
}
