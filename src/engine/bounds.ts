import { excessOf, fieldsOf, itemsOf, keyCount, type Limit, valueCount } from "../objects/bounds.ts";
import { LONGEST_TEXT } from "../objects/pod-bounds.ts";
import { valueAt } from "./patch.ts";
import type { Request } from "./request.ts";

/** The review is past a stated limit, and is admitted unjudged. */
export class LimitError extends Error {}

const ofTemplate = (pool: unknown, ...path: readonly string[]): unknown => valueAt(pool, ["spec", "template", ...path]);
const requirementsOf = (pool: unknown): readonly unknown[] => itemsOf(ofTemplate(pool, "spec", "requirements"));

function kubeletFields(kubelet: unknown): number {
  const { kubeReserved, systemReserved } = fieldsOf(kubelet);
  return keyCount(kubelet) + keyCount(kubeReserved) + keyCount(systemReserved);
}

/** A pod's own limits are in the model, because they also hold for the pods that a watch brings. */
export const WRITE_LIMITS: Readonly<Record<"NodePool" | "EC2NodeClass", readonly Limit[]>> = {
  NodePool: [
    {
      // Karpenter accepts 100.
      what: "requirements and labels",
      most: 500,
      count: (pool) => requirementsOf(pool).length + keyCount(ofTemplate(pool, "metadata", "labels")),
    },
    { what: "requirement values", most: 10_000, count: (pool) => valueCount(requirementsOf(pool)) },
    {
      what: "taints",
      most: 256,
      count: (pool) =>
        itemsOf(ofTemplate(pool, "spec", "taints")).length + itemsOf(ofTemplate(pool, "spec", "startupTaints")).length,
    },
    { what: "kubelet settings", most: 256, count: (pool) => kubeletFields(ofTemplate(pool, "spec", "kubelet")) },
  ],
  EC2NodeClass: [
    { what: "kubelet settings", most: 256, count: (raw) => kubeletFields(valueAt(raw, ["spec", "kubelet"])) },
  ],
};

/** Throws if a review's names, or the pool or the class in it, pass a limit. */
export function checkLimits({ kind, namespace = "", name = "", object, oldObject }: Request): void {
  const longest = Math.max(namespace.length, name.length);
  if (longest > LONGEST_TEXT)
    throw new LimitError(`the review has ${longest} characters in a name, and the limit is ${LONGEST_TEXT}`);
  if (kind !== "NodePool" && kind !== "EC2NodeClass") return;
  const excess = excessOf(kind, object, WRITE_LIMITS[kind]) ?? excessOf(`old ${kind}`, oldObject, WRITE_LIMITS[kind]);
  if (excess) throw new LimitError(excess);
}
