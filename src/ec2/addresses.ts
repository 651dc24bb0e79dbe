import { counted } from "../plumbing/text.ts";
import type { InstanceType } from "./catalog.ts";

export interface VpcCni {
  readonly mode: "vpc-cni";
  readonly prefixDelegation: boolean;
  readonly customNetworking: boolean;
  readonly podEni: boolean;
  readonly ipv6: boolean;
  readonly maxEni?: number;
  /** Every network card gives addresses, and not only the default one. */
  readonly multiNic?: boolean;
  /** The node's own subnet is closed to pods. Undefined leaves it to what the class shows. */
  readonly excludePrimaryEni?: boolean;
}

interface CiliumEni {
  readonly mode: "cilium-eni";
  readonly prefixDelegation: boolean;
  readonly firstInterfaceIndex: number;
  readonly reservedAddresses: number;
}

interface Overlay {
  readonly mode: "overlay";
  readonly maskSize: number;
  readonly reservedAddresses: number;
}

export interface AutoMode {
  readonly mode: "auto-mode";
  /** Pods have subnets of their own, which the primary ENI is not in. */
  readonly podSubnets?: boolean;
  /** What a node has shown. It outranks the formula, which is only inferred. */
  readonly shown?: { readonly pods: number; readonly by: "advertised" | "already running" };
}

export type Cni = VpcCni | CiliumEni | Overlay | AutoMode;

export const VPC_CNI_DEFAULTS: VpcCni = {
  mode: "vpc-cni",
  prefixDelegation: false,
  customNetworking: false,
  podEni: false,
  ipv6: false,
};

export interface Network {
  readonly cni: Cni;
  /** Pods on every node that need no address. */
  readonly hostNetworkPods: number;
  /** EFA-only interfaces on the default card: each takes an ENI and carries no address. */
  readonly efaOnlyEnis: number;
}

/** A delegated prefix is a /28. */
const PREFIX = 16;
const AUTO_MODE_CAP = 110;

export function isNitro({ hypervisor }: InstanceType): boolean {
  return hypervisor === "nitro" || hypervisor === "metal";
}

function hasTrunk(type: InstanceType, cni: Cni): boolean {
  return cni.mode === "vpc-cni" && cni.podEni && Boolean(type.branchEnis);
}

function enisOnOtherCards({ enis, networkCards = 1 }: InstanceType, { multiNic, maxEni = enis }: VpcCni): number {
  return multiNic ? (networkCards - 1) * Math.min(enis, maxEni) : 0;
}

function podEnis(type: InstanceType, cni: VpcCni | CiliumEni, efaOnlyEnis: number): number {
  const enis = type.enis - efaOnlyEnis;
  if (cni.mode === "cilium-eni") return Math.max(enis - cni.firstInterfaceIndex, 0);
  const skipsPrimary = cni.customNetworking || cni.excludePrimaryEni === true;
  const onDefault = Math.min(enis, cni.maxEni ?? enis) - Number(skipsPrimary) - Number(hasTrunk(type, cni));
  return Math.max(onDefault, 0) + enisOnOtherCards(type, cni);
}

function perEni(type: InstanceType, cni: VpcCni | CiliumEni): number {
  return (type.ipv4PerEni - 1) * (cni.prefixDelegation && isNitro(type) ? PREFIX : 1);
}

/** The addresses that a node can give to pods. Infinity with IPv6. */
export function addressCount(type: InstanceType, { cni, efaOnlyEnis }: Network): number {
  switch (cni.mode) {
    case "vpc-cni":
      if (cni.ipv6) return isNitro(type) ? Infinity : 0;
      return podEnis(type, cni, efaOnlyEnis) * perEni(type, cni);
    case "cilium-eni":
      return Math.max(podEnis(type, cni, efaOnlyEnis) * perEni(type, cni) - cni.reservedAddresses, 0);
    case "overlay":
      return Math.max(2 ** (32 - cni.maskSize) - cni.reservedAddresses, 0);
    case "auto-mode":
      return cni.shown?.pods ?? Math.min(AUTO_MODE_CAP, (type.enis - (cni.podSubnets ? 1 : 0)) * (type.ipv4PerEni - 1));
  }
}

/** Windows uses only its first ENI. Its prefixes are a setting of their own, for which the CNI's stands here. */
export function windowsAddresses(type: InstanceType, { cni }: Network): number {
  return perEni(type, { ...VPC_CNI_DEFAULTS, prefixDelegation: "prefixDelegation" in cni && cni.prefixDelegation });
}

