import type { Logger } from "pino";
import { hasStatus } from "../../kube/api.ts";
import { type Clock, sleep } from "../../plumbing/clock.ts";
import { faultOf } from "../../plumbing/errors.ts";
import { type Address, addressIn, type Lease, type LeaseClient } from "./lease.ts";

/** How long the others wait for a leader that has stopped renewing. Markers stand still for about this long. */
const LEASE_SECONDS = 8;
const RENEW_MS = 2000;
/** A leader that could not renew for this long stands down, before anyone else may take over. */
const TRUST_MS = 6000;
const POLL_MS = 1000;

export interface ElectionOptions {
  readonly lease: Pick<LeaseClient, "read" | "acquireOrRenew" | "release" | "watch">;
  readonly clock: Clock;
  readonly identity: string;
  readonly log: Logger;
  /** Whether this replica's cache is fit to decide from. */
  eligible(): boolean;
  /** Awaited before this replica counts as the leader. `handover` is what its predecessor left, if anything. */
  onElected(handover: string | undefined): Promise<void>;
  /** Resolves once this replica has stopped acting, with what to leave for a successor. */
  onDeposed(): Promise<string>;
}

/** Competes for the Lease. Expiry is judged on this process's own clock, so clocks need not agree. */
export class Election {
  readonly #options: ElectionOptions;
  readonly #clock: Clock;
  #seen: Lease | undefined;
  #seenAt: number;
  #renewedAt = Number.NEGATIVE_INFINITY;
  #elected = false;
  #leaving = false;
  #handover = "";
  #fault: string | undefined;
  #alarm = new AbortController();
  #step: Promise<void> = Promise.resolve();

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#clock = options.clock;
    this.#seenAt = options.clock.elapsed();
  }

  get isLeader(): boolean {
    return this.#elected && this.#clock.elapsed() - this.#renewedAt < TRUST_MS;
  }

  /** Where the leader listens, if it is another replica. */
  get leaderAddress(): Address | undefined {
    const leader = this.#seen?.holderIdentity;
    return leader && leader !== this.#options.identity && !this.#hasExpired() ? addressIn(leader) : undefined;
  }

  /** Whether the Lease is passing from one replica to another, so that a leader is worth a short wait. */
  get isHandingOver(): boolean {
    if (this.#seen?.holderIdentity === this.#options.identity)
      return this.#clock.elapsed() - this.#renewedAt < TRUST_MS;
    return !this.#seen?.holderIdentity && this.#clock.elapsed() - this.#seenAt < 2 * POLL_MS;
  }

  /** Looks at the Lease now, and not at the next poll. */
  poke(): void {
    this.#alarm.abort();
  }

  /** Resolves when `signal` is aborted, and never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener("abort", () => this.poke());
    const watching = this.#watch(signal);
    while (!signal.aborted) {
      this.#alarm = new AbortController();
      await this.#takeStep();
      await sleep(this.#clock, POLL_MS, this.#alarm.signal);
    }
    await watching;
  }

  /** Gives the Lease up and never takes it again, but goes on following who leads. */
  async leave(): Promise<void> {
    this.#leaving = true;
    await this.#takeStep();
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const onChange = (version: string | undefined): void => {
      if (version !== this.#seen?.version) this.poke();
    };
    while (!signal.aborted) {
      // The watch only makes a handover quick. The poll reports what is wrong, and works without it.
      await this.#options.lease.watch(onChange, signal).catch(() => undefined);
      await sleep(this.#clock, POLL_MS, signal);
    }
  }

  #takeStep(): Promise<void> {
    this.#step = this.#step.then(async () => {
      try {
        await this.#compete();
        this.#fault = undefined;
      } catch (error) {
        const fault = faultOf(error);
        if (fault.cause !== this.#fault && !hasStatus(error, 409))
          this.#options.log.warn(fault, "could not use the Lease");
        this.#fault = fault.cause;
      }
    });
    return this.#step;
  }

  async #compete(): Promise<void> {
    const { lease, identity, log, eligible, onElected } = this.#options;
    const wants = !this.#leaving && eligible();
    if (!wants || !this.isLeader) await this.#standDown();
    const current = this.#see(await lease.read());
    const isOurs = current?.holderIdentity === identity;
    if (!isOurs) await this.#standDown();

    if (!wants) {
      if (isOurs) this.#see(await lease.release(current, this.#handover));
      return;
    }
    const isDue = !this.#elected || this.#clock.elapsed() - this.#renewedAt >= RENEW_MS - POLL_MS / 2;
    if (isOurs ? !isDue : current?.holderIdentity && !this.#hasExpired()) return;
    const began = this.#clock.elapsed();
    this.#see(await lease.acquireOrRenew(current, identity, LEASE_SECONDS));
    this.#renewedAt = began;
    if (this.#elected) return;
    await onElected(current?.handover);
    this.#elected = true;
    log.info({ identity }, "holding the Lease");
  }

  async #standDown(): Promise<void> {
    if (!this.#elected) return;
    this.#elected = false;
    this.#handover = await this.#options.onDeposed();
    this.#options.log.info({ identity: this.#options.identity }, "no longer holding the Lease");
  }

  #see(lease: Lease | undefined): Lease | undefined {
    if (lease?.version !== this.#seen?.version) this.#seenAt = this.#clock.elapsed();
    this.#seen = lease;
    return lease;
  }

  #hasExpired(): boolean {
    return this.#clock.elapsed() - this.#seenAt > (this.#seen?.seconds ?? LEASE_SECONDS) * 1000;
  }
}
