import { PASSING_TAINT, settlesOn } from "../cluster/daemons.ts";
import { derivedFacts, type Facts } from "../cluster/facts.ts";
import { claimsOf, nodeOf, type ResolvedClaim } from "../cluster/storage/claims.ts";
import { localClasses } from "../cluster/storage/classes.ts";
import { mountsOf } from "../ledger/needs.ts";
import { capacityOf, type Footprint, fits, footprintOf, plus, totalOf } from "../ledger/resources.ts";
import { type Mount, withCompanions } from "../ledger/tally.ts";
import { INSTANCE_TYPE, NODE_POOL } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { BoundedCache, oncePer } from "../plumbing/cache.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { choicesOf, replaceableTypes } from "./choices.ts";
import { allowanceOf, type NewNode, newNodes, type PoolNodes } from "./new-nodes.ts";
import { countMet, labelKey, termsOf, toleranceOf, type Wants, wantsOf } from "./wants.ts";

/** The nodes of node groups, static pools and the like, by type. No launch for a pod stands in for them. */
const lastingNodes = derivedFacts((facts): ReadonlyMap<string, readonly Node[]> => {
  const dynamic = new Set(newNodes(facts).flatMap(({ pool, launches }) => (launches ? pool.name : [])));
  const nodes = [...facts.view.list("Node")].filter(
    ({ labels, deleting }) => !deleting && !dynamic.has(labels[NODE_POOL] ?? ""),
  );
  return groupsBy(nodes, ({ labels }) => labels[INSTANCE_TYPE] ?? "");
});

const roomOnceEmpty = derivedFacts(({ view }) => {
  const daemonSets = [...view.list("DaemonSet")];
  return oncePer((node: Node) =>
    plus(capacityOf(node.allocatable), totalOf(daemonSets.filter((each) => settlesOn(each, node))), -1),
  );
});

/** Those of `types` that have a lasting node on which the pod could run with all that it needs. */
function typesWithRoom(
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
function typesWithCompanion(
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

/** The exclusion is repeated in every term of a pod's node affinity, so their number bounds the patch. */
export const MOST_TERMS = 16;

/** Keeps the memo within a few megabytes, whatever pods hold. */
const LONGEST_KEY = 4096;

const answers = derivedFacts((facts) => ({
  pools: newNodes(facts),
  memo: new BoundedCache<readonly string[] | undefined>(1024),
}));

/** What a pod's claims want of a node's own disks. */
export interface DiskWant {
  readonly classes: readonly string[];
  /** Equal for wants to which `isMetBy` gives equal answers, as long as the pools stay the same. */
  readonly key: string;
  isMetBy(node: NewNode, source: PoolNodes): boolean;
  isMetOn(node: Node): boolean;
}

export type TooSmall = readonly string[] | "no-type-fits" | "too-many-terms";

/**
 * The instance types that the autoscaler might launch for the pod alone, and that cannot hold all that it needs. An
 * exclusion is permanent, so a type is named only if a better one can surely launch in its place.
 */
export function typesLacking(
  pod: Pod,
  need: Footprint,
  facts: Facts,
  disk?: DiskWant,
  sized = disk?.classes,
): TooSmall {
  const { pools, memo } = answers(facts);
  if (pools.length === 0) return [];
  if (pod.placement.terms.length > MOST_TERMS) return "too-many-terms";
  const wants = wantsOf(pod, claimsOf(pod, facts.view), facts, sized);
  if (!wants) return [];

  const own = footprintOf(pod);
  const allowances = pools.map((pool) => allowanceOf(pool, facts.view));
  const holds = disk?.isMetBy ?? (({ room }: NewNode): boolean => fits(need, room));
  const judge = (): readonly string[] | undefined => {
    const sources = pools.map((pool, at) => ({ ...pool, allowance: allowances[at] ?? [] }));
    return replaceableTypes(choicesOf(wants, own, sources), own, holds, wants.ephemeralStorage);
  };
  const key = JSON.stringify([own, need, wants, allowances, disk?.key]);
  const types = key.length > LONGEST_KEY ? judge() : memo.get(key, judge);
  if (!types) return "no-type-fits";
  return types.length === 0 ? types : without(types, typesWithRoom(types, wants, need, facts, disk?.isMetOn));
}

function without(types: readonly string[], kept: readonly string[]): readonly string[] {
  return kept.length === 0 ? types : types.filter((type) => !kept.includes(type));
}

/** Whether a pool has made a node with a disk of this class, of some other type than these. */
function isOnOtherType(className: string, types: readonly string[], { view }: Facts): boolean {
  for (const volume of view.find("volumesByClass", className)) {
    const { labels } = nodeOf(volume, view) ?? {};
    if (labels?.[NODE_POOL] && !types.includes(labels[INSTANCE_TYPE] ?? "")) return true;
  }
  return false;
}

/** The types that cannot hold the pod's companions too. If it wants a disk, a type that remains must have shown one. */
export function typesTooSmall(pod: Pod, mounts: readonly Mount[], facts: Facts): TooSmall {
  const claims = claimsOf(pod, facts.view);
  const ofDisks = claims
    .filter(({ bound, className = "" }) => !bound && localClasses(facts.view).has(className))
    .map(({ className = "" }) => className);
  const types = typesLacking(pod, withCompanions(footprintOf(pod), mounts), facts, undefined, ofDisks);
  if (typeof types === "string") return ofDisks.length > 0 ? [] : types;
  if (types.length === 0 || !ofDisks.every((className) => isOnOtherType(className, types, facts))) return [];
  return without(types, typesWithCompanion(types, mounts, claims, facts));
}

/** Whether no launch could help the pod, as far as every pool's types are known. */
export function fitsNoType(pod: Pod, mounts: readonly Mount[], facts: Facts): boolean {
  return newNodes(facts).every(({ nodes }) => nodes.length > 0) && typesTooSmall(pod, mounts, facts) === "no-type-fits";
}
