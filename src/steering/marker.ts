import { claimsOf, nodeOf, pinnedNode, podsAwaitingDisks } from "../cluster/storage/claims.ts";
import type { Engine } from "../engine/engine.ts";
import { modeFor } from "../engine/modes.ts";
import { deadlineAfter } from "../ledger/needs.ts";
import { keyOf, NO_LABELS, NONE } from "../objects/fields.ts";
import { type Labels, NODE_POOL } from "../objects/labels.ts";
import { isMarker, MARKER } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { isTerminal, isWaiting, type Pod } from "../objects/pod.ts";
import { isPass } from "../objects/terms.ts";
import type { Rule } from "../rules/rule.ts";
import { carrierOf, isPreemptible } from "./carriers.ts";
import { needBehind } from "./choice.ts";
import { type ControllerOptions, forEachNode, type MarkKind } from "./kind.ts";
import { missingCarrier } from "./no-carrier.ts";
import { WHOLE_CLUSTER } from "./node-changes.ts";
import { podsAdmitted, SHOWN, wantedMarkers } from "./passes.ts";
import type { Controller, Plan, PlannedWrite, Touch } from "./reconciler.ts";
import { takenAs } from "./term.ts";

/** A new node's daemons take a moment to be created and bound. */
const CARRIER_GRACE_MS = 15_000;

/** For this long after a pod's binding, the cache may not show yet that its disk is taken. */
const SKEW_MS = 10_000;

/** Keys that are no node's name. The last goes on with `namespace/name`. */
const WAITING_PODS = "/waiting-pods";
const POD = "/pod/";

function markersOn({ labels }: Pod): Labels {
  return labels === NO_LABELS ? labels : Object.fromEntries(Object.entries(labels).filter(([key]) => isMarker(key)));
}

/** The merge patch of labels that leaves a pod with just these markers. */
function labelChanges(pod: Pod, wanted: Labels): Record<string, string | null> | undefined {
  const present = markersOn(pod);
  const labels: Record<string, string | null> = {};
  for (const key in present) if (wanted[key] === undefined) labels[key] = null;
  for (const key in wanted) if (wanted[key] !== present[key]) labels[key] = wanted[key] ?? null;
  return Object.keys(labels).length > 0 ? labels : undefined;
}

/** Whether the marker stands for a disk that the pod holds on this node. Anyone can write a label. */
function holds(pod: Pod, marker: string, node: Node, engine: Engine): boolean {
  const context = engine.context();
  const { view } = context;
  const claims = claimsOf(pod, view);
  const here = pod.claims.filter((_, position) => nodeOf(claims[position]?.volume, view) === node);
  const holder = { ...pod, claims: here, inlineVolumes: NONE };
  const isHeld = (part: string): boolean =>
    part.startsWith(MARKER.noDisk) && needBehind(part, holder, context) !== undefined;
  return pod.terms.some((term) => term.parts.some((part) => [term.marker, part].includes(marker) && isHeld(part)));
}

/** A pod that is no carrier keeps only the markers of the disks that it takes, and only while they are true. */
function stillTrue(pod: Pod, isTrue: (key: string) => boolean): Labels {
  return Object.fromEntries(Object.entries(markersOn(pod)).filter(([key, value]) => value !== SHOWN && isTrue(key)));
}

/** Whether a waiting pod would still be given markers of its own. It is not once nodes turn out to have several disks. */
function takesOnlyDisk(pod: Pod, engine: Engine): boolean {
  const context = engine.context();
  const claims = claimsOf(pod, context.view);
  const takes = ({ name, decides }: Rule): boolean =>
    modeFor(name, pod, context) === "enforce" &&
    !!decides.pod?.(pod, context, claims).some((finding) => takenAs(pod, finding, context));
  return pinnedNode(pod, claims, context.view) !== undefined || engine.rules.some(takes);
}

