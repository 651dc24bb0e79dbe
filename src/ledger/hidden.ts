import { runsOnceStarted } from "../cluster/daemons.ts";
import { type Facts, modeOf } from "../cluster/facts.ts";
import { isOrphaned, type ResolvedClaim } from "../cluster/storage/claims.ts";
import { type Demand, demandsIn, localClasses } from "../cluster/storage/classes.ts";
import { NONE } from "../objects/fields.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import type { ClusterView } from "../store/view.ts";
import { entriesOf, type Ledger } from "./ledger.ts";
import { deadlineAfter } from "./needs.ts";
import type { Moment } from "./reservations.ts";
import { type Entry, type Footprint, footprint, RESOURCE_NAMES, type Resource, sum } from "./resources.ts";
import { disksEntry } from "./storage.ts";
import type { Mount } from "./tally.ts";

/** Something that a pod needs of a node, and that the scheduler or the autoscaler does not count. */
export type HiddenNeed =
  | { readonly kind: "room"; readonly room: Footprint }
  | { readonly kind: "disks"; readonly className: string; readonly count: number; readonly isForCache: boolean }
  | { readonly kind: "space"; readonly demand: Demand };

/**
 * The room that a pod needs together with some companions. Its own CPU and memory count only where the companions
 * add to them: otherwise the scheduler judges those by itself, and all such pods have the same need.
 */
export function hiddenRoom(own: Footprint, mounts: readonly Pick<Mount, "companion">[]): Footprint {
  const companions = sum(mounts.map(({ companion }) => companion));
  return footprint((name, { requested }) => (requested && companions[name] === 0 ? 0 : own[name] + companions[name]));
}

/** Addresses count only where their own rule is enforced. */
function counts(resource: Resource, { config }: Facts): boolean {
  return resource !== "addresses" || modeOf(config, "node-addresses") === "enforce";
}

export function freeOn({ free }: Ledger, facts: Facts): Footprint {
  return footprint((name) => (counts(name, facts) ? free[name] : Number.POSITIVE_INFINITY));
}

/** The claims that companions will make for their caches. */
export function cachesOf(mounts: readonly Mount[]): ResolvedClaim[] {
  const unmade = { key: undefined, annotations: undefined, volume: undefined, ask: undefined };
  return mounts.flatMap(({ cache }) =>
    cache ? { ...unmade, ...cache, ephemeral: true, bound: false, isCache: true } : [],
  );
}

/** The claims that are still to get a volume. A vanished node's disk is gone, and its pod will get a new claim. */
export function wantingVolumes(claims: readonly ResolvedClaim[], view: ClusterView): ResolvedClaim[] {
  return claims.filter(({ className, bound, volume }) => className && (!bound || isOrphaned(volume, view)));
}

/** What these claims need of a node: so many disks of each class that has a count, and the space for their sizes. */
export function storageNeeds(claims: readonly ResolvedClaim[], view: ClusterView): HiddenNeed[] {
  const classNames = [...new Set(claims.flatMap(({ className }) => className ?? []))];
  const disks = classNames.flatMap((className): HiddenNeed[] => {
    const ofClass = claims.filter((claim) => claim.className === className);
    const isForCache = ofClass.some(({ isCache }) => isCache);
    return localClasses(view).has(className) ? [{ kind: "disks", className, count: ofClass.length, isForCache }] : [];
  });
  return [...disks, ...demandsIn(claims, view).map((demand) => ({ kind: "space", demand }) as const)];
}

/** The amounts that a need asks of each resource. */
function amountsOf(need: HiddenNeed, facts: Facts): [Entry["resource"], readonly number[]][] {
  if (need.kind === "space") return [[`bytes/${need.demand.store.name}`, need.demand.sizes]];
  if (need.kind === "disks") return [[`disks/${need.className}`, [need.count]]];
  return RESOURCE_NAMES.filter((name) => counts(name, facts)).map((name) => [name, [need.room[name]]]);
}

/** The first entry of the ledger that cannot hold the need. */
export function entryLacking(need: HiddenNeed, ledger: Ledger, moment: Moment): Entry | undefined {
  const entries = entriesOf(ledger);
  // The scheduler keeps a pod's own claims off a node without such disks. It knows nothing of a companion's.
  if (need.kind === "disks" && need.isForCache && moment.now >= deadlineAfter(ledger.node.createdAt)) {
    entries.push(disksEntry({ name: need.className, perNode: 1, onDemand: false }, NONE));
  }
  for (const [name, amounts] of amountsOf(need, moment)) {
    const entry = entries.find(({ resource }) => resource === name);
    if (entry && !entry.holds(amounts)) return entry;
  }
  return undefined;
}

export function lacks(need: HiddenNeed, ledger: Ledger, moment: Moment): boolean {
  return entryLacking(need, ledger, moment) !== undefined;
}

/** Whether the autoscaler may have launched the node for this pod. Timestamps are in whole seconds. */
export function mayBeLaunchedFor(pod: Pod, node: { readonly createdAt: number }): boolean {
  return pod.createdAt > 0 && node.createdAt >= pod.createdAt;
}

/** Like `mayBeLaunchedFor`, but sure of the order, and of a node that the pod may run on. */
export function cameAfter(pod: Pod, node: Node, { view }: Facts): boolean {
  return pod.createdAt > 0 && node.createdAt > pod.createdAt && runsOnceStarted(pod, node, view);
}
