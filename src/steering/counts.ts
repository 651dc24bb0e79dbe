import { copiesLimits, mayBeCopied } from "../cluster/autoscalers.ts";
import { runsOnceStarted } from "../cluster/daemons.ts";
import { driversOf, type InstalledDriver } from "../cluster/drivers/installed.ts";
import { derivedFacts, type Facts } from "../cluster/facts.ts";
import { claimsByDriver, podsAwaitingDisks } from "../cluster/storage/claims.ts";
import { installedFootprint } from "../ledger/companions.ts";
import { freeOn, mayBeLaunchedFor } from "../ledger/hidden.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { deadlineAfter } from "../ledger/needs.ts";
import { type Footprint, onePod, plus, RESOURCE_NAMES } from "../ledger/resources.ts";
import { NONE } from "../objects/fields.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { NO_REQUESTS } from "../objects/requests.ts";
import type { Context } from "../rules/rule.ts";
import { type ClusterView, first } from "../store/view.ts";
import { daemonsDueOn, limitedDrivers, podsPlacedOn } from "./choice.ts";
import { contenders, opensFor } from "./opening.ts";

/** How many volumes of a driver a node should take. A count from `least` to `most` is near enough to stay. */
export interface Count {
  readonly driver: string;
  readonly count: number;
  readonly least: number;
  readonly most: number;
  /** The count depends on the pods that wait. */
  readonly isTight: boolean;
}

/** Up to this room a limit is exact. Above it, it may drift, so that a node with plenty is seldom written. */
const EXACT_ROOM = 16;

/** The room below which a limit may keep some waiting pod out. */
export function tightRoom(facts: Facts): number {
  return Math.max(EXACT_ROOM, ...contenders(facts).map(({ claims }) => 2 * claims.length));
}

/** The drivers that get limits and are in use. The nodes are left alone for any other. */
export function driversInUse(facts: Facts): InstalledDriver[] {
  return limitedDrivers(facts).filter(({ name }) => first(facts.view.find("volumesByDriver", name)));
}

/** Karpenter counts claims, which are never fewer than the scheduler's volumes. */
export function claimsInUse(node: Node, driver: string, context: Context): ReadonlySet<string> {
  return claimsByDriver(podsPlacedOn(node, context), context.view).get(driver) ?? new Set();
}

export function claimsAdded(pod: Pod, driver: string, inUse: ReadonlySet<string>, view: ClusterView): number {
  return [...(claimsByDriver([pod], view).get(driver) ?? NONE)].filter((claim) => !inUse.has(claim)).length;
}

function timesIn(free: Footprint, each: Footprint): number {
  return Math.min(...RESOURCE_NAMES.flatMap((name) => (each[name] > 0 ? Math.floor(free[name] / each[name]) : [])));
}

/**
 * The waiting pods that get in whatever the room, and are left to the binding review. Kept out, one that can go to no
 * other node would cause launches that it cannot use, and one for which an empty node is too small would cause more.
 */
function podsLetIn({ node, onlyDaemons }: Ledger, { view, now }: Context): Pod[] {
  const pinned = [...daemonsDueOn(node, view), ...podsAwaitingDisks(node, view)].filter(
    (pod) => now < deadlineAfter(pod.createdAt),
  );
  const launchedFor = onlyDaemons
    ? [...view.find("waitingPods", "claims")].filter((pod) => mayBeLaunchedFor(pod, node))
    : NONE;
  return [...pinned, ...launchedFor].filter((pod) => pod.gates.length === 0 && runsOnceStarted(pod, node, view));
}

/** The priority below which some workload could preempt a pod. One without a class has 0. */
const preemptedBelow = derivedFacts((facts): number => {
  const own = ["system-", ...driversOf(facts).flatMap(({ headroom }) => headroom?.priorityClasses ?? [])];
  const classes = [...facts.view.list("PriorityClass")].filter(
    ({ name }) => !own.some((start) => name.startsWith(start)),
  );
  return Math.max(0, ...classes.map(({ preemptsBelow }) => preemptsBelow));
});

/**
 * The lowest limit above 0 that may go stale. Should the server die and the other pods leave, the scheduler would preempt
 * a pod with a volume to get under any lower one, although there is room.
 */
function safeCount(driver: string, each: Footprint, ledger: Ledger, context: Context): number {
  const isAtRisk = (pod: Pod): boolean =>
    pod.priority < preemptedBelow(context) && claimsByDriver([pod], context.view).has(driver);
  if (!podsPlacedOn(ledger.node, context).some(isAtRisk)) return 0;
  return timesIn(freeOn({ ...ledger, free: plus(ledger.besideDaemons, ledger.daemons, -1) }, context), each);
}

/**
 * For each driver, the volumes in use and as many more as have room for a pod and a companion each. A node with room
 * for none gets 0: at the number in use, the scheduler would preempt a running pod to get a new one under the limit.
 */
export function countsOf(ledger: Ledger, context: Context, hasForecast: (claim: string) => boolean): Count[] {
  const { view } = context;
  const { node } = ledger;
  if (!Number.isFinite(ledger.capacity.slots) || (mayBeCopied(node, context) && copiesLimits(context))) return [];
  // The room that is kept for a pod whose disk is here is room that the scheduler must be able to give it.
  const free = plus(freeOn(ledger, context), ledger.queued);
  return driversInUse(context).map((installed) => {
    const { name: driver } = installed;
    const inUse = claimsInUse(node, driver, context);
    const each = plus(onePod(NO_REQUESTS, true), installedFootprint(installed, {}));
    const room = Math.max(0, timesIn(free, each));
    const isTight = room < tightRoom(context);
    const waiting = isTight ? [...podsLetIn(ledger, context), ...opensFor(ledger, context)] : NONE;
    const letIn = waiting.reduce((most, pod) => Math.max(most, claimsAdded(pod, driver, inUse, view)), 0);
    if (room + letIn === 0) {
      // At 0 Karpenter plans no pod here, so it would launch a node for the forecast of a companion that has room here.
      const count = [...inUse].some(hasForecast) ? inUse.size : 0;
      return { driver, count, least: count, most: count, isTight };
    }
    const safe = safeCount(driver, each, ledger, context);
    const count = Math.max(inUse.size + Math.max(room, letIn), safe);
    const drift = isTight ? 0 : (room - EXACT_ROOM) / 2;
    return { driver, count, least: Math.max(count - drift, safe), most: count + drift, isTight };
  });
}
