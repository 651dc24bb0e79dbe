import { subnetAddresses, windowsAddresses } from "../../ec2/addresses.ts";
import { reservedMiB } from "../../ec2/kubelet.ts";
import { MIB, parseMillicores, parseUnits } from "../../objects/quantity.ts";
import { InputError } from "../../plumbing/errors.ts";
import { quote } from "../../plumbing/text.ts";
import { type Fit, fitOf, type Host, type Workload } from "../../sizing/fit.ts";

export interface WorkloadFlags {
  readonly cpu?: string;
  readonly memory?: string;
  readonly companions?: number;
  readonly branchEni?: boolean;
}

/** How a type would be filled with the user's pods. */
export interface Plan {
  readonly fits: number;
  readonly limitedBy: Fit["limitedBy"];
  readonly fitsBy: Fit["by"];
  /** Null if no pod fits. */
  readonly recommendedMaxPods: number | null;
  /** These two are at the recommended value. */
  readonly reservedMemoryMiB: number;
  readonly subnetAddresses: number | null;
  readonly branchEnis: number;
  readonly windowsAddresses: number;
}

export function workloadOf({ cpu, memory, companions = 0, branchEni = false }: WorkloadFlags): Workload {
  const read = (flag: string, written: string | undefined, parse: typeof parseUnits, example: string): number => {
    const value = written === undefined ? 0 : parse(written);
    if (value !== undefined && value >= 0) return value;
    throw new InputError(`${flag} ${quote(written ?? "")} is not a quantity such as ${example}`);
  };
  const bytes = read("--memory", memory, parseUnits, "512Mi");
  if (bytes > 0 && bytes < MIB)
    throw new InputError(`--memory ${quote(memory ?? "")} is under 1Mi. Write it as 512Mi.`);
  return { cpu: read("--cpu", cpu, parseMillicores, "250m"), memory: bytes, companions, hasBranchEni: branchEni };
}

export function planOf(workload: Workload, host: Host): Plan {
  const { type, network, isWindows, kubelet } = host;
  const { pods, limitedBy, by, maxPods, addresses, reservedFor } = fitOf(workload, host);
  const stated = parseUnits(kubelet?.kubeReserved.memory ?? "");
  const ofNode = isWindows ? 1 + addresses : subnetAddresses(type, network, addresses);
  return {
    fits: pods,
    limitedBy,
    fitsBy: by,
    recommendedMaxPods: pods > 0 ? maxPods : null,
    reservedMemoryMiB: stated === undefined ? reservedMiB(reservedFor) : Math.round(stated / MIB),
    subnetAddresses: ofNode === undefined ? null : ofNode + (workload.hasBranchEni ? pods : 0),
    branchEnis: type.branchEnis ?? 0,
    windowsAddresses: windowsAddresses(type, network),
  };
}
