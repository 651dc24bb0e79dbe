import { advice, type Finding } from "../../cluster/finding.ts";
import {
  addressesOfNode,
  awsNodeContainer,
  cniOfNode,
  type NodeAddresses,
  typeOfNode,
} from "../../cluster/pools/cni.ts";
import { hostNetworkPodsOn } from "../../cluster/pools/templates.ts";
import { failingNodes } from "../../cluster/shortages.ts";
import { addressArithmetic, addressCount, type Cni, isNitro, VPC_CNI_DEFAULTS } from "../../ec2/addresses.ts";
import { defaultMaxPods, settingOf } from "../../ec2/kubelet.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { COMPUTE_TYPE, ZONE } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { groupsBy } from "../../plumbing/groups.ts";
import { counted, quote, shellWord } from "../../plumbing/text.ts";
import { bothNumbers, isUsedUp } from "../../rules/node-addresses/rule.ts";
import { type Cause, heard, isConnected, launcherOf, nodesOf, once, podsOn, type Scene, someOf } from "../cause.ts";
import { placeOfMaxPods, templateOfNode } from "./max-pods.ts";

const WIDER_RANGE =
  "give each node a wider range (Cilium's ipam.operator.clusterPoolIPv4MaskSize, or the controller manager's --node-cidr-mask-size)";

function moreAddresses({ type, network: { cni } }: NodeAddresses): string {
  if (cni.mode === "overlay") return WIDER_RANGE;
  if (cni.mode === "auto-mode" || cni.prefixDelegation || !isNitro(type)) return "use a type with more addresses";
  return cni.mode === "cilium-eni"
    ? "turn on prefix delegation (Cilium's eni.awsEnablePrefixDelegation)"
    : "turn on prefix delegation (ENABLE_PREFIX_DELEGATION on aws-node)";
}

/** How to give a node as many addresses as slots, as the start of a sentence. */
function addressRemedy(node: Node, addresses: NodeAddresses, scene: Scene): string {
  const launcher = launcherOf(node, scene);
  return addresses.network.cni.mode === "auto-mode"
    ? `Auto Mode sets maxPods itself. Check the pod subnets of ${launcher}, or ${moreAddresses(addresses)}`
    : `${toLower(node, addresses, scene)}, or ${moreAddresses(addresses)}`;
}

/** A class that sets no maxPods has none to lower. */
function toLower(node: Node, { count, type }: NodeAddresses, scene: Scene): string {
  const limit = count + hostNetworkPodsOn(node, scene);
  const boot = templateOfNode(node, scene)?.boot;
  if (!boot || settingOf(boot).source !== "default") return `Lower maxPods to ${limit} in ${launcherOf(node, scene)}`;
  const reserved = [1, 2].find((enis) => enis > boot.reservedEnis && defaultMaxPods(type, enis) <= limit);
  if (defaultMaxPods(type, boot.reservedEnis) <= limit)
    return `The class sets no maxPods, and its default would fit, so check Karpenter's version and the image's bootstrap`;
  return `${reserved ? `Set Karpenter's RESERVED_ENIS to ${reserved}, or set` : "Set"} maxPods to ${limit} in ${placeOfMaxPods(node, scene)}`;
}

/** The VPC CNI, Auto Mode's and Cilium in ENI mode, and EC2's own errors where one of them passes those on. */
export const NO_VPC_ADDRESS =
  /failed to assign an IP address|no (more )?IPs (currently )?available(?! in pools)|no available IP|InsufficientFreeAddressesInSubnet|InsufficientCidrBlocks/i;

/** host-local, Cilium and Calico. */
const RANGE_FULL =
  /no IP addresses available in range|range is full|CIDR ranges are exhausted|IPAM allocated only 0|assigned 0 out of|no IPs available in pools/i;

export const connectedOn = once(
  (node: Node, scene: Scene) =>
    podsOn(node, scene).filter((pod) => pod.needsAddress && !pod.deleting && isConnected(pod, scene)).length,
);

