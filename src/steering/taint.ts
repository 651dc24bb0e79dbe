import { mayBeCopied } from "../cluster/autoscalers.ts";
import { hasPodOn, looksLikeDaemon, settlesOn } from "../cluster/daemons.ts";
import { type Facts, skips } from "../cluster/facts.ts";
import { noted, subjectOf } from "../cluster/finding.ts";
import { selects, tolerates } from "../cluster/matching.ts";
import type { Engine } from "../engine/engine.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { DaemonSet } from "../objects/daemon-set.ts";
import { keyOf } from "../objects/fields.ts";
import type { Taint, Toleration } from "../objects/labels.ts";
import { NO_ADDRESSES, NOT_COPIED, OWN_TAINTS } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { ownTaintOf } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { digest } from "../plumbing/digest.ts";
import { type ClusterView, derived } from "../store/view.ts";
import { daemonsDueOn, podsPlacedOn, rulesWanting } from "./choice.ts";
import { type ControllerOptions, forEachNode, type MarkKind } from "./kind.ts";
import { opensFor } from "./opening.ts";
import type { Controller, Plan, PlannedWrite, Touch } from "./reconciler.ts";

/** Bounds how many nodes carry the taint, so that a wrong CNI setting cannot close a whole cluster. */
export class TaintAllowance {
  readonly #most: number;
  readonly #granted = new Set<string>();
  readonly #waiting = new Set<string>();

  constructor(most: number) {
    this.#most = most;
  }

