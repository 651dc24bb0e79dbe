import { settlesOn } from "../../cluster/daemons.ts";
import type { Facts } from "../../cluster/facts.ts";
import { autoNetworkOfPool } from "../../cluster/pools/cni.ts";
import { classOf, futureNodes, launchOf } from "../../cluster/pools/pools.ts";
import { templateOf } from "../../cluster/pools/templates.ts";
import {
  addressCount,
  isNitro,
  podLimit,
  subnetAddresses,
  VPC_CNI_DEFAULTS,
  windowsAddresses,
} from "../../ec2/addresses.ts";
import type { InstanceType } from "../../ec2/catalog.ts";
import { compileExpression } from "../../ec2/expression.ts";
import { LIGHT_MAX_PODS, reservedMiB, reservesForMaxPods } from "../../ec2/kubelet.ts";
import type { Launch } from "../../ec2/requirements.ts";
import { type Footprint, totalOf } from "../../ledger/resources.ts";
import type { NodeClass, NodePool } from "../../objects/karpenter.ts";
import type { Taint } from "../../objects/labels.ts";
import { MIB, parseMillicores, parseUnits } from "../../objects/quantity.ts";
import { InputError } from "../../plumbing/errors.ts";
import { quote } from "../../plumbing/text.ts";
import { type Fit, fitOf, type Host, type Workload } from "../../sizing/fit.ts";

function daemonsOn(launch: Launch, taints: readonly Taint[], { view }: Facts): (type: InstanceType) => Footprint {
  const [all, nodeOfType] = [[...view.list("DaemonSet")], futureNodes(launch, taints)];
  return (type) => totalOf(all.filter((daemon) => settlesOn(daemon, nodeOfType(type))));
}

/** The nodes of a class, in a pool or in none. */
export function hostsOfClass(
  pool: NodePool | undefined,
  nodeClass: NodeClass,
  facts: Facts,
): (type: InstanceType) => Host {
  const { launch, boot, network, knownCni } = templateOf(pool, nodeClass, facts);
  const daemonsOf = daemonsOn(launch, pool?.taints ?? [], facts);
  const common = {
    // Windows runs its network agents as services, and not as pods.
    network: network ?? { cni: knownCni.cni ?? VPC_CNI_DEFAULTS, hostNetworkPods: 0, efaOnlyEnis: 0 },
    isWindows: boot.family === "Windows",
    reservesForMaxPods: reservesForMaxPods(boot),
    kubelet: pool?.kubelet ?? nodeClass.kubelet,
  };
  return (type) => ({ ...common, type, daemons: daemonsOf(type) });
}

export function hostsOfPool(pool: NodePool, facts: Facts): (type: InstanceType) => Host {
  const nodeClass = classOf(pool, facts);
  if (nodeClass) return hostsOfClass(pool, nodeClass, facts);
  const daemonsOf = daemonsOn(launchOf(pool, undefined), pool.taints, facts);
  const common = { isWindows: false, reservesForMaxPods: false, kubelet: undefined };
  return (type) => ({ ...common, type, network: autoNetworkOfPool(pool, type, facts.view), daemons: daemonsOf(type) });
}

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

const ADVICE = "vcpus > 30 ? 250 : 110";

/** The address ceiling in Karpenter's variables. Where the types lose different numbers of ENIs, all lose the most. */
function ceilingOf(hosts: readonly Host[], { network, type }: Host): string | undefined {
  const { cni, hostNetworkPods, efaOnlyEnis } = network;
  if (cni.mode === "auto-mode" || !Number.isFinite(addressCount(type, network))) return undefined;
  if (cni.mode === "overlay") return String(podLimit(type, network));
  const isVpc = cni.mode === "vpc-cni";
  const trunk = isVpc && cni.podEni && hosts.some((host) => host.type.branchEnis);
  const first = isVpc ? Number(cni.customNetworking || cni.excludePrimaryEni === true) : cni.firstInterfaceIndex;
  const lost = efaOnlyEnis + first + Number(trunk);
  const all = isVpc && cni.maxEni ? `min(default_enis, ${cni.maxEni})` : "default_enis";
  const old = [...new Set(hosts.flatMap((host) => (isNitro(host.type) ? [] : (host.type.name.split(".")[0] ?? ""))))];
  const sixteen = old.length > 0 ? `(instance_type.matches("^(${old.join("|")})[.]") ? 1 : 16)` : "16";
  const more = hostNetworkPods - (isVpc ? 0 : cni.reservedAddresses);
  const factors = [
    lost > 0 ? `(${all} - ${lost})` : all,
    "(ips_per_eni - 1)",
    ...(cni.prefixDelegation ? [sixteen] : []),
  ];
  return `${factors.join(" * ")}${more === 0 ? "" : ` ${more > 0 ? "+" : "-"} ${Math.abs(more)}`}`;
}

/** A maxPods that gives each type its own value. Undefined unless it is seen to suit every one. */
export function expressionFor(hosts: readonly Host[]): string | undefined {
  const [first] = hosts;
  if (!first || first.isWindows) return undefined;
  const terms = [ceilingOf(hosts, first), first.reservesForMaxPods && LIGHT_MAX_PODS];
  const expression = terms.reduceRight<string>((rest, term) => (term ? `min(${term}, ${rest})` : rest), ADVICE);
  const compiled = compileExpression(expression);
  const suits = ({ type, network }: Host): boolean => {
    const value = "formula" in compiled && compiled.formula(type, 0);
    return typeof value === "number" && value > 0 && value <= podLimit(type, network);
  };
  return hosts.every(suits) ? expression : undefined;
}