function failsFor(pattern: RegExp, pod: Pod, scene: Scene): boolean {
  return pod.needsAddress && !pod.hasAddress && heard(pod, pattern, scene) !== undefined;
}

/** From 1.20, Cilium keeps ENIs' addresses in the pool that an overlay uses, and fails with the same words. */
function lacksVpcAddress(pod: Pod, node: Node, scene: Scene): boolean {
  if (failsFor(NO_VPC_ADDRESS, pod, scene)) return true;
  return failsFor(RANGE_FULL, pod, scene) && cniOfNode(node, scene).cni?.mode === "cilium-eni";
}

/** Whether the pod shows that its node has no address to give, whatever the ledger says. */
export function isDeniedAddress(pod: Pod, scene: Scene): boolean {
  return failsFor(NO_VPC_ADDRESS, pod, scene) || failsFor(RANGE_FULL, pod, scene);
}

/** The ways in which the node's CNI may be set up, the likeliest first. The pod's error shows which CNI it is. */
function layoutsOf(pod: Pod, node: Node, scene: Scene): NodeAddresses[] {
  const known = addressesOfNode(node, scene);
  const type = typeOfNode(node, scene);
  if (!type) return [];
  const laidOut = (cni: Cni): NodeAddresses => {
    const network = { efaOnlyEnis: 0, hostNetworkPods: 0, ...known?.network, cni };
    return { type, network, count: addressCount(type, network), source: "assumed" };
  };
  if (!known || known.source === "assumed") {
    if (!heard(pod, /cilium/i, scene)) return [laidOut(VPC_CNI_DEFAULTS)];
    // For its router, and by default for health checks, and perhaps for ingress.
    return [2, 3, 1].map((reservedAddresses) =>
      laidOut({ mode: "cilium-eni", prefixDelegation: false, firstInterfaceIndex: 0, reservedAddresses }),
    );
  }
  const { cni } = known.network;
  // Some releases keep an ENI for the trunk even on a type that can have none.
  const keepsEni = cni.mode === "vpc-cni" && cni.podEni && !type.branchEnis;
  return keepsEni ? [known, laidOut({ ...cni, maxEni: type.enis - 1 })] : [known];
}

/** The node's addresses, if its pods have taken them all. */
function usedUp(pod: Pod, node: Node, scene: Scene): NodeAddresses | undefined {
  return layoutsOf(pod, node, scene).find(({ count }) => count === connectedOn(node, scene));
}

function factsOf({ node, capacity }: Ledger, { type, count }: NodeAddresses): Finding["facts"] {
  return { node: node.name, instanceType: type.name, slots: capacity.slots, addresses: count };
}

export const overstatedAddresses: Cause = {
  code: "overstated-addresses",
  title: "Fewer addresses than slots",
  rule: "node-addresses",
  reason: "FewerAddressesThanSlots",
  ofNode(node, scene) {
    const ledger = scene.engine.ledgerOf(node);
    const { capacity, addresses } = ledger;
    if (!addresses) return undefined;
    const limit = addresses.count + hostNetworkPodsOn(node, scene);
    if (capacity.slots <= limit && (ledger.shortage || !isUsedUp(ledger))) return undefined;
    return {
      message: `The node has fewer addresses than slots. ${bothNumbers(ledger, addresses)}`,
      facts: factsOf(ledger, addresses),
      fixes: advice(
        `${addressRemedy(node, addresses, scene)}. Then replace the node: a kubelet reads maxPods only at its start.`,
      ),
    };
  },
};

