import { EventEmitter } from "node:events";
import { SKIP } from "../cluster/facts.ts";
import { identityOf } from "../ledger/needs.ts";
import type { Pod } from "../objects/pod.ts";
import type { Refused } from "../rules/rule.ts";
import { Postings } from "../store/store.ts";
import type { Change } from "../store/view.ts";

/** The scheduler retries a refused pod within 10 s. A longer gap was spent waiting for a node, and does not count. */
const LONGEST_RETRY_MS = 15_000;

/** Longer than the 5 minutes for which the scheduler may set an unschedulable pod aside. */
const FORGET_MS = 15 * 60_000;

/** A creation is timed in whole seconds. */
const ROUNDING_MS = 1000;

export interface Refusal {
  readonly rule: string;
  /** `namespace/name`. */
  readonly pod: string;
  readonly uid: string;
  readonly node: string;
  readonly at: number;
}

interface Entry extends Refusal {
  readonly waited: number;
}

function keyOf({ rule, uid }: Pick<Refusal, "rule" | "uid">): string {
  return `${rule}/${uid}`;
}

/** How long each pod has been refused, so that every refusal ends; and where it was refused last. */
export class Refusals implements Refused {
  readonly changes = new EventEmitter<{ node: [name: string] }>();
  /** Oldest first. */
  readonly #entries = new Map<string, Entry>();
  readonly #byNode = new Postings<Entry>();
  readonly #latest = new Map<string, number>();
  readonly #rules = new Set<string>();
  readonly #skippedAt = new Map<string, number>();

  /** How long the pod will have been refused, with this refusal. */
  waited(refusal: Refusal): number {
    const known = this.#entries.get(keyOf(refusal));
    return known ? known.waited + Math.min(Math.max(0, refusal.at - known.at), LONGEST_RETRY_MS) : 0;
  }

  record(refusal: Refusal): void {
    const entry = { ...refusal, waited: this.waited(refusal) };
    this.#forget(this.#entries.get(keyOf(refusal)));
    this.#entries.set(keyOf(entry), entry);
    this.#latest.set(entry.node, entry.at);
    this.#rules.add(entry.rule);
    this.#byNode.add(entry.node, entry);
    for (const oldest of this.#entries.values()) {
      if (refusal.at - oldest.at < FORGET_MS) break;
      this.#forget(oldest);
    }
    this.changes.emit("node", entry.node);
  }

  on(node: string, rule: string): Refusal[] {
    return [...this.#byNode.find(node)].filter((entry) => entry.rule === rule);
  }

  latestOn(node: string): number {
    return this.#latest.get(node) ?? 0;
  }

  knows(pod: Pod): boolean {
    return [...this.#rules].some((rule) => this.#entries.has(keyOf({ rule, uid: identityOf(pod) })));
  }

  askedAt(pod: Pod): number {
    return this.#skippedAt.get(identityOf(pod)) ?? pod.createdAt + ROUNDING_MS;
  }

  follow({ kind, before, after }: Change, now: number): void {
    if (kind === "Node" && before && !after) this.#latest.delete(before.name);
    if (kind !== "Pod" || !before) return;
    if (before.uid !== after?.uid || after.nodeName) this.#skippedAt.delete(identityOf(before));
    else if (before.annotations[SKIP] !== after.annotations[SKIP]) this.#skippedAt.set(identityOf(after), now);
  }

  #forget(entry: Entry | undefined): void {
    if (!entry) return;
    this.#entries.delete(keyOf(entry));
    this.#byNode.delete(entry.node, entry);
  }
}
