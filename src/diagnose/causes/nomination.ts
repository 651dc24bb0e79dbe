import { daemonSetOf } from "../../cluster/daemons.ts";
import { advice } from "../../cluster/finding.ts";
import { runsOn, selects, tolerates } from "../../cluster/matching.ts";
import { claimsByDriver } from "../../cluster/storage/claims.ts";
import { amount, footprintOf } from "../../ledger/resources.ts";
import { keyOf } from "../../objects/fields.ts";
import { ZONE } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { quote } from "../../plumbing/text.ts";
import {
  type Cause,
  heard,
  isStarting,
  lackedOn,
  nominationOf,
  podsOn,
  type Scene,
  volumeOutOfReach,
} from "../cause.ts";
import { surveyOf } from "../survey.ts";
import { shortfallOn } from "./room.ts";

interface Disagreement {
  readonly why: string;
  readonly fix: string;
}

/** By the scheduler's message, where the objects do not show it. The message covers all nodes, so the telling ones come first. */
const BY_MESSAGE: readonly (Disagreement & { readonly said: RegExp })[] = [
  {
    said: /didn't find available persistent volumes to bind/,
    why: "no free volume there suits its claim, and Karpenter does not count volumes",
    fix: "Add a volume that suits the claim, or run slotkeeper's local-disks rule.",
  },
  {
    said: /did not have enough free storage/,
    why: "the node lacks free storage, and Karpenter does not read CSIStorageCapacity",
    fix: "Free some, or run slotkeeper's local-disks rule.",
  },
  {
    said: /topology spread constraints( \(missing required label\))?/,
    why: "a topology spread constraint forbids it, and the two do not count the same domains",
    fix: "Have the NodePools cover every zone that has a node, or set the constraint's nodeTaintsPolicy to Honor, or use ScheduleAnyway.",
  },
  {
    said: /Insufficient (?!cpu|memory)[\w./-]*\w/,
    why: "the node does not offer that resource, and Karpenter expects the type to",
    fix: "Check that the device plugin runs on the node, or that the node's disk is as large as its class says.",
  },
  {
    said: /didn't (match pod (anti-)?affinity rules|satisfy existing pods anti-affinity rules)|didn't have free ports/,
    why: "a pod there is in its way, such as a daemon that came after the launch",
    fix: "Narrow the pod's affinity terms or change its host port, so that no daemon conflicts with it.",
  },
];

export function disagreement(pod: Pod, node: Node, scene: Scene): Disagreement {
  const taint = node.taints.find((each) => !tolerates(pod.placement.tolerations, each));
  if (taint?.key.startsWith("node.kubernetes.io/")) {
    const why = `the node has the taint ${quote(taint.key)}, which shows its state`;
    return {
      why,
      fix: "The node's conditions and its kubelet's log say what it lacks. To have Karpenter plan again, delete its NodeClaim.",
    };
  }
  if (taint) {
    const why = `it does not tolerate the taint ${quote(taint.key)}, which Karpenter expects to go or does not know of`;
    return { why, fix: "Remove the taint's cause, or declare it under the NodePool's taints." };
  }
  if (!selects(pod.placement, node)) {
    const why = "the node lacks a label that the pod selects, and that its NodePool promises";
    return {
      why,
      fix: "Compare the node's labels with the pod's selector. A custom image must pass the pool's labels to the kubelet.",
    };
  }
  const volume = volumeOutOfReach(pod, node, scene);
  if (volume) {
    const why = `the node affinity of volume ${quote(volume)} does not admit the node (zone ${node.labels[ZONE] ?? "unknown"}), and Karpenter reads that differently`;
    return {
      why,
      fix: "Check that the volume's driver has labelled the node, or give the pod a selector for the volume's zone or node.",
    };
  }
  const [resource] = lackedOn(pod, node, scene);
  const grown =
    resource &&
    podsOn(node, scene).find((each) => {
      const template = daemonSetOf(each, scene.view);
      return template && footprintOf(each)[resource] > footprintOf(template)[resource];
    });
  if (resource && grown) {
    const why = `${shortfallOn(pod, node, resource, scene)}. Pod ${quote(keyOf(grown))} requests ${amount(resource, footprintOf(grown)[resource])}, which is more than its DaemonSet's template shows Karpenter`;
    return { why, fix: "State the real requests in that template, in place of what a LimitRange or a webhook adds." };
  }
  if (resource) {
    const why = `${shortfallOn(pod, node, resource, scene)}, where Karpenter has reckoned with more room`;
    const setting = resource === "memory" ? "Raise Karpenter's VM_MEMORY_OVERHEAD_PERCENT, or state" : "State";
    return { why, fix: `${setting} the kubelet's real maxPods and reservations in the class's spec.kubelet.` };
  }
  for (const { said, why, fix } of BY_MESSAGE) {
    const words = heard(pod, said, scene)?.[0];
    if (words) return { why: `${why} (${quote(words)})`, fix };
  }
  const obstacle = surveyOf(pod, scene).obstacleOn(node);
  const why = obstacle ? obstacle.what + (obstacle.detail ? ` (${obstacle.detail})` : "") : "see its own message";
  return { why, fix: "Delete the node's NodeClaim, so that Karpenter plans again." };
}

/** The kubelet adds a driver's topology labels before it enters the driver in the CSINode. */
function neverReachesVolume(pod: Pod, node: Node, scene: Scene): boolean {
  const registered = scene.view.get("CSINode", node.name)?.drivers ?? [];
  const hasLabels = [...claimsByDriver([pod], scene.view).keys()].every((driver) => registered.includes(driver));
  return hasLabels && runsOn(pod.placement, node) && volumeOutOfReach(pod, node, scene) !== undefined;
}

export const nominationRejected: Cause = {
  code: "nomination-rejected",
  title: "Karpenter and the scheduler disagree",
  ofUnplacedPod(pod, scene) {
    const node = scene.view.get("Node", nominationOf(pod, scene.evidence).node ?? "");
    if (!node) return undefined;
    // A node that is still starting turns every pod away. One that Karpenter replaces in a loop never gets older.
    if (isStarting(node, scene) && !neverReachesVolume(pod, node, scene)) return undefined;
    const { why, fix } = disagreement(pod, node, scene);
    return {
      message: `Karpenter expects the pod to go to node ${quote(node.name)}, and so launches no other. The scheduler rejects that node: ${why}.`,
      facts: { node: node.name },
      fixes: advice(fix),
    };
  },
};
