import type { IncomingMessage } from "node:http";
import { setImmediate } from "node:timers/promises";
import { MOST_BYTES, ReviewSize } from "../engine/bounds.ts";
import type { FailOpen } from "../engine/request.ts";
import { failedOpen } from "../engine/verdict.ts";
import type { Clock } from "../plumbing/clock.ts";
import { ownTurn } from "../plumbing/turns.ts";
import type { Reviewer } from "./review.ts";

/** Nearly every review is below both. It is read at once, and waits for no larger one. */
const SMALL_BYTES = 64 * 1024;
const SMALL_VALUES = 2000;

/** For all the large reviews under way. Text, once parsed, takes several times its size. */
const LARGE_BYTES = 24 * 2 ** 20;

/** What a large review is charged at least, so that those that are let in can all be judged in time. */
const LEAST_CHARGE = 512 * 1024;

/** The API server writes the uid first, so it can be had without parsing the rest. */
const UID = /"request"\s*:\s*\{\s*"uid"\s*:\s*"([\w-]{1,128})"/;
const HEAD_BYTES = 1024;

/** A body that was read to its end and not kept. */
export interface Unread {
  readonly uid: string | undefined;
  readonly why: FailOpen;
}

/** Reads the bodies of reviews, so that large ones neither hold up the event loop nor add up in memory. */
export class Bodies {
  #charged = 0;

  /** A large body counts as under way until `answer` has settled. */
  async read<T>(stream: IncomingMessage, answer: (body: string | Unread) => Promise<T>): Promise<T> {
    let charged = 0;
    const mayKeep = (): boolean => {
      const declared = Number(stream.headers["content-length"] ?? MOST_BYTES);
      const charge = Math.min(Math.max(declared, LEAST_CHARGE), MOST_BYTES);
      if (this.#charged + charge <= LARGE_BYTES) charged = charge;
      this.#charged += charged;
      return charged > 0;
    };
    try {
      return await answer(await bodyOf(stream, mayKeep));
    } finally {
      this.#charged -= charged;
    }
  }
}

/** `mayKeep` is asked once, when the body turns out large. */
function bodyOf(stream: IncomingMessage, mayKeep: () => boolean): Promise<string | Unread> {
  const size = new ReviewSize();
  const chunks: Buffer[] = [];
  let isLarge = false;
  /** Set once the body is no longer kept. */
  let head: Buffer | undefined;

  const take = (chunk: Buffer): void => {
    const { bytes, values, excess } = size.add(chunk);
    if (head) return;
    chunks.push(chunk);
    const turnsLarge = !isLarge && (bytes > SMALL_BYTES || values > SMALL_VALUES);
    isLarge ||= turnsLarge;
    if (excess || (turnsLarge && !mayKeep())) head = Buffer.concat(chunks.splice(0), Math.min(bytes, HEAD_BYTES));
  };
  const finish = (): string | Unread => {
    if (!head) return Buffer.concat(chunks.splice(0)).toString();
    const why: FailOpen = size.excess
      ? { cause: "limit", message: size.excess }
      : { cause: "overload", message: `${LARGE_BYTES / 2 ** 20} MiB of large reviews are under way` };
    return { uid: UID.exec(head.toString())?.[1], why };
  };

  return new Promise((resolve, reject) => {
    stream.on("data", (chunk: Buffer) => {
      take(chunk);
      if (!isLarge) return;
      // Left to itself, Node reads megabytes from every socket in one turn.
      stream.pause();
      void ownTurn().then(() => stream.resume());
    });
    stream.on("end", () => resolve(isLarge ? ownTurn().then(finish) : finish()));
    stream.on("error", (error) => reject(Object.assign(error, { statusCode: 400 })));
  });
}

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
      return await (request.kind === "Binding" ? review : inTurn)(request, deadlineMs);
    } finally {
      underWay--;
    }
  };
}
