import type { Logger } from "pino";
import { isBinding, type Request, takesRoom } from "../engine/request.ts";
import { NO_OBJECTION } from "../engine/verdict.ts";
import { faultOf, RemoteError } from "../kube/faults.ts";
import { type Clock, sleep } from "../plumbing/clock.ts";
import type { Address } from "./leader/lease.ts";
import type { Peers } from "./peers.ts";
import type { Response, Reviewed, Reviewer } from "./review.ts";

/** Who leads, as far as this replica knows. */
export interface Leadership {
  readonly isLeader: boolean;
  readonly leaderAddress: Address | undefined;
  readonly isHandingOver: boolean;
  poke(): void;
}

export type RelayOutcome = "forwarded" | "alone";

export interface RelayOptions {
  readonly leadership: Leadership;
  readonly peers: Pick<Peers, "ask">;
  readonly clock: Clock;
  readonly log: Logger;
  /** Told of each binding that the leader allowed, so that this replica knows of it should the leader die. */
  onAllowed(request: Request): void;
  count(outcome: RelayOutcome): void;
}

const RETRY_MS = 20;

/** The time that the watch gets to show what a lost leader allowed last, and what passed unjudged as it died. */
const CATCH_UP_MS = 1000;

/** Sends bindings to the one replica whose ledger counts: two that each decide alone give the same room away twice. */
export function withRelay(review: Reviewer, options: RelayOptions): Reviewer {
  const { leadership, peers, clock, log, onAllowed, count } = options;
  let aloneSince: number | undefined;

  /** Undefined if this replica has become the leader meanwhile. Rejects if no leader answers in time. */
  async function askLeader(request: Request, timeoutMs: number): Promise<Response | undefined> {
    const until = clock.elapsed() + timeoutMs;
    while (!leadership.isLeader) {
      const address = leadership.leaderAddress;
      const left = until - clock.elapsed();
      if (left <= 0 || !(address || leadership.isHandingOver)) throw new RemoteError("no replica holds the Lease");
      const response = address && (await peers.ask(address, request, left));
      if (response) return response;
      if (address) leadership.poke();
      await sleep(clock, RETRY_MS);
    }
    return undefined;
  }

  /** Only the leader writes marks, so it gets the pods for which they must change first. Without it, they change after. */
  async function reviewHere(request: Request, deadlineMs: number): Promise<Reviewed> {
    const until = clock.elapsed() + deadlineMs;
    const verdict = await review(request, deadlineMs);
    if (!verdict.expected || request.dryRun || leadership.isLeader) return verdict;
    const relayed = await askLeader(request, until - clock.elapsed()).catch(() => undefined);
    return relayed ? { ...NO_OBJECTION, relayed } : verdict;
  }

  return async (request, deadlineMs) => {
    if (leadership.isLeader || !takesRoom(request)) return reviewHere(request, deadlineMs);
    const latest = clock.elapsed() + deadlineMs;
    const relayed = await askLeader(request, deadlineMs).catch(async (error: unknown) => {
      if (aloneSince === undefined) log.warn(faultOf(error), "deciding bindings without the holder");
      aloneSince ??= clock.elapsed();
      count("alone");
      const waitMs = Math.min(aloneSince + CATCH_UP_MS, latest) - clock.elapsed();
      if (waitMs > 0) await sleep(clock, waitMs);
    });
    if (!relayed) return review(request, deadlineMs / 2);
    if (relayed.allowed && isBinding(request)) onAllowed(request);
    aloneSince = undefined;
    count("forwarded");
    return { ...NO_OBJECTION, relayed };
  };
}
