import { matchesLabels, selects, toleratesAll } from "../cluster/matching.ts";
import { keyOf, NONE } from "../objects/fields.ts";
import type { Expression, Labels } from "../objects/labels.ts";
import { isMarker } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { counted, quote } from "../plumbing/text.ts";
import type { Asks, PodTerm, Spread } from "./asks.ts";
import { nodesOf, once, podsOn, type Scene } from "./cause.ts";
import { type Check, describeSelector } from "./obstacle.ts";

/** The obstacles that other pods are, as kube-scheduler's plugins for topology spread and pod affinity judge them. */

interface Placed {
  readonly pod: Pod;
  readonly node: Node;
}

/** Pods that ask alike are matched once. */
const placedByAsks = once((scene: Scene) => {
  const groups = new Map<Asks, Placed[]>();
  for (const node of nodesOf(scene)) {
    for (const pod of podsOn(node, scene)) {
      const asks = scene.evidence.asksOf(pod);
      groups.get(asks)?.push({ pod, node }) ?? groups.set(asks, [{ pod, node }]);
    }
  }
  return [...groups];
});

function matches(selector: readonly Expression[] | undefined, labels: Labels): boolean {
  return !!selector && matchesLabels(selector, labels);
}

function reaches({ namespaces, namespaceSelector }: PodTerm, namespace: string, { view }: Scene): boolean {
  if (namespaces.includes(namespace) || !namespaceSelector) return namespaces.includes(namespace);
  return matches(namespaceSelector, {
    ...view.get("Namespace", namespace)?.labels,
    "kubernetes.io/metadata.name": namespace,
  });
}

function isAbout(term: PodTerm, pod: Pod, scene: Scene): boolean {
  return matches(term.selector, scene.evidence.asksOf(pod).labels) && reaches(term, pod.namespace, scene);
}

function matching(terms: readonly PodTerm[], scene: Scene): Placed[] {
  return placedByAsks(scene)
    .flatMap(([{ labels }, placed]) => (terms.every(({ selector }) => matches(selector, labels)) ? placed : []))
    .filter(({ pod }) => terms.every((term) => reaches(term, pod.namespace, scene)));
}

function byDomain(key: string, placed: readonly Placed[]): Map<string | undefined, Pod> {
  return new Map(placed.flatMap(({ pod, node }) => (key in node.labels ? [[node.labels[key], pod]] : [])));
}

function spreadCheck(pod: Pod, spread: Spread, all: readonly Spread[], scene: Scene): Check {
  const { topologyKey: key, maxSkew, minDomains } = spread;
  const counts = new Map<string | undefined, number>();
  const counted = new Set(
    nodesOf(scene).filter(
      (node) =>
        all.every(({ topologyKey }) => topologyKey in node.labels) &&
        (!spread.honoursAffinity || selects(pod.placement, node)) &&
        (!spread.honoursTaints || toleratesAll(pod.placement.tolerations, node.taints)),
    ),
  );
  for (const { labels } of counted) counts.set(labels[key], 0);
  for (const { pod, node } of spread.selector?.length ? matching([spread], scene) : NONE)
    if (counted.has(node) && !pod.deleting) counts.set(node.labels[key], (counts.get(node.labels[key]) ?? 0) + 1);
  const [emptiest, fewest = 0] = counts.size < minDomains ? [] : ([...counts].sort((a, b) => a[1] - b[1])[0] ?? []);
  const self = Number(isAbout(spread, pod, scene));
  const other =
    emptiest === undefined
      ? `there are only ${counts.size} of the ${minDomains} domains that it asks for`
      : `${quote(emptiest)} has ${fewest}`;
  return ({ labels }) => {
    if (!(key in labels))
      return { kind: "spread-label", what: `no label ${quote(key)}, which its topology spread needs` };
    const here = counts.get(labels[key]) ?? 0;
    if (here + self - fewest <= maxSkew) return undefined;
    return {
      kind: "spread",
      what: `its topology spread over ${quote(key)}`,
      detail: `${quote(labels[key] ?? "")} has ${here} such pods and ${other}, with maxSkew ${maxSkew}`,
    };
  };
}

function joinCheck(pod: Pod, joins: readonly PodTerm[], scene: Scene): Check {
  const partners = matching(joins, scene);
  const domains = joins.map(({ topologyKey }) => byDomain(topologyKey, partners));
  // The first pod of a group that is to stay together may go anywhere.
  const isFirst = domains.every(({ size }) => size === 0) && joins.every((term) => isAbout(term, pod, scene));
  return ({ labels }) => {
    const unmet = joins.find(
      ({ topologyKey }, at) => !(topologyKey in labels) || !(isFirst || domains[at]?.has(labels[topologyKey])),
    );
    const found =
      partners.length === 0
        ? "none runs in the namespaces that it names"
        : `${counted(partners.length, "such pod")} elsewhere`;
    return (
      unmet && {
        kind: "pod-affinity",
        what: `its affinity needs a pod with ${describeSelector(unmet.selector)} in the same ${quote(unmet.topologyKey)}`,
        detail: found,
      }
    );
  };
}

function avoidCheck(term: PodTerm, scene: Scene): Check {
  const domains = byDomain(term.topologyKey, matching([term], scene));
  const marker = term.selector?.find(({ key }) => isMarker(key))?.key;
  const what = marker
    ? `slotkeeper's marker ${quote(marker)}`
    : `its anti-affinity to ${describeSelector(term.selector)} in the same ${quote(term.topologyKey)}`;
  return ({ labels }) => {
    const other = domains.get(labels[term.topologyKey]);
    return (
      other && {
        kind: marker ? "mark" : "pod-anti-affinity",
        what,
        detail: marker ? undefined : `pod ${quote(keyOf(other))} is there`,
      }
    );
  };
}

function unwelcomeChecks(pod: Pod, scene: Scene): Check[] {
  const objecting = placedByAsks(scene).flatMap(([{ avoids }, placed]) =>
    avoids.flatMap((term) =>
      isAbout(term, pod, scene) ? placed.map((each) => ({ ...each, key: term.topologyKey })) : [],
    ),
  );
  return [...groupsBy(objecting, ({ key }) => key)].map(([key, placed]) => {
    const domains = byDomain(key, placed);
    return ({ labels }) => {
      const other = domains.get(labels[key]);
      return (
        other && {
          kind: "unwelcome",
          what: `another pod's anti-affinity in the same ${quote(key)}`,
          detail: `that of ${quote(keyOf(other))}`,
        }
      );
    };
  });
}

/** In the scheduler's order. Each counts the cluster's pods once, however many nodes it is then asked about. */
export function neighbourChecks(pod: Pod, scene: Scene): Check[] {
  const { spreads, joins, avoids } = scene.evidence.asksOf(pod);
  return [
    ...spreads.map((spread) => spreadCheck(pod, spread, spreads, scene)),
    ...(joins.length > 0 ? [joinCheck(pod, joins, scene)] : []),
    ...avoids.map((term) => avoidCheck(term, scene)),
    ...unwelcomeChecks(pod, scene),
  ];
}
