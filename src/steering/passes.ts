import { runsOnceStarted } from "../cluster/daemons.ts";
import { driversOf } from "../cluster/drivers/installed.ts";
import { skips } from "../cluster/facts.ts";
import { claimsOf, nodeOf, podsAwaitingDisks } from "../cluster/storage/claims.ts";
import type { Engine } from "../engine/engine.ts";
import { isSureCompanion } from "../ledger/companions.ts";
import {
  cachesOf,
  cameAfter,
  type HiddenNeed,
  lacks,
  mayBeLaunchedFor,
  storageNeeds,
  wantingVolumes,
} from "../ledger/hidden.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { deadlineAfter, mountsOf } from "../ledger/needs.ts";
import { isTooLarge, podsProvisioning } from "../ledger/storage.ts";
import { unshared } from "../ledger/tally.ts";
import { NO_LABELS, NONE } from "../objects/fields.ts";
import type { Labels } from "../objects/labels.ts";
import { MARKER } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { isPass, mountPass, podPassPrefix, type Term } from "../objects/terms.ts";
import { inTurns } from "../plumbing/groups.ts";
import type { Context } from "../rules/rule.ts";
import { markerOf, markersInUse, podsPlacedOn, rulesWanting } from "./choice.ts";
import { opensFor } from "./opening.ts";

/** The value of every label on a carrier. A pod that takes a disk shows that marker with a value of its own. */
export const SHOWN = "true";

/** Anyone can pin pods to a node, so the passes on its carrier need a bound. */
const MOST_WAITING = 256;

/** The markers for what the node lacks, each with the rule that wants it. */
export function markersFor(node: Node, engine: Engine): Map<string, string> {
  const context = engine.context();
  const { view } = context;
  const rules = markersInUse(context).size > 0 ? rulesWanting("marker", node, engine) : NONE;
  const markers = new Map<string, string>();
  if (rules.length === 0) return markers;
  const ledger = engine.ledgerOf(node);
  // Marking a new node that is too small would only have the autoscaler launch another like it, and so on.
  const isOwed = (need: HiddenNeed): boolean =>
    need.kind === "room" &&
    ledger.onlyDaemons &&
    [...view.find("waitingPodsByMarker", markerOf(need))].some(
      (pod) => mayBeLaunchedFor(pod, node) && runsOnceStarted(pod, node, view),
    );
  for (const [marker, needs] of markersInUse(context)) {
    const lacking = needs.filter((need) => lacks(need, ledger, context) && !isOwed(need));
    const rule = rules.find(({ marks }) => lacking.some(({ kind }) => marks?.marker?.includes(kind)));
    if (rule) markers.set(marker, rule.name);
  }
  return markers;
}

/**
 * The pods whose volumes are being made here, and those for which this node came and has too little space. Kept off,
 * either would have the autoscaler launch a node that is of no use, and the second would do so again and again.
 */
export function podsAdmitted({ node, storage }: Ledger, context: Context): Pod[] {
  const inVain = [...markersInUse(context)].flatMap(([marker, [need, ...others]]) =>
    need?.kind === "space" && others.length === 0 && isTooLarge(need.demand, storage)
      ? [...context.view.find("waitingPodsByMarker", marker)].filter((pod) => cameAfter(pod, node, context))
      : [],
  );
  return [...podsProvisioning(node, context), ...inVain];
}

/** Preempting frees no disk, so a pod that the node opens for must find those of its own and of new companions. */
function hasStorage(pod: Pod, ledger: Ledger, context: Context): boolean {
  const { view } = context;
  if (skips(pod, "local-disks")) return true;
  const claims = [...wantingVolumes(claimsOf(pod, view), view), ...cachesOf(unshared(mountsOf(pod, context), ledger))];
  return !storageNeeds(claims, view).some((need) => lacks(need, ledger, context));
}

/** The pods with a term that are on the node, can go to no other, or could start there. */
function podsDueOn(ledger: Ledger, context: Context): Pod[] {
  const { node } = ledger;
  const opened = opensFor(ledger, context).filter((pod) => pod.terms.length > 0 && hasStorage(pod, ledger, context));
  const pinned = [...context.view.find("podsByNode", node.name), ...podsAwaitingDisks(node, context.view)];
  const waiting = new Set([...opened, ...pinned, ...podsAdmitted(ledger, context)]);
  const isSteered = (pod: Pod): boolean => !pod.nodeName && pod.terms.length > 0 && pod.gates.length === 0;
  return [
    ...podsPlacedOn(node, context),
    ...inTurns([...waiting].filter(isSteered), ({ namespace }) => namespace, MOST_WAITING),
  ];
}

/** The pass that lets just this pod through. Anyone can write a term, so one that names another's pass is passed over. */
function passOf(pod: Pod, { passes }: Term, context: Context): string | undefined {
  // A driver may copy its workload's term into a companion.
  if (isSureCompanion(driversOf(context), pod)) return passes.at(-1);
  const own = passes.find((pass) => pass.startsWith(podPassPrefix(pod.namespace)));
  // The terms of 0.1.0 have no pass of the pod's own.
  return own ?? passes.find((pass) => mountsOf(pod, context).some(({ key }) => key && mountPass(key) === pass));
}

/** For a term of 0.1.0 that has no pass at all: whether the marker itself must go. */
function mustLift(pod: Pod, marker: string, node: Node, context: Context): boolean {
  const { view, now } = context;
  const hasDiskHere = claimsOf(pod, view).some(({ volume }) => nodeOf(volume, view) === node);
  if (!marker.startsWith(MARKER.noDisk) || !(hasDiskHere || isSureCompanion(driversOf(context), pod))) return false;
  const waiting = [...view.find("waitingPodsByMarker", marker)];
  // A pod that runs needs no way in, so the marker stays for as long as another pod has to be kept out.
  if (pod.nodeName) return waiting.length === 0;
  // Anyone can write such a term, so other namespaces go without the marker only for a while.
  const isOwed = !skips(pod, "local-disks") && now < deadlineAfter(pod.createdAt);
  return isOwed || waiting.every(({ namespace }) => namespace === pod.namespace);
}

/**
 * The labels for a node's carrier. No term may match them if its pod is on the node, or the descheduler would evict it.
 * Nor may the term of a pod that can go nowhere else: it would be Unschedulable for good, and the autoscaler would
 * launch nodes that it cannot use.
 */
export function wantedMarkers(node: Node, engine: Engine): Labels {
  const context = engine.context();
  const labels = new Set(markersFor(node, engine).keys());
  if (labels.size === 0) return NO_LABELS;
  const ledger = engine.ledgerOf(node);
  for (const key of ledger.shareable) labels.add(mountPass(key));
  for (const pod of podsDueOn(ledger, context)) {
    let isPassed = false;
    for (const term of pod.terms) {
      if (!labels.has(term.marker) || term.passes.some((pass) => labels.has(pass))) continue;
      const pass = passOf(pod, term, context);
      if (!pass && mustLift(pod, term.marker, node, context)) labels.delete(term.marker);
      // No release has given a pod two terms with passes.
      if (!pass || isPassed) continue;
      labels.add(pass);
      isPassed = true;
    }
  }
  return [...labels].every(isPass) ? NO_LABELS : Object.fromEntries([...labels].map((key) => [key, SHOWN]));
}
