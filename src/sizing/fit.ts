import { addressCount, type Network, windowsAddresses } from "../ec2/addresses.ts";
import type { InstanceType } from "../ec2/catalog.ts";
import { advisedMaxPods, defaultMaxPods, expectedAllocatable, lightMaxPods } from "../ec2/kubelet.ts";
import type { Footprint } from "../ledger/resources.ts";
import type { Kubelet } from "../objects/karpenter.ts";
import type { Requests } from "../objects/requests.ts";

/** The pod that a node is to be filled with. */
export interface Workload extends Requests {
  readonly companions: number;
  readonly hasBranchEni: boolean;
}

export interface Host {
  readonly type: InstanceType;
  readonly network: Network;
  readonly isWindows: boolean;
  readonly reservesForMaxPods: boolean;
  readonly kubelet: Kubelet | undefined;
  /** Of its DaemonSets. */
  readonly daemons: Footprint;
}

/** `reservation` is the memory that a higher maxPods would reserve, and `advice` is AWS's 110 or 250. */
export type Bound = "addresses" | "branchEnis" | "cpu" | "memory" | "reservation" | "advice";

export interface Fit {
  /** For each bound that applies, how many of the pods it has room for. */
  readonly by: Readonly<Partial<Record<Bound, number>>>;
  readonly pods: number;
  /** `companions` if without those more pods would fit. */
  readonly limitedBy: Bound | "companions";
  /** For the pods, their companions and the daemons. */
  readonly maxPods: number;
  /** The node's own addresses that they take. */
  readonly addresses: number;
  /** The pod count that memory is then reserved for. */
  readonly reservedFor: number;
}

export function fitOf(workload: Workload, host: Host): Fit {
  const { cpu, memory, companions, hasBranchEni } = workload;
  const { type, network, isWindows, reservesForMaxPods, kubelet, daemons } = host;
  const others = daemons.addresses + network.hostNetworkPods;
  const [slotsEach, addressesEach] = [1 + companions, Number(!hasBranchEni) + companions];
  const reservedFor = (pods: number): number =>
    reservesForMaxPods ? others + pods * slotsEach : defaultMaxPods(type, 0);
  const left = (pods: number): Requests | undefined => expectedAllocatable(type, reservedFor(pods), kubelet);
  const [empty, withOne] = [left(0), left(1)];
  const addresses = isWindows ? windowsAddresses(type, network) : addressCount(type, network);
  // Each more pod also adds to what is reserved.
  const memoryEach = memory + (empty?.memory ?? 0) - (withOne?.memory ?? 0);
  const bounds: [Bound, number | false | undefined][] = [
    ["addresses", addressesEach > 0 && (addresses - daemons.addresses) / addressesEach],
    ["branchEnis", hasBranchEni && (type.branchEnis ?? 0)],
    ["cpu", cpu > 0 && empty && (empty.cpu - daemons.cpu) / cpu],
    ["memory", memory > 0 && empty && (empty.memory - daemons.memory) / memoryEach],
    ["reservation", reservesForMaxPods && (lightMaxPods(type) - others) / slotsEach],
    ["advice", (advisedMaxPods(type) - others) / slotsEach],
  ];
  const counts = bounds.flatMap(([bound, count]) =>
    typeof count === "number" && Number.isFinite(count) ? [[bound, Math.max(0, Math.floor(count))] as const] : [],
  );
  const [bound, pods] = counts.reduce((least, each) => (each[1] < least[1] ? each : least));
  const isCrowded = companions > 0 && bound !== "memory" && fitOf({ ...workload, companions: 0 }, host).pods > pods;
  return {
    by: Object.fromEntries(counts),
    pods,
    limitedBy: isCrowded ? "companions" : bound,
    maxPods: others + pods * slotsEach,
    addresses: daemons.addresses + pods * addressesEach,
    reservedFor: reservedFor(pods),
  };
}