/** The IPv4 addresses that a node takes from its subnets when `pods` have one, with one ENI or prefix kept warm. */
export function subnetAddresses(type: InstanceType, { cni, efaOnlyEnis }: Network, pods: number): number | undefined {
  if (cni.mode === "auto-mode") return undefined;
  if (cni.mode === "overlay" || (cni.mode === "vpc-cni" && cni.ipv6)) return 1;
  const [most, slots] = [podEnis(type, cni, efaOnlyEnis), type.ipv4PerEni - 1];
  const skipsPrimary =
    cni.mode === "vpc-cni" ? cni.customNetworking || cni.excludePrimaryEni : cni.firstInterfaceIndex > 0;
  const besides = Number(Boolean(skipsPrimary)) + Number(hasTrunk(type, cni));
  if (perEni(type, cni) === slots) return Math.min(most, Math.ceil(pods / slots) + 1) * type.ipv4PerEni + besides;
  const prefixes = Math.min(most * slots, Math.ceil(pods / PREFIX) + 1);
  return prefixes * PREFIX + Math.ceil(prefixes / slots) + besides;
}

/** Auto Mode's figure is the node's whole pod count already. */
function allowance({ cni, hostNetworkPods }: Network): number {
  return cni.mode === "auto-mode" ? 0 : hostNetworkPods;
}

/** The highest maxPods at which every pod still gets an address. */
export function podLimit(type: InstanceType, network: Network): number {
  return addressCount(type, network) + allowance(network);
}

/** How far past its limit a node with a trunk may be set on purpose: its branch ENIs, or what the trunk displaced. */
export function branchAllowance(type: InstanceType, { cni }: Network): number {
  return cni.mode === "vpc-cni" && hasTrunk(type, cni) ? Math.max(type.branchEnis ?? 0, perEni(type, cni)) : 0;
}

function eniArithmetic(type: InstanceType, cni: VpcCni | CiliumEni, efaOnlyEnis: number): string {
  const vpc = cni.mode === "vpc-cni" ? cni : undefined;
  const capped = vpc?.maxEni !== undefined && vpc.maxEni < type.enis - efaOnlyEnis;
  const terms = [
    capped ? `MAX_ENI ${vpc.maxEni}` : counted(type.enis, "ENI"),
    !capped && efaOnlyEnis > 0 && `${efaOnlyEnis} EFA-only`,
    vpc?.customNetworking ? "1 for custom networking" : vpc?.excludePrimaryEni && "1 primary left out",
    hasTrunk(type, cni) && "1 trunk",
    cni.mode === "cilium-eni" && cni.firstInterfaceIndex > 0 && `${cni.firstInterfaceIndex} skipped`,
  ].filter(Boolean);
  const others = vpc ? enisOnOtherCards(type, vpc) : 0;
  const sum = terms.join(" - ") + (others > 0 ? ` + ${others} on other network cards` : "");
  const enis = sum === terms[0] ? sum : `(${sum})`;
  const slots = type.ipv4PerEni - 1;
  if (cni.prefixDelegation && isNitro(type)) return `${enis} x ${slots} prefixes x ${PREFIX} addresses`;
  return `${enis} x ${counted(slots, "address")}${cni.prefixDelegation ? " (no prefixes without Nitro)" : ""}`;
}

function autoModeArithmetic(type: InstanceType, { podSubnets, shown }: AutoMode): string {
  if (shown) return `${counted(shown.pods, "pod")} ${shown.by} on a node`;
  const enis = podSubnets ? `(${counted(type.enis, "ENI")} - 1 for pod subnets)` : counted(type.enis, "ENI");
  return `${enis} x ${counted(type.ipv4PerEni - 1, "address")}, at most ${AUTO_MODE_CAP}`;
}

/** How `addressCount` comes about, such as "2 ENIs x 3 addresses". */
export function addressArithmetic(type: InstanceType, { cni, efaOnlyEnis }: Network): string {
  switch (cni.mode) {
    case "vpc-cni":
      if (cni.ipv6) return isNitro(type) ? "unlimited IPv6 addresses" : "no IPv6 addresses without Nitro";
      return eniArithmetic(type, cni, efaOnlyEnis);
    case "cilium-eni":
      return `${eniArithmetic(type, cni, efaOnlyEnis)} - ${cni.reservedAddresses} for Cilium`;
    case "overlay":
      return `${2 ** (32 - cni.maskSize)} addresses in a /${cni.maskSize} - ${cni.reservedAddresses} reserved`;
    case "auto-mode":
      return autoModeArithmetic(type, cni);
  }
}

/** How `podLimit` comes about. */
export function limitArithmetic(type: InstanceType, network: Network): string {
  const extra = allowance(network);
  return addressArithmetic(type, network) + (extra > 0 ? ` + ${counted(extra, "host-network pod")}` : "");
}
