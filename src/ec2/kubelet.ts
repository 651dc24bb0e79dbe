import type { AmiFamily } from "../objects/karpenter.ts";
import type { InstanceType } from "./catalog.ts";
import { compileExpression } from "./expression.ts";
import type { UserData } from "./user-data.ts";

/** Everything that bears on the maxPods a kubelet gets. */
export interface Boot {
  readonly family: AmiFamily;
  /** From the kubelet block. A string is a CEL expression. */
  readonly maxPods: number | string | undefined;
  readonly podsPerCore: number | undefined;
  readonly userData: UserData;
  /** Karpenter's RESERVED_ENIS, and the class's EFA-only interfaces. */
  readonly reservedEnis: number;
  /** The kubelet block states the memory to reserve, so that no formula applies. */
  readonly setsReservedMemory?: boolean;
}

export type Setting =
  | { readonly source: "kubelet" | "userData"; readonly value: number | string }
  | { readonly source: "default"; readonly value?: undefined };

export const WINDOWS_DEFAULT = 110;

/** What Karpenter gives a Linux node. The 2 is fixed there, and stands for aws-node and kube-proxy. */
export function defaultMaxPods(type: InstanceType, reservedEnis: number): number {
  const usable = type.enis - reservedEnis;
  return usable > 0 ? usable * (type.ipv4PerEni - 1) + 2 : 0;
}

/** The value that userData asks for, whether or not the AMI family honours it. */
export function askedInUserData({ flag, expression, config, toml, script }: UserData): number | string | undefined {
  return flag ?? script ?? config ?? expression ?? toml;
}

/** Which of the places that can set maxPods wins. */
export function settingOf({ family, maxPods, userData }: Boot): Setting {
  if (family === "Custom") {
    const value = askedInUserData(userData);
    return value === undefined ? { source: "default" } : { source: "userData", value };
  }
  if (family === "AL2023" && userData.flag !== undefined) return { source: "userData", value: userData.flag };
  return maxPods === undefined ? { source: "default" } : { source: "kubelet", value: maxPods };
}

/** The maxPods that each type's kubelet gets, or the reason why an expression gives none. */
export function maxPodsBy(boot: Boot, { value }: Setting = settingOf(boot)): (type: InstanceType) => number | string {
  const { family, reservedEnis } = boot;
  const perCore = family === "Bottlerocket" || family === "Custom" ? 0 : (boot.podsPerCore ?? 0);
  const capped = (type: InstanceType, pods: number): number =>
    perCore > 0 && type.vcpus ? Math.min(pods, perCore * type.vcpus) : pods;
  const byDefault = (type: InstanceType): number =>
    capped(type, family === "Windows" ? WINDOWS_DEFAULT : defaultMaxPods(type, family === "Custom" ? 0 : reservedEnis));
  if (value === undefined) return byDefault;
  if (typeof value === "number") return (type) => capped(type, value);
  const compiled = compileExpression(value);
  if ("problem" in compiled) return () => compiled.problem;
  return (type) => {
    const result = compiled.formula(type, byDefault(type));
    return typeof result === "number" ? capped(type, result) : result;
  };
}
