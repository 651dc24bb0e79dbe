import { ALLOWED, type Finding, patched, warned } from "../cluster/finding.ts";
import { MOST_VALUES, valueCount } from "../objects/bounds.ts";
import type { Pod } from "../objects/pod.ts";
import { MOST_TERMS, type TooSmall } from "../sizing/too-small.ts";
import type { PodFinding } from "./rule.ts";

/** What the types are short of. */
export interface Lack {
  /** As in "too small for its companions". */
  readonly purpose: string;
  /** As in "types that lack 2 slots". */
  readonly what: string;
  readonly facts: Finding["facts"];
}

/** A patch that took the pod past a limit would leave its binding unjudged. */
function valuesWith({ placement: { terms } }: Pod, excluded: readonly string[]): number {
  const own = valueCount(terms.flatMap(({ matchExpressions = [] }) => matchExpressions));
  return own + Math.max(1, terms.length) * excluded.length;
}

/** Keeps a pod off these instance types, or says why it is not. */
export function exclusionOf(
  pod: Pod,
  excludedTypes: Exclude<TooSmall, "no-type-fits">,
  { purpose, what, facts }: Lack,
): readonly PodFinding[] {
  if (excludedTypes === "too-many-terms") {
    const terms = pod.placement.terms.length;
    const message = `The pod has ${terms} node affinity terms. With more than ${MOST_TERMS}, it is not kept off instance types that are too small for ${purpose}.`;
    return [warned("too-many-terms", message, { facts: { terms, most: MOST_TERMS } })];
  }
  if (excludedTypes.length === 0) return ALLOWED;
  const values = valuesWith(pod, excludedTypes);
  if (values > MOST_VALUES) {
    const message = `The pod is not kept off ${excludedTypes.length} instance types that are too small for ${purpose}: its node affinity would have ${values} values, and the limit is ${MOST_VALUES}.`;
    return [warned("too-many-values", message, { facts: { values, most: MOST_VALUES } })];
  }
  const types =
    excludedTypes.length === 1 ? "1 instance type that lacks" : `${excludedTypes.length} instance types that lack`;
  return [Object.assign(patched("excludes-small-types", `Excludes ${types} ${what}.`, { facts }), { excludedTypes })];
}
