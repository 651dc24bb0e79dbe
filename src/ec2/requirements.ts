import type { AmiFamily, Requirement } from "../objects/karpenter.ts";
import { ARCH, CAPACITY_TYPE, type Expression, INSTANCE_TYPE, OS } from "../objects/labels.ts";
import { BoundedCache, oncePer } from "../plumbing/cache.ts";
import { groupsBy } from "../plumbing/groups.ts";
import type { Catalog, InstanceType } from "./catalog.ts";
import { canonicalKey, isTypeLabel, labelOf, type Provider } from "./labels.ts";

/** Every operator's one form: these values, or all but these, within inclusive bounds. */
export interface ValueSet {
  readonly complement: boolean;
  readonly values: ReadonlySet<string>;
  readonly min: number;
  readonly max: number;
}

export const OPERATORS: readonly string[] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"];

export const EVERYTHING: ValueSet = { complement: true, values: new Set(), min: -Infinity, max: Infinity };
const NO_VALUE: ValueSet = { ...EVERYTHING, complement: false };

function integer(value: string | undefined): number {
  return value !== undefined && /^[+-]?\d+$/.test(value) ? Number(value) : Number.NaN;
}

export function setOf({ operator, values = [] }: Expression): ValueSet {
  const bound = integer(values[0]);
  switch (operator) {
    case "In":
      return { ...NO_VALUE, values: new Set(values) };
    case "NotIn":
      return { ...EVERYTHING, values: new Set(values) };
    case "Exists":
      return EVERYTHING;
    case "Gt":
    case "Gte":
      return { ...EVERYTHING, min: operator === "Gt" ? bound + 1 : bound };
    case "Lt":
    case "Lte":
      return { ...EVERYTHING, max: operator === "Lt" ? bound - 1 : bound };
    default:
      return NO_VALUE;
  }
}

function within({ min, max }: Pick<ValueSet, "min" | "max">, value: string): boolean {
  return (min === -Infinity && max === Infinity) || (integer(value) >= min && integer(value) <= max);
}

export function admits(set: ValueSet, value: string | undefined): boolean {
  // As in Karpenter, a missing label passes a set that reads as NotIn or DoesNotExist, whatever it was made from.
  if (value === undefined) return set.complement === set.values.size > 0;
  return set.values.has(value) !== set.complement && within(set, value);
}

export function intersect(a: ValueSet, b: ValueSet): ValueSet {
  const bounds = { min: Math.max(a.min, b.min), max: Math.min(a.max, b.max) };
  if (bounds.min > bounds.max) return NO_VALUE;
  const named = [...a.values, ...b.values];
  return a.complement && b.complement
    ? { ...bounds, complement: true, values: new Set(named.filter((value) => within(bounds, value))) }
    : { ...NO_VALUE, values: new Set(named.filter((value) => admits(a, value) && admits(b, value))) };
}

/** Intersecting many sets two at a time would copy the growing list of values for each of them. */
export function intersectAll(sets: readonly ValueSet[]): ValueSet {
  if (sets.length <= 1) return sets[0] ?? EVERYTHING;
  const open = sets.filter(({ complement }) => complement);
  const allBut: ValueSet = {
    complement: true,
    values: new Set(open.flatMap(({ values }) => [...values])),
    min: open.reduce((most, { min }) => Math.max(most, min), -Infinity),
    max: open.reduce((least, { max }) => Math.min(least, max), Infinity),
  };
  const [listed = EVERYTHING, ...others] = sets.filter(({ complement }) => !complement);
  return others.reduce(intersect, intersect(allBut, listed));
}

/** Whether `intersect` would leave a value. It looks only at the shorter list, since a pod may name thousands. */
export function overlaps(a: ValueSet, b: ValueSet): boolean {
  if (a.complement && b.complement) return Math.max(a.min, b.min) <= Math.min(a.max, b.max);
  const [listed, other] = b.complement || (!a.complement && a.values.size < b.values.size) ? [a, b] : [b, a];
  for (const value of listed.values) if (admits(other, value)) return true;
  return false;
}

export function isEmpty({ complement, values }: ValueSet): boolean {
  return !complement && values.size === 0;
}

/** One set for each key, with aliases folded into their keys. */
export function setsOf(requirements: readonly Expression[], keyOf = canonicalKey): ReadonlyMap<string, ValueSet> {
  const groups = groupsBy(requirements, ({ key }) => keyOf(key));
  return new Map([...groups].map(([key, group]) => [key, intersectAll(group.map(setOf))]));
}

/** What decides the types that a pool can launch. */
export interface Launch {
  readonly provider: Provider;
  /** Undefined while the class is unknown. */
  readonly family: AmiFamily | undefined;
  readonly requirements: readonly Requirement[];
}

function boots({ name, arch }: InstanceType, family: AmiFamily | undefined): boolean {
  if (arch === "mac") return false;
  if (family === "Windows") return arch !== "arm64";
  return !(family === "AL2023" && name.startsWith("a1."));
}

function match(catalog: Catalog, { provider, family, requirements }: Launch): readonly InstanceType[] {
  const sets = setsOf(requirements);
  const allows = (key: string, value: string): boolean => {
    const set = sets.get(key);
    return !set || admits(set, value);
  };
  if (family && !allows(OS, family === "Windows" ? "windows" : "linux")) return [];
  const onlySpot = !allows(CAPACITY_TYPE, "on-demand") && !allows(CAPACITY_TYPE, "reserved");
  const namesTypes = sets.get(INSTANCE_TYPE)?.complement === false;
  const narrowing = [...sets].filter(([key]) => isTypeLabel(key, provider));
  return [...catalog.values()].filter((type) => {
    // Of these only the ENI figures are known: a pool has to name them, and a missing figure rules nothing out.
    const sketchy = type.vcpus === undefined;
    if ((sketchy && !namesTypes) || (onlySpot && type.spot === false) || !boots(type, family)) return false;
    return narrowing.every(([key, set]) => {
      const value = labelOf(type, key, provider);
      return (value === undefined && (sketchy || key === ARCH)) || admits(set, value);
    });
  });
}

const matched = oncePer(() => new BoundedCache<readonly InstanceType[]>(512));

export function launchableTypes(catalog: Catalog, launch: Launch): readonly InstanceType[] {
  // Leaving out the keys that narrow nothing lets pools that differ only in them share an entry.
  const requirements = launch.requirements.filter((requirement) => {
    const key = canonicalKey(requirement.key);
    return key === OS || key === CAPACITY_TYPE || isTypeLabel(key, launch.provider);
  });
  const key = JSON.stringify([launch.provider, launch.family, requirements]);
  return matched(catalog).get(key, () => match(catalog, { ...launch, requirements }));
}

/** Karpenter launches nothing from a pool whose types have too few distinct values for a `minValues`. */
export function meetsMinValues(types: readonly InstanceType[], { provider, requirements }: Launch): boolean {
  return requirements.every(({ key: written, minValues }) => {
    const key = canonicalKey(written);
    if (!minValues || !isTypeLabel(key, provider)) return true;
    return new Set(types.flatMap((type) => labelOf(type, key, provider) ?? [])).size >= minValues;
  });
}
