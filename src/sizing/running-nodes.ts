import { PASSING_TAINT, settlesOn } from "../cluster/daemons.ts";
import { derivedFacts, type Facts } from "../cluster/facts.ts";
import type { ResolvedClaim } from "../cluster/storage/claims.ts";
import { mountsOf } from "../ledger/needs.ts";
import { capacityOf, type Footprint, fits, plus, totalOf } from "../ledger/resources.ts";
import type { Mount } from "../ledger/tally.ts";
import { INSTANCE_TYPE, NODE_POOL } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { newNodes } from "./new-nodes.ts";
import { countMet, labelKey, termsOf, toleranceOf } from "./terms.ts";
import type { Wants } from "./wants.ts";

/** The nodes of node groups, static pools and the like, by type. No launch for a pod stands in for them. */
const lastingNodes = derivedFacts((facts): ReadonlyMap<string, readonly Node[]> => {
  const dynamic = new Set(newNodes(facts).flatMap(({ pool, launches }) => (launches ? pool.name : [])));
  const byType = new Map<string, Node[]>();
  for (const node of facts.view.list("Node")) {
    const type = node.labels[INSTANCE_TYPE];
    if (type === undefined || node.deleting || dynamic.has(node.labels[NODE_POOL] ?? "")) continue;
    const nodes = byType.get(type) ?? [];
    nodes.push(node);
    byType.set(type, nodes);
  }
  return byType;
});

const roomOnceEmpty = derivedFacts(({ view }) => {
  const daemonSets = [...view.list("DaemonSet")];
  const known = new WeakMap<Node, Footprint>();
  return (node: Node): Footprint => {
    const room =
      known.get(node) ??
      plus(capacityOf(node.allocatable), totalOf(daemonSets.filter((each) => settlesOn(each, node))), -1);
    known.set(node, room);
    return room;
  };
});

/** Those of `types` that have a lasting node on which the pod could run with all that it needs. */
export function typesWithRoom(
  types: readonly string[],
  wants: Wants,
  need: Footprint,
  facts: Facts,
  hasDisk?: (node: Node) => boolean,
): string[] {
  const [byType, roomOf] = [lastingNodes(facts), roomOnceEmpty(facts)];
  const present = types.filter((type) => byType.has(type));
  if (present.length === 0) return [];
  const terms = termsOf(wants.placement, wants.ofVolumes);
  const isTolerated = toleranceOf(wants.placement);
  const suits = (node: Node): boolean => {
    if (!fits(need, roomOf(node))) return false;
    if (!node.taints.every((taint) => PASSING_TAINT.test(taint.key) || isTolerated(taint))) return false;
    const labels = new Map(Object.entries(node.labels).map(([key, value]) => [labelKey(key), value]));
    return terms.some((term) => countMet(term, labels) === term.required.size) && (hasDisk?.(node) ?? true);
  };
  return present.filter((type) => byType.get(type)?.some(suits));
}

/** Those of `types` on which a companion runs that the pod would share. */
export function typesWithCompanion(
  types: readonly string[],
  mounts: readonly Mount[],
  claims: readonly ResolvedClaim[],
  facts: Facts,
): string[] {
  const keys = new Set(mounts.flatMap(({ key }) => key ?? []));
  if (keys.size === 0) return [];
  const unseen = new Set(types);
  for (const claim of claims) {
    for (const pod of facts.view.find("podsByClaim", claim.key ?? "")) {
      const type = facts.view.get("Node", pod.nodeName ?? "")?.labels[INSTANCE_TYPE];
      if (type === undefined || !unseen.has(type) || !pod.started || pod.deleting) continue;
      if (mountsOf({ ...pod, inlineVolumes: [] }, facts, [claim]).some(({ key }) => key && keys.has(key))) {
        unseen.delete(type);
      }
    }
  }
  return types.filter((type) => !unseen.has(type));
}
