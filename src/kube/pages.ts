import { StringDecoder } from "node:string_decoder";
import { LIMIT_PREFIX } from "../objects/mark-keys.ts";
import { RemoteError } from "../plumbing/errors.ts";
import { ownTurn } from "../plumbing/turns.ts";
import { type Api, TooLargeError } from "./api.ts";

/** The list holds no other list, so the first bracket outside a string ends it. Within a string, quotes are escaped. */
const MANAGED_FIELDS = /(?<!\\)"managedFields":\[[^"[\]]*(?:"[^"\\]*(?:\\.[^"\\]*)*"[^"[\]]*)*\]/g;

/**
 * Parses a page or a watch event without its managedFields. They are half of a pod, and no query leaves them out. Those
 * of a limited CSINode stay, since they tell the kubelet's count from an edit by hand.
 */
export function parseUnmanaged(text: string): unknown {
  return JSON.parse(text.includes(LIMIT_PREFIX) ? text : text.replace(MANAGED_FIELDS, '"managedFields":null'));
}

/** An object takes at most 3 MiB in a request. A line far past that is no watch event, and must not fill the heap. */
export const LONGEST_LINE = 16 * 2 ** 20;

/** The complete, non-empty lines of a stream, in one batch for each chunk. Throws if the stream ends within a line. */
export async function* linesOf(stream: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  const decoder = new StringDecoder("utf8");
  let partial = "";
  for await (const chunk of stream) {
    const lines = decoder.write(chunk).split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    if (partial.length > LONGEST_LINE) throw new RemoteError(`a watch event is longer than ${LONGEST_LINE} characters`);
    yield lines.filter((line) => line.trim() !== "");
  }
  if (partial.trim() !== "") throw new RemoteError("the watch ended in the middle of an event");
}

/** Parsing a page blocks the event loop, and a pod with its managedFields is about 10 KiB. */
export const PAGE_SIZE = 100;

/** A page of a tenant's pods can take 150 MiB, so a page that passes this is asked for again with fewer objects. */
const PAGE_BYTES = 4 * 2 ** 20;

const PAGE_TIMEOUT_MS = 60_000;

const METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

export interface Listing {
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** The objects come without their spec and status. */
  readonly metadataOnly?: boolean;
  /** The most that a page of several objects may take. */
  readonly pageBytes?: number;
}

interface List {
  readonly metadata: { readonly resourceVersion?: string; readonly continue?: string | null };
  readonly items: readonly unknown[] | null;
}

/** Checked by hand, because the watchdog lists too and has no room for zod. */
function parseList(body: Buffer): List {
  const list = parseUnmanaged(body.toString()) as Partial<List> | null;
  if (list?.metadata && (list.items === null || Array.isArray(list.items))) return list as List;
  throw new RemoteError("the answer is not a list: it lacks metadata or items");
}

export interface Page {
  readonly items: readonly unknown[];
  readonly resourceVersion: string;
}

export function withQuery(path: string, query: Readonly<Record<string, string | undefined>>): string {
  const present = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return `${path}?${new URLSearchParams(present)}`;
}

/** Runs a call that ends when `signal` does, or when `extend` has not been called for `ms`. */
export async function whileAlive<T>(
  ms: number,
  signal: AbortSignal | undefined,
  run: (signal: AbortSignal, extend: () => void) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const controller = new AbortController();
  const abort = (): void => controller.abort(signal?.reason);
  const timer = setTimeout(() => controller.abort(new SilenceError(`silent for ${ms / 1000} s`)), ms);
  signal?.addEventListener("abort", abort);
  try {
    return await run(controller.signal, () => timer.refresh());
  } catch (error) {
    throw controller.signal.aborted ? controller.signal.reason : error;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}

export class SilenceError extends RemoteError {}

/** A consistent list, a page at a time. The API server writes the next page while the caller works on this one. */
export async function* pagesOf(
  api: Pick<Api, "bytes">,
  path: string,
  signal?: AbortSignal,
  { metadataOnly, pageBytes = PAGE_BYTES, ...selectors }: Listing = {},
): AsyncGenerator<Page> {
  const accept = metadataOnly ? METADATA_ONLY : undefined;
  let limit = PAGE_SIZE;

  async function download(token?: string): Promise<Buffer> {
    const url = withQuery(path, { limit: String(limit), continue: token, ...selectors });
    const mostBytes = limit > 1 ? pageBytes : Infinity;
    try {
      const body = await whileAlive(PAGE_TIMEOUT_MS, signal, (signal) =>
        api.bytes("GET", url, { signal, accept }, mostBytes),
      );
      if (body.length < pageBytes / 4) limit = Math.min(2 * limit, PAGE_SIZE);
      return body;
    } catch (error) {
      if (!(error instanceof TooLargeError)) throw error;
      limit = Math.ceil(limit / 8);
      return download(token);
    }
  }

  for (let next: Promise<Buffer> | undefined = download(); next; ) {
    const body: Buffer = await next;
    await ownTurn();
    const { metadata, items } = parseList(body);
    next = metadata.continue ? download(metadata.continue) : undefined;
    // Its failure is met when it is awaited, unless the caller has stopped by then.
    next?.catch(() => undefined);
    yield { items: items ?? [], resourceVersion: metadata.resourceVersion ?? "" };
  }
}
