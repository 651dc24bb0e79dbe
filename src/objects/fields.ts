import { z } from "zod";
import { BoundedCache } from "../plumbing/cache.ts";
import type { Labels } from "./labels.ts";
import { parseMillicores, parseUnits } from "./quantity.ts";

/** What every object in the view has. Cluster-scoped objects have the namespace "". */
export interface Meta {
  readonly name: string;
  readonly namespace: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly labels: Labels;
  readonly annotations: Labels;
  /** Epoch milliseconds; 0 for an object that has not been created yet. */
  readonly createdAt: number;
  readonly deleting: boolean;
}

export const NO_LABELS: Labels = Object.freeze({});
export const NONE: readonly never[] = Object.freeze([]);

/** `namespace/name`, or the name alone for a cluster-scoped object. */
export function keyOf({ namespace, name }: { readonly namespace: string; readonly name: string }): string {
  // Joined, because a concatenation would keep its parts alive beside the flat string that a Map makes of it.
  return namespace ? [namespace, name].join("/") : name;
}

export function epochMs(timestamp: string | null | undefined): number {
  return (timestamp && Date.parse(timestamp)) || 0;
}

function quantity(parse: (value: string | number) => number | undefined): z.ZodType<number> {
  // A cluster's containers ask for the same few amounts.
  const known = new BoundedCache<number | undefined>(1024);
  return z.union([z.string(), z.number()]).transform((value, context) => {
    const parsed = known.get(String(value), () => parse(value));
    if (parsed !== undefined) return parsed;
    context.issues.push({ code: "custom", input: value, message: `${JSON.stringify(value)} is not a quantity` });
    return z.NEVER;
  });
}

export const millicores = quantity(parseMillicores);
export const units = quantity(parseUnits);

/** Kubernetes reads `null` as absent, and templates often render it. */
export const text = z.string().nullish();
export const stringMap = z.record(z.string(), z.string()).nullish();

export const expression = z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() });
export const nodeSelector = z.object({
  nodeSelectorTerms: z
    .array(z.object({ matchExpressions: z.array(expression).optional(), matchFields: z.array(expression).optional() }))
    .nullish(),
});
export const taint = z.object({
  key: z.string(),
  value: z.string().optional(),
  effect: z.string(),
  timeAdded: z.string().optional(),
});
export const conditions = z
  .array(z.object({ type: z.string(), status: z.string(), reason: text, message: text, lastTransitionTime: text }))
  .nullish();

export const metadata = z.object({
  name: text,
  namespace: text,
  uid: text,
  resourceVersion: text,
  labels: stringMap,
  annotations: stringMap,
  creationTimestamp: text,
  deletionTimestamp: text,
});

/** Annotations can be far larger than the rest of an object, and this one is a whole second copy of it. */
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export function toMeta(raw: z.output<typeof metadata>, scope: "namespaced" | "cluster"): Meta {
  if (raw.annotations?.[LAST_APPLIED] !== undefined) delete raw.annotations[LAST_APPLIED];
  return {
    name: raw.name ?? "",
    namespace: scope === "cluster" ? "" : raw.namespace || "default",
    uid: raw.uid ?? "",
    resourceVersion: raw.resourceVersion ?? "",
    labels: raw.labels ?? NO_LABELS,
    annotations: raw.annotations ?? NO_LABELS,
    createdAt: epochMs(raw.creationTimestamp),
    deleting: Boolean(raw.deletionTimestamp),
  };
}

/** A spread would give each object a hidden class of its own, which in V8 is slow to make and three times its size. */
export function withMeta<T extends object>(
  raw: z.output<typeof metadata>,
  scope: "namespaced" | "cluster",
  rest: T,
): Meta & T {
  return Object.assign(toMeta(raw, scope), rest);
}

/** For an object of which only the labels count. */
export const labelledSchema = z.object({
  metadata: z.object({ labels: z.record(z.string(), z.string()).default({}) }),
});
