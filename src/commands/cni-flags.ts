import { type Command, InvalidArgumentError, Option } from "commander";

export function wholeNumber(least: number, most: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) >= least && Number(value) <= most) return Number(value);
    throw new InvalidArgumentError(`Not a whole number from ${least} to ${most}.`);
  };
}

export function addCniOptions(command: Command): Command {
  return command
    .optionsGroup("CNI (in place of the config file's, or of aws-node's settings):")
    .addOption(new Option("--cni <mode>", "the CNI").choices(["vpc-cni", "cilium-eni", "overlay"]))
    .option("--prefix-delegation", "prefixes are assigned to ENIs")
    .option("--custom-networking", "vpc-cni: the first ENI carries no pods")
    .option("--exclude-primary-eni", "vpc-cni: the nodes' subnets are tagged kubernetes.io/role/cni=0")
    .option("--pod-eni", "vpc-cni: security groups for pods, whose trunk takes an ENI")
    .option("--ipv6", "vpc-cni: an IPv6 cluster")
    .option("--multi-nic", "vpc-cni: every network card gives addresses")
    .option("--max-eni <count>", "vpc-cni: MAX_ENI", wholeNumber(1, 1000))
    .option("--first-interface-index <index>", "cilium-eni: ENIs below it carry no pods", wholeNumber(0, 1000))
    .option("--mask-size <bits>", "overlay: the prefix length of a node's pod CIDR", wholeNumber(8, 30))
    .option("--host-network-pods <count>", "pods on each node that need no address (default: 2)", wholeNumber(0, 1000))
    .option("--reserved-enis <count>", "Karpenter's RESERVED_ENIS (default: 0)", wholeNumber(0, 1000))
    .optionsGroup("Options:");
}
