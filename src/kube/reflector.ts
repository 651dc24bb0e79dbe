import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { z } from "zod";
import { keyOf } from "../objects/fields.ts";
import { KINDS, type Kind, type Objects } from "../objects/kinds.ts";
import { parseAs, UnreadableError } from "../objects/unreadable.ts";
import { faultOf, messageOf } from "../plumbing/errors.ts";
import { inSlices } from "../plumbing/turns.ts";
import type { Store } from "../store/store.ts";
import { type Api, ApiError, hasStatus, pathOf } from "./api.ts";
import type { Compactor } from "./compact.ts";
import { linesOf, pagesOf, parseUnmanaged, SilenceError, whileAlive, withQuery } from "./pages.ts";

export interface Timing {
  /** The server ends each watch after this long. So even for a kind that never changes, a longer silence is a fault. */
  readonly watchSeconds: number;
  /** How much longer than `watchSeconds` a watch may be silent. */
  readonly silenceMs: number;
  /** How long a broken watch may take to come back before the cache counts as stale. */
  readonly staleAfterMs: number;
  readonly firstBackoffMs: number;
  readonly longestBackoffMs: number;
}

export const TIMING: Timing = {
  watchSeconds: 20,
  silenceMs: 5000,
  staleAfterMs: 5000,
  firstBackoffMs: 200,
  longestBackoffMs: 5000,
};

const identity = z.object({
  metadata: z.object({ name: z.string().default(""), namespace: z.string().default(""), resourceVersion: z.string() }),
});
const eventSchema = z.object({ type: z.string(), object: z.unknown() });
const statusSchema = z.object({ code: z.number().default(500), message: z.string().default("") });

/** An object that cannot be read, and so is not in the store. */
export interface LeftOut {
  readonly kind: Kind;
  readonly key: string;
  readonly cause: string;
}

export interface ListedPage {
  readonly items: readonly unknown[];
  readonly version: string;
  /** With those of earlier pages. */
  readonly count: number;
}

export interface ReflectorOptions {
  readonly api: Api;
  readonly store: Store;
  /** Only `run` logs. */
  readonly log?: Logger;
  readonly timing?: Timing;
  readonly compactor?: Compactor;
  onLeftOut(object: LeftOut): void;
}

/** Lazy, so that a slice can end between parsing a huge object and reading it. */
function* parsedOneByOne(lines: readonly string[]): Generator<unknown> {
  for (const line of lines) yield parseUnmanaged(line);
}

/** Keeps one kind in the store equal to the cluster's, by listing and then watching. */
export class Reflector {
  readonly kind: Kind;
  /** The API version that the cluster serves. Undefined while it lacks the CRD. */
  version: string | undefined;
  readonly #api: Api;
  readonly #store: Store;
  readonly #log: Logger | undefined;
  readonly #onLeftOut: ReflectorOptions["onLeftOut"];
  readonly #timing: Timing;
  readonly #compactor: Compactor | undefined;
  #synced = false;
  #isForbidden = false;
  #resourceVersion: string | undefined;
  #heardAt = Date.now();
  #fault: { readonly since: number; readonly message: string } | undefined;

  constructor(kind: Kind, { api, store, log, timing = TIMING, compactor, onLeftOut }: ReflectorOptions) {
    this.#onLeftOut = onLeftOut;
    this.#compactor = compactor;
    this.kind = kind;
    this.#api = api;
    this.#store = store;
    this.#log = log;
    this.#timing = timing;
  }

  get synced(): boolean {
    return this.#synced;
  }

  /** The time since the API server last showed that this kind is current. */
  get ageMs(): number {
    return Date.now() - this.#heardAt;
  }

