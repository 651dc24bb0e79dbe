import { type Command, InvalidArgumentError, Option } from "commander";
import type { Config } from "../config/schema.ts";
import { InputError } from "../plumbing/errors.ts";

type Cni = NonNullable<Config["cni"]>;

export interface CniFlags {
  readonly cni?: Cni["mode"];
  readonly prefixDelegation?: boolean;
  readonly customNetworking?: boolean;
  readonly excludePrimaryEni?: boolean;
  readonly podEni?: boolean;
  readonly ipv6?: boolean;
  readonly maxEni?: number;
  readonly firstInterfaceIndex?: number;
  readonly maskSize?: number;
  readonly hostNetworkPods?: number;
  readonly reservedEnis?: number;
}

export function wholeNumber(least: number, most: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) >= least && Number(value) <= most) return Number(value);
    throw new InvalidArgumentError(`Not a whole number from ${least} to ${most}.`);
  };
}

/** Each mode with its defaults. A flag applies to the modes that have its key. */
const MODES: { readonly [M in Cni["mode"]]: Extract<Cni, { mode: M }> } = {
  "vpc-cni": {
    mode: "vpc-cni",
    prefixDelegation: false,
    customNetworking: false,
    excludePrimaryEni: undefined,
    podEni: false,
    ipv6: false,
    maxEni: undefined,
  },
  "cilium-eni": { mode: "cilium-eni", prefixDelegation: false, firstInterfaceIndex: 0, reservedAddresses: 2 },
  overlay: { mode: "overlay", maskSize: 24, reservedAddresses: 2 },
};

const SETTINGS = [
  "prefixDelegation",
  "customNetworking",
  "excludePrimaryEni",
  "podEni",
  "ipv6",
  "maxEni",
  "firstInterfaceIndex",
  "maskSize",
] as const;

export function addCniOptions(command: Command): Command {
  return command
    .optionsGroup("CNI (in place of the config file's, or of aws-node's settings):")
    .addOption(new Option("--cni <mode>", "the CNI").choices(Object.keys(MODES)))
    .option("--prefix-delegation", "prefixes are assigned to ENIs")
    .option("--custom-networking", "vpc-cni: the first ENI carries no pods")
    .option("--exclude-primary-eni", "vpc-cni: the nodes' subnets are tagged kubernetes.io/role/cni=0")
    .option("--pod-eni", "vpc-cni: security groups for pods, whose trunk takes an ENI")
    .option("--ipv6", "vpc-cni: an IPv6 cluster")
    .option("--max-eni <count>", "vpc-cni: MAX_ENI", wholeNumber(1, 1000))
    .option("--first-interface-index <index>", "cilium-eni: ENIs below it carry no pods", wholeNumber(0, 1000))
    .option("--mask-size <bits>", "overlay: the prefix length of a node's pod CIDR", wholeNumber(8, 30))
    .option("--host-network-pods <count>", "pods on each node that need no address (default: 2)", wholeNumber(0, 1000))
    .option("--reserved-enis <count>", "Karpenter's RESERVED_ENIS (default: 0)", wholeNumber(0, 1000))
    .optionsGroup("Options:");
}

/** The config, with the flags on top of its settings for the cluster. */
export function withCniFlags(config: Config, flags: CniFlags): Config {
  const { hostNetworkPods = config.hostNetworkPods, reservedEnis = config.reservedEnis } = flags;
  const given = SETTINGS.filter((key) => flags[key] !== undefined);
  if (!flags.cni && given.length === 0) return { ...config, hostNetworkPods, reservedEnis };

  const mode = flags.cni ?? config.cni?.mode ?? "vpc-cni";
  const stray = given.find((key) => !(key in MODES[mode]));
  if (stray)
    throw new InputError(
      `--${stray.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)} does not apply to --cni ${mode}`,
    );
  const base = config.cni?.mode === mode ? config.cni : MODES[mode];
  const cni: Cni = { ...base, ...Object.fromEntries(given.map((key) => [key, flags[key]])) };
  return { ...config, cni, hostNetworkPods, reservedEnis };
}