export const noAddress: Cause = {
  code: "no-address",
  title: "No IP address left",
  rule: "node-addresses",
  reason: "NoAddress",
  ofBoundPod(pod, node, scene) {
    if (!pod.needsAddress || pod.hasAddress) return undefined;
    const ledger = scene.engine.ledgerOf(node);
    const needed = ledger.placed.addresses;
    const overdrawn = !pod.started && needed > (ledger.addresses?.count ?? Infinity) && ledger.addresses;
    // Where the ledger does not know the node's limit, the kubelet's message may bear a formula out.
    const addresses = overdrawn || (lacksVpcAddress(pod, node, scene) && usedUp(pod, node, scene));
    if (!addresses) return undefined;
    const { type, network, count } = addresses;
    const keepsEni = network.cni.mode === "vpc-cni" && network.cni.podEni && addresses.source === "assumed";
    const why = keepsEni ? "ENABLE_POD_ENI keeps one ENI for a trunk" : addressArithmetic(type, network);
    return {
      message: overdrawn
        ? `Node ${quote(node.name)} holds ${needed} pods that need an address. ${bothNumbers(ledger, addresses)}`
        : `Node ${quote(node.name)} has given out all ${count} addresses of this ${type.name} (${why}).`,
      facts: { ...factsOf(ledger, addresses), ...(overdrawn && { needed, anotherNodeHelps: true }) },
      fixes: advice(`${addressRemedy(node, addresses, scene)}. Then delete the pod.`),
    };
  },
};

/** Nothing in the cluster names a node's subnet, so its zone stands for that. */
const starvedByZone = once((scene: Scene): ReadonlyMap<string | undefined, readonly Node[]> => {
  const heardOn = (scene.evidence.hasEvents ? nodesOf(scene) : []).filter((node) => {
    const pod = podsOn(node, scene).find((each) => lacksVpcAddress(each, node, scene));
    return pod && !usedUp(pod, node, scene);
  });
  const recorded = failingNodes(scene).filter(({ shortage }) => shortage);
  return groupsBy([...new Set([...heardOn, ...recorded])], ({ labels }) => labels[ZONE]);
});

function subnetsSetIn(node: Node, addresses: NodeAddresses | undefined, scene: Scene): string {
  const { cni } = addresses?.network ?? {};
  if (cni?.mode === "vpc-cni" && cni.customNetworking) return "the zone's ENIConfig";
  if (cni?.mode === "cilium-eni") return "Cilium's eni.subnetTagsFilter";
  return launcherOf(node, scene).replace("the launch template of ", "");
}

export function subnetsCommand(zone: string | undefined): string {
  return `aws ec2 describe-subnets${zone ? ` --filters Name=availability-zone,Values=${shellWord(zone)}` : ""} --query 'Subnets[].[SubnetId,AvailableIpAddressCount]'`;
}

export const ENI_CONFIG = "k8s.amazonaws.com/eniConfig";

/** The ENIConfig that the VPC CNI looks for, if it uses custom networking and the node has never given out an address. */
function eniConfigOf(node: Node, scene: Scene): string | undefined {
  const { cni } = cniOfNode(node, scene);
  if (cni?.mode !== "vpc-cni" || !cni.customNetworking || connectedOn(node, scene) > 0) return undefined;
  const { ENI_CONFIG_LABEL_DEF: label, ENI_CONFIG_ANNOTATION_DEF: annotation } =
    awsNodeContainer(scene.view)?.env ?? {};
  return (
    node.labels["vpc.amazonaws.com/externalEniConfig"] ??
    node.annotations[annotation ?? ENI_CONFIG] ??
    node.labels[label ?? ENI_CONFIG] ??
    "default"
  );
}

export const eniConfigMissing: Cause = {
  code: "eni-config-missing",
  title: "The node has no ENIConfig",
  rule: "node-addresses",
  ofBoundPod(pod, node, scene) {
    const { eniConfigs } = scene.evidence;
    const name = lacksVpcAddress(pod, node, scene) ? eniConfigOf(node, scene) : undefined;
    if (name === undefined || eniConfigs.has(name) || eniConfigs.size === 0) return undefined;
    const zone = node.labels[ZONE];
    return {
      message: `Custom networking is on, and there is no ENIConfig ${quote(name)} for node ${quote(node.name)}, so it has no pod addresses at all. There are only: ${[...eniConfigs].slice(0, 6).map(quote).join(", ")}.`,
      facts: { node: node.name, zone, eniConfig: name },
      fixes: advice(
        zone !== undefined && eniConfigs.has(zone)
          ? `Set ENI_CONFIG_LABEL_DEF=${ZONE} on aws-node, so that it takes the one named after the node's zone.`
          : `Create an ENIConfig named ${quote(name)}, with a pod subnet${zone ? ` in ${zone}` : ""} and its security groups.`,
      ),
    };
  },
};

