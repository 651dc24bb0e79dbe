import type { InstanceType } from "./catalog.ts";
import { type Boot, defaultMaxPods } from "./kubelet.ts";

const [BASE_MIB, MIB_PER_POD] = [255, 11];

/** Above this share of a type's memory, a reservation is large. */
const LARGE = 1 / 4;

/** As a CEL expression, what `lightMaxPods` computes. */
export const LIGHT_MAX_PODS = `max(default_enis * (ips_per_eni - 1) + 2, (memory_mib / ${1 / LARGE} - ${BASE_MIB}) / ${MIB_PER_POD})`;

export function reservedMiB(pods: number): number {
  return BASE_MIB + MIB_PER_POD * pods;
}

/** Bottlerocket and Windows reserve memory for maxPods. The others do so for the ENIs' default count, whatever maxPods is. */
export function reservesForMaxPods({ family, userData, setsReservedMemory }: Boot): boolean {
  const isBottlerocket = family === "Bottlerocket" || (family === "Custom" && userData.toml !== undefined);
  return !setsReservedMemory && (isBottlerocket || family === "Windows");
}

/** The highest maxPods whose reservation is not large, or is no larger than the default's. */
export function lightMaxPods(type: InstanceType): number {
  const byShare = Math.floor(((type.memoryMiB ?? Infinity) * LARGE - BASE_MIB) / MIB_PER_POD);
  return Math.max(byShare, defaultMaxPods(type, 0));
}
