import { setImmediate } from "node:timers/promises";
import { isBinding } from "../engine/request.ts";
import { failedOpen } from "../engine/verdict.ts";
import type { Clock } from "../plumbing/clock.ts";
import type { Reviewer } from "./review.ts";

/** A review that has waited this long for its turn may not be answered within the API server's 2 s. */
const LONGEST_WAIT_MS = 500;

/** Reviews that wait for a live read or for the leader. Each is a connection, and may take megabytes. */
const MOST_UNDER_WAY = 512;

const TICK_MS = 100;

/** Reviews that arrive together start for this long, and then the rest let the watches and the Lease have a turn. */
const SLICE_MS = 5;

const BEHIND = failedOpen("overload", "the server is behind");

/**
 * Allows a review unjudged when judging it would only make it, and those behind it, late. A binding neither waits nor
 * is shed for lateness: it costs little to judge, and one that goes unjudged can strand its pod.
 */
export function withShedding(review: Reviewer, clock: Clock, running: AbortSignal): Reviewer {
  let tickedAt = clock.elapsed();
  let behindUntil = 0;
  let underWay = 0;
  const tick = (): void => {
    const now = clock.elapsed();
    // What came during a long turn is read only in the next one.
    if (now - tickedAt > 2 * LONGEST_WAIT_MS) behindUntil = now + TICK_MS;
    tickedAt = now;
    if (!running.aborted) clock.after(TICK_MS, tick);
  };
  tick();

  let sliceEnds: number | undefined;
  const isSliceOver = (): boolean => {
    if (sliceEnds === undefined) {
      sliceEnds = clock.elapsed() + SLICE_MS;
      void setImmediate().then(() => {
        sliceEnds = undefined;
      });
    }
    return clock.elapsed() > sliceEnds;
  };

  const inTurn: Reviewer = async (request, deadlineMs) => {
    const now = clock.elapsed();
    // Requests wait in their sockets, unseen. The length of the event loop's turn says for how long.
    if (now - tickedAt > LONGEST_WAIT_MS + TICK_MS || now < behindUntil) return BEHIND;
    while (isSliceOver()) {
      await setImmediate();
      if (clock.elapsed() - now > LONGEST_WAIT_MS) return BEHIND;
    }
    return review(request, deadlineMs);
  };

  return async (request, deadlineMs) => {
    if (underWay >= MOST_UNDER_WAY) return failedOpen("overload", `${MOST_UNDER_WAY} reviews are under way`);
    underWay++;
    try {
      return await (isBinding(request) ? review : inTurn)(request, deadlineMs);
    } finally {
      underWay--;
    }
  };
}
