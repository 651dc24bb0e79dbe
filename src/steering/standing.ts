import { SKIP } from "../cluster/facts.ts";
import { advice } from "../cluster/finding.ts";
import { tolerates } from "../cluster/matching.ts";
import { closedZones, zoneOf } from "../cluster/shortages.ts";
import type { Engine } from "../engine/engine.ts";
import { entryLacking, freeOn, type HiddenNeed } from "../ledger/hidden.ts";
import { rowOf } from "../ledger/ledger.ts";
import { victimsFor } from "../ledger/preemption.ts";
import { type Entry, figure, type Resource } from "../ledger/resources.ts";
import { listedSizes } from "../ledger/storage.ts";
import { NO_LABELS, NONE } from "../objects/fields.ts";
import { DO_NOT_DISRUPT, type Labels, type Taint } from "../objects/labels.ts";
import { FORECAST, HOLD, isMarker, MARKER } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { ownTaintOf } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { isPass } from "../objects/terms.ts";
import { counted, quote, shellWord } from "../plumbing/text.ts";
import type { Explanation, Marks } from "../rules/rule.ts";
import type { ClusterView } from "../store/view.ts";
import { carrierOf } from "./carriers.ts";
import { markersInUse, rulesWanting } from "./choice.ts";
import { type Count, claimsAdded, claimsInUse, countsOf } from "./counts.ts";
import { heldUntil } from "./hold.ts";
import { mayGoTo } from "./opening.ts";
import { wantedMarkers } from "./passes.ts";
import { taintedBy, taintFor } from "./taint.ts";

/** A mark on one node. It is read from the cluster's objects, so it takes no server. */
export interface StandingMark {
  readonly kind: "limit" | "marker" | "taint" | "hold";
  readonly node: string;
  /** A limit's `driver=count`, or the key of a marker, a taint or a hold. */
  readonly value: string;
  /** When the node's newest pod was bound, in epoch milliseconds. No object records when a mark was written. */
  readonly since: number | undefined;
  /** The node's room, in numbers. */
  readonly reason: string;
  /** Whether the engine's config calls for it now. */
  readonly isWanted: boolean;
  /** The Unschedulable pods that the scheduler would put on the node, were it not for our marks. */
  readonly keepsOff: readonly Pod[];
}

export interface Mark extends Omit<StandingMark, "since" | "keepsOff"> {
  bars(pod: Pod): boolean;
}

/** What is written on a node, or is to be. */
interface Written {
  readonly limits: readonly {
    readonly driver: string;
    readonly count?: number | undefined;
    readonly own?: number | undefined;
  }[];
  readonly labels: Labels;
  readonly taint: Taint | undefined;
  readonly isHeld: boolean;
}

function isClosing(key: string): boolean {
  return isMarker(key) && !isPass(key) && key !== MARKER.preemptible;
}

/** A pod with a term shows only the disk that it takes itself. */
function isCarrier({ nodeName, terms }: Pod): boolean {
  return nodeName !== undefined && terms.length === 0;
}

function writtenOn(node: Node, view: ClusterView): Written {
  const carriers = [...view.find("podsByNode", node.name)].filter(isCarrier);
  return {
    limits: view.get("CSINode", node.name)?.counts.filter(({ isOurs }) => isOurs) ?? NONE,
    labels: Object.assign({}, ...carriers.map(({ labels }) => labels)),
    taint: ownTaintOf(node),
    isHeld: HOLD in node.annotations,
  };
}

function wantedCounts(node: Node, engine: Engine): readonly Count[] {
  const drivers = engine.cluster.view.get("CSINode", node.name)?.drivers ?? NONE;
  if (drivers.length === 0 || rulesWanting("limit", node, engine).length === 0) return NONE;
  return countsOf(engine.ledgerOf(node), engine.context(), () => false).filter(({ driver }) =>
    drivers.includes(driver),
  );
}

function marksOf({ limits, labels, taint, isHeld }: Written, node: Node, engine: Engine): Mark[] {
  const markers = Object.keys(labels).filter(isClosing);
  if (limits.length + markers.length === 0 && !taint && !isHeld) return [];
  const [context, ledger] = [engine.context(), engine.ledgerOf(node)];
  const free = freeOn(ledger, context);
  const room = rowOf(ledger, free.addresses < free.slots ? "addresses" : "slots").describe();
  const marks: Mark[] = [];
  const add = (kind: Mark["kind"], value: string, has: string, isWanted: boolean, bars: Mark["bars"]): number =>
    marks.push({ kind, node: node.name, value, reason: `The node has ${has}.`, isWanted, bars });

  for (const { driver, count = 0, own = Number.POSITIVE_INFINITY } of limits) {
    const inUse = claimsInUse(node, driver, context);
    const wanted = wantedCounts(node, engine).find((each) => each.driver === driver);
    const has = `${room} and ${counted(inUse.size, "volume")} of ${driver}, and a pod with another needs 2, for itself and its companion`;
    add("limit", `${driver}=${count}`, has, !!wanted && count >= Math.min(wanted.least, own), (pod) => {
      const more = claimsAdded(pod, driver, inUse, context.view);
      return more > 0 && inUse.size + more > count && inUse.size + more <= own;
    });
  }
  const wanted = markers.length > 0 ? wantedMarkers(node, engine) : NO_LABELS;
  for (const key of markers) {
    const [lack] = (markersInUse(context).get(key) ?? NONE).flatMap((need) => {
      const entry = entryLacking(need, ledger, context);
      return entry ? `${entry.describe()}, and a pod that avoids this marker needs ${amountOf(need, entry)}` : [];
    });
    add("marker", key, lack ?? room, key in wanted, ({ terms }) =>
      terms.some(({ marker, passes }) => marker === key && !passes.some((pass) => pass in labels)),
    );
  }
  if (taint) {
    const zone = closedZones(context).failing.includes(zoneOf(node)) ? ", and new pods prefer other zones" : "";
    const has =
      rowOf(ledger, "addresses").describe() + (ledger.shortage ? `, as its failing pods have shown${zone}` : "");
    add(
      "taint",
      taint.key,
      has,
      !!taintedBy(node, engine),
      ({ placement }) => !tolerates(placement.tolerations, taint),
    );
  }
  if (isHeld) {
    const has = `${room}, and Karpenter would misjudge where its pods can start`;
    add("hold", DO_NOT_DISRUPT, has, heldUntil(node, engine) !== undefined, () => false);
  }
  return marks;
}

