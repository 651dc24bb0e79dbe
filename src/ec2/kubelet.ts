import type { AmiFamily } from "../objects/karpenter.ts";
import type { Labels } from "../objects/labels.ts";
import { MIB, parseMillicores, parseUnits } from "../objects/quantity.ts";
import type { Requests } from "../objects/requests.ts";
import { podLimit, VPC_CNI_DEFAULTS } from "./addresses.ts";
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

/** Why nodeadm drops userData's expression on a type, and takes the default. Undefined if it does not, or may not. */
export function faultInNodeadm({ source, value }: Setting, type: InstanceType): string | undefined {
  if (source !== "userData" || typeof value !== "string") return undefined;
  const compiled = compileExpression(value, "nodeadm");
  if ("problem" in compiled) return compiled.isPastUs ? undefined : compiled.problem;
  const result = compiled.formula(type, defaultMaxPods(type, 0));
  return typeof result === "string" ? result : result === 0 ? "it gives 0" : undefined;
}

/** The maxPods that each type's kubelet gets, or the reason why an expression gives none. */
export function maxPodsBy(boot: Boot, setting: Setting = settingOf(boot)): (type: InstanceType) => number | string {
  const { family, reservedEnis } = boot;
  const { source, value } = setting;
  const perCore = family === "Bottlerocket" || family === "Custom" ? 0 : (boot.podsPerCore ?? 0);
  const capped = (type: InstanceType, pods: number): number =>
    perCore > 0 && type.vcpus ? Math.min(pods, perCore * type.vcpus) : pods;
  const byDefault = (type: InstanceType): number =>
    capped(type, family === "Windows" ? WINDOWS_DEFAULT : defaultMaxPods(type, family === "Custom" ? 0 : reservedEnis));
  if (value === undefined) return byDefault;
  if (typeof value === "number") return (type) => capped(type, value);
  const compiled = compileExpression(value, source === "userData" ? "nodeadm" : "karpenter");
  return (type) => {
    if (faultInNodeadm(setting, type)) return byDefault(type);
    if ("problem" in compiled) return compiled.problem;
    const result = compiled.formula(type, byDefault(type));
    return typeof result === "number" ? capped(type, result) : result;
  };
}

const [BASE_MIB, MIB_PER_POD] = [255, 11];

/** Above this share of a type's memory, a reservation is large. */
const LARGE = 1 / 4;

/** As a CEL expression, what `lightMaxPods` computes. */
export const LIGHT_MAX_PODS = `max(default_enis * (ips_per_eni - 1) + 2, (memory_mib / ${1 / LARGE} - ${BASE_MIB}) / ${MIB_PER_POD})`;

export function reservedMiB(pods: number): number {
  return BASE_MIB + MIB_PER_POD * pods;
}

/** Bottlerocket, Windows and nodeadm's expression reserve memory for maxPods. All else does so for the ENIs' default count. */
export function reservesForMaxPods({ family, userData, setsReservedMemory }: Boot): boolean {
  if (family !== "Custom") return !setsReservedMemory && (family === "Bottlerocket" || family === "Windows");
  const follows = userData.toml !== undefined || typeof askedInUserData(userData) === "string";
  return follows && !setsReservedMemory && !userData.setsReservedMemory;
}

/** The highest maxPods whose reservation is not large, or is no larger than the default's. */
export function lightMaxPods(type: InstanceType): number {
  const byShare = Math.floor(((type.memoryMiB ?? Infinity) * LARGE - BASE_MIB) / MIB_PER_POD);
  return Math.max(byShare, defaultMaxPods(type, 0));
}

/** Karpenter's default VM_MEMORY_OVERHEAD_PERCENT. */
const VM_OVERHEAD = 0.075;

export const EVICTION_THRESHOLD = 100 * MIB;

/** EKS reserves 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest. */
function reservedMillicores(vcpus: number): number {
  const cores = (from: number, to: number): number => Math.max(0, Math.min(vcpus, to) - from);
  return 60 * cores(0, 1) + 10 * cores(1, 2) + 5 * cores(2, 4) + Math.floor(2.5 * cores(4, vcpus));
}

export interface Reserved {
  readonly kubeReserved: Labels;
  readonly systemReserved: Labels;
}

/**
 * The CPU and memory that Karpenter expects a new node to offer pods. `pods` is the count that the kubelet's memory is
 * reserved for. Undefined for a type whose size is unknown.
 */
export function expectedAllocatable(type: InstanceType, pods: number, reserved?: Reserved): Requests | undefined {
  const { vcpus, memoryMiB, arch } = type;
  if (vcpus === undefined || memoryMiB === undefined) return undefined;
  const { kubeReserved = {}, systemReserved = {} }: Partial<Reserved> = reserved ?? {};
  const usable = Math.floor((memoryMiB - (arch === "arm64" ? 64 : 0)) * (1 - VM_OVERHEAD)) * MIB;
  const cpu =
    (parseMillicores(kubeReserved.cpu ?? "") ?? reservedMillicores(vcpus)) +
    (parseMillicores(systemReserved.cpu ?? "") ?? 0);
  const memory =
    (parseUnits(kubeReserved.memory ?? "") ?? reservedMiB(pods) * MIB) + (parseUnits(systemReserved.memory ?? "") ?? 0);
  return { cpu: vcpus * 1000 - cpu, memory: usable - memory - EVICTION_THRESHOLD };
}

export interface ScriptSettings {
  readonly cniVersion: readonly [major: number, minor: number];
  readonly customNetworking: boolean;
  readonly prefixDelegation: boolean;
  readonly maxEni: number | undefined;
}

/** AWS advises at most 110 pods, or 250 above 30 vCPUs. It is advice, and no limit. */
export function advisedMaxPods({ vcpus = 0 }: InstanceType): number {
  return vcpus > 30 ? 250 : 110;
}

/** The most pods by AWS's max-pods-calculator.sh, which unlike the CNI gives bare metal no prefixes. */
export function scriptLimit(type: InstanceType, { cniVersion: [major, minor], ...settings }: ScriptSettings): number {
  const hasPrefixes = type.hypervisor === "nitro" && (major > 1 || (major === 1 && minor >= 9));
  const cni = { ...VPC_CNI_DEFAULTS, ...settings, prefixDelegation: settings.prefixDelegation && hasPrefixes };
  return podLimit(type, { cni, hostNetworkPods: 2, efaOnlyEnis: 0 });
}
