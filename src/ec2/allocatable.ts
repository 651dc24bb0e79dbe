import type { Labels } from "../objects/placement.ts";
import { MIB, parseMillicores, parseUnits } from "../objects/quantity.ts";
import type { Requests } from "../objects/requests.ts";
import type { InstanceType } from "./catalog.ts";
import { reservedMiB } from "./reserved-memory.ts";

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
  const { kubeReserved = {}, systemReserved = {} } = reserved ?? ({} as Partial<Reserved>);
  const usable = Math.floor((memoryMiB - (arch === "arm64" ? 64 : 0)) * (1 - VM_OVERHEAD)) * MIB;
  const cpu =
    (parseMillicores(kubeReserved.cpu ?? "") ?? reservedMillicores(vcpus)) +
    (parseMillicores(systemReserved.cpu ?? "") ?? 0);
  const memory =
    (parseUnits(kubeReserved.memory ?? "") ?? reservedMiB(pods) * MIB) + (parseUnits(systemReserved.memory ?? "") ?? 0);
  return { cpu: vcpus * 1000 - cpu, memory: usable - memory - EVICTION_THRESHOLD };
}
