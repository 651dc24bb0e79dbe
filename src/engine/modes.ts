import { type Mode, modeOf, nodeSkips, skips } from "../cluster/facts.ts";
import type { Meta } from "../objects/fields.ts";
import type { Node } from "../objects/node.ts";
import type { Context } from "../rules/rule.ts";

/** A rule's mode for what happens on a node. Outside the config's `nodeSelector` it only warns. */
export function modeOn(rule: string, node: Node, { view, config }: Context): Mode {
  const mode = modeOf(config, rule);
  if (mode === "off" || nodeSkips(node, rule, view)) return "off";
  for (const key in config.nodeSelector) if (node.labels[key] !== config.nodeSelector[key]) return "warn";
  return mode;
}

/** A rule's mode for an object, which may be about to go to a node, or be on one. */
export function modeFor(rule: string, object: Meta, context: Context, node?: Node): Mode {
  if (skips(object, rule)) return "off";
  return node ? modeOn(rule, node, context) : modeOf(context.config, rule);
}
