import { tolerates } from "../cluster/matching.ts";
import { canonicalKey } from "../ec2/labels.ts";
import type { ValueSet } from "../ec2/requirements.ts";
import { admits, asRequirements, intersect, overlaps, setOf } from "../ec2/requirements.ts";
import { ZONE } from "../objects/labels.ts";
import type { Expression, Placement, Taint } from "../objects/placement.ts";

/** All that a pod asks of a node's labels under one of its terms, in a form whose use does not grow with the pod. */
export interface Term {
  readonly sets: ReadonlyMap<string, ValueSet>;
  /** The labels that a node must have. */
  readonly required: ReadonlySet<string>;
}

/** Karpenter reads the EBS drivers' own keys as the zone. */
const EBS_ZONES = ["topology.ebs.csi.aws.com/zone", "topology.ebs.csi.eks.amazonaws.com/zone"];

export function labelKey(written: string): string {
  return EBS_ZONES.includes(written) ? ZONE : canonicalKey(written);
}

function termOf(expressions: readonly Expression[]): Term {
  const sets = new Map<string, ValueSet>();
  const required = new Set<string>();
  const refused = new Map<string, string[]>();
  const narrow = (key: string, set: ValueSet): void => {
    const earlier = sets.get(key);
    sets.set(key, earlier ? intersect(earlier, set) : set);
  };
  for (const expression of expressions) {
    const key = labelKey(expression.key);
    if (expression.operator === "NotIn") {
      // Joined first: intersecting them one by one would copy the growing list each time.
      const values = refused.get(key) ?? [];
      for (const value of expression.values ?? []) values.push(value);
      refused.set(key, values);
    } else if (expression.operator !== "DoesNotExist") required.add(key);
  }
  // Bounds come before lists, so that no list is copied for each of them.
  for (const lists of [false, true]) {
    for (const expression of expressions) {
      const { key, operator } = expression;
      if (operator !== "NotIn" && (operator === "In") === lists) narrow(labelKey(key), setOf(expression));
    }
  }
  for (const [key, values] of refused) narrow(key, setOf({ key, operator: "NotIn", values }));
  return { sets, required };
}

/** In the pod's order, each with the node selector and what the volumes ask. An empty term matches no node. */
export function termsOf({ nodeSelector, terms }: Placement, ofVolumes: readonly Expression[]): Term[] {
  const shared = [...asRequirements(nodeSelector), ...ofVolumes];
  if (terms.length === 0) return [termOf(shared)];
  return terms.flatMap(({ matchExpressions = [] }) =>
    matchExpressions.length > 0 ? termOf([...shared, ...matchExpressions]) : [],
  );
}

/** How many of the term's required labels are among these. NaN if it refuses one of them. */
export function countMet({ sets, required }: Term, labels: Iterable<readonly [string, string | ValueSet]>): number {
  let met = 0;
  for (const [key, value] of labels) {
    const set = sets.get(key);
    if (set && !(typeof value === "string" ? admits(set, value) : overlaps(set, value))) return Number.NaN;
    if (required.has(key)) met++;
  }
  return met;
}

/** Goes through the tolerations once for each distinct taint. */
export function toleranceOf({ tolerations }: Placement): (taint: Taint) => boolean {
  const known = new Map<string, boolean>();
  return (taint) => {
    const key = `${taint.key}=${taint.value}:${taint.effect}`;
    const answer = known.get(key) ?? tolerates(tolerations, taint);
    known.set(key, answer);
    return answer;
  };
}