  staleness(now = Date.now()): string | undefined {
    const { plural } = KINDS[this.kind];
    if (!this.#synced) return `${plural} are not listed yet${this.#fault ? `: ${this.#fault.message}` : ""}`;
    const { watchSeconds, silenceMs, staleAfterMs } = this.#timing;
    if (this.#fault && now - this.#fault.since >= staleAfterMs) {
      return `the watch of ${plural} is broken: ${this.#fault.message}`;
    }
    // A process that was frozen has seen no fault, and has missed everything.
    return now - this.#heardAt > watchSeconds * 1000 + silenceMs ? `the watch of ${plural} is silent` : undefined;
  }

  /** Lists the kind once. */
  async list(signal?: AbortSignal, onPage?: (page: ListedPage) => void, namespace?: string): Promise<void> {
    const { group, versions, plural, custom, optional } = KINDS[this.kind];
    const unseen = new Set<string>();
    await inSlices(this.#store.keys(this.kind), (key) => unseen.add(key));
    let count = 0;
    let listed: { version: string; resourceVersion: string } | undefined;
    for (const version of versions) {
      try {
        for await (const { items, resourceVersion } of pagesOf(
          this.#api,
          pathOf({ group, version, plural }, namespace),
          signal,
          this.#selectors(),
        )) {
          await inSlices(items, (item) => unseen.delete(this.#put(item).key));
          count += items.length;
          listed = { version, resourceVersion };
          onPage?.({ items, version, count });
        }
        break;
      } catch (error) {
        if (optional && hasStatus(error, 403)) {
          if (!this.#isForbidden)
            this.#onLeftOut({ kind: this.kind, key: KINDS[this.kind].name ?? "*", cause: messageOf(error) });
          this.#isForbidden = true;
        } else if (!(custom || optional) || listed || !hasStatus(error, 404)) throw error;
      }
    }
    await inSlices(unseen, (key) => this.#store.delete(this.kind, key));
    this.version = listed?.version;
    this.#resourceVersion = listed?.resourceVersion;
    this.#synced = true;
    this.#heardAt = Date.now();
  }

  /** Resolves when `signal` is aborted, and never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    let backoffMs = 0;
    while (!signal.aborted) {
      let pauseMs = 0;
      try {
        const wasSynced = this.#synced;
        if (this.#resourceVersion === undefined) await this.list(signal);
        if (!wasSynced) this.#fault = undefined;
        const began = Date.now();
        if (this.version) await this.#watch(this.version, signal);
        // Look for a missing CRD now and then, and do not spin on a proxy that ends every watch at once.
        const wasCutShort = this.version !== undefined && Date.now() - began < 500;
        if (!this.version) pauseMs = this.#timing.longestBackoffMs * (this.#isForbidden ? 3 : 0.5);
        if (wasCutShort) pauseMs = this.#timing.firstBackoffMs;
        else this.#recover();
        backoffMs = 0;
      } catch (error) {
        if (signal.aborted) return;
        this.#fail(error);
        backoffMs = Math.min(Math.max(backoffMs * 2, this.#timing.firstBackoffMs), this.#timing.longestBackoffMs);
        pauseMs = Math.max(backoffMs * (0.5 + Math.random() / 2), error instanceof ApiError ? error.retryAfterMs : 0);
      }
      if (pauseMs > 0) await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
    }
  }

  #selectors(): { fieldSelector?: string } {
    const { name } = KINDS[this.kind];
    return { fieldSelector: name && `metadata.name=${name}` };
  }

  #fail(error: unknown): void {
    const message = messageOf(error);
    if (message !== this.#fault?.message) this.#log?.warn({ kind: this.kind, ...faultOf(error) }, "watch failed");
    // Gone: the version is too old, or the CRD was removed. 504: it is too new, after etcd was restored.
    const isWithdrawn = KINDS[this.kind].optional && hasStatus(error, 403);
    if (
      hasStatus(error, 404, 410, 504) ||
      isWithdrawn ||
      error instanceof SyntaxError ||
      error instanceof UnreadableError
    )
      this.#resourceVersion = undefined;
    this.#fault = {
      since: this.#fault?.since ?? (error instanceof SilenceError ? this.#heardAt : Date.now()),
      message,
    };
  }

  #recover(): void {
    if (this.#fault) this.#log?.info({ kind: this.kind }, "watch recovered");
    this.#fault = undefined;
    this.#heardAt = Date.now();
  }

  async #watch(version: string, stop: AbortSignal): Promise<void> {
    // After a fault, a short watch that runs to its end shows that we have caught up.
    const seconds = this.#fault ? 1 : this.#timing.watchSeconds;
    const path = withQuery(pathOf({ ...KINDS[this.kind], version }), {
      watch: "true",
      ...this.#selectors(),
      allowWatchBookmarks: "true",
      resourceVersion: this.#resourceVersion,
      timeoutSeconds: String(seconds),
    });
    await whileAlive(seconds * 1000 + this.#timing.silenceMs, stop, async (signal, extend) => {
      for await (const lines of linesOf(await this.#api.open("GET", path, { signal }))) {
        await inSlices(parsedOneByOne(lines), (event) => this.#apply(event));
        this.#heardAt = Date.now();
        extend();
      }
    });
  }

  #apply(event: unknown): void {
    const { type, object } = parseAs("a watch event", eventSchema, event);
    if (type === "ERROR") {
      const { code, message } = parseAs("a watch error", statusSchema, object);
      throw new ApiError(code, message);
    }
    if (type === "ADDED" || type === "MODIFIED") {
      this.#resourceVersion = this.#put(object).resourceVersion;
      return;
    }
    const { metadata } = parseAs("a watch event", identity, object);
    if (type === "DELETED") this.#store.delete(this.kind, keyOf(metadata));
    this.#resourceVersion = metadata.resourceVersion;
  }

  #put(raw: unknown): { key: string; resourceVersion: string } {
    const { metadata } = parseAs(this.kind, identity, raw);
    const key = keyOf(metadata);
    if (KINDS[this.kind].isRead?.(raw) === false) this.#store.delete(this.kind, key);
    else if (this.#store.get(this.kind, key)?.resourceVersion !== metadata.resourceVersion) {
      try {
        const parsed = parseAs<Objects[Kind]>(this.kind, KINDS[this.kind].schema, raw);
        this.#store.set(this.kind, this.#compactor?.compact(this.kind, parsed) ?? parsed);
      } catch (error) {
        if (!(error instanceof UnreadableError)) throw error;
        this.#onLeftOut({ kind: this.kind, key, cause: error.message });
        this.#store.delete(this.kind, key);
      }
    }
    return { key, resourceVersion: metadata.resourceVersion };
  }
}
