import type { Logger } from "pino";
import { type Finding, textOf } from "../cluster/finding.ts";
import { type Api, pathOf } from "../kube/api.ts";
import { EVENTS } from "../kube/installation.ts";
import { KINDS } from "../objects/kinds.ts";
import { faultOf } from "../plumbing/errors.ts";
import { printableLines } from "../plumbing/text.ts";
import { TokenBucket } from "../plumbing/token-bucket.ts";

/** An Event lives for an hour. Each resync finds a condition that lasts again, so it is always on show. */
const REPEAT_MS = 30 * 60_000;

/** Writes findings as Events: each reason once in a while for an object, and not too many in all. */
export class EventRecorder {
  readonly #api: Pick<Api, "call">;
  readonly #log: Logger;
  readonly #clock: () => number;
  readonly #bucket: TokenBucket;
  /** In the order of writing. */
  readonly #written = new Map<string, number>();

  constructor(api: Pick<Api, "call">, log: Logger, clock: () => number) {
    this.#api = api;
    this.#log = log;
    this.#clock = clock;
    this.#bucket = new TokenBucket(100, 2, clock);
  }

  /** Returns at once. An Event that cannot be written is logged and dropped. */
  record(finding: Finding): void {
    const { subject, reason } = finding;
    if (!subject || !reason) return;
    const now = this.#clock();
    for (const [key, at] of this.#written) {
      if (now - at < REPEAT_MS) break;
      this.#written.delete(key);
    }
    const { kind, namespace, name, uid } = subject;
    const key = `${reason} ${kind} ${namespace}/${name} ${uid}`;
    if (this.#written.has(key) || !this.#bucket.take()) return;
    this.#written.set(key, now);

    const { group, versions } = KINDS[kind];
    const timestamp = new Date(now).toISOString();
    const body = {
      metadata: { generateName: "slotkeeper-" },
      involvedObject: { apiVersion: [group, versions[0]].filter(Boolean).join("/"), kind, namespace, name, uid },
      type: "Warning",
      reason,
      message: printableLines(textOf(finding)).slice(0, 1024),
      source: { component: "slotkeeper" },
      firstTimestamp: timestamp,
      lastTimestamp: timestamp,
      count: 1,
    };
    this.#api.call("POST", pathOf(EVENTS, namespace || "default"), { body }).catch((error: unknown) => {
      this.#written.delete(key);
      this.#log.warn({ reason, kind, namespace, name, ...faultOf(error) }, "could not write an Event");
    });
  }
}
