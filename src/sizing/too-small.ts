import type { Facts } from "../cluster/facts.ts";
import { derivedFacts } from "../cluster/facts.ts";
import { claimsOf } from "../cluster/storage/claims.ts";
import type { Footprint } from "../ledger/resources.ts";
import { fits, footprintOf } from "../ledger/resources.ts";
import type { Mount } from "../ledger/tally.ts";
import { withCompanions } from "../ledger/tally.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { BoundedCache } from "../plumbing/cache.ts";
import { allowanceOf } from "./allowance.ts";
import { choicesOf } from "./choices.ts";
import type { NewNode, PoolNodes } from "./new-nodes.ts";
import { newNodes } from "./new-nodes.ts";
import { replaceableTypes } from "./replaceable.ts";
import { typesWithCompanion, typesWithRoom } from "./running-nodes.ts";
import { wantsOf } from "./wants.ts";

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
export function typesLacking(pod: Pod, need: Footprint, facts: Facts, disk?: DiskWant): TooSmall {
  const { pools, memo } = answers(facts);
  if (pools.length === 0) return [];
  if (pod.placement.terms.length > MOST_TERMS) return "too-many-terms";
  const wants = wantsOf(pod, claimsOf(pod, facts.view), facts, disk?.classes);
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

/** The types that cannot hold the pod's companions too. */
export function typesTooSmall(pod: Pod, mounts: readonly Mount[], facts: Facts): TooSmall {
  const types = typesLacking(pod, withCompanions(footprintOf(pod), mounts), facts);
  if (typeof types === "string" || types.length === 0) return types;
  return without(types, typesWithCompanion(types, mounts, claimsOf(pod, facts.view), facts));
}
