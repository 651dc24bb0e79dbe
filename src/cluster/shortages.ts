import { NONE } from "../objects/fields.ts";
import { type NodeTerm, ZONE } from "../objects/labels.ts";
import type { Node, Shortage } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { type ClusterView, first, summary } from "../store/view.ts";
import { nodeSkips } from "./facts.ts";
import { matchesLabels } from "./matching.ts";
import { addressesInUse } from "./pools/cni.ts";
import { claimsOf } from "./storage/claims.ts";

/** Nothing in the cluster names a node's subnet, so its zone stands for that. */

interface At {
  readonly view: ClusterView;
  readonly now: number;
}

/** After its pause a node is on trial for this long. If no pod fails there meanwhile, its shortage is forgotten. */
export const TRIAL_MS = 60_000;

/** A new node has its network well within the first of these ages. Past the second it says nothing of the present. */
const NEW_NODE_MS = [2 * 60_000, 30 * 60_000] as const;

export function zoneOf({ labels }: Pick<Node, "labels">): string {
  return labels[ZONE] ?? "";
}

/** The node's record, unless time or a further address has overtaken it. */
export function standingShortage(node: Node, { view, now }: At): Shortage | undefined {
  const { shortage } = node;
  return shortage && now < shortage.retryAt + TRIAL_MS && addressesInUse(node, view) <= shortage.count
    ? shortage
    : undefined;
}

/** By zone, when the newest node that is Ready was made. */
const newestReady = summary((view) => {
  const newest = new Map<string, number>();
  for (const node of view.list("Node"))
    if (node.ready) newest.set(zoneOf(node), Math.max(newest.get(zoneOf(node)) ?? 0, node.createdAt));
  return newest;
});

/** If a later node has got its network in that zone, the fault is this one's own. */
function neverGotNetwork(node: Node, { view, now }: At): boolean {
  const { lacksNetwork, createdAt } = node;
  const isNew = lacksNetwork && now >= createdAt + NEW_NODE_MS[0] && now < createdAt + NEW_NODE_MS[1];
  return isNew && createdAt >= (newestReady(view).get(zoneOf(node)) ?? 0);
}

export function failingNodes(at: At): Node[] {
  return [...at.view.find("nodesShortOfAddresses", "")].filter(
    (node) => (standingShortage(node, at) || neverGotNetwork(node, at)) && !nodeSkips(node, "node-addresses", at.view),
  );
}

const nodesPerZone = summary(
  (view) => new Map([...groupsBy([...view.list("Node")], zoneOf)].map(([zone, { length }]) => [zone, length])),
);

export interface Zones {
  readonly failing: readonly string[];
  readonly others: readonly string[];
}

/** A zone fails if several of its nodes do, or its only one. */
export function zonesWith(failingNodes: readonly Node[], view: ClusterView): Zones {
  const [all, byZone] = [nodesPerZone(view), groupsBy([...new Set(failingNodes)], zoneOf)];
  const fails = (zone: string): boolean => (byZone.get(zone)?.length ?? 0) >= Math.min(2, all.get(zone) ?? 2);
  const zones = [...all.keys()].sort();
  return { failing: zones.filter(fails), others: zones.filter((zone) => !fails(zone)) };
}

const ALL_WELL: Zones = { failing: NONE, others: NONE };

/** The zones to steer away from, and those to steer to. Where every zone fails, there is no steering. */
export function closedZones(at: At): Zones {
  if (!first(at.view.find("nodesShortOfAddresses", ""))) return ALL_WELL;
  const zones = zonesWith(failingNodes(at), at.view);
  return zones.others.length > 0 ? zones : ALL_WELL;
}

/** The shortage that the ledger goes by. Where every zone fails it goes by none: more nodes would take more addresses. */
export function believedShortage(node: Node, at: At): Shortage | undefined {
  const shortage = node.ready ? standingShortage(node, at) : undefined;
  return shortage && closedZones(at).others.length > 0 ? shortage : undefined;
}

/** Kubernetes's own label, and those of the storage drivers. */
const ZONE_KEY = /\/zone$/;

/** Whether the pod's selector, affinity and volumes allow this zone. */
export function mayRunIn(zone: string, pod: Pod, view: ClusterView): boolean {
  const allows = (terms: readonly NodeTerm[]): boolean =>
    terms.length === 0 ||
    terms.some(({ matchExpressions = NONE }) => {
      const asked = matchExpressions.filter(({ key }) => ZONE_KEY.test(key));
      return matchesLabels(asked, Object.fromEntries(asked.map(({ key }) => [key, zone])));
    });
  const { nodeSelector, terms } = pod.placement;
  return (
    Object.entries(nodeSelector).every(([key, value]) => !ZONE_KEY.test(key) || value === zone) &&
    allows(terms) &&
    claimsOf(pod, view).every(({ volume }) => allows(volume?.reach ?? NONE))
  );
}
