/** Allows a burst, and then a steady rate. */
export class TokenBucket {
  readonly #burst: number;
  readonly #perMs: number;
  readonly #clock: () => number;
  #tokens: number;
  #filledAt: number;

  constructor(burst: number, perSecond: number, clock: () => number) {
    this.#burst = burst;
    this.#perMs = perSecond / 1000;
    this.#clock = clock;
    this.#tokens = burst;
    this.#filledAt = clock();
  }

  /** How long until there is a token; 0 if there is one now. */
  waitMs(): number {
    const now = this.#clock();
    this.#tokens = Math.min(this.#burst, this.#tokens + Math.max(0, now - this.#filledAt) * this.#perMs);
    this.#filledAt = now;
    return this.#tokens >= 1 ? 0 : Math.ceil((1 - this.#tokens) / this.#perMs);
  }

  take(): boolean {
    if (this.waitMs() > 0) return false;
    this.#tokens--;
    return true;
  }
}
