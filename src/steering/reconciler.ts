import type { Logger } from "pino";
import { hasStatus } from "../kube/api.ts";
import type { Clock } from "../plumbing/clock.ts";
import { faultOf, isInternal, messageOf } from "../plumbing/errors.ts";
import { TokenBucket } from "../plumbing/token-bucket.ts";
import { first } from "../store/view.ts";

export interface PlannedWrite {
  /** It lets pods onto a node again, and so goes before the writes that keep them off. */
  readonly urgent: boolean;
  send(): Promise<void>;
}

export interface Plan {
  /** The next write that the key needs. After it, the key is planned again. */
  readonly write?: PlannedWrite;
  /** When to plan again even if nothing touches the key, in epoch milliseconds. */
  readonly againAt?: number;
}

/** One concern: the keys that it has, what bears on them, and what each needs. */
export interface Controller {
  /** For the log, as in "could not update a marker". */
  readonly failure: string;
  /** Every key, for the start and for each resync. */
  keys(): Iterable<string>;
  /** Touches the keys that changes bear on, until the function that it returns is called. */
  follow(touch: Touch): () => void;
  plan(key: string, touch: Touch): Plan;
}

export type Touch = (key: string) => void;

export interface ReconcilerOptions {
  /** While this holds, nothing is planned or written. */
  paused(): boolean;
  readonly log: Pick<Logger, "warn" | "error">;
  readonly clock: Clock;
}

/** Makes good a change that no controller followed, and keeps lasting conditions on show as Events. */
export const RESYNC_MS = 10 * 60_000;

/** How long one reconciler may plan in a turn of the event loop, which reviews need. A dozen may share that turn. */
const SLICE_MS = 2;
const MOST_IN_FLIGHT = 16;
const PAUSE_POLL_MS = 250;
const LONGEST_RETRY_MS = 30_000;

/**
 * Runs a controller from the moment it is made. It plans each touched key and sends the writes, one at a time for a
 * key: a burst of 100, and then 50 a second. A key whose write fails backs off, and delays no other.
 */
export class Reconciler {
  failedWrites = 0;
  readonly #controller: Controller;
  readonly #options: ReconcilerOptions;
  readonly #bucket: TokenBucket;
  readonly #unfollow: () => void;
  readonly #touched = new Set<string>();
  readonly #urgent = new Set<string>();
  readonly #routine = new Set<string>();
  readonly #inFlight = new Map<string, Promise<void>>();
  /** By key, how often in a row it has failed, and with what the last time. */
  readonly #failures = new Map<string, { readonly times: number; readonly error: unknown }>();
  readonly #reminders = new Map<string, { readonly at: number; readonly cancel: () => void }>();
  #cancelTurn: (() => void) | undefined;
  #cancelNap: (() => void) | undefined;
  #cancelResync: (() => void) | undefined;
  #stopped = false;

  constructor(controller: Controller, options: ReconcilerOptions) {
    this.#controller = controller;
    this.#options = options;
    this.#bucket = new TokenBucket(100, 50, options.clock.elapsed);
    this.#unfollow = controller.follow(this.touch);
    this.#resync();
  }

  /** Whether all that was touched has been planned and written. */
  get idle(): boolean {
    return this.#touched.size + this.#urgent.size + this.#routine.size + this.#inFlight.size === 0;
  }

