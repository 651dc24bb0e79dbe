import { runsOnceStarted } from "../cluster/daemons.ts";
import { type Facts, modeOf } from "../cluster/facts.ts";
import { isOrphaned, type ResolvedClaim, volumesOn } from "../cluster/storage/claims.ts";
import { type Demand, demandsIn, freeDisks, localClasses } from "../cluster/storage/classes.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import type { ClusterView } from "../store/view.ts";
import type { Ledger } from "./ledger.ts";
import { deadlineAfter } from "./needs.ts";
import type { Moment } from "./reservations.ts";
import { type Footprint, fits, footprint, sum } from "./resources.ts";
import { hasSpaceFor, type Storage, supplyFor } from "./storage.ts";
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
export function freeOn({ free }: Ledger, { config }: Facts): Footprint {
  return modeOf(config, "node-addresses") === "enforce" ? free : { ...free, addresses: Number.POSITIVE_INFINITY };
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

/** False where the node's figures are not known yet. */
export function lacksSpace({ store, sizes }: Demand, storage: Storage, when: "now" | "empty" = "now"): boolean {
  const supply = supplyFor(store, storage);
  return supply !== undefined && !hasSpaceFor(sizes, when === "now" ? supply : supply.whenEmpty);
}

/** How many disks of a class a node has free. Undefined while none has appeared there, which they do after it is ready. */
export function freeDisksOn(node: Node, className: string, view: ClusterView): number | undefined {
  const volumes = volumesOn(node, view).filter(({ storageClass }) => storageClass === className);
  const localClass = localClasses(view).get(className);
  return localClass && (volumes.length > 0 || localClass.onDemand) ? freeDisks(localClass, volumes) : undefined;
}

export function lacks(need: HiddenNeed, ledger: Ledger, moment: Moment): boolean {
  if (need.kind === "room") return !fits(need.room, freeOn(ledger, moment));
  if (need.kind === "space") return lacksSpace(need.demand, ledger.storage);
  const { node } = ledger;
  const free = freeDisksOn(node, need.className, moment.view);
  // The scheduler keeps a pod's own claims off a node without such disks. It knows nothing of a companion's.
  if (free === undefined) return need.isForCache && moment.now >= deadlineAfter(node.createdAt);
  // Marked for more than it can ever have, each new node would have the autoscaler launch another.
  const { onDemand, perNode = 0 } = localClasses(moment.view).get(need.className) ?? {};
  return free < need.count && !(onDemand && free === perNode);
}

/** Whether the autoscaler may have launched the node for this pod. Timestamps are in whole seconds. */
export function mayBeLaunchedFor(pod: Pod, node: { readonly createdAt: number }): boolean {
  return pod.createdAt > 0 && node.createdAt >= pod.createdAt;
}

/** Like `mayBeLaunchedFor`, but sure of the order, and of a node that the pod may run on. */
export function cameAfter(pod: Pod, node: Node, { view }: Facts): boolean {
  return pod.createdAt > 0 && node.createdAt > pod.createdAt && runsOnceStarted(pod, node, view);
}
