import { createHash } from "node:crypto";
import { digest } from "../plumbing/digest.ts";
import { NONE } from "./fields.ts";
import type { Expression } from "./labels.ts";
import { isMarker, MARKER } from "./mark-keys.ts";

/** The value of a pod's own marker when no other pod could share what it takes. */
export const UNSHARED = "ephemeral";

export function isPass(key: string): boolean {
  return key.startsWith(MARKER.mount) || key.startsWith(MARKER.pod);
}

/** An anti-affinity term of ours. It keeps a pod off the nodes that show `marker` and none of `passes`. */
export interface Term {
  readonly marker: string;
  /** The markers that `marker` stands for, which is mostly itself. */
  readonly parts: readonly string[];
  readonly passes: readonly string[];
  /** Where it looks for the marker. */
  readonly namespaces: readonly string[];
}

/** Anyone can write a term, so it must not be possible to give other parts to someone else's marker. */
export function anyOf(parts: readonly string[]): string {
  return MARKER.any + createHash("sha256").update(parts.join(" ")).digest("hex").slice(0, 24);
}

/** Always true. It only records a part in the term, where any replica can read it. */
export function naming(part: string): Expression {
  return { key: part, operator: "NotIn", values: ["none"] };
}

/** More than any release has given one pod, and more than it has put into one term. */
const MOST_TERMS = 12;
export const MOST_PARTS = 8;

/** Of carriers. Each is a list of pods for the scheduler and the autoscaler to go through. */
export const MOST_NAMESPACES = 16;

interface Written {
  readonly labelSelector?: { readonly matchExpressions?: readonly Expression[] | null } | null;
  readonly namespaces?: readonly string[] | null;
}

/** Our terms among a pod's required anti-affinity. */
export function termsIn(antiAffinity: readonly Written[]): readonly Term[] {
  const terms: Term[] = [];
  for (const { labelSelector, namespaces } of antiAffinity) {
    const [first, ...rest] = labelSelector?.matchExpressions ?? NONE;
    if (first?.operator !== "Exists" || !isMarker(first.key) || rest.length > 2 * MOST_PARTS) continue;
    const marker = first.key;
    const keys = (operator: string): string[] =>
      rest.filter((each) => each.operator === operator).map(({ key }) => key);
    const isJoint = marker.startsWith(MARKER.any);
    const parts = isJoint ? keys("NotIn").filter((key) => key !== marker) : [marker];
    if (isJoint && anyOf(parts) !== marker) continue;
    terms.push({
      marker,
      parts,
      passes: keys("DoesNotExist").filter(isPass),
      namespaces: namespaces?.slice(0, MOST_NAMESPACES) ?? NONE,
    });
    if (terms.length === MOST_TERMS) break;
  }
  return terms.length > 0 ? terms : NONE;
}

export function mountPass(key: string): string {
  return MARKER.mount + digest(key);
}

/** How the passes of a namespace's pods start. A pod that names another namespace's is not believed. */
export function podPassPrefix(namespace: string): string {
  return `${MARKER.pod}${digest(namespace)}.`;
}
