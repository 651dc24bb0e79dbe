import type { Facts } from "../cluster/facts.ts";
import type { Pod } from "../objects/pod.ts";
import { Postings } from "../store/store.ts";
import type { Need } from "./tally.ts";

/**
 * How long an allowed binding is believed without the watch. It must outlast the watch's lag; but another webhook may
 * still have denied the binding, and then the room stays blocked for this long.
 */
export const RESERVATION_MS = 30_000;

/** A claim shows its node as soon as the watch does, and a provisioner may give that node up again within seconds. */
export const SELECTION_MS = 3000;

/** A pod that has not landed this long after it was first allowed reserves no more, or forged reviews could renew it for ever. */
const BELIEVED_MS = 2 * RESERVATION_MS;

export interface Reservation {
  /** `namespace/name`. */
  readonly pod: string;
  readonly node: string;
  readonly need: Need;
  /** The pod, if it is a daemon. Its binding can come before the watch shows it. */
  readonly daemon: Pod | undefined;
  readonly expiresAt: number;
}

/**
 * The bindings that were just allowed: the only part of the ledger that does not follow from the cluster's state.
 * A pod has at most one, so forged reviews can hold no more room than the real pending pods would take.
 */
export class Reservations {
  /** Oldest first. */
  readonly #byUid = new Map<string, Reservation>();
  readonly #byNode = new Postings<Reservation>();
  /** By uid, when each pod that still waits was first allowed. */
  readonly #firstAt = new Map<string, number>();
  readonly #listeners = new Set<(reservation: Reservation) => void>();
  readonly #lifetimeMs: number;

  constructor(lifetimeMs = RESERVATION_MS) {
    this.#lifetimeMs = lifetimeMs;
  }

  /** Told of each reservation that is made or released. */
  subscribe(listener: (reservation: Reservation) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  add(pod: string, node: string, need: Need, now: number, daemon?: Pod): void {
    for (const [uid, { expiresAt }] of this.#byUid) {
      if (expiresAt > now) break;
      this.release(uid);
    }
    this.release(need.uid);
    const firstAt = this.#firstAt.get(need.uid) ?? now;
    this.#firstAt.set(need.uid, firstAt);
    const reservation = { pod, node, need, daemon, expiresAt: Math.min(now + this.#lifetimeMs, firstAt + BELIEVED_MS) };
    this.#byUid.set(need.uid, reservation);
    this.#byNode.add(node, reservation);
    for (const listener of this.#listeners) listener(reservation);
  }

  of(uid: string): Reservation | undefined {
    return this.#byUid.get(uid);
  }

  on(node: string, now: number): Reservation[] {
    return [...this.#byNode.find(node)].filter(({ expiresAt }) => expiresAt > now);
  }

  all(now: number): Reservation[] {
    return [...this.#byUid.values()].filter(({ expiresAt }) => expiresAt > now);
  }

  /** For a pod that no longer waits. */
  settle(uid: string): void {
    this.#firstAt.delete(uid);
  }

  release(uid: string): void {
    const reservation = this.#byUid.get(uid);
    if (!reservation) return;
    this.#byUid.delete(uid);
    this.#byNode.delete(reservation.node, reservation);
    for (const listener of this.#listeners) listener(reservation);
  }
}

/** The cluster at an instant, with the bindings that it does not show yet. */
export interface Moment extends Facts {
  /** Epoch milliseconds. */
  readonly now: number;
  readonly reservations: Reservations;
  /** The pods whose claims were just allowed to select a node. */
  readonly selections?: Reservations;
}
