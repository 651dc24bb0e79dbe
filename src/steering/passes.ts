import { isSureCompanion } from "../capacity/drivers/companions.ts";
import { driversOf } from "../capacity/drivers/installed.ts";
import { mountsOf } from "../capacity/ledger/needs.ts";
import { deadlineAfter } from "../capacity/ledger/trust.ts";
import { claimsOf, nodeOf, podsAwaitingDisks } from "../capacity/storage/claims.ts";
import type { Engine } from "../engine/engine.ts";
import { admittedOn, jointMarkers, wantedOn } from "../engine/marks.ts";
import { jointPass } from "../engine/term.ts";
import { derived } from "../model/derived.ts";
import { NONE } from "../model/fields.ts";
import { skips } from "../model/modes.ts";
import type { Node } from "../model/node.ts";
import type { Labels } from "../model/placement.ts";
import type { Pod } from "../model/pod.ts";
import type { Term } from "../model/terms.ts";
import { isPass, MARKER, mountPass, podPassPrefix } from "../model/terms.ts";
import type { Context } from "../rules/rule.ts";

const askedFor = derived((view): ReadonlySet<string> => {
  const joint = [...view.values("waitingPodsByMarker")].filter((marker) => marker.startsWith(MARKER.any));
  const waiting = new Set(joint.flatMap((marker) => [...view.find("waitingPodsByMarker", marker)]));
  return new Set([...waiting].flatMap(({ terms }) => terms.flatMap(({ passes }) => passes)));
});

/** Adds the joint markers that stand for one of these, with a pass where sharing a companion is all that it takes. */
function addJoint(labels: Set<string>, engine: Engine): void {
  const asked = askedFor(engine.cluster.view);
  const mounts = asked.size > 0 ? [...labels].filter(isPass) : NONE;
  for (const [marker, parts] of jointMarkers(engine)) {
    const closed = parts.filter((part) => labels.has(part));
    if (closed.length === 0) continue;
    labels.add(marker);
    if (!closed.every((part) => part.startsWith(MARKER.full))) continue;
    for (const pass of mounts.map((mount) => jointPass(marker, mount))) if (asked.has(pass)) labels.add(pass);
  }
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

/** Anyone can pin pods to a node, so the passes on its carrier need a bound. */
const MOST_WAITING = 256;

/** The pods with a term that are on the node or can go to no other. Of those that wait, namespaces take turns. */
function podsDueOn(node: Node, engine: Engine): Pod[] {
  const { view, reservations, now } = engine.context();
  const arriving = reservations.on(node.name, now).flatMap(({ pod }) => view.get("Pod", pod) ?? []);
  const pods = new Set([
    ...view.find("podsByNode", node.name),
    ...arriving,
    ...podsAwaitingDisks(node, view),
    ...admittedOn(node, engine),
  ]);
  const placed: Pod[] = [];
  const turns: Pod[][] = [];
  const counts = new Map<string, number>();
  for (const pod of pods) {
    if (pod.terms.length === 0 || pod.gates.length > 0) continue;
    if (pod.nodeName || arriving.includes(pod)) {
      placed.push(pod);
      continue;
    }
    const turn = counts.get(pod.namespace) ?? 0;
    counts.set(pod.namespace, turn + 1);
    turns[turn] ??= [];
    turns[turn].push(pod);
  }
  return [...placed, ...turns.flat().slice(0, MOST_WAITING)];
}

/**
 * The labels for a carrier that is to show these markers. No term may match them if its pod is on the node, or the
 * descheduler would evict it. Nor may the term of a pod that can go nowhere else: it would be Unschedulable for good,
 * and the autoscaler would launch nodes that it cannot use.
 */
function withPasses(markers: readonly string[], node: Node, engine: Engine): Set<string> {
  const context = engine.context();
  const labels = new Set(markers);
  if (labels.size === 0) return labels;
  addJoint(labels, engine);
  for (const pod of podsDueOn(node, engine)) {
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
  return [...labels].every(isPass) ? new Set() : labels;
}

/** The value of every label on a carrier. A pod that takes a disk shows that marker with a value of its own. */
export const SHOWN = "true";

export function wantedMarkers(node: Node, engine: Engine): Labels {
  const keys = wantedOn(node, engine, (marks) => marks.marker).flatMap(({ value }) => value);
  return Object.fromEntries([...withPasses(keys, node, engine)].map((key) => [key, SHOWN]));
}
