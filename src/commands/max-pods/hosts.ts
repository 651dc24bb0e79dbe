import { settlesOn } from "../../cluster/daemons.ts";
import type { Facts } from "../../cluster/facts.ts";
import { autoNetworkOfPool } from "../../cluster/pools/cni.ts";
import { classOf, futureNodes, launchOf } from "../../cluster/pools/pools.ts";
import { templateOf } from "../../cluster/pools/templates.ts";
import { VPC_CNI_DEFAULTS } from "../../ec2/addresses.ts";
import type { InstanceType } from "../../ec2/catalog.ts";
import { reservesForMaxPods } from "../../ec2/kubelet.ts";
import type { Launch } from "../../ec2/requirements.ts";
import { type Footprint, totalOf } from "../../ledger/resources.ts";
import type { NodeClass, NodePool } from "../../objects/karpenter.ts";
import type { Taint } from "../../objects/labels.ts";
import type { Host } from "../../sizing/fit.ts";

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
