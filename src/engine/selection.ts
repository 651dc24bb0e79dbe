import { keyOf } from "../objects/fields.ts";
import { SELECTED_NODE } from "../objects/labels.ts";
import { isWaiting } from "../objects/pod.ts";
import type { Claim } from "../objects/storage.ts";
import type { Binding, Write } from "../rules/rule.ts";
import type { ClusterView } from "../store/view.ts";

/** The node that a claim has just been given, and the pod for which. Only a pod with a term could be sent elsewhere. */
export function partiesOfSelection(
  { object, previous }: Write<Claim>,
  view: ClusterView,
): Pick<Binding, "pod" | "node"> | undefined {
  if (object.volumeName || previous?.annotations[SELECTED_NODE]) return undefined;
  const node = view.get("Node", object.annotations[SELECTED_NODE] ?? "");
  for (const pod of node ? view.find("podsByClaim", keyOf(object)) : []) {
    if (node && isWaiting(pod) && pod.gates.length === 0 && pod.terms.length > 0) return { pod, node };
  }
  return undefined;
}