  /** Whether a node that wants the taint may carry it. */
  grants(node: string): boolean {
    if (this.#granted.size < this.#most) this.#granted.add(node);
    const isGranted = this.#granted.has(node);
    this.#waiting[isGranted ? "delete" : "add"](node);
    return isGranted;
  }

  granted(): string[] {
    return [...this.#granted];
  }

  /** A node keeps its place for as long as it `carries` the taint. Returns the nodes that may now have it. */
  giveUp(node: string, carries: boolean): string[] {
    this.#waiting.delete(node);
    return !carries && this.#granted.delete(node) ? [...this.#waiting] : [];
  }
}

/** A key that is no node's name. */
const WAITING_PODS = "/waiting-pods";

const AT_ONCE = 16;

/** The DaemonSet controller makes a missing pod within seconds, if it can. If not, it gets another chance now and then. */
const DAEMON_WAIT_MS = 30_000;
const DAEMON_RETRY_MS = 10 * 60_000;

export const taintsInUse = derived((view) =>
  OWN_TAINTS.filter((own) => [...view.list("Node")].some(({ taints }) => taints.some(({ key }) => key === own))),
);

/** The DaemonSet controller makes no pod for a tainted node. These are the ones whose pod could start there. */
function daemonsMissing({ node, daemons }: Ledger, view: ClusterView): DaemonSet[] {
  return [...view.list("DaemonSet")].filter(
    (daemonSet) =>
      (!daemonSet.needsAddress || daemons.addresses > 0) &&
      !tolerates(daemonSet.placement.tolerations, { key: "", effect: "NoSchedule" }) &&
      settlesOn(daemonSet, node) &&
      !hasPodOn(daemonSet, node, view),
  );
}

function isSpared(pod: Pod): boolean {
  return !pod.needsAddress || skips(pod, "node-addresses");
}

/**
 * The value is the node's own, because a toleration is for good. One that covered every such node would let an
 * autoscaler plan to move the pod to another.
 */
export function taintFor(node: Node, facts: Facts): Taint {
  return { key: mayBeCopied(node, facts) ? NOT_COPIED : NO_ADDRESSES, value: digest(node.name), effect: "NoSchedule" };
}

/** The rule that wants the node tainted, if one does. */
export function taintedBy(node: Node, engine: Engine): string | undefined {
  return rulesWanting("taint", node, engine).find(({ marks }) =>
    marks?.taint?.(engine.ledgerOf(node), engine.context()),
  )?.name;
}

/** It replaces the whole list of taints, so it is good only for the version of the node that it was made from. */
function taintPatch(node: Node, wanted: Taint | undefined): object | undefined {
  const others = node.taints.filter(({ key }) => !OWN_TAINTS.includes(key));
  const isThere = !wanted || node.taints.some(({ key, value }) => key === wanted.key && value === wanted.value);
  const taints = wanted ? [...others, wanted] : others;
  if (isThere && taints.length === node.taints.length) return undefined;
  return { metadata: { resourceVersion: node.resourceVersion }, spec: { taints } };
}

/** A JSON Patch, since a merge would have to repeat the pod's other tolerations. Only additions are allowed there. */
function tolerationPatch({ uid, placement }: Pod, toleration: Toleration): object {
  const addition =
    placement.tolerations.length > 0
      ? { path: "/spec/tolerations/-", value: toleration }
      : { path: "/spec/tolerations", value: [toleration] };
  return [
    { op: "add", path: "/metadata/uid", value: uid },
    { op: "add", ...addition },
  ];
}

function controller(options: ControllerOptions): Controller {
  const { engine, nodes, writes, record } = options;
  const { view } = engine.cluster;
  const { maxTaintedNodes } = engine.config.nodeAddresses;
  /** By node, since when each DaemonSet's pod has been missing. */
  const missingSince = new Map<string, ReadonlyMap<string, number>>();
  const allowance = new TaintAllowance(maxTaintedNodes);
  for (const node of view.list("Node")) if (ownTaintOf(node)) allowance.grants(node.name);

  function tolerate(pods: Iterable<Pod>, taint: Taint, toleration: Toleration): PlannedWrite | undefined {
    const patches = [...pods].flatMap((cached) => {
      const pod = writes.latest(cached);
      if (!pod || pod.deleting || tolerates(pod.placement.tolerations, taint)) return [];
      return () => writes.patch("Pod", cached, tolerationPatch(pod, toleration));
    });
    const send = async (): Promise<void> => void (await Promise.all(patches.slice(0, AT_ONCE).map((patch) => patch())));
    return patches.length > 0 ? { urgent: true, send } : undefined;
  }

  /**
   * The descheduler evicts a running pod that does not tolerate its node's taint. So the pods come first, and with them
   * those that can go to no other node any more.
   */
  function tolerateOn(node: Node, taint: Taint): PlannedWrite | undefined {
    const context = engine.context();
    const placed = podsPlacedOn(node, context).filter((pod) => !looksLikeDaemon(pod));
    const preemptors = [...view.find("podsHeadedFor", node.name)].filter((pod) => context.hasPreempted(pod, node.name));
    return tolerate([...placed, ...daemonsDueOn(node, view), ...preemptors], taint, { ...taint, operator: "Equal" });
  }

  /** Whether the node is to stay open for a missing daemon, and when that changes. */
  function waitForDaemons(node: Node): { readonly isWaiting: boolean; readonly againAt: number } {
    const [now, known] = [engine.clock(), missingSince.get(node.name)];
    const missing = daemonsMissing(engine.ledgerOf(node), view).map(keyOf);
    const since = new Map(missing.map((key) => [key, known?.get(key) ?? now]));
    missingSince.set(node.name, since);
    const phases = [...since.values()].map((at) => (now - at) % DAEMON_RETRY_MS);
    const ends = phases.map((phase) => now - phase + (phase < DAEMON_WAIT_MS ? DAEMON_WAIT_MS : DAEMON_RETRY_MS));
    return { isWaiting: phases.some((phase) => phase < DAEMON_WAIT_MS), againAt: Math.min(...ends) };
  }

  /** A toleration is for good, so for a pod that may yet go elsewhere the taint itself is lifted. */
  function opensForPod(node: Node, taint: Taint): boolean {
    const context = engine.context();
    nodes.mayOpen(node.name);
    return opensFor(engine.ledgerOf(node), context).some(
      (pod) =>
        pod.needsAddress && !tolerates(pod.placement.tolerations, taint) && !context.hasPreempted(pod, node.name),
    );
  }

  function plan(cached: Node, touch: Touch): Plan {
    const node = writes.latest(cached);
    const taint = taintFor(cached, engine.context());
    const wanting = taintedBy(cached, engine);
    if (!wanting) missingSince.delete(cached.name);
    const { isWaiting, againAt } = wanting ? waitForDaemons(cached) : { isWaiting: false, againAt: undefined };
    const rule = wanting && !isWaiting && !opensForPod(cached, taint) ? wanting : undefined;
    if (!rule) allowance.giveUp(cached.name, !!ownTaintOf(node ?? cached)).forEach(touch);
    const wanted = rule && allowance.grants(cached.name) ? taint : undefined;
    if (rule && !wanted) {
      const message = `The node has no address left, but only ${maxTaintedNodes} nodes (nodeAddresses.maxTaintedNodes) may be tainted.`;
      record(noted("TooManyTaintedNodes", subjectOf("Node", cached), message, { rule, facts: { maxTaintedNodes } }));
    }
    if (wanted) touch(WAITING_PODS);
    const patch = node && taintPatch(node, wanted);
    const retaint = patch && { urgent: !wanted, send: () => writes.patch("Node", cached, patch) };
    return { write: (wanted && tolerateOn(cached, wanted)) ?? retaint, againAt };
  }

  /** Lets in the waiting pods that the taint is not meant for. */
  function planOther(key: string, touch: Touch): Plan | undefined {
    missingSince.delete(key);
    if (key !== WAITING_PODS) return void allowance.giveUp(key, false).forEach(touch);
    for (const pod of [...view.find("waitingPods", "unschedulable")].filter(isSpared)) {
      for (const node of allowance.granted().flatMap((name) => view.get("Node", name) ?? [])) {
        const taint = ownTaintOf(node);
        const write =
          taint && selects(pod.placement, node) && tolerate([pod], taint, { key: taint.key, operator: "Exists" });
        if (write) return { write };
      }
    }
    return undefined;
  }

  return forEachNode(options, "could not update a taint", plan, planOther, ({ kind, after }, touch) => {
    if (kind === "Pod" && after?.unschedulable && isSpared(after)) touch(WAITING_PODS);
  });
}

/** A taint on a node that is full for nearly every pod. */
export const taint: MarkKind = {
  name: "taint",
  rights: [
    { for: "taint", resource: "nodes", verb: "patch", when: "enforced" },
    { for: "taint", resource: "pods", verb: "patch", when: "enforced" },
  ],
  controller,
};
