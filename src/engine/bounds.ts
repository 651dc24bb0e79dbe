import { excessOf, keyCount, type Limit, LONGEST_TEXT, valueCount } from "../objects/bounds.ts";
import { fieldsOf, itemsOf, valueAt } from "../plumbing/values.ts";
import type { Request } from "./request.ts";

/** The review is past a stated limit, and is admitted unjudged. */
export class LimitError extends Error {}

const ofTemplate = (pool: unknown, ...path: readonly string[]): unknown => valueAt(pool, ["spec", "template", ...path]);
const requirementsOf = (pool: unknown): readonly unknown[] => itemsOf(ofTemplate(pool, "spec", "requirements"));

function kubeletFields(kubelet: unknown): number {
  const { kubeReserved, systemReserved } = fieldsOf(kubelet);
  return keyCount(kubelet) + keyCount(kubeReserved) + keyCount(systemReserved);
}

/** A pod's own limits stand with its reader, because they also hold for the pods that a watch brings. */
export const WRITE_LIMITS: Readonly<Record<"NodePool" | "EC2NodeClass", readonly Limit[]>> = {
  NodePool: [
    {
      // Karpenter accepts 100.
      what: "requirements and labels",
      most: 500,
      count: (pool) => requirementsOf(pool).length + keyCount(ofTemplate(pool, "metadata", "labels")),
    },
    { what: "requirement values", most: 10_000, count: (pool) => valueCount(requirementsOf(pool)) },
    {
      what: "taints",
      most: 256,
      count: (pool) =>
        itemsOf(ofTemplate(pool, "spec", "taints")).length + itemsOf(ofTemplate(pool, "spec", "startupTaints")).length,
    },
    { what: "kubelet settings", most: 256, count: (pool) => kubeletFields(ofTemplate(pool, "spec", "kubelet")) },
  ],
  EC2NodeClass: [
    { what: "kubelet settings", most: 256, count: (raw) => kubeletFields(valueAt(raw, ["spec", "kubelet"])) },
  ],
};

/** Throws if a review's names, or the pool or the class in it, pass a limit. */
export function checkLimits({ kind, namespace = "", name = "", object, oldObject }: Request): void {
  const longest = Math.max(namespace.length, name.length);
  if (longest > LONGEST_TEXT)
    throw new LimitError(`the review has ${longest} characters in a name, and the limit is ${LONGEST_TEXT}`);
  if (kind !== "NodePool" && kind !== "EC2NodeClass") return;
  const excess = excessOf(kind, object, WRITE_LIMITS[kind]) ?? excessOf(`old ${kind}`, oldObject, WRITE_LIMITS[kind]);
  if (excess) throw new LimitError(excess);
}

/** etcd stores an object of up to 1.5 MiB, and a review can carry an old version too. */
export const MOST_BYTES = 3 * 2 ** 20;

/** Parsing costs by the value, and not by the byte. A usual pod has a few hundred. */
export const MOST_JSON_VALUES = 15_000;

export const DEEPEST = 64;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;
const OPEN_MAP = 0x7b;
const CLOSE_MAP = 0x7d;

/** Measures JSON text as it arrives. JSON.parse cannot be interrupted, so what it would cost must be known before. */
export class ReviewSize {
  bytes = 0;
  /** An empty list or map counts twice. */
  values = 0;
  /** The first limit that the text has passed. */
  excess: string | undefined;
  #depth = 0;
  #inString = false;
  #isEscaped = false;

  add(chunk: Uint8Array): this {
    this.bytes += chunk.length;
    if (this.bytes > MOST_BYTES) this.excess ??= `the review is larger than the limit of ${MOST_BYTES} bytes`;
    this.excess ??= this.#scan(chunk);
    return this;
  }

  #scan(chunk: Uint8Array): string | undefined {
    const { length } = chunk;
    let { values } = this;
    let depth = this.#depth;
    let inString = this.#inString;
    let at = Number(this.#isEscaped);
    while (at < length && depth <= DEEPEST) {
      if (inString) {
        // Most of a review is inside strings.
        while (at < length && chunk[at] !== QUOTE) at += chunk[at] === BACKSLASH ? 2 : 1;
        if (at >= length) break;
      }
      const byte = chunk[at++];
      if (byte === QUOTE) inString = !inString;
      else if (byte === COMMA) values++;
      else if (byte === CLOSE_LIST || byte === CLOSE_MAP) depth--;
      else if (byte === OPEN_LIST || byte === OPEN_MAP) {
        values++;
        depth++;
      }
    }
    this.values = values;
    this.#depth = depth;
    this.#inString = inString;
    this.#isEscaped = at > length;
    if (depth > DEEPEST) return `the review is nested deeper than the limit of ${DEEPEST} levels`;
    return this.values > MOST_JSON_VALUES
      ? `the review has more JSON values than the limit of ${MOST_JSON_VALUES}`
      : undefined;
  }
}
