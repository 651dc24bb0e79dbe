import { daemonSetOf, hasPodOn, isDaemon, isDueOn, settlesOn } from "../cluster/daemons.ts";
import { driversOf } from "../cluster/drivers/installed.ts";
import { type Facts, modeOf } from "../cluster/facts.ts";
import { runsOn } from "../cluster/matching.ts";
import { addressesInUse, addressesOfNode, type NodeAddresses } from "../cluster/pools/cni.ts";
import { believedShortage } from "../cluster/shortages.ts";
import { podsAwaitingDisks } from "../cluster/storage/claims.ts";
import { NONE } from "../objects/fields.ts";
import type { Kind } from "../objects/kinds.ts";
import type { Node, Shortage } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { asCompanion } from "./companions.ts";
import { believedNeed, deadlineAfter, identityOf, isPlain, keptUntil, needOf, timeOfPods } from "./needs.ts";
import type { Moment, Reservation } from "./reservations.ts";
import {
  amount,
  capacityOf,
  type Entry,
  exceeds,
  type Footprint,
  figure,
  fits,
  footprintOf,
  isScheduled,
  plus,
  RESOURCE_NAMES,
  type Resource,
  sum,
  totalOf,
} from "./resources.ts";
import { type Storage, storageOf, sumOf } from "./storage.ts";
import { type Need, type Tally, tally, unshared, withCompanions } from "./tally.ts";

/** A need, and its pod if the cache shows that. */
interface Occupant {
  readonly need: Need;
  readonly pod: Pod | undefined;
}

/** The pods on a node, and the bindings that were just allowed there. */
interface OnNode {
  readonly occupants: readonly Occupant[];
  /** The bound pods that neither need a companion nor are one, which is most. */
  readonly plain: readonly Pod[];
  readonly boundDaemons: readonly Pod[];
  /** At most one of each DaemonSet. */
  readonly unboundDaemons: readonly Pod[];
}

function podsOnNode(
  node: Node,
  reservations: readonly Reservation[],
  asking: string | undefined,
  facts: Facts,
): OnNode {
  const { view } = facts;
  const occupants: Occupant[] = [];
  const plain: Pod[] = [];
  const boundDaemons: Pod[] = [];
  const unboundDaemons = new Map<string, Pod>();
  const reserved = new Set<Pod>();

  for (const { pod: key, need, daemon } of reservations) {
    const cached = view.get("Pod", key);
    const pod = cached && identityOf(cached) === need.uid ? cached : undefined;
    // The watches run apart: a pod can show as bound while its claim still shows as unbound, or not at all.
    occupants.push({ need: pod?.nodeName ? { ...needOf(pod, facts), mounts: need.mounts } : need, pod });
    if (pod) reserved.add(pod);
    if (pod && isDaemon(pod, view)) boundDaemons.push(pod);
    if (!pod && daemon) boundDaemons.push(daemon);
  }

  for (const pod of view.find("podsByNode", node.name)) {
    if (reserved.has(pod)) continue;
    if (pod.nodeName !== undefined) {
      if (isPlain(pod)) plain.push(pod);
      else occupants.push({ need: believedNeed(pod, node, facts), pod });
      if (isDaemon(pod, view)) boundDaemons.push(pod);
    } else if (identityOf(pod) !== asking) {
      if (asCompanion(driversOf(facts), pod)) occupants.push({ need: { ...needOf(pod, facts), placed: false }, pod });
      else if (isDueOn(pod, node, view)) unboundDaemons.set(`${pod.namespace}/${pod.owner?.name}`, pod);
    }
  }
  return { occupants, plain, boundDaemons, unboundDaemons: [...unboundDaemons.values()] };
}

export const LEDGER_READS: readonly Kind[] = [
  "Pod",
  "Node",
  "Namespace",
  "DaemonSet",
  "PersistentVolumeClaim",
  "PersistentVolume",
  "StorageClass",
  "CSIDriver",
  "JuiceFsConfig",
];

