import { driversOf } from "../../cluster/drivers/installed.ts";
import { advice } from "../../cluster/finding.ts";
import { claimsByDriver, claimsOf } from "../../cluster/storage/claims.ts";
import { explainFree } from "../../ledger/ledger.ts";
import { mountsOf } from "../../ledger/needs.ts";
import {
  amount,
  figure,
  fits,
  footprintOf,
  isScheduled,
  plus,
  type Resource,
  shortfalls,
} from "../../ledger/resources.ts";
import { withCompanions } from "../../ledger/tally.ts";
import type { Node } from "../../objects/node.ts";
import { type Pod, SYSTEM_CRITICAL } from "../../objects/pod.ts";
import { counted, quote, shellWord } from "../../plumbing/text.ts";
import { type Cause, heard, lackedOn, launcherOf, type Scene } from "../cause.ts";
import { attachedOn, excessOn } from "../filters.ts";
import { onceForAlike, suitableFor } from "../survey.ts";

/** The numbers behind the scheduler's "Too many pods" or "Insufficient cpu". */
export function shortfallOn(pod: Pod, node: Node, resource: Resource, scene: Scene): string {
  const { capacity, placed } = scene.engine.ledgerOf(node);
  return `the pod needs ${amount(resource, footprintOf(pod)[resource])}, and ${figure(resource, placed[resource])} of the node's ${figure(resource, capacity[resource])} are taken`;
}

export const daemonWithoutRoom: Cause = {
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
    const canRise = pod.priority < SYSTEM_CRITICAL && !scene.engine.ledgerOf(node).onlyDaemons;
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

export const noCompanionRoom: Cause = {
  code: "no-companion-room",
  title: "No room for a companion",
  rule: "companion-slots",
  reason: "NoRoomForCompanion",
  ofBoundPod(pod, node, scene) {
    if (pod.started) return undefined;
    const ledger = scene.engine.ledgerOf(node);
    const { capacity, placed, unserved } = ledger;
    const mounts = mountsOf(pod, scene);
    const unplaced = plus(capacity, placed, -1);
    for (const { driver, group, companion } of mounts) {
      const resource = unserved.has(group) && shortfalls(companion, unplaced).find(isScheduled);
      if (!resource) continue;
      const anotherNodeHelps = fits(withCompanions(footprintOf(pod), mounts), ledger.besideDaemons);
      return {
        message:
          `Its companion (${driver}) needs ${amount(resource, companion[resource])}, and node ${quote(node.name)} ` +
          `has no room for it (${explainFree({ ...ledger, owed: ledger.due }, resource)}).`,
        facts: { node: node.name, driver, resource, needed: companion[resource], anotherNodeHelps },
        fixes: advice(
          anotherNodeHelps
            ? "Delete the pod, or free room on the node."
            : "Even an empty node of this size is too small: allow larger instance types, then delete the pod.",
        ),
      };
    }
    return undefined;
  },
};

export const headroomDeadlock: Cause = {
  code: "headroom-gate-deadlock",
  title: "Held by the driver's headroom gate",
  rule: "companion-slots",
  ofGatedPod(pod, scene) {
    const { view } = scene;
    const gates = driversOf(scene).map(({ headroom }) => headroom?.gate);
    const position = pod.gates.findIndex((gate) => gates.includes(gate));
    if (position < 0) return undefined;
    const claim = claimsOf(pod, view).find(
      ({ bound, className = "" }) => !bound && view.get("StorageClass", className)?.waitsForConsumer,
    );
    if (!claim) return undefined;
    const [gate = "", name = ""] = [pod.gates[position], claim.key?.slice(pod.namespace.length + 1)];
    const patch = JSON.stringify([{ op: "remove", path: `/spec/schedulingGates/${position}` }]);
    return {
      message: `The driver lifts the gate ${quote(gate)} once all of the pod's claims are bound. Claim ${quote(name)} is bound only once the pod is scheduled, because its class ${quote(claim.className ?? "")} waits for a consumer.`,
      facts: { gate, claims: [name], storageClass: claim.className },
      fixes: [
        {
          text: "Take the gate out of the workload's template. To let this pod go:",
          command: `kubectl patch pod -n ${shellWord(pod.namespace)} ${shellWord(pod.name)} --type=json -p ${shellWord(patch)}`,
        },
      ],
    };
  },
};

const countsFor = onceForAlike((pod, scene) => {
  const suitable = suitableFor(pod, scene).filter((node) => lackedOn(pod, node, scene).length === 0);
  const wanted = claimsByDriver([pod], scene.view);
  return { suitable, all: suitable.flatMap((node) => excessOn(node, wanted, scene) ?? []) };
});

const SPREAD = "Add a node in the volume's zone, or use a type that attaches more.";

const REFUSED = /AttachmentLimitExceeded|attachment limit|maximum number of volumes/i;

/** Past its limit, EC2 may accept an attachment and never finish it. That has other causes too, far from the limit. */
const HANGS = /but was attaching|stuck in attaching|timed out waiting for external-attacher/i;
const NEAR = 0.75;

export const attachmentLimit: Cause = {
  code: "attachment-limit",
  title: "The driver's attachment limit is reached",
  ofUnplacedPod(pod, scene) {
    if (pod.claims.length === 0) return undefined;
    const { suitable, all } = countsFor(pod, scene);
    const [excess] = all.filter(({ own = Infinity, attached, more }) => attached + more > own);
    const said = heard(pod, /(\d+) node\(s\) exceed max volume count/, scene)?.[1];
    if (excess && (said || all.length === suitable.length)) {
      const { node, driver, own, attached, more } = excess;
      const others = all.length > 1 ? `, and ${counted(all.length - 1, "other node")} are at their limit too` : "";
      return {
        message: `Node ${quote(node.name)} has ${counted(attached, "volume")} of ${driver} attached, where the driver allows ${own}${others}. The pod needs ${more} more.`,
        facts: { node: node.name, driver, limit: own, attached, needed: more, nodes: all.length },
        fixes: advice(SPREAD),
      };
    }
    // Without the CSINodes or the volumes, there is only the scheduler's word.
    if (!said || all.length > 0 || suitable.some(({ name }) => scene.view.get("CSINode", name)?.limited.length))
      return undefined;
    return {
      message: `On ${counted(Number(said), "node")}, the pod would pass the number of volumes that its driver can attach.`,
      facts: { nodes: Number(said) },
      fixes: advice(SPREAD),
    };
  },
  ofBoundPod(pod, node, scene) {
    const isRefused = heard(pod, REFUSED, scene) !== undefined;
    if (!isRefused && !heard(pod, HANGS, scene)) return undefined;
    const [driver = ""] = claimsByDriver([pod], scene.view).keys();
    const limit = scene.view.get("CSINode", node.name)?.counts.find((each) => each.driver === driver)?.count;
    const wanted = attachedOn(node, scene).get(driver)?.size;
    if (!isRefused && !(wanted && limit && wanted >= limit * NEAR)) return undefined;
    const figures =
      wanted && limit ? ` Its pods use ${counted(wanted, "volume")} of ${driver}, which advertises ${limit}.` : "";
    return {
      message: `Node ${quote(node.name)} ${isRefused ? "can" : "seems able to"} attach no more volumes.${figures} On many types, ENIs and disks that the driver does not manage take from the same attachments.`,
      facts: { node: node.name, driver, limit, wanted },
      fixes: advice(
        "Have the driver advertise fewer (the EBS driver's --reserved-volume-attachments), and delete the pod.",
      ),
    };
  },
};