function amountOf(need: HiddenNeed, { resource }: Entry): string {
  if (need.kind === "space") return listedSizes(need.demand.sizes, " + ");
  return need.kind === "disks" ? String(need.count) : figure(resource as Resource, need.room[resource as Resource]);
}

function wouldGoTo(pod: Pod, node: Node, view: ClusterView): boolean {
  return mayGoTo(pod, node, view) && victimsFor(pod, node, view) !== undefined;
}

function withPods(marks: readonly Mark[], node: Node, view: ClusterView): StandingMark[] {
  if (marks.length === 0) return [];
  const since = Math.max(0, ...[...view.find("podsByNode", node.name)].map(({ boundAt }) => boundAt)) || undefined;
  const waiting = [...view.find("waitingPods", "unschedulable")].filter(({ labels }) => !(FORECAST in labels));
  return marks.map(({ bars, ...mark }) => ({
    ...mark,
    since,
    keepsOff: waiting.filter((pod) => bars(pod) && wouldGoTo(pod, node, view)),
  }));
}

export function marksOn(node: Node, engine: Engine): Mark[] {
  return marksOf(writtenOn(node, engine.cluster.view), node, engine);
}

/** The mark among these, of one node, that keeps the pod off it. */
export function markAgainst(pod: Pod, marks: readonly Mark[], node: Node, view: ClusterView): Mark | undefined {
  const mark = marks.find(({ bars }) => bars(pod));
  return mark && wouldGoTo(pod, node, view) ? mark : undefined;
}

export function standingMarks(node: Node, engine: Engine): StandingMark[] {
  return withPods(marksOn(node, engine), node, engine.cluster.view);
}

/** The marks that the engine's config would write, whatever stands. */
export function wantedMarks(node: Node, engine: Engine): StandingMark[] {
  const { view } = engine.cluster;
  const ownOf = (driver: string): number | undefined =>
    view.get("CSINode", node.name)?.counts.find((each) => each.driver === driver)?.own;
  const wanted: Written = {
    limits: wantedCounts(node, engine).map(({ driver, count }) => {
      const own = ownOf(driver);
      return { driver, own, count: Math.min(count, own ?? count) };
    }),
    labels: carrierOf(node, engine.context()) ? wantedMarkers(node, engine) : NO_LABELS,
    taint: taintedBy(node, engine) ? taintFor(node, engine.context()) : undefined,
    isHeld: heldUntil(node, engine) !== undefined,
  };
  return withPods(marksOf(wanted, node, engine), node, view);
}

/** For a pod that the mark keeps off. */
export function explainMark({ kind, node, value, reason, isWanted }: Mark): Explanation {
  const closes = `slotkeeper's ${kind} ${quote(value)} keeps the pod off node ${quote(node)}`;
  const command = `kubectl annotate node ${shellWord(node)} --overwrite ${SKIP}=all`;
  return {
    message: isWanted
      ? `${closes}, where it could not start. ${reason}`
      : `${closes}, and is due to be lifted. ${reason}`,
    facts: { node, mark: kind, value, isWanted },
    fixes: isWanted
      ? [{ text: "Add a node, or free room on this one." }, { text: "To lift the node's marks all the same:", command }]
      : advice("If it stays, run slotkeeper status, and look for failed writes in the leader's log."),
  };
}

/** How many marks of each kind the cluster's objects show. */
export function countMarks(view: ClusterView): Record<keyof Marks, number> {
  const counts = { limit: 0, marker: 0, taint: 0, hold: 0, forecast: 0 };
  for (const { counts: each } of view.list("CSINode")) counts.limit += each.filter(({ isOurs }) => isOurs).length;
  for (const key of view.values("carriersByMarker"))
    if (isClosing(key)) counts.marker += [...view.find("carriersByMarker", key)].filter(isCarrier).length;
  for (const node of view.list("Node")) {
    counts.taint += Number(!!ownTaintOf(node));
    counts.hold += Number(HOLD in node.annotations);
  }
  for (const { labels } of view.find("waitingPods", "unschedulable")) counts.forecast += Number(FORECAST in labels);
  return counts;
}
