import { advice } from "../../cluster/finding.ts";
import { addressesOfNode, typeOfNode } from "../../cluster/pools/cni.ts";
import { classOf } from "../../cluster/pools/pools.ts";
import { hostNetworkPodsOn, type NodeTemplate, templateOf } from "../../cluster/pools/templates.ts";
import {
  advisedMaxPods,
  askedInUserData,
  defaultMaxPods,
  lightMaxPods,
  maxPodsBy,
  reservedMiB,
} from "../../ec2/kubelet.ts";
import { NODE_POOL } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { MIB } from "../../objects/quantity.ts";
import { quote } from "../../plumbing/text.ts";
import type { Explanation } from "../../rules/rule.ts";
import { type Cause, launcherOf, type Scene } from "../cause.ts";
import { onceForAlike, surveyOf } from "../survey.ts";

/** The nearest node that lacks only this resource, and that `explain` has something to say of. */
function ofNodesLacking(
  resource: string,
  explain: (node: Node, pod: Pod, scene: Scene) => Explanation | undefined,
): Cause["ofUnplacedPod"] {
  const answer = onceForAlike((pod, scene) => {
    const { open, rejected } = surveyOf(pod, scene);
    const node = open.length === 0 && rejected.find(({ obstacle }) => obstacle.resources?.join() === resource)?.node;
    return node ? explain(node, pod, scene) : undefined;
  });
  return (pod, scene) => (pod.unschedulable ? answer(pod, scene) : undefined);
}

export function templateOfNode({ labels }: Node, scene: Scene): NodeTemplate | undefined {
  const pool = scene.view.get("NodePool", labels[NODE_POOL] ?? "");
  const nodeClass = pool && classOf(pool, scene);
  return nodeClass && templateOf(pool, nodeClass, scene);
}

/** The field to edit, as the end of a sentence. */
export function placeOfMaxPods(node: Node, scene: Scene): string {
  const family = templateOfNode(node, scene)?.boot.family;
  const field = family === undefined ? "" : family === "Custom" ? "the userData of " : "spec.kubelet of ";
  return field + launcherOf(node, scene);
}

function tooLow(node: Node, _: Pod, scene: Scene): Explanation | undefined {
  const [addresses, { pods = 0 }] = [addressesOfNode(node, scene), node.allocatable];
  if (!addresses || addresses.network.cni.mode === "auto-mode") return undefined;
  const { type, count, network } = addresses;
  const most = Math.min(count + hostNetworkPodsOn(node, scene), advisedMaxPods(type));
  const boot = templateOfNode(node, scene)?.boot;
  const [inUserData, wanted] = [boot && askedInUserData(boot.userData), boot && maxPodsBy(boot)(type)];
  const full = `Node ${quote(node.name)} is full at ${pods} pods`;
  const facts = { node: node.name, instanceType: type.name, slots: pods };
  const asked = [wanted, inUserData, boot?.maxPods].find(
    (each) => typeof each === "number" && each > pods && each !== defaultMaxPods(type, boot?.reservedEnis ?? 0),
  );
  if (typeof asked === "number" && most > pods) {
    const maxPods = Math.min(asked, most);
    const why =
      asked === wanted
        ? "The node is older than that setting, or its image ignores it"
        : `On ${boot?.family}, that setting does not reach the kubelet`;
    return {
      message: `${full}, although ${launcherOf(node, scene)} asks for ${asked}. ${why}.`,
      facts: { ...facts, maxPods },
      fixes: advice(
        asked === wanted
          ? `Replace the node. If the new one has ${pods} too, the image's own bootstrap sets maxPods.`
          : `Set maxPods to ${maxPods} in ${placeOfMaxPods(node, scene)}, and replace the nodes.`,
      ),
    };
  }
  // A lower figure than the default is somebody's choice.
  const isDefault = pods <= defaultMaxPods(type, 0) && pods >= defaultMaxPods(type, 1) && boot?.maxPods === undefined;
  if (!isDefault || most <= defaultMaxPods(type, 0)) return undefined;
  const why =
    "prefixDelegation" in network.cni && network.cni.prefixDelegation
      ? "Prefix delegation is on, which"
      : "Its network";
  return {
    message: `${full}, the default of a ${type.name} for single addresses. ${why} gives it ${Number.isFinite(count) ? count : "any number of"} addresses.`,
    facts: { ...facts, maxPods: most },
    fixes: advice(
      `Raise maxPods to ${most} in ${placeOfMaxPods(node, scene)}, and replace the nodes: a kubelet reads it only at its start.`,
    ),
  };
}

/** What a kubelet withholds beyond kubeReserved: its eviction threshold, and perhaps a little for the system. */
const OTHERWISE_WITHHELD_MIB = 250;

function tooCostly(node: Node, pod: Pod, scene: Scene): Explanation | undefined {
  const [type, whole, { pods = 0, memory = 0 }] = [
    typeOfNode(node, scene),
    scene.evidence.ofNode(node).memory,
    node.allocatable,
  ];
  if (!type || !whole || pods <= lightMaxPods(type)) return undefined;
  // Whatever the image is, the node itself shows whether its reservation follows maxPods.
  const beyond = (whole - memory) / MIB - reservedMiB(pods);
  if (beyond < 0 || beyond > OTHERWISE_WITHHELD_MIB) return undefined;
  const { capacity, placed } = scene.engine.ledgerOf(node);
  const maxPods = Math.max(lightMaxPods(type), placed.slots + 1);
  const gained = reservedMiB(pods) - reservedMiB(maxPods);
  if (capacity.memory - placed.memory + gained * MIB < pod.requests.memory) return undefined;
  const mebibytes = (value: number): string => `${Math.round(value).toLocaleString("en")} MiB`;
  return {
    message: `On node ${quote(node.name)} (${type.name}), maxPods ${pods} reserves ${mebibytes(reservedMiB(pods))} of ${mebibytes(whole / MIB)} (11 MiB for each pod, and 255). That leaves ${mebibytes(memory / MIB)} for all pods, and this one needs ${mebibytes(pod.requests.memory / MIB)}.`,
    facts: { node: node.name, instanceType: type.name, slots: pods, reservedMiB: reservedMiB(pods), maxPods },
    fixes: advice(
      `Lower maxPods to ${maxPods} in ${placeOfMaxPods(node, scene)}, which frees ${mebibytes(gained)}, and replace the nodes. Or set kubeReserved's memory, or use a larger type.`,
    ),
  };
}

export const maxPodsTooLow: Cause = {
  code: "max-pods-too-low",
  title: "maxPods is lower than the node's addresses allow",
  rule: "max-pods",
  needsWholeView: true,
  ofUnplacedPod: ofNodesLacking("slots", tooLow),
};

export const maxPodsTooCostly: Cause = {
  code: "max-pods-too-costly",
  title: "maxPods reserves the node's memory",
  rule: "max-pods",
  needsWholeView: true,
  ofUnplacedPod: ofNodesLacking("memory", tooCostly),
};
