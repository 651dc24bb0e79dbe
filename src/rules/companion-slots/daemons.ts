import { isDeepStrictEqual } from "node:util";
import { looksLikeDaemon, settlesOn } from "../../cluster/daemons.ts";
import type { Facts } from "../../cluster/facts.ts";
import { ALLOWED, advice, type Finding, warned } from "../../cluster/finding.ts";
import { amount, capacityOf, figure, footprintOf, plus, shortfalls, totalOf } from "../../ledger/resources.ts";
import type { DaemonSet } from "../../objects/daemon-set.ts";
import type { Node } from "../../objects/node.ts";
import { type Pod, SYSTEM_CRITICAL } from "../../objects/pod.ts";
import { groupsOf } from "../../plumbing/groups.ts";
import { counted, quote } from "../../plumbing/text.ts";
import type { Write } from "../rule.ts";

function grows({ object, previous }: Write<DaemonSet>): boolean {
  if (!previous || !isDeepStrictEqual(object.placement, previous.placement)) return true;
  return (
    object.priorityClass !== previous.priorityClass || shortfalls(footprintOf(object), footprintOf(previous)).length > 0
  );
}

/** No autoscaler launches a node for a daemon, so one that does not fit waits for as long as its node stays full. */
export function warnOfFullNodes(write: Write<DaemonSet>, { view }: Facts): readonly Finding[] {
  if (!grows(write)) return ALLOWED;
  const { name, namespace, priorityClass } = write.object;
  const need = footprintOf(write.object);
  const preemptsBelow =
    view.get("PriorityClass", priorityClass)?.preemptsBelow ??
    (priorityClass.startsWith("system-") ? SYSTEM_CRITICAL : 0);
  const stays = (pod: Pod): boolean =>
    !!pod.nodeName &&
    pod.priority >= preemptsBelow &&
    !(looksLikeDaemon(pod) && pod.namespace === namespace && pod.owner?.name === name);
  const lackOf = (node: Node) => {
    const others = [...view.find("podsByNode", node.name)].filter(stays);
    const free = plus(capacityOf(node.allocatable), totalOf(others), -1);
    return shortfalls(need, free)
      .slice(0, 1)
      .map((resource) => ({ resource, free: Math.max(0, free[resource]) }));
  };
  const nodes = [...view.list("Node")].filter((node) => !node.deleting && settlesOn(write.object, node));
  const lacks = nodes.flatMap(lackOf);
  if (lacks.length === 0) return ALLOWED;
  const byResource = groupsOf(lacks, ({ resource }) => resource);
  const details = byResource.map((group) => {
    const [{ resource }] = group;
    const most = figure(resource, Math.max(...group.map(({ free }) => free)));
    return `It needs ${amount(resource, need[resource])}, of which ${counted(group.length, "node")} can give ${most} at most.`;
  });
  const message = `DaemonSet ${quote(name)} will not fit on ${lacks.length} of ${counted(nodes.length, "node")}. ${details.join(" ")}`;
  const resources = byResource.map(([{ resource }]) => resource);
  const fixes = advice(
    preemptsBelow < SYSTEM_CRITICAL && "Give it a priority class above the other pods', so that it preempts one.",
    `${resources.every((each) => each === "slots") ? "Replace" : "Lower its requests, or replace"} those nodes: new ones are launched with room for it.`,
  );
  return [
    warned("daemon-will-not-fit", message, { facts: { full: lacks.length, nodes: nodes.length, resources }, fixes }),
  ];
}