/** All that is promised on one node. */
export interface Ledger extends Tally {
  readonly node: Node;
  /** Its pods, less most of those that neither need a companion nor are one. */
  readonly needs: readonly Need[];
  readonly capacity: Footprint;
  /** What is left of that for workloads and their companions. */
  readonly besideDaemons: Footprint;
  /** All that its pods lack for companions. `owed` is the part that room is kept for, which has a bound and a deadline. */
  readonly due: Footprint;
  /** Where `capacity.addresses` comes from, if it is limited: its ENIs, or fewer if the node has shown a shortage. */
  readonly addresses: NodeAddresses | undefined;
  readonly shortage: Shortage | undefined;
  /** Daemons still to come. */
  readonly daemons: Footprint;
  /** Kept for pods that need a companion and are tied to this node by a disk. */
  readonly queued: Footprint;
  /** Negative where the node is overdrawn. */
  readonly free: Footprint;
  /** No more than `free`, whichever bindings fall through and whatever is shared. Undefined while room is kept for pods to come. */
  readonly surelyFree: Footprint | undefined;
  readonly onlyDaemons: boolean;
  /** The entries of its StorageClasses. `entriesOf` lists them with those of the footprints. */
  readonly storage: Storage;
  /** When this changes by the passing of time alone. */
  readonly changesAt: number;
}

/** Room that counts until a given time. */
interface Expected {
  readonly footprint: Footprint;
  readonly until: number;
}

function daemonsToCome(node: Node, bound: readonly Pod[], unbound: readonly Pod[], { view, now }: Moment): Expected[] {
  const expected = unbound.map((pod) => ({ footprint: footprintOf(pod), until: deadlineAfter(pod.createdAt) }));
  for (const daemonSet of view.list("DaemonSet")) {
    const until = Math.max(deadlineAfter(node.createdAt), deadlineAfter(daemonSet.createdAt));
    if (until <= now || !settlesOn(daemonSet, node)) continue;
    const isThere = hasPodOn(daemonSet, node, view) || bound.some((pod) => daemonSetOf(pod, view) === daemonSet);
    if (!isThere) expected.push({ footprint: footprintOf(daemonSet), until });
  }
  return expected.filter(({ until }) => until > now);
}

/** The needs that room is kept for. A pod past its deadline keeps its own, and a companion with no such pod has none. */
function keptOf(occupants: readonly Occupant[], lapsed: (position: number) => boolean): Need[] {
  const kept = occupants.flatMap(({ need }, position) => {
    if (!lapsed(position)) return need;
    return need.placed ? { ...need, mounts: NONE } : [];
  });
  const awaited = new Set(
    kept.flatMap(({ stage, mounts }) => (stage === "starting" ? mounts.map(({ group }) => group) : [])),
  );
  return kept.filter(({ placed, serves }) => placed || awaited.has(serves?.group ?? ""));
}

function isAhead(a: Pod, b: Pod): boolean {
  return a.createdAt === b.createdAt ? identityOf(a) < identityOf(b) : a.createdAt < b.createdAt;
}

/** The pods that get the next room on the node, oldest first. One of them yields only to those ahead of it. */
function queueOn(node: Node, candidate: Pod | undefined, moment: Moment): Need[] {
  const waiting = podsAwaitingDisks(node, moment.view);
  if (waiting.length === 0) return [];
  const isQueued = candidate && waiting.some((pod) => identityOf(pod) === identityOf(candidate));
  return waiting
    .filter((pod) => !isQueued || isAhead(pod, candidate))
    .filter(({ gates, placement }) => gates.length === 0 && runsOn(placement, node))
    .filter(({ createdAt }) => deadlineAfter(createdAt) > timeOfPods(moment))
    .map((pod) => believedNeed(pod, node, moment))
    .filter(({ mounts }) => mounts.length > 0);
}

/** Only where the CNI's settings are known, and the node bears them out: a guess would keep pods from addresses that exist. */
function knownAddresses(node: Node, pods: number, moment: Moment): NodeAddresses | undefined {
  const addresses = modeOf(moment.config, "node-addresses") === "off" ? undefined : addressesOfNode(node, moment);
  if (!addresses || addresses.source === "assumed") return undefined;
  return pods > addresses.count && addressesInUse(node, moment.view) > addresses.count ? undefined : addresses;
}

/** Whether a node's shortage counts depends on the other nodes, whose changes do not reach its ledger. */
const SHORTAGE_RECHECK_MS = 5000;

/** After the pause there is an address for one more pod, beside those that were failing already. */
function addressesShown({ count, retryAt }: Shortage, node: Node, { view, now }: Moment): number {
  if (now < retryAt) return count;
  const failing = [...view.find("podsByNode", node.name)].filter(
    (pod) => pod.nodeName && pod.needsAddress && !pod.hasAddress && pod.boundAt < retryAt,
  );
  return count + failing.length + 1;
}

/** What the pods would take if each volume brought one more companion. */
function mostTaken(plain: readonly Pod[], occupants: readonly Occupant[]): Footprint {
  return occupants.reduce(
    (total, { need }) => withCompanions(plus(total, need.footprint), need.mounts),
    totalOf(plain),
  );
}

