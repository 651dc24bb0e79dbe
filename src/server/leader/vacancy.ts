/** Marks are lifted when there has been no steady leader for this long. It leaves half a minute for the lifting. */
const VACANT_MS = 30_000;

/** A replica that holds the Lease for less than this may be in a crash loop, so it does not start the wait anew. */
const STEADY_MS = 10_000;

/** A leader that has not renewed for this long has stood down. Its successor waits longer, so each crash shows. */
const SILENT_MS = 6000;

/** After an outage the replicas list the cluster again. They get as much more time as it lasted, up to this. */
const RELIST_MS = 20_000;

/** Two answers that are further apart than this say nothing of the time between them. */
const GAP_MS = 5000;

/** The Lease as it was read. Both fields are absent if there is none. */
export interface Sighting {
  readonly holderIdentity?: string | null;
  readonly renewTime?: string | null;
}

/**
 * Tells from sightings of the Lease whether the server is gone. A renewal is a change in the Lease, and its time is never
 * read, so clocks need not agree. Only the time during which the API server answered is counted.
 */
export class Vacancy {
  #last: (Sighting & { readonly at: number }) | undefined;
  #isOutage = false;
  #tenureMs = 0;
  #silentMs = 0;
  #vacantMs = 0;

  get isVacant(): boolean {
    return this.#vacantMs >= VACANT_MS && this.#silentMs >= SILENT_MS;
  }

  /** The API server did not answer. */
  miss(): void {
    this.#isOutage = true;
  }

  /** `at` is on a clock that never jumps. Returns whether a replica has renewed the Lease since the last sighting. */
  see({ holderIdentity, renewTime }: Sighting, at: number): boolean {
    const [last, wasOutage] = [this.#last, this.#isOutage];
    this.#last = { holderIdentity, renewTime, at };
    this.#isOutage = false;
    if (!last) return false;

    const sinceMs = at - last.at;
    const answeredMs = wasOutage || sinceMs > GAP_MS ? 0 : sinceMs;
    this.#silentMs += answeredMs;
    this.#vacantMs = Math.min(this.#vacantMs + answeredMs, VACANT_MS);
    if (sinceMs > GAP_MS) this.#vacantMs = Math.max(this.#vacantMs - sinceMs, -RELIST_MS);
    if (!holderIdentity || (holderIdentity === last.holderIdentity && renewTime === last.renewTime)) return false;

    const goesOn = holderIdentity === last.holderIdentity && this.#silentMs < SILENT_MS;
    this.#tenureMs = goesOn ? this.#tenureMs + this.#silentMs : 0;
    this.#silentMs = 0;
    if (this.#tenureMs >= STEADY_MS) this.#vacantMs = Math.min(this.#vacantMs, 0);
    return true;
  }
}
