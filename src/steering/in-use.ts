import type { Facts } from "../cluster/facts.ts";
import { derivedFacts } from "../cluster/facts.ts";
import type { HiddenNeed } from "../ledger/hidden.ts";
import { mountsOf } from "../ledger/needs.ts";
import { NONE } from "../objects/fields.ts";
import type { Pod } from "../objects/pod.ts";
import { MARKER } from "../objects/terms.ts";
import { inTurns } from "../plumbing/groups.ts";
import { limitsSteer } from "./choice.ts";
import { needBehind } from "./keys.ts";

/** Anyone who can create a pod can name a new marker, so each kind of them needs a bound. */
const MOST_MARKERS = 128;

/** Replicas are alike, so a few speak for all. One would not do, because its claim may be gone. */
const MOST_ASKED = 16;

function needsBehind(marker: string, pod: Pod, facts: Facts): HiddenNeed[] | undefined {
  const parts = pod.terms.find((term) => term.marker === marker)?.parts ?? [marker];
  const needs = parts.flatMap((part) => needBehind(part, pod, facts) ?? []);
  // A bound pod's term speaks for its successor, which gets none if limits can steer it.
  const isOutdated =
    pod.nodeName && needs.some(({ kind }) => kind === "room") && limitsSteer(pod, mountsOf(pod, facts), facts);
  return needs.length === parts.length && !isOutdated ? needs : undefined;
}

function askedFor(prefix: string, facts: Facts): (readonly [string, readonly HiddenNeed[]])[] {
  const { view } = facts;
  const found = new Map<string, { marker: string; namespace: string; needs: readonly HiddenNeed[] }>();
  const counts = new Map<string, number>();
  for (const index of ["waitingPodsByMarkerAndNamespace", "podsByMarkerAndNamespace"] as const) {
    for (const value of view.values(index)) {
      const [marker = "", namespace = ""] = value.startsWith(prefix) && !found.has(value) ? value.split(" ") : NONE;
      const count = counts.get(namespace) ?? 0;
      let asked = 0;
      for (const pod of marker && count < MOST_MARKERS ? view.find(index, value) : NONE) {
        const needs = needsBehind(marker, pod, facts);
        if (needs) found.set(value, { marker, namespace, needs });
        if (needs) counts.set(namespace, count + 1);
        if (needs || ++asked === MOST_ASKED) break;
      }
    }
  }
  const ordered = inTurns(found.values(), ({ namespace }) => namespace, Number.POSITIVE_INFINITY);
  return [...new Map(ordered.map(({ marker, needs }) => [marker, needs]))].slice(0, MOST_MARKERS);
}

/**
 * The markers that pods have terms against, each with the needs that it stands for. No other marker is ever set.
 * Namespaces take turns, and within one the markers of waiting pods come first.
 */
export const markersInUse = derivedFacts((facts): ReadonlyMap<string, readonly HiddenNeed[]> => {
  const all = [MARKER.full, MARKER.noDisk, MARKER.any].flatMap((prefix) => askedFor(prefix, facts));
  return new Map(all.sort(([a], [b]) => (a < b ? -1 : 1)));
});
