import {
  ARCH,
  AUTO_MODE,
  CAPACITY_TYPE,
  HOSTNAME,
  INSTANCE_TYPE,
  KARPENTER_AWS,
  type Labels,
  NODE_CLASS,
  NODE_POOL,
  OS,
} from "../objects/labels.ts";
import type { InstanceType } from "./catalog.ts";

/** The API group of a pool's class, which is also the prefix of its instance labels. */
export type Provider = typeof KARPENTER_AWS | typeof AUTO_MODE;

/** Labels that a launched node gets from elsewhere than its type. */
export const LAUNCH_LABELS: readonly string[] = [
  OS,
  HOSTNAME,
  NODE_POOL,
  NODE_CLASS,
  CAPACITY_TYPE,
  "topology.kubernetes.io/zone",
  "topology.kubernetes.io/region",
  "topology.k8s.aws/zone-id",
  `${KARPENTER_AWS}/instance-tenancy`,
];

type Reader = (type: InstanceType) => string | number | boolean | undefined;

const CATEGORY_AND_GENERATION = /^([a-z]+)(?:-\d+tb)?(\d+)/;

const READERS: Readonly<Record<string, Reader>> = {
  "instance-category": ({ name }) => CATEGORY_AND_GENERATION.exec(name)?.[1],
  "instance-generation": ({ name }) => CATEGORY_AND_GENERATION.exec(name)?.[2],
  "instance-family": ({ name }) => name.split(".")[0],
  "instance-size": ({ name }) => name.split(".")[1],
  "instance-capability-flex": ({ name }) => name.includes("-flex."),
  "instance-hypervisor": ({ hypervisor }) => (hypervisor === "metal" ? "" : hypervisor),
  "instance-cpu": (type) => type.vcpus,
  "instance-cpu-manufacturer": (type) => type.cpuManufacturer,
  "instance-cpu-sustained-clock-speed-mhz": (type) => type.cpuMhz ?? (type.vcpus && 0),
  "instance-memory": (type) => type.memoryMiB,
  "instance-local-nvme": (type) => type.localNvmeGB,
  "instance-ebs-bandwidth": (type) => type.ebsMbps,
  "instance-network-bandwidth": (type) => type.networkMbps,
  "instance-encryption-in-transit-supported": (type) => type.encryptionInTransit,
  "nitro-sandbox": (type) => type.nitroEnclaves,
  "instance-gpu-name": (type) => type.gpuName,
  "instance-gpu-manufacturer": (type) => type.gpuManufacturer,
  "instance-gpu-count": (type) => type.gpuCount,
  "instance-gpu-memory": (type) => type.gpuMemoryMiB,
  "instance-accelerator-name": (type) => type.acceleratorName,
  "instance-accelerator-manufacturer": (type) => type.acceleratorManufacturer,
  "instance-accelerator-count": (type) => type.acceleratorCount,
};

function readersOf(provider: Provider): ReadonlyMap<string, Reader> {
  return new Map<string, Reader>([
    [INSTANCE_TYPE, (type) => type.name],
    [ARCH, (type) => type.arch],
    ...Object.entries(READERS).map(([name, read]): [string, Reader] => [`${provider}/${name}`, read]),
  ]);
}

const BY_PROVIDER = { [KARPENTER_AWS]: readersOf(KARPENTER_AWS), [AUTO_MODE]: readersOf(AUTO_MODE) };

const ALIASES = new Map([
  ["beta.kubernetes.io/arch", ARCH],
  ["beta.kubernetes.io/os", OS],
  ["beta.kubernetes.io/instance-type", INSTANCE_TYPE],
  ["failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"],
  ["failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"],
]);

export function canonicalKey(key: string): string {
  return ALIASES.get(key) ?? key;
}

export function typeLabelKeys(provider: Provider): Iterable<string> {
  return BY_PROVIDER[provider].keys();
}

export function isTypeLabel(key: string, provider: Provider): boolean {
  return BY_PROVIDER[provider].has(key);
}

export function labelOf(type: InstanceType, key: string, provider: Provider): string | undefined {
  return BY_PROVIDER[provider].get(key)?.(type)?.toString();
}

/** The labels that a node gets from its type. */
export function labelsOf(type: InstanceType, provider: Provider): Labels {
  const labels: Record<string, string> = {};
  for (const key of [...typeLabelKeys(provider), ...ALIASES.keys()]) {
    const value = labelOf(type, canonicalKey(key), provider);
    if (value !== undefined) labels[key] = value;
  }
  return labels;
}
