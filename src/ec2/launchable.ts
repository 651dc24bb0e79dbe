import type { AmiFamily, Requirement } from "../objects/karpenter.ts";
import { ARCH, CAPACITY_TYPE, INSTANCE_TYPE, OS } from "../objects/labels.ts";
import { BoundedCache } from "../plumbing/cache.ts";
import type { Catalog, InstanceType } from "./catalog.ts";
import type { Provider } from "./labels.ts";
import { canonicalKey, isTypeLabel, labelOf } from "./labels.ts";
import { admits, setsOf } from "./requirements.ts";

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

const matched = new WeakMap<Catalog, BoundedCache<readonly InstanceType[]>>();

export function launchableTypes(catalog: Catalog, launch: Launch): readonly InstanceType[] {
  const cache = matched.get(catalog) ?? new BoundedCache(512);
  matched.set(catalog, cache);
  // Leaving out the keys that narrow nothing lets pools that differ only in them share an entry.
  const requirements = launch.requirements.filter((requirement) => {
    const key = canonicalKey(requirement.key);
    return key === OS || key === CAPACITY_TYPE || isTypeLabel(key, launch.provider);
  });
  const key = JSON.stringify([launch.provider, launch.family, requirements]);
  return cache.get(key, () => match(catalog, { ...launch, requirements }));
}

/** Karpenter launches nothing from a pool whose types have too few distinct values for a `minValues`. */
export function meetsMinValues(types: readonly InstanceType[], { provider, requirements }: Launch): boolean {
  return requirements.every(({ key: written, minValues }) => {
    const key = canonicalKey(written);
    if (!minValues || !isTypeLabel(key, provider)) return true;
    return new Set(types.flatMap((type) => labelOf(type, key, provider) ?? [])).size >= minValues;
  });
}
