import { isDueOn } from "../capacity/daemons.ts";
import type { Moment } from "../capacity/ledger/reservations.ts";
import type { Engine } from "../engine/engine.ts";
import { modeOn } from "../engine/modes.ts";
import type { Node } from "../model/node.ts";
import type { Pod } from "../model/pod.ts";
import type { ClusterView } from "../model/view.ts";
import type { Marks, Rule } from "../rules/rule.ts";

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
