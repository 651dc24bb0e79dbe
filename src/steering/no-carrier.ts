import { mayBeCopied } from "../cluster/autoscalers.ts";
import { advice, type Finding, noted, subjectOf } from "../cluster/finding.ts";
import type { Engine } from "../engine/engine.ts";
import { COMPUTE_TYPE } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { quote } from "../plumbing/text.ts";
import type { Context } from "../rules/rule.ts";
import { carrierOf } from "./carriers.ts";
import { markersFor, wantedMarkers } from "./passes.ts";

function lackOfCarrier(node: Node, context: Context): Pick<Finding, "message" | "fixes"> {
  const namespace = quote(context.config.markers.namespace);
  const full = "The node is full for some pods, and";
  if (mayBeCopied(node, context)) {
    return {
      message: `${full} only its daemons could carry the marker that says so. Cluster Autoscaler would copy that to every node it plans.`,
      fixes: advice(
        "None is needed: such a pod is refused for a minute at most, and then bound as without slotkeeper.",
      ),
    };
  }
  if (node.labels[COMPUTE_TYPE] === "auto") {
    return {
      message: `${full} runs no pod that could carry the marker that says so. Auto Mode runs none of its own, so this goes for its whole pool.`,
      fixes: advice(
        `Run any DaemonSet on the pool's nodes, best in ${namespace} with priorityClassName system-node-critical.`,
      ),
    };
  }
  return {
    message: `${full} runs no system-critical DaemonSet pod in ${namespace} to carry the marker that says so.`,
    fixes: advice(
      `Run a DaemonSet with priorityClassName system-node-critical in ${namespace}, or set markers.namespace to where one runs.`,
    ),
  };
}

/** For a node that needs a marker, and has no pod to carry it. */
export function missingCarrier(node: Node, engine: Engine): Finding | undefined {
  const context = engine.context();
  if (carrierOf(node, context)) return undefined;
  const wanted = wantedMarkers(node, engine);
  const [, rule] = [...markersFor(node, engine)].find(([marker]) => marker in wanted) ?? [];
  if (!rule) return undefined;
  const facts = { node: node.name, namespace: context.config.markers.namespace, hasFix: !mayBeCopied(node, context) };
  const { message, fixes } = lackOfCarrier(node, context);
  return { ...noted("NoMarkerCarrier", subjectOf("Node", node), message, { rule, facts, fixes }), code: "no-carrier" };
}
