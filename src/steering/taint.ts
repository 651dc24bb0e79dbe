import { mayBeCopied } from "../capacity/autoscalers.ts";
import { looksLikeDaemon } from "../capacity/daemons.ts";
import type { Facts } from "../capacity/facts.ts";
import { selects, tolerates } from "../capacity/matching.ts";
import type { Engine } from "../engine/engine.ts";
import { wantedOn } from "../engine/marks.ts";
import { digest } from "../model/digest.ts";
import { noted, subjectOf } from "../model/finding.ts";
import type { Node } from "../model/node.ts";
import type { Taint, Toleration } from "../model/placement.ts";
import type { Pod } from "../model/pod.ts";
import { NO_ADDRESSES, NOT_COPIED, OWN_TAINTS } from "../model/taints.ts";
import type { ControllerOptions, MarkKind } from "./kind.ts";
import { forEachNode } from "./kind.ts";
import type { Controller, Plan, PlannedWrite, Touch } from "./reconciler.ts";
import { TaintAllowance } from "./taint-allowance.ts";

/** A key that is no node's name. */
const WAITING_PODS = "/waiting-pods";

const AT_ONCE = 16;

function isTainted({ taints }: Node): boolean {
  return taints.some(({ key }) => OWN_TAINTS.includes(key));
}

/**
 * The value is the node's own, because a toleration is for good. One that covered every such node would let an
 * autoscaler plan to move the pod to another.
 */
function taintFor(node: Node, facts: Facts): Taint {
  return { key: mayBeCopied(node, facts) ? NOT_COPIED : NO_ADDRESSES, value: digest(node.name), effect: "NoSchedule" };
}

/** The rule that wants the node tainted, if one does. */
export function taintedBy(node: Node, engine: Engine): string | undefined {
  return wantedOn(node, engine, (marks) => marks.taint).find(({ value }) => value)?.rule;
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
  const { engine, writes, record } = options;
  const { view } = engine.cluster;
  const { maxTaintedNodes } = engine.config.nodeAddresses;
  const allowance = new TaintAllowance(maxTaintedNodes);
  for (const node of view.list("Node")) if (isTainted(node)) allowance.grants(node.name);

  function tolerate(pods: Iterable<Pod>, taint: Taint, toleration: Toleration): PlannedWrite | undefined {
    const patches = [...pods].flatMap((cached) => {
      const pod = writes.latest(cached);
      if (!pod || pod.deleting || tolerates(pod.placement.tolerations, taint)) return [];
      return () => writes.patch("Pod", cached, tolerationPatch(pod, toleration));
    });
    const send = async (): Promise<void> => void (await Promise.all(patches.slice(0, AT_ONCE).map((patch) => patch())));
    return patches.length > 0 ? { urgent: true, send } : undefined;
  }

  /** The descheduler evicts a running pod that does not tolerate its node's taint. So the pods come first. */
  function tolerateOn(node: Node, taint: Taint): PlannedWrite | undefined {
    const arriving = engine.reservations.on(node.name, engine.clock()).flatMap(({ pod }) => view.get("Pod", pod) ?? []);
    const bound = [...view.find("podsByNode", node.name)].filter(({ nodeName }) => nodeName);
    const pods = [...new Set([...bound, ...arriving])].filter((pod) => !looksLikeDaemon(pod));
    return tolerate(pods, taint, { ...taint, operator: "Equal" });
  }

  function plan(cached: Node, touch: Touch): Plan {
    const node = writes.latest(cached);
    const rule = taintedBy(cached, engine);
    if (!rule) allowance.giveUp(cached.name, isTainted(node ?? cached)).forEach(touch);
    const wanted = rule && allowance.grants(cached.name) ? taintFor(cached, engine.context()) : undefined;
    if (rule && !wanted) {
      const message = `The node has no address left, but only ${maxTaintedNodes} nodes (nodeAddresses.maxTaintedNodes) may be tainted.`;
      record(noted("TooManyTaintedNodes", subjectOf("Node", cached), message, { rule, facts: { maxTaintedNodes } }));
    }
    if (wanted) touch(WAITING_PODS);
    const patch = node && taintPatch(node, wanted);
    const retaint = patch && { urgent: !wanted, send: () => writes.patch("Node", cached, patch) };
    return { write: (wanted && tolerateOn(cached, wanted)) ?? retaint };
  }

  /** The taint is not meant for a pod that needs no address, so one that it may be keeping out is let in. */
  function planOther(key: string, touch: Touch): Plan | undefined {
    if (key !== WAITING_PODS) return void allowance.giveUp(key, false).forEach(touch);
    for (const pod of view.find("unschedulablePodsWithoutAddress", "")) {
      for (const node of allowance.granted().flatMap((name) => view.get("Node", name) ?? [])) {
        const taint = node.taints.find(({ key }) => OWN_TAINTS.includes(key));
        const write =
          taint && selects(pod.placement, node) && tolerate([pod], taint, { key: taint.key, operator: "Exists" });
        if (write) return { write };
      }
    }
    return undefined;
  }

  return forEachNode(options, "could not update a taint", plan, planOther, ({ kind, after }, touch) => {
    if (kind === "Pod" && after?.unschedulable && !after.needsAddress) touch(WAITING_PODS);
  });
}

/** A taint on a node that is full for nearly every pod. */
export const taint: MarkKind<"Node"> = {
  name: "taint",
  on: "Node",
  rights: [
    { for: "taint", resource: "nodes", verb: "patch", when: "enforced", removes: true },
    { for: "taint", resource: "pods", verb: "patch", when: "enforced" },
  ],
  controller,
  removal(node) {
    const body = taintPatch(node, undefined);
    return body && { what: `the taint or hold of Node ${node.name}`, method: "PATCH", body };
  },
};