function controller(options: ControllerOptions): Controller {
  const { engine, nodes, writes, log, record } = options;
  const { view } = engine.cluster;
  /** Whether an empty node is marked depends on pods that wait, which are on no node. So does a marker that is lifted. */
  const dependOnWaitingPods = new Set<string>();
  /** By pool, the one node whose Event says that it has no carrier. */
  const reporting = new Map<string, string>();

  function relabel(cached: Pod, wanted: Labels): PlannedWrite | undefined {
    const pod = writes.latest(cached);
    const labels = pod && labelChanges(pod, wanted);
    if (!labels) return undefined;
    return {
      urgent: Object.entries(labels).some(([key, value]) => (value === null) !== isPass(key)),
      send: async () => {
        await writes.patch("Pod", cached, { metadata: { uid: pod.uid, labels } });
        log.debug({ node: pod.nodeName, carrier: pod.name, labels }, "marked");
      },
    };
  }

  function report(node: Node): number | undefined {
    const pool = node.labels[NODE_POOL] ?? "";
    const missing = missingCarrier(node, engine);
    if (!missing && reporting.get(pool) === node.name) reporting.delete(pool);
    const dueAt = node.createdAt + CARRIER_GRACE_MS;
    if (!missing || engine.clock() < dueAt) return missing && dueAt;
    if (!view.get("Node", reporting.get(pool) ?? "")) reporting.set(pool, node.name);
    if (reporting.get(pool) === node.name) record(missing);
    return undefined;
  }

  function plan(node: Node): Plan {
    const context = engine.context();
    const pods = [...view.find("podsByNode", node.name)];
    const mayBeLifted = [...pods, ...podsAwaitingDisks(node, view)].some(({ terms }) =>
      terms.some(({ passes }) => passes.length === 0),
    );
    const depends =
      mayBeLifted || engine.ledgerOf(node).onlyDaemons || podsAdmitted(engine.ledgerOf(node), context).length > 0;
    dependOnWaitingPods[depends ? "add" : "delete"](node.name);
    const wanted = wantedMarkers(node, engine);
    const carrier = wanted === NO_LABELS ? undefined : carrierOf(node, context);
    if (carrier) nodes.mayOpen(node.name);
    let write =
      carrier &&
      relabel(carrier, isPreemptible(carrier, context) ? { ...wanted, [MARKER.preemptible]: SHOWN } : wanted);
    // By then a node that still has no disk for a cache is marked.
    const settledAt = deadlineAfter(node.createdAt);
    let againAt = Math.min(
      report(node) ?? Number.POSITIVE_INFINITY,
      settledAt > context.now ? settledAt : Number.POSITIVE_INFINITY,
    );
    for (const pod of pods) {
      if (pod === carrier || !pod.nodeName || pod.labels === NO_LABELS) continue;
      const isNew = pod.terms.length > 0 && engine.clock() < pod.boundAt + SKEW_MS;
      if (isNew) againAt = Math.min(againAt, pod.boundAt + SKEW_MS);
      write ??= relabel(
        pod,
        stillTrue(pod, (key) => isNew || (key in wanted && holds(pod, key, node, engine))),
      );
    }
    return { write, againAt };
  }

  function planOther(key: string, touch: Touch): Plan | undefined {
    dependOnWaitingPods.delete(key);
    if (key === WAITING_PODS) dependOnWaitingPods.forEach(touch);
    if (key === WHOLE_CLUSTER) {
      for (const marker of view.values("waitingPodsByMarker")) {
        if (marker.startsWith(MARKER.noDisk))
          for (const pod of view.find("waitingPodsByMarker", marker)) touch(POD + keyOf(pod));
      }
    }
    const pod = key.startsWith(POD) ? view.get("Pod", key.slice(POD.length)) : undefined;
    if (pod && isTerminal(pod)) return { write: relabel(pod, {}) };
    if (!pod || !isWaiting(pod) || !pod.unschedulable || Object.keys(markersOn(pod)).length === 0) return undefined;
    return { write: takesOnlyDisk(pod, engine) ? undefined : relabel(pod, {}) };
  }

  return forEachNode(options, "could not update a marker", plan, planOther, ({ kind, before, after }, touch) => {
    if (kind === "Pod" && after && isTerminal(after) && after.labels !== NO_LABELS) touch(POD + keyOf(after));
    for (const pod of kind === "Pod" ? [before, after] : NONE) {
      if (pod?.terms.length && !pod.nodeName) [WAITING_PODS, POD + keyOf(pod)].forEach(touch);
    }
  });
}

/** A label on a node's carrier, which keeps off the pods that have a term against it. */
export const marker: MarkKind = {
  name: "marker",
  rights: [{ for: "marker", resource: "pods", verb: "patch", when: "enforced" }],
  controller,
};