export const subnetExhausted: Cause = {
  code: "subnet-exhausted",
  title: "The subnet has no address to give",
  rule: "node-addresses",
  reason: "SubnetExhausted",
  ofBoundPod(pod, node, scene) {
    const { shortage, placed } = scene.engine.ledgerOf(node);
    const isShown =
      !!shortage && pod.needsAddress && !pod.hasAddress && !pod.started && placed.addresses > shortage.count;
    if (!isShown && !lacksVpcAddress(pod, node, scene)) return undefined;
    const zone = node.labels[ZONE];
    const [addresses, inUse] = [layoutsOf(pod, node, scene)[0], connectedOn(node, scene)];
    const { cni } = addresses?.network ?? {};
    const takesPrefixes =
      node.labels[COMPUTE_TYPE] === "auto" ||
      (!!cni && "prefixDelegation" in cni && cni.prefixDelegation && !!addresses && isNitro(addresses.type));
    const starved = starvedByZone(scene).get(zone) ?? [node];
    const held =
      addresses && addresses.count > inUse
        ? `although its ENIs have room (${inUse} of ${addresses.count} in use)`
        : `after ${inUse} in use`;
    const lacks = takesPrefixes ? "no whole /28 prefix left, even if it has free addresses" : "no address left";
    return {
      message:
        `Node ${quote(node.name)} gives the pod no IP address ${held}. That points to its subnet${zone ? ` in ${zone}` : ""} having ${lacks}. ` +
        `Pods fail so on ${counted(starved.length, "node")}${zone ? " of that zone" : ""}: ${someOf(starved)}.`,
      facts: {
        node: node.name,
        zone,
        inUse,
        addresses: addresses?.count,
        takesPrefixes,
        nodes: starved.map(({ name }) => name),
        ...(isShown && { anotherNodeHelps: true }),
      },
      fixes: [
        {
          text: `Add a subnet with room to ${subnetsSetIn(node, addresses, scene)}${takesPrefixes ? ", or reserve a range of it for prefixes" : ""}. To see what is left:`,
          command: subnetsCommand(zone),
        },
        ...advice(
          scene.evidence.eniConfigs.size === 0 &&
            eniConfigOf(node, scene) &&
            `A missing ENIConfig looks the same, so check that ${quote(eniConfigOf(node, scene) ?? "")} exists.`,
          "If the subnet has room, the log of the node's CNI agent says why EC2 refuses, such as for a missing IAM right.",
        ),
      ],
    };
  },
};

export const rangeExhausted: Cause = {
  code: "node-range-exhausted",
  title: "The node's range of the overlay is used up",
  rule: "node-addresses",
  ofBoundPod(pod, node, scene) {
    if (!failsFor(RANGE_FULL, pod, scene) || lacksVpcAddress(pod, node, scene)) return undefined;
    const range = heard(pod, /in range set: ([\d.-]+)/, scene)?.[1] ?? scene.evidence.ofNode(node).podRange;
    const mask = /^[\d.]+\/(\d+)$/.exec(range ?? "")?.[1];
    const size = mask === undefined ? undefined : 2 ** (32 - Number(mask));
    const inUse = connectedOn(node, scene);
    const which = range ? ` (${range}${size ? `, ${size} addresses` : ""})` : "";
    return {
      message: `The overlay's range for node ${quote(node.name)}${which} is used up. ${counted(inUse, "pod")} there hold an address, and the node advertises ${node.allocatable.pods ?? "no"} pods.`,
      facts: { node: node.name, range, addresses: size, inUse },
      fixes: advice(
        `Lower maxPods in ${launcherOf(node, scene)}, or ${WIDER_RANGE}. Then replace the node.`,
        "If the range is much larger than the number of pods, addresses have leaked, and a new node has them back.",
      ),
    };
  },
};
