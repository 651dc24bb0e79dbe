import { canonicalKey } from "../ec2/labels.ts";
import { admits, intersectAll, overlaps, setOf, type ValueSet } from "../ec2/requirements.ts";
import type { Expression, Labels, Placement, Taint, Toleration } from "../objects/labels.ts";
import { asRequirements } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { oncePer } from "../plumbing/cache.ts";
import { groupsBy } from "../plumbing/groups.ts";

/** A node that a pool could launch. A label that is settled only at launch is a set, and goes the pod's way if it can. */
export interface FutureNode {
  readonly taints: readonly Taint[];
  label(key: string): string | ValueSet | undefined;
}

export type Host = Pick<Node, "name" | "labels" | "taints"> | FutureNode;

/** No selector can know the name of a node that is yet to be launched. */
export const FUTURE_NAME = "(not launched)";

/** All that a pod asks of one label. */
interface Constraint {
  readonly set: ValueSet;
  readonly mayLack: boolean;
}

type Constraints = ReadonlyMap<string, Constraint>;

function constraintsOf(expressions: readonly Expression[] = [], selector?: Constraints): Constraints {
  const constraints = new Map<string, Constraint>();
  for (const [key, group] of groupsBy(expressions, ({ key }) => key)) {
    const selected = selector?.get(key);
    constraints.set(key, {
      set: intersectAll([...(selected ? [selected.set] : []), ...group.map(setOf)]),
      mayLack: !selected && group.every(({ operator }) => operator === "NotIn" || operator === "DoesNotExist"),
    });
  }
  return constraints;
}

const compiled = oncePer((placement: Placement) => {
  const selector = constraintsOf(asRequirements(placement.nodeSelector));
  const terms = placement.terms.map(({ matchExpressions, matchFields }) => ({
    labels: constraintsOf(matchExpressions, selector),
    fields: constraintsOf(matchFields),
  }));
  return { selector, terms };
});

/** Whether a label has one of these values, or may get one at launch. */
export function allows(set: ValueSet, value: string | ValueSet): boolean {
  return typeof value === "string" ? admits(set, value) : overlaps(set, value);
}

function meets(constraints: Constraints, read: FutureNode["label"]): boolean {
  for (const [key, { set, mayLack }] of constraints) {
    const value = read(key);
    if (!(value === undefined ? mayLack : allows(set, value))) return false;
  }
  return true;
}

function readerOf(labels: Labels): FutureNode["label"] {
  return (key) => (Object.hasOwn(labels, key) ? labels[key] : undefined);
}

const compiledSelector = oncePer((selector: readonly Expression[]) => constraintsOf(selector));

/** Whether labels meet every expression of a selector. An empty one matches all. */
export function matchesLabels(selector: readonly Expression[], labels: Labels): boolean {
  return meets(compiledSelector(selector), readerOf(labels));
}

/** Whether the node selector and the node affinity admit the node. An empty term matches none. */
export function selects(placement: Placement, host: Host): boolean {
  const { selector, terms } = compiled(placement);
  const [label, name] = "label" in host ? [host.label, FUTURE_NAME] : [readerOf(host.labels), host.name];
  return (
    meets(selector, label) &&
    (terms.length === 0 ||
      terms.some(
        ({ labels, fields }) => labels.size + fields.size > 0 && meets(labels, label) && meets(fields, () => name),
      ))
  );
}

export function tolerates(tolerations: readonly Toleration[], taint: Taint): boolean {
  return (
    taint.effect === "PreferNoSchedule" ||
    tolerations.some(
      ({ key, operator, value = "", effect }) =>
        (!effect || effect === taint.effect) &&
        (!key || key === taint.key) &&
        (operator === "Exists" || value === (taint.value ?? "")),
    )
  );
}

export function toleratesAll(tolerations: readonly Toleration[], taints: readonly Taint[], passing?: RegExp): boolean {
  return taints.every((taint) => tolerates(tolerations, taint) || passing?.test(taint.key));
}

/** Whether a pod may run on a node, launched or not. Taints that are `passing` do not count. */
export function runsOn(placement: Placement, host: Host, passing?: RegExp): boolean {
  return toleratesAll(placement.tolerations, host.taints, passing) && selects(placement, host);
}

/** The labels that decide whether a node is selected. */
export function keysAskedBy({ nodeSelector, terms }: Placement): string[] {
  const expressions = terms.flatMap(({ matchExpressions = [] }) => matchExpressions);
  return [...new Set([...Object.keys(nodeSelector), ...expressions.map(({ key }) => key)].map(canonicalKey))];
}
