import { advice } from "../../cluster/finding.ts";
import { claimsByDriver } from "../../cluster/storage/claims.ts";
import type { Node, VolumeCount } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { counted, quote } from "../../plumbing/text.ts";
import { type Diagnosis, heard, lackedOn, oncePerNode, podsOn, type Scene, suits } from "./scene.ts";

const attachedOn = oncePerNode((node, scene) => claimsByDriver(podsOn(node, scene), scene.view));

export interface Excess extends VolumeCount {
  readonly node: Node;
  readonly attached: number;
  readonly more: number;
}

/** For each node, the volume count that the pod would pass there. */
export function excessesOf(pod: Pod, nodes: readonly Node[], scene: Scene): Excess[] {
  const wanted = claimsByDriver([pod], scene.view);
  return nodes.flatMap((node) => {
    const all = (scene.view.get("CSINode", node.name)?.counts ?? []).map((limit): Excess => {
      const attached = attachedOn(node, scene).get(limit.driver);
      const more = [...(wanted.get(limit.driver) ?? [])].filter((claim) => !attached?.has(claim)).length;
      return { ...limit, node, attached: attached?.size ?? 0, more };
    });
    return all.find(({ count = Infinity, attached, more }) => more > 0 && attached + more > count) ?? [];
  });
}

const SPREAD = "Add a node in the volume's zone, or use a type that attaches more.";

const REFUSED = /AttachmentLimitExceeded|attachment limit|maximum number of volumes/i;

/** Past its limit, EC2 may accept an attachment and never finish it. That has other causes too, far from the limit. */
const HANGS = /but was attaching|stuck in attaching|timed out waiting for external-attacher/i;
const NEAR = 0.75;

export const attachmentLimit: Diagnosis = {
  code: "attachment-limit",
  title: "The driver's attachment limit is reached",
  ofUnplacedPod(pod, scene) {
    if (pod.claims.length === 0) return undefined;
    const suitable = scene.nodes.filter((node) => suits(pod, node, scene) && lackedOn(pod, node, scene).length === 0);
    const all = excessesOf(pod, suitable, scene);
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
