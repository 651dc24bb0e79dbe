import { advice } from "../../cluster/finding.ts";
import { amount, figure, footprintOf, type Resource } from "../../ledger/resources.ts";
import type { Node } from "../../objects/node.ts";
import { type Pod, SYSTEM_CRITICAL } from "../../objects/pod.ts";
import { quote } from "../../plumbing/text.ts";
import { launcherOf } from "../../rules/set-up.ts";
import { type Diagnosis, heard, lackedOn, ledgerOn, type Scene } from "./scene.ts";

/** The numbers behind the scheduler's "Too many pods" or "Insufficient cpu". */
export function shortfallOn(pod: Pod, node: Node, resource: Resource, scene: Scene): string {
  const { capacity, placed } = ledgerOn(node, scene);
  return `the pod needs ${amount(resource, footprintOf(pod)[resource])}, and ${figure(resource, placed[resource])} of the node's ${figure(resource, capacity[resource])} are taken`;
}

export const daemonWithoutRoom: Diagnosis = {
  code: "daemon-without-room",
  title: "A daemon does not fit on its node",
  ofUnplacedPod(pod, scene) {
    const node = scene.view.get("Node", pod.targetNode ?? "");
    if (!node || pod.owner?.kind !== "DaemonSet") return undefined;
    const [resource] = lackedOn(pod, node, scene);
    const why = resource
      ? shortfallOn(pod, node, resource, scene)
      : heard(pod, /Too many pods|Insufficient (cpu|memory)/, scene)?.[0];
    if (!why) return undefined;
    const daemonSet = pod.owner.name;
    const canRise = pod.priority < SYSTEM_CRITICAL && !ledgerOn(node, scene).onlyDaemons;
    return {
      message: `Node ${quote(node.name)} is full: ${why}. No autoscaler launches a node for a DaemonSet's pod.`,
      facts: { node: node.name, daemonSet, resource, priority: pod.priority },
      fixes: canRise
        ? [
            {
              text: `Give DaemonSet ${quote(daemonSet)} a priority class above the node's other pods, so that it preempts one:`,
              yaml: ["priorityClassName: system-node-critical"],
            },
          ]
        : advice(
            `No priority class would let it preempt enough. Use a larger type${resource === "slots" ? `, or raise maxPods in ${launcherOf(node, scene)}` : ", or lower the daemons' requests"}.`,
          ),
    };
  },
};
