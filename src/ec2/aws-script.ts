import { podLimit, VPC_CNI_DEFAULTS } from "./addresses.ts";
import type { InstanceType } from "./catalog.ts";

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
