import Fastify, { type FastifyInstance } from "fastify";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { CAUSES } from "../diagnose/causes/index.ts";
import { REVIEW_TYPES } from "../engine/request.ts";
import { REACH_FAILURES } from "./reach.ts";
import type { RelayOutcome } from "./relay.ts";
import type { Reviewer } from "./review.ts";

export interface MarkReading {
  readonly kind: string;
  readonly standing: number;
  readonly keptOff: number;
  readonly failedWrites: number;
  readonly isForbidden: boolean;
}

/** The state that is read at each scrape. */
export interface Readings {
  /** Undefined on a replica that runs no controllers. */
  counts():
    | {
        readonly slotsOwed: number;
        readonly stranded: readonly string[];
        readonly missingCompanions: ReadonlyMap<string, number> | undefined;
      }
    | undefined;
  /** Undefined on such a replica too. */
  marks?(): readonly MarkReading[] | undefined;
  isLeader(): boolean;
  isStale(): boolean;
  cacheAges(): readonly { readonly kind: string; readonly ageMs: number }[];
  /** The outcome of the last reach check of each webhook. */
  reach?(): Iterable<string>;
  /** Epoch milliseconds. */
  certificateExpiry(): number;
}

const STRANDED_CAUSES = CAUSES.filter(({ reason, ofNode }) => reason && !ofNode).map(({ code }) => code);
const FAIL_OPEN_CAUSES = ["stale", "lookup", "unreadable", "error", "overload", "limit"];

/** The review's kind comes from the caller, so only these become label values. */
const KINDS = new Set<string>(REVIEW_TYPES.map(({ kind }) => kind));

export class Metrics {
  readonly registry = new Registry();
  readonly #relayed = this.#counter("relayed_bindings_total", "Bindings that came to a replica without the Lease.", [
    "outcome",
  ]);

  constructor(readings: Readings) {
    collectDefaultMetrics({ register: this.registry });
    this.#gauge("slots_owed", "Slots kept for companion pods that are not placed yet.", [], (gauge) =>
      gauge.set(readings.counts()?.slotsOwed ?? 0),
    );
    this.#gauge("stranded_pods", "Pods that cannot start, by cause.", ["cause"], (gauge) => {
      for (const cause of STRANDED_CAUSES) gauge.set({ cause }, 0);
      for (const cause of readings.counts()?.stranded ?? []) gauge.inc({ cause });
    });
    this.#counter("missing_companions_total", "Pods that ran without a predicted companion.", ["driver"], (counter) => {
      counter.reset();
      for (const [driver, count] of readings.counts()?.missingCompanions ?? []) counter.inc({ driver }, count);
    });
    const byKind =
      (read: (reading: MarkReading) => number) =>
      (metric: Pick<Counter, "reset" | "inc">): void => {
        metric.reset();
        for (const reading of readings.marks?.() ?? []) metric.inc({ kind: reading.kind }, read(reading));
      };
    this.#gauge(
      "marks",
      "The marks that stand.",
      ["kind"],
      byKind(({ standing }) => standing),
    );
    this.#gauge(
      "pods_kept_off",
      "Pods that a mark keeps Unschedulable after a minute.",
      ["kind"],
      byKind(({ keptOff }) => keptOff),
    );
    this.#counter(
      "failed_writes_total",
      "Writes of marks that failed.",
      ["kind"],
      byKind(({ failedWrites }) => failedWrites),
    );
    this.#gauge(
      "writes_forbidden",
      "1 while the API server forbids a needed write of a mark.",
      ["kind"],
      byKind(({ isForbidden }) => Number(isForbidden)),
    );
    this.#gauge("lease_holder", "1 on the replica that decides bindings and runs the controllers.", [], (gauge) =>
      gauge.set(Number(readings.isLeader())),
    );
    this.#gauge("cache_stale", "1 while the cache is not trusted, and everything is allowed.", [], (gauge) =>
      gauge.set(Number(readings.isStale())),
    );
    this.#gauge(
      "cache_age_seconds",
      "The time since the API server last showed a kind to be current.",
      ["kind"],
      (gauge) => {
        for (const { kind, ageMs } of readings.cacheAges()) gauge.set({ kind }, ageMs / 1000);
      },
    );
    this.#gauge("certificate_expiry_timestamp_seconds", "When the certificate in use expires.", [], (gauge) =>
      gauge.set(readings.certificateExpiry() / 1000),
    );
    this.#gauge("unreached_webhooks", "Webhooks that failed the last reach check, by cause.", ["cause"], (gauge) => {
      const outcomes = [...(readings.reach?.() ?? [])];
      for (const cause of REACH_FAILURES) gauge.set({ cause }, outcomes.filter((each) => each === cause).length);
    });
    for (const outcome of ["forwarded", "alone"]) this.#relayed.inc({ outcome }, 0);
  }

  countRelayed(outcome: RelayOutcome): void {
    this.#relayed.inc({ outcome });
  }

  #counter(name: string, help: string, labelNames: readonly string[], read?: (counter: Counter) => void): Counter {
    const counter: Counter = new Counter({
      name: `slotkeeper_${name}`,
      help,
      labelNames,
      registers: [this.registry],
      collect: () => read?.(counter),
    });
    return counter;
  }

  /** Adds a gauge that `read` sets at each scrape. */
  #gauge(name: string, help: string, labelNames: readonly string[], read: (gauge: Gauge) => void): void {
    const gauge: Gauge = new Gauge({
      name: `slotkeeper_${name}`,
      help,
      labelNames,
      registers: [this.registry],
      collect: () => read(gauge),
    });
  }

  /** Counts and times what a reviewer decides. */
  measure(review: Reviewer): Reviewer {
    const decisions = this.#counter("decisions_total", "Findings, by rule and outcome.", ["rule", "outcome"]);
    const failOpens = this.#counter("fail_opens_total", "Writes that were allowed unchecked, by cause.", ["cause"]);
    for (const cause of FAIL_OPEN_CAUSES) failOpens.inc({ cause }, 0);
    const seconds = new Histogram({
      name: "slotkeeper_review_duration_seconds",
      help: "The time to decide a review, by the kind under review.",
      labelNames: ["kind"],
      buckets: [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2],
      registers: [this.registry],
    });
    return async (request, deadlineMs) => {
      const began = performance.now();
      const verdict = await review(request, deadlineMs);
      seconds.observe({ kind: KINDS.has(request.kind) ? request.kind : "other" }, (performance.now() - began) / 1000);
      for (const { rule, level } of verdict.findings) decisions.inc({ rule, outcome: level });
      if (verdict.failOpen) failOpens.inc({ cause: verdict.failOpen.cause });
      return verdict;
    };
  }

  buildApp(): FastifyInstance {
    const app = Fastify({ forceCloseConnections: true });
    app.get("/metrics", async (_request, reply) =>
      reply.type(this.registry.contentType).send(await this.registry.metrics()),
    );
    return app;
  }
}
