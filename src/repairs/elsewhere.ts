import { hasClusterAutoscaler } from "../cluster/autoscalers.ts";
import { selects } from "../cluster/matching.ts";
import { classOf, launchOf, runsOnLaunch } from "../cluster/pools/pools.ts";
import { closedZones, mayRunIn, zoneOf } from "../cluster/shortages.ts";
import type { Engine } from "../engine/engine.ts";
import { victimsFor } from "../ledger/preemption.ts";
import { NONE } from "../objects/fields.ts";
import { type Expression, HOSTNAME, NODE_POOL, type Placement, ZONE } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import type { Context } from "../rules/rule.ts";
import { allowanceOf, newNodesOf } from "../sizing/new-nodes.ts";
import { costOfStarting, mayGoTo, mayPreempt } from "../steering/opening.ts";

/** Of the nodes on which the scheduler sees room. */
const MOST_WEIGHED = 128;

function narrowed(placement: Placement, more: readonly Expression[]): Placement {
  if (more.length === 0) return placement;
  const terms = placement.terms.length > 0 ? placement.terms : [{}];
  return {
    ...placement,
    terms: terms.map((term) => ({ ...term, matchExpressions: [...(term.matchExpressions ?? NONE), ...more] })),
  };
}

/** Something that we do not know adds nodes, if this one came after a pod that is on it. */
function cameForItsPods(node: Node, { view }: Context): boolean {
  return [...view.find("podsByNode", node.name)].some(({ createdAt }) => createdAt > 0 && createdAt < node.createdAt);
}

function mayGetNewNode(placement: Placement, from: Node, context: Context): boolean {
  const { view } = context;
  // Nothing shows what another autoscaler can launch, nor a pool that cannot be read.
  const ownPool = from.labels[NODE_POOL];
  const isOfOther = ownPool === undefined && (hasClusterAutoscaler(context) || cameForItsPods(from, context));
  if (isOfOther || (ownPool !== undefined && !view.get("NodePool", ownPool))) return true;
  return [...view.list("NodePool")].some((pool) => {
    const source = newNodesOf(pool, context);
    const isUsedUp = allowanceOf(source, view).some(([, left]) => left <= 0);
    const launch = launchOf(pool, classOf(pool, context));
    return source.launches && !pool.deleting && !isUsedUp && runsOnLaunch(placement, launch, pool.taints, context);
  });
}

/** Whether the pod's replacement would start on another node, existing or new, and without preempting. */
export function startsElsewhere(stranded: Pod, from: Node, engine: Engine): boolean {
  const context = engine.context();
  const { view } = context;
  const { failing, others } = closedZones(context);
  // A required spread sends the replacement back to the same zone.
  const sameDomains = stranded.spreadKeys
    .filter((key) => key !== HOSTNAME)
    .map((key) => ({ key, operator: "In", values: [from.labels[key] ?? ""] }));
  const openZones = failing.length > 0 ? [{ key: ZONE, operator: "NotIn", values: failing }] : [];
  const placement = narrowed(stranded.placement, [...sameDomains, ...openZones]);
  const pod = { ...stranded, nodeName: undefined };
  if (failing.length > 0 && !others.some((zone) => mayRunIn(zone, { ...pod, placement }, view))) return false;

  const mayLaunch = mayGetNewNode(placement, from, context);
  const preempts = mayPreempt(pod, view);
  if (mayLaunch && !preempts) return true;
  // The scheduler preempts before any autoscaler acts.
  let [wouldPreempt, weighed] = [false, 0];
  for (const node of view.list("Node")) {
    const victims = mayGoTo(pod, node, view) && mayRunIn(zoneOf(node), pod, view) && victimsFor(pod, node, view);
    if (!victims || node === from) continue;
    const cost = costOfStarting(pod, engine.ledgerOf(node), context);
    if (cost?.length === 0 && node.ready && selects(placement, node)) return true;
    wouldPreempt ||= victims.length > 0;
    if (++weighed === MOST_WEIGHED) break;
  }
  return mayLaunch && !wouldPreempt;
}
