import type { Engine } from "../engine/engine.ts";
import { wantedOn } from "../engine/marks.ts";
import { first } from "../model/derived.ts";
import { DO_NOT_DISRUPT, NODE_POOL } from "../model/labels.ts";
import type { Node } from "../model/node.ts";
import type { MarkKind } from "./kind.ts";
import { forEachNode } from "./kind.ts";

/** Says that the node's do-not-disrupt annotation is ours, and so ours to remove. */
export const HOLD = "slotkeeper.io/holds-node";

/**
 * Karpenter would move a full node's pods to a node that only seems to have room for them, launch another for the
 * rest, and then do the same again. A hold also blocks the replacement of an outdated node, so that one is let go.
 */
function mayHoldWhenFull(node: Node, { cluster, config }: Engine): boolean {
  return (
    config.holdFullNodes && NODE_POOL in node.labels && !first(cluster.view.find("outdatedClaimsByNode", node.name))
  );
}

/** Until when the node is to be held: Infinity for as long as it is full, and undefined for not at all. */
export function heldUntil(node: Node, engine: Engine): number | undefined {
  const ends = wantedOn(node, engine, (marks) => marks.hold).flatMap(({ value }) => {
    if (value !== "full") return value ?? [];
    return mayHoldWhenFull(node, engine) ? Number.POSITIVE_INFINITY : [];
  });
  return ends.length > 0 ? Math.max(...ends) : undefined;
}

function annotationChanges({ annotations }: Node, held: boolean): Record<string, string | null> | undefined {
  if (held) return annotations[DO_NOT_DISRUPT] === undefined ? { [DO_NOT_DISRUPT]: "true", [HOLD]: "true" } : undefined;
  if (annotations[HOLD] === undefined) return undefined;
  return annotations[DO_NOT_DISRUPT] === "true" ? { [DO_NOT_DISRUPT]: null, [HOLD]: null } : { [HOLD]: null };
}

/** Good only for this version of the node: someone may be setting the annotation for reasons of their own. */
export function holdPatch(node: Node, held: boolean): object | undefined {
  const annotations = annotationChanges(node, held);
  return annotations && { metadata: { resourceVersion: node.resourceVersion, annotations } };
}

/** Karpenter's do-not-disrupt annotation on a node. */
export const hold: MarkKind<"Node"> = {
  name: "hold",
  on: "Node",
  rights: [{ for: "hold", resource: "nodes", verb: "patch", when: "enforced", removes: true }],
  controller: (options) =>
    forEachNode(options, "could not update a hold", (cached) => {
      const { engine, writes } = options;
      const node = writes.latest(cached);
      const againAt = heldUntil(cached, engine);
      const patch = node && holdPatch(node, againAt !== undefined);
      return { againAt, write: patch && { urgent: false, send: () => writes.patch("Node", cached, patch) } };
    }),
  removal(node) {
    const body = holdPatch(node, false);
    return body && { what: `the taint or hold of Node ${node.name}`, method: "PATCH", body };
  },
};
