import { PASSING_TAINT } from "../cluster/daemons.ts";
import { derivedFacts, type Facts, type Mode, modeOf, nodeSkips, skips } from "../cluster/facts.ts";
import { type FutureNode, type Host, runsOn, selects } from "../cluster/matching.ts";
import { classOf, futureNodes, launchOf, typesOf } from "../cluster/pools/pools.ts";
import type { Meta } from "../objects/fields.ts";
import { NONE } from "../objects/fields.ts";
import type { NodePool } from "../objects/karpenter.ts";
import type { Labels, Placement } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { oncePer } from "../plumbing/cache.ts";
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

/** The config's `nodeSelector`, if it has one. */
function selectorOf({ config }: Context): Labels | undefined {
  return Object.keys(config.nodeSelector).length > 0 ? config.nodeSelector : undefined;
}

function asPlacement(nodeSelector: Labels): Placement {
  return { nodeSelector, terms: NONE, tolerations: NONE };
}

/** The nodes with these labels that a pool could launch. */
function launchedBy(pool: NodePool, selector: Labels, facts: Facts): FutureNode[] {
  const launch = launchOf(pool, classOf(pool, facts));
  const placement = asPlacement(selector);
  return typesOf(launch, facts)
    .map(futureNodes(launch, pool.taints))
    .filter((node) => selects(placement, node))
    .map(({ taints, label }) => ({
      taints,
      label: (key) => (Object.hasOwn(selector, key) ? selector[key] : label(key)),
    }));
}

const selected = oncePer((selector: Labels) => {
  const placement = asPlacement(selector);
  return [
    derivedFacts(({ view }): Host[] => [...view.list("Node")].filter((node) => selects(placement, node))),
    derivedFacts((facts): Host[] =>
      [...facts.view.list("NodePool")].flatMap((pool) => launchedBy(pool, selector, facts)),
    ),
  ];
});

/** Whether a pod may run on a node that the config's `nodeSelector` selects, launched or not. */
export function mayRunOnSelected({ placement }: Pod, context: Context): boolean {
  const selector = selectorOf(context);
  if (!selector) return true;
  return selected(selector).some((hosts) => hosts(context).some((host) => runsOn(placement, host, PASSING_TAINT)));
}

/** Whether a pool can launch a node that the config's `nodeSelector` selects. */
export function makesSelected(pool: NodePool | undefined, context: Context): boolean {
  const selector = selectorOf(context);
  return !selector || (!!pool && launchedBy(pool, selector, context).length > 0);
}
