import { z } from "zod";
import { InputError } from "../plumbing/errors.ts";

const count = z.int().min(0);
const positive = z.int().min(1);
const off = z.boolean().default(false);

const cni = z.discriminatedUnion("mode", [
  z.strictObject({
    mode: z.literal("vpc-cni"),
    prefixDelegation: off.describe("ENABLE_PREFIX_DELEGATION."),
    customNetworking: off.describe("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG."),
    excludePrimaryEni: z
      .boolean()
      .optional()
      .describe(
        "Whether the nodes' subnets are tagged kubernetes.io/role/cni=0. Without it, the EC2NodeClass is read.",
      ),
    podEni: off.describe("ENABLE_POD_ENI."),
    ipv6: off.describe("ENABLE_IPv6."),
    multiNic: z.boolean().optional().describe("ENABLE_MULTI_NIC."),
    maxEni: positive.optional().describe("MAX_ENI."),
  }),
  z.strictObject({
    mode: z.literal("cilium-eni"),
    prefixDelegation: off.describe("Whether Cilium assigns prefixes to ENIs."),
    firstInterfaceIndex: count.default(0).describe("Cilium's first-interface-index: ENIs below it carry no pods."),
    reservedAddresses: count.default(2).describe("Addresses that Cilium takes, for its router and its health check."),
  }),
  z.strictObject({
    mode: z.literal("overlay"),
    maskSize: z.int().min(8).max(30).default(24).describe("The prefix length of each node's IPv4 pod CIDR."),
    reservedAddresses: count.default(2).describe("Addresses of that CIDR that no pod gets."),
  }),
]);

const instanceType = z.strictObject({
  enis: positive.describe("ENIs on the default network card."),
  networkCards: positive.optional().describe("Network cards, each with that many ENIs."),
  ipv4PerEni: positive.describe("IPv4 addresses on each ENI, the primary one included."),
  hypervisor: z.enum(["nitro", "xen", "metal"]).optional().describe("Prefixes and IPv6 need nitro or metal."),
  branchEnis: count.optional().describe("Branch ENIs, if the type supports a trunk."),
  arch: z.enum(["amd64", "arm64"]).optional().describe("The processor's architecture."),
  vcpus: positive.optional().describe("Without it, the type counts only for pools that name it."),
  memoryMiB: positive.optional().describe("Memory, as EC2 states it."),
  cpuManufacturer: z.string().optional().describe("The value of instance-cpu-manufacturer."),
  localNvmeGB: positive.optional().describe("The total size of the local NVMe disks."),
  gpuName: z.string().optional().describe("The value of instance-gpu-name."),
  gpuManufacturer: z.string().optional().describe("The value of instance-gpu-manufacturer."),
  gpuCount: count.optional().describe("The value of instance-gpu-count."),
});

/** The config keys that describe instance types and the CNI. */
export const capacitySettings = {
  cni: cni.optional().describe("The cluster's CNI. Without it, the aws-node DaemonSet or cilium-config is read."),
  hostNetworkPods: count.optional().meta({
    default: 2,
    description:
      "Pods on every node that use the host network, and so need no address. Without it, DaemonSets are counted too.",
  }),
  reservedEnis: count.optional().meta({
    default: 0,
    description: "Karpenter's RESERVED_ENIS setting. Without it, Karpenter's Deployment is read.",
  }),
  nodePools: z
    .record(
      z.string(),
      z.strictObject({
        cni: cni.optional().describe("The CNI on this pool's nodes."),
        hostNetworkPods: count.optional().describe("Host-network pods on each of this pool's nodes."),
      }),
    )
    .default({})
    .describe("Settings of single NodePools, by name. They win over the cluster's."),
  instanceTypes: z
    .record(z.string().regex(/^[a-z0-9-]+\.[a-z0-9-]+$/, "not an instance type's name"), instanceType)
    .default({})
    .describe("Instance types to add to the built-in table, or to correct in it, by name."),
};

type Cni = z.output<typeof cni>;
type Capacity = Partial<Record<"hostNetworkPods" | "reservedEnis", number>>;

/** A flag has the name of its key, and applies to the modes that have that key. */
export type CniFlags = Capacity & { readonly cni?: Cni["mode"]; readonly podEni?: boolean };

/** The config, with a command's flags on top of its settings for the cluster. */
export function withCniFlags<C extends Capacity & { cni?: Cni }>(config: C, flags: CniFlags): C {
  const { hostNetworkPods = config.hostNetworkPods, reservedEnis = config.reservedEnis } = flags;
  const isKey = (key: string): boolean => cni.options.some(({ shape }) => key in shape);
  const given = Object.entries(flags).filter(([key, value]) => isKey(key) && value !== undefined);
  if (!flags.cni && given.length === 0) return { ...config, hostNetworkPods, reservedEnis };

  const mode = flags.cni ?? config.cni?.mode ?? "vpc-cni";
  const own = cni.options.find(({ shape }) => shape.mode.value === mode)?.shape ?? {};
  const stray = given.find(([key]) => !(key in own))?.[0].replace(/[A-Z]/g, "-$&");
  if (stray) throw new InputError(`--${stray.toLowerCase()} does not apply to --cni ${mode}`);
  const base = config.cni?.mode === mode ? config.cni : { mode };
  return { ...config, cni: cni.parse({ ...base, ...Object.fromEntries(given) }), hostNetworkPods, reservedEnis };
}
