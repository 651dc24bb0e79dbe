import type { Facts } from "../cluster/facts.ts";
import { runsOn } from "../cluster/matching.ts";
import { ledgerOf } from "../ledger/ledger.ts";
import { mountsOf } from "../ledger/needs.ts";
import { victimsFor } from "../ledger/preemption.ts";
import { NO_LABELS } from "../objects/fields.ts";
import type { VolumeCount } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { type Pod, SYSTEM_CRITICAL } from "../objects/pod.ts";
import type { Term } from "../objects/terms.ts";
import { type Clock, sleep } from "../plumbing/clock.ts";
import type { Context } from "../rules/rule.ts";
import { type Cluster, first } from "../store/view.ts";
import { carrierOf } from "./carriers.ts";
import { claimsAdded, claimsInUse } from "./counts.ts";
import { costOfStarting, mayGoTo, mayPreempt } from "./opening.ts";

/**
 * The scheduler tries a new pod at once. If a mark turns it away then, it may preempt in vain, and if it also lacks CPU
 * the scheduler does not try it again when the mark lifts. So the marks have to be right before the pod exists.
 */

const MOST_WEIGHED = 128;
const MOST_OPENED = 8;

/** By then the watch shows the pod itself, if the API server has stored it. */
const EXPECTED_MS = 3000;
const MOST_EXPECTED = 256;
const MOST_OF_A_NAMESPACE = 16;

/** Of the time that the API server gives a review. */
const LONGEST_WAIT_MS = 500;
const POLL_MS = 10;

/** For the scheduler's watch to show the last write. */
const CATCH_UP_MS = 50;

/** The nodes whose limits or markers, as they stand, may turn this pod away. */
export function* closedTo(pod: Pod, facts: Facts): Iterable<string> {
  const { view } = facts;
  for (const driver of new Set(mountsOf(pod, facts).map((mount) => mount.driver))) {
    const index = pod.claims.length > 1 ? "limitedNodesByDriver" : "closedNodesByDriver";
    for (const { name } of view.find(index, driver)) yield name;
  }
  for (const { marker } of pod.terms)
    for (const { nodeName = "" } of view.find("carriersByMarker", marker)) yield nodeName;
}

export function isKeptOff(pod: Pod, node: Node, context: Context): boolean {
  const { view } = context;
  const { labels = NO_LABELS } = (pod.terms.length > 0 && carrierOf(node, context)) || {};
  const isMarked = pod.terms.some(({ marker, passes }) => marker in labels && !passes.some((pass) => pass in labels));
  const isOverLimit = ({ driver, count = 0, isOurs }: VolumeCount): boolean => {
    const inUse = claimsInUse(node, driver, context);
    const more = claimsAdded(pod, driver, inUse, view);
    return isOurs && more > 0 && inUse.size + more > count;
  };
  return isMarked || !!view.get("CSINode", node.name)?.counts.some(isOverLimit);
}

function asksOnlyWhatWeCount(pod: Pod, context: Context): boolean {
  const { topologyKeys, joinsPod } = pod.demands;
  const hasOtherVolumes = pod.claims.length + pod.inlineVolumes.length > mountsOf(pod, context).length;
  return !(pod.competes || joinsPod || topologyKeys.length > 0 || hasOtherVolumes);
}

/** Whether the scheduler is sure to find a node without preempting. */
function hasPlaceToGo(pod: Pod, context: Context): boolean {
  const { view } = context;
  if (!asksOnlyWhatWeCount(pod, context)) return false;
  for (const node of view.list("Node")) {
    if (runsOn(pod.placement, node) && victimsFor(pod, node, view)?.length === 0 && !isKeptOff(pod, node, context))
      return true;
  }
  return false;
}

/** The closed nodes on which the pod could start, in the scheduler's order of preference. */
function nodesToOpen(pod: Pod, context: Context): string[] {
  const { view } = context;
  const found: { readonly name: string; readonly highest: number; readonly count: number }[] = [];
  let weighed = 0;
  for (const name of new Set(closedTo(pod, context))) {
    const node = view.get("Node", name);
    if (!node || !mayGoTo(pod, node, view)) continue;
    const victims = isKeptOff(pod, node, context) && costOfStarting(pod, ledgerOf(node, context), context);
    if (victims)
      found.push({
        name,
        highest: Math.max(-SYSTEM_CRITICAL, ...victims.map(({ priority }) => priority)),
        count: victims.length,
      });
    if (++weighed === MOST_WEIGHED) break;
  }
  if (found.length === 0 || hasPlaceToGo(pod, context)) return [];
  return found
    .sort((a, b) => a.highest - b.highest || a.count - b.count)
    .slice(0, MOST_OPENED)
    .map(({ name }) => name);
}

/** A stand-in for a new pod with these terms, if the marks are not ready for it. It is only ever in our own view. */
export function expectedPod(pod: Pod, terms: readonly Term[], context: Context): Pod | undefined {
  const { view, now } = context;
  if (pod.nodeName || pod.gates.length > 0) return undefined;
  const isFirst = terms.some(
    ({ marker }) => !first(view.find("podsByMarkerAndNamespace", `${marker} ${pod.namespace}`)),
  );
  const opens = mayPreempt(pod, view) ? nodesToOpen({ ...pod, terms }, context) : [];
  return isFirst || opens.length > 0 ? { ...pod, terms, createdAt: now, opens } : undefined;
}

/** Puts pods that are being created into the leader's view for a moment, so that the marks are planned with them. */
export class ExpectedPods {
  readonly #cluster: Cluster;
  readonly #clock: Clock;
  readonly #isIdle: () => boolean;
  readonly #pods = new Set<Pod>();
  #count = 0;

  /** `isIdle` says that all marks are as planned. */
  constructor(cluster: Cluster, clock: Clock, isIdle: () => boolean) {
    this.#cluster = cluster;
    this.#clock = clock;
    this.#isIdle = isIdle;
  }

  /** Resolves once the marks are ready for the pod, or after half a second. */
  async prepareFor(expected: Pod): Promise<void> {
    const ofNamespace = [...this.#pods].filter(({ namespace }) => namespace === expected.namespace);
    if (this.#pods.size >= MOST_EXPECTED || ofNamespace.length >= MOST_OF_A_NAMESPACE) return;
    // No real pod has such a name.
    const pod = { ...expected, name: `~${++this.#count}`, uid: "" };
    const forget = this.#cluster.suppose(pod);
    this.#pods.add(pod);
    this.#clock.after(EXPECTED_MS, () => {
      this.#pods.delete(pod);
      forget();
    });
    const until = this.#clock.elapsed() + LONGEST_WAIT_MS;
    do await sleep(this.#clock, POLL_MS);
    while (!this.#isIdle() && this.#clock.elapsed() < until);
    await sleep(this.#clock, CATCH_UP_MS);
  }
}
