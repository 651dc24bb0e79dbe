import type { Finding } from "../cluster/finding.ts";
import { entriesOf, type Ledger } from "../ledger/ledger.ts";
import { type Entry, sum } from "../ledger/resources.ts";
import { isSupply } from "../ledger/storage.ts";
import { INSTANCE_TYPE } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { isConnected, podsOn, type Scene, takenOn } from "./cause.ts";
import { isDeniedAddress } from "./causes/addresses.ts";
import { problemsOf } from "./causes/index.ts";
import { WINDOWS_ADDRESS } from "./evidence.ts";

/** `used + owed + kept + free + withoutAddress = total + over`. */
export interface Slots {
  readonly total: number;
  readonly used: number;
  readonly owed: number;
  /** For daemons to come, and for pods whose disk is here. */
  readonly kept: number;
  readonly free: number;
  /** Empty slots that no address is left for. */
  readonly withoutAddress: number;
  /** How far the node is overdrawn. */
  readonly over: number;
  /** How many of the used slots hold a pod that no address is left for. */
  readonly usedWithoutAddress: number;
}

export interface NodeReport {
  readonly name: string;
  readonly instanceType: string | null;
  readonly ready: boolean;
  /** Null until the kubelet reports how many pods it takes, or if not all pods could be read. */
  readonly slots: Slots | null;
  /** Null if unknown or unlimited. */
  readonly addresses: number | null;
  /** What its ledger holds beside slots and addresses. */
  readonly resources: readonly Entry[];
  readonly stuckPods: number;
  readonly problems: readonly Finding[];
}

/** The addresses that the node can still give, and how many of its pods go without. The evidence outranks the ledger. */
function addressesLeft(ledger: Ledger, scene: Scene): { left: number; without: number } {
  const { node, capacity, placed, due, daemons, queued } = ledger;
  const lacking = podsOn(node, scene).filter((pod) => pod.needsAddress && !isConnected(pod, scene));
  const denied = lacking.filter((pod) => isDeniedAddress(pod, scene)).length;
  const without = Math.max(denied, Math.min(lacking.length, placed.addresses - capacity.addresses));
  const offered = node.allocatable[WINDOWS_ADDRESS];
  const ofWindows = offered === undefined ? Infinity : offered - takenOn(node, WINDOWS_ADDRESS, scene);
  const left = Math.min(ofWindows, capacity.addresses - sum([placed, due, daemons, queued]).addresses);
  return { left: denied > 0 ? 0 : Math.max(0, left), without };
}

function slotsOf(ledger: Ledger, scene: Scene): Slots | null {
  const { capacity, placed, due: owed, daemons, queued } = ledger;
  if (!Number.isFinite(capacity.slots)) return null;
  const free = capacity.slots - sum([placed, owed, daemons, queued]).slots;
  const { left, without } = addressesLeft(ledger, scene);
  const empty = Math.max(0, free);
  const usable = Math.min(empty, left);
  return {
    total: capacity.slots,
    used: placed.slots,
    owed: owed.slots,
    kept: daemons.slots + queued.slots,
    free: usable,
    withoutAddress: empty - usable,
    over: Math.max(0, -free),
    usedWithoutAddress: without,
  };
}

/** The bar shows slots and addresses. A node may offer none of a class, and any amount of what it does not report. */
function isWorthShowing(entry: Entry): boolean {
  if (isSupply(entry)) return entry.whenEmpty.free + entry.whenEmpty.disks.length > 0;
  return entry.resource !== "slots" && entry.resource !== "addresses" && Number.isFinite(entry.left);
}

export function reportOnNode(node: Node, stuckPods: number, hasAllPods: boolean, scene: Scene): NodeReport {
  const ledger = scene.engine.ledgerOf(node);
  const addresses = node.allocatable[WINDOWS_ADDRESS] ?? ledger.capacity.addresses;
  return {
    name: node.name,
    instanceType: node.labels[INSTANCE_TYPE] ?? null,
    ready: node.ready,
    slots: hasAllPods ? slotsOf(ledger, scene) : null,
    addresses: Number.isFinite(addresses) ? addresses : null,
    resources: (hasAllPods ? entriesOf(ledger) : ledger.storage.entries).filter(isWorthShowing),
    stuckPods,
    problems: problemsOf(node, scene),
  };
}

export function isTroubled({ stuckPods, problems }: NodeReport): boolean {
  return stuckPods + problems.length > 0;
}

export function worstFirst(a: NodeReport, b: NodeReport): number {
  const room = ({ slots }: NodeReport): number => slots?.free ?? Number.MAX_SAFE_INTEGER;
  return (
    b.stuckPods - a.stuckPods ||
    b.problems.length - a.problems.length ||
    room(a) - room(b) ||
    (a.name < b.name ? -1 : 1)
  );
}
