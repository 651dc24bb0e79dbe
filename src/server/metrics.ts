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

/** What only the replica that runs the controllers knows. */
export interface Counts {
  readonly slotsOwed: number;
  /** One cause for each stranded pod. */
  readonly stranded: readonly string[];
  /** By driver, the pods that have run without a predicted companion since this replica began to lead. */
  readonly missingCompanions: ReadonlyMap<string, number> | undefined;
}

/** The state that is read at each scrape. */
export interface Readings {
  /** Undefined on a replica that runs no controllers. */
  counts(): Counts | undefined;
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

const STRANDED_CAUSES = CAUSES.flatMap((each) =>
  each.reason && (each.ofBoundPod ?? each.ofUnplacedPod) ? each.code : [],
);
const FAIL_OPEN_CAUSES = ["stale", "lookup", "unreadable", "error", "overload", "limit"];

/** The review's kind comes from the caller, so only these become label values. */
const KINDS = new Set<string>(REVIEW_TYPES.map(({ kind }) => kind));

type Sample = readonly [labelValue: string, amount: number];

/** How often each known value was seen. All show from the start, so that an alert sees their first rise. */
function tallied(known: readonly string[], seen: Iterable<string> = []): Sample[] {
  const all = [...seen];
  return known.map((value) => [value, all.filter((each) => each === value).length]);
}

/** A metric that is read at each scrape: one number, or one for each value of its label. */
interface Scraped {
  readonly help: string;
  readonly label?: string;
  read(readings: Readings): number | Iterable<Sample>;
}

function ofMarks(field: Exclude<keyof MarkReading, "kind">, help: string): Scraped {
  return { help, label: "kind", read: ({ marks }) => marks?.()?.map((each) => [each.kind, Number(each[field])]) ?? [] };
}

/** Those that end in `_total` are counters. */
const SCRAPED: Readonly<Record<string, Scraped>> = {
  slots_owed: {
    help: "Slots kept for companion pods that are not placed yet.",
    read: ({ counts }) => counts()?.slotsOwed ?? 0,
  },
  stranded_pods: {
    help: "Pods that cannot start, by cause.",
    label: "cause",
    read: ({ counts }) => tallied(STRANDED_CAUSES, counts()?.stranded),
  },
  missing_companions_total: {
    help: "Pods that ran without a predicted companion.",
    label: "driver",
    read: ({ counts }) => counts()?.missingCompanions ?? [],
  },
  marks: ofMarks("standing", "The marks that stand."),
  pods_kept_off: ofMarks("keptOff", "Pods that a mark keeps Unschedulable after a minute."),
  failed_writes_total: ofMarks("failedWrites", "Writes of marks that failed."),
  writes_forbidden: ofMarks("isForbidden", "1 while the API server forbids a needed write of a mark."),
  lease_holder: {
    help: "1 on the replica that decides bindings and runs the controllers.",
    read: ({ isLeader }) => Number(isLeader()),
  },
  cache_stale: {
    help: "1 while the cache is not trusted, and everything is allowed.",
    read: ({ isStale }) => Number(isStale()),
  },
  cache_age_seconds: {
    help: "The time since the API server last showed a kind to be current.",
    label: "kind",
    read: ({ cacheAges }) => cacheAges().map(({ kind, ageMs }) => [kind, ageMs / 1000]),
  },
  certificate_expiry_timestamp_seconds: {
    help: "When the certificate in use expires.",
    read: ({ certificateExpiry }) => certificateExpiry() / 1000,
  },
  unreached_webhooks: {
    help: "Webhooks that failed the last reach check, by cause.",
    label: "cause",
    read: ({ reach }) => tallied(REACH_FAILURES, reach?.()),
  },
};

export class Metrics {
  readonly registry = new Registry();
  readonly #relayed = this.#counter("relayed_bindings_total", "Bindings that came to a replica without the Lease.", [
    "outcome",
  ]);

  constructor(readings: Readings) {
    collectDefaultMetrics({ register: this.registry });
    for (const [name, row] of Object.entries(SCRAPED)) this.#scrape(name, row, readings);
    for (const outcome of ["forwarded", "alone"]) this.#relayed.inc({ outcome }, 0);
  }

  countRelayed(outcome: RelayOutcome): void {
    this.#relayed.inc({ outcome });
  }

  #counter(name: string, help: string, labelNames: readonly string[]): Counter {
    return new Counter({ name: `slotkeeper_${name}`, help, labelNames, registers: [this.registry] });
  }

  #scrape(name: string, { help, label, read }: Scraped, readings: Readings): void {
    const collect = (): void => {
      const reading = read(readings);
      metric.reset();
      if (typeof reading === "number") metric.inc(reading);
      else for (const [value, amount] of reading) metric.inc({ [String(label)]: value }, amount);
    };
    const options = {
      name: `slotkeeper_${name}`,
      help,
      labelNames: label ? [label] : [],
      registers: [this.registry],
      collect,
    };
    const metric = name.endsWith("_total") ? new Counter(options) : new Gauge(options);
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