/** The ledger of a node. `candidate` is a pod that asks to be bound there, and is left out. */
export function ledgerOf(node: Node, moment: Moment, candidate?: Pod): Ledger {
  const asking = candidate && identityOf(candidate);
  const reservations = moment.reservations.on(node.name, moment.now).filter(({ need }) => need.uid !== asking);
  const { occupants, plain, boundDaemons, unboundDaemons } = podsOnNode(node, reservations, asking, moment);
  const addresses = knownAddresses(node, plain.length + occupants.length, moment);
  const shortage = modeOf(moment.config, "node-addresses") === "off" ? undefined : believedShortage(node, moment);
  const shown =
    shortage && Math.min(addressesShown(shortage, node, moment), addresses?.count ?? Number.POSITIVE_INFINITY);
  const capacity = capacityOf({ ...node.allocatable, addresses: shown ?? addresses?.count });
  const besideDaemons = plus(capacity, totalOf(boundDaemons), -1);

  const all = tally(occupants.map(({ need }) => need));
  const deadlines = occupants.map(({ need, pod }) => keptUntil(need, pod, besideDaemons, moment));
  const isDue = all.unserved.size > 0;
  const needs = keptOf(occupants, (position) => isDue && (deadlines[position] ?? 0) <= timeOfPods(moment));
  const { owed, shareable } = isDue ? tally(needs) : all;
  const placed = plus(totalOf(plain), all.placed);

  const toCome = daemonsToCome(node, boundDaemons, unboundDaemons, moment).filter(({ footprint }) =>
    fits(footprint, besideDaemons),
  );
  const daemons = sum(toCome.map(({ footprint }) => footprint));
  const queue = queueOn(node, candidate, moment).filter(({ uid }) => !needs.some((need) => need.uid === uid));
  const wanted = queue.map(({ footprint, mounts }) => withCompanions(footprint, unshared(mounts, { shareable })));
  const queued = sum(wanted.filter((room) => fits(room, besideDaemons)));
  const storage = storageOf(node, moment, candidate);
  const ends = [
    storage.changesAt,
    ...(node.shortage ? [node.shortage.retryAt, moment.now + SHORTAGE_RECHECK_MS] : NONE),
    ...toCome.map(({ until }) => until),
    ...reservations.map(({ expiresAt }) => expiresAt),
    ...queue.map(({ createdAt }) => deadlineAfter(createdAt)),
    ...(isDue ? deadlines : []),
  ];
  return {
    node,
    needs,
    capacity,
    besideDaemons,
    addresses,
    shortage,
    placed,
    due: all.owed,
    owed,
    shareable,
    unserved: all.unserved,
    daemons,
    queued,
    free: plus(capacity, sum([placed, owed, daemons, queued]), -1),
    surelyFree: toCome.length + queue.length > 0 ? undefined : plus(capacity, mostTaken(plain, occupants), -1),
    onlyDaemons: boundDaemons.length === plain.length + needs.length,
    storage,
    changesAt: ends.reduce((first, end) => (end > moment.now ? Math.min(first, end) : first), Number.POSITIVE_INFINITY),
  };
}

/** The arithmetic behind `free`: `27 - 24 placed - 2 owed to companions`. */
export function explainFree(ledger: Ledger, resource: Resource): string {
  const parts: [Footprint, string][] = [
    [ledger.placed, "placed"],
    [ledger.owed, "owed to companions"],
    [ledger.daemons, "for daemons to come"],
    [ledger.queued, "held for pods whose disk is here"],
  ];
  const taken = parts
    .filter(([footprint]) => footprint[resource] > 0)
    .map(([footprint, what]) => ` - ${figure(resource, footprint[resource])} ${what}`);
  return figure(resource, ledger.capacity[resource]) + taken.join("");
}

export function rowOf(ledger: Ledger, resource: Resource): Entry {
  const left = ledger.free[resource];
  return {
    resource,
    scheduled: isScheduled(resource),
    left,
    holds: (amounts) => !exceeds(sumOf(amounts), left),
    describe: () => `${amount(resource, Math.max(0, left))} free (${explainFree(ledger, resource)})`,
  };
}

/** All that a ledger holds. A class has no entry while the node's figure for it is not known. */
export function entriesOf(ledger: Ledger): Entry[] {
  return [...RESOURCE_NAMES.map((resource) => rowOf(ledger, resource)), ...ledger.storage.entries];
}