  /** The API server's words, while it forbids a write that is still needed. */
  get forbidden(): string | undefined {
    for (const { error } of this.#failures.values())
      if (hasStatus(error, 403)) return `${this.#controller.failure}: ${messageOf(error)}`;
    return undefined;
  }

  readonly touch: Touch = (key) => {
    this.#touched.add(key);
    this.#wake();
  };

  /** Resolves once the writes that are under way have ended. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#unfollow();
    for (const cancel of [this.#cancelTurn, this.#cancelNap, this.#cancelResync]) cancel?.();
    for (const { cancel } of this.#reminders.values()) cancel();
    await Promise.all(this.#inFlight.values());
  }

  #resync(): void {
    for (const key of this.#controller.keys()) this.touch(key);
    this.#cancelResync = this.#options.clock.after(RESYNC_MS, () => this.#resync());
  }

  #wake(): void {
    if (this.#stopped) return;
    this.#cancelTurn ??= this.#options.clock.after(0, () => {
      this.#cancelTurn = undefined;
      this.#work();
    });
  }

  #wakeIn(ms: number): void {
    this.#cancelNap ??= this.#options.clock.after(ms, () => {
      this.#cancelNap = undefined;
      this.#wake();
    });
  }

  #work(): void {
    if (this.#options.paused()) {
      this.#wakeIn(PAUSE_POLL_MS);
      return;
    }
    const until = this.#options.clock.elapsed() + SLICE_MS;
    for (const key of this.#touched) {
      this.#touched.delete(key);
      // A key with a write under way is touched again when that ends, and one that failed when its pause does.
      if (!this.#inFlight.has(key) && !(this.#failures.has(key) && this.#reminders.has(key))) this.#sort(key);
      if (this.#options.clock.elapsed() > until) break;
    }
    this.#send();
    if (this.#touched.size > 0) this.#wake();
  }

  #sort(key: string): PlannedWrite | undefined {
    this.#urgent.delete(key);
    try {
      const { write, againAt } = this.#controller.plan(key, this.touch);
      if (againAt !== undefined && Number.isFinite(againAt)) this.#remind(key, againAt);
      if (!write) this.#failures.delete(key);
      if (write?.urgent) this.#urgent.add(key);
      if (write && !write.urgent) this.#routine.add(key);
      else this.#routine.delete(key);
      return write;
    } catch (error) {
      this.#routine.delete(key);
      this.#fail(key, error);
      return undefined;
    }
  }

  #send(): void {
    while (this.#inFlight.size < MOST_IN_FLIGHT) {
      const key = first(this.#urgent) ?? first(this.#routine);
      if (key === undefined) return;
      const waitMs = this.#bucket.waitMs();
      if (waitMs > 0) {
        this.#wakeIn(waitMs);
        return;
      }
      // Planned afresh: the key may have waited long for its turn.
      const write = this.#sort(key);
      this.#urgent.delete(key);
      this.#routine.delete(key);
      if (write && this.#bucket.take()) this.#inFlight.set(key, this.#attempt(key, write));
    }
  }

  async #attempt(key: string, write: PlannedWrite): Promise<void> {
    try {
      await Promise.resolve().then(write.send);
      this.#failures.delete(key);
    } catch (error) {
      this.failedWrites++;
      this.#fail(key, error);
    }
    this.#inFlight.delete(key);
    this.touch(key);
  }

  #fail(key: string, error: unknown): void {
    const times = (this.#failures.get(key)?.times ?? 0) + 1;
    this.#failures.set(key, { times, error });
    const { log, clock } = this.#options;
    log[isInternal(error) ? "error" : "warn"]({ name: key, ...faultOf(error) }, this.#controller.failure);
    this.#remind(key, clock.now() + Math.min(100 * 2 ** times, LONGEST_RETRY_MS));
  }

  #remind(key: string, at: number): void {
    const set = this.#reminders.get(key);
    if (this.#stopped || (set && set.at <= at)) return;
    set?.cancel();
    const ring = (): void => {
      this.#reminders.delete(key);
      this.touch(key);
    };
    const { clock } = this.#options;
    this.#reminders.set(key, { at, cancel: clock.after(Math.min(Math.max(1, at - clock.now()), RESYNC_MS), ring) });
  }
}

/** Ends several subscriptions as one. */
export function together(...ends: readonly ((() => void) | undefined)[]): () => void {
  return () => {
    for (const end of ends) end?.();
  };
}
