import { advice } from "../../cluster/finding.ts";
import { quote } from "../../plumbing/text.ts";
import type { Cause } from "../cause.ts";
import { amountOf, requestsOf } from "../filters.ts";

/** The kubelet's names for what the ledger calls otherwise. */
const RESOURCE: Readonly<Partial<Record<string, string>>> = { pods: "slots" };

export const rejectedByKubelet: Cause = {
  code: "rejected-by-kubelet",
  title: "The kubelet has failed the pod",
  ofBoundPod(pod, node, scene) {
    const reason = scene.evidence.ofPod(pod).rejection?.reason;
    if (reason === undefined) return undefined;
    const rejected = `The kubelet of node ${quote(node.name)} rejected the pod`;
    const facts = { node: node.name, reason };
    if (reason === "VolumeAttachmentLimitExceeded") {
      return {
        message: `${rejected} at the node's attachment limit, which was lower than the scheduler had been told. On many types, ENIs take from the same attachments.`,
        facts,
        fixes: advice(
          "Delete the pod: the kubelet has corrected the count. If it recurs, have the driver advertise fewer (the EBS driver's --reserved-volume-attachments).",
        ),
      };
    }
    const named = /^OutOf(.+)$/.exec(reason)?.[1];
    if (named === undefined) {
      const fix =
        reason === "NodeAffinity"
          ? "The node's labels changed after the scheduler chose it."
          : "Its message says why. Often a device plugin had not registered yet.";
      return { message: `${rejected} (${quote(reason)}).`, facts, fixes: advice(`${fix} Delete the pod.`) };
    }
    const resource = RESOURCE[named] ?? named;
    const [needed, whole] = [new Map(requestsOf(pod)).get(resource) ?? 0, node.allocatable[named] ?? 0];
    if (/capacity: 0\b/.test(scene.evidence.ofPod(pod).rejection?.message ?? "")) {
      return {
        message: `${rejected}, because the node did not offer ${resource} ${whole > 0 ? "yet" : "at all"}.`,
        facts: { ...facts, resource, needed },
        fixes: advice(
          "Delete the pod. If its creator sets nodeName, leave that to the scheduler, which waits for the device plugin.",
        ),
      };
    }
    const unscheduled = `leave nodeName out, so that the scheduler places it${needed > whole ? " on a larger node" : ""}, or lower its requests.`;
    const overtaken =
      "The room went to a pod that the scheduler did not know of, such as a static pod or one with nodeName.";
    const reserve = "Delete the pod. If it recurs, keep room for those other pods with the kubelet's systemReserved.";
    // A rejection wipes the condition PodScheduled, so a pod without it may have been scheduled all the same.
    const [how, ...fixes] =
      pod.boundAt > 0
        ? [overtaken, reserve]
        : needed > whole
          ? ["It was created with nodeName, so no scheduler looked for room.", `Have its creator ${unscheduled}`]
          : [
              "Either it was created with nodeName, or its room went to a pod that the scheduler did not know of. An Event Scheduled, or its creator's template, tells which.",
              `If its creator sets nodeName, have it ${unscheduled}`,
              `Otherwise: ${reserve}`,
            ];
    return {
      message: `${rejected}, which needs ${amountOf(resource, needed)} of the node's ${amountOf(resource, whole)}. ${how}`,
      facts: { ...facts, resource, needed },
      fixes: advice(...fixes),
    };
  },
};
