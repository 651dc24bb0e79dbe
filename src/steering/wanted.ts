import { isDueOn } from "../cluster/daemons.ts";
import type { Engine } from "../engine/engine.ts";
import { modeOn } from "../engine/modes.ts";
import type { Moment } from "../ledger/reservations.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import type { Marks, Rule } from "../rules/rule.ts";
import type { ClusterView } from "../store/view.ts";

/** The rules that are enforced on a node, and want this kind of mark for what they find. */
export function rulesWanting(kind: keyof Marks, node: Node, engine: Engine): Rule[] {
  const context = engine.context();
  return engine.rules.filter(({ name, marks }) => marks?.[kind] && modeOn(name, node, context) === "enforce");
}

/** The pods that are bound to a node, and those whose binding was just allowed. */
export function podsPlacedOn(node: Node, { view, reservations, now }: Moment): Pod[] {
  const arriving = reservations.on(node.name, now).flatMap(({ pod }) => view.get("Pod", pod) ?? []);
  return [...new Set([...[...view.find("podsByNode", node.name)].filter(({ nodeName }) => nodeName), ...arriving])];
}

export function daemonsDueOn(node: Node, view: ClusterView): Pod[] {
  return [...view.find("podsByNode", node.name)].filter((pod) => !pod.nodeName && isDueOn(pod, node, view));
}
