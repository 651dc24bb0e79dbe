import { AUTOSCALER_READS } from "../cluster/autoscalers.ts";
import { isDueOn } from "../cluster/daemons.ts";
import { driversOf } from "../cluster/drivers/installed.ts";
import type { Facts } from "../cluster/facts.ts";
import { type Finding, noted, refused, subjectOf } from "../cluster/finding.ts";
import { isPlaceholder, isSureCompanion } from "../ledger/companions.ts";
import { mayBeLaunchedFor } from "../ledger/hidden.ts";
import { LEDGER_READS, rowOf } from "../ledger/ledger.ts";
import { identityOf } from "../ledger/needs.ts";
import { type Footprint, figure, type Resource, shortfalls } from "../ledger/resources.ts";
import { podsHeldBackBy } from "../ledger/spread.ts";
import { unshared, withCompanions } from "../ledger/tally.ts";
import { SYSTEM_CRITICAL, workloadKeyOf } from "../objects/pod.ts";
import type { Binding, Context } from "./rule.ts";

/** What a rule reads to weigh the room on nodes, and on those that could be launched. */
export const ROOM_READS = [...LEDGER_READS, ...AUTOSCALER_READS, "NodePool", "EC2NodeClass", "NodeClass"] as const;

/** How long a pod is refused when nothing steers it elsewhere. */
export const DEADLINE_MS = 60_000;

/** Pods that a node or its workloads depend on are counted, and never refused. */
export function isExempt({ pod, node, need, ledger }: Binding, facts: Facts): boolean {
  const drivers = driversOf(facts);
  const isCompanion = need.serves && (isSureCompanion(drivers, pod) || ledger.unserved.has(need.serves.group));
  return (
    isCompanion || isDueOn(pod, node, facts.view) || pod.priority >= SYSTEM_CRITICAL || isPlaceholder(drivers, pod)
  );
}

/** The pod and the companions that it would bring to this node. */
export function roomWanted({ need, ledger }: Binding): Footprint {
  return withCompanions(need.footprint, unshared(need.mounts, ledger));
}

export function lacking(binding: Binding): Resource[] {
  return shortfalls(roomWanted(binding), binding.ledger.free);
}

/** Refuses a binding for what the node lacks; or where that cannot help, allows it with an Event. */
export function refusal(
  binding: Binding,
  context: Context,
  resource: Resource,
  deadlineMs: number,
  more = "",
): Finding {
  const { pod, node, ledger } = binding;
  const shortfall = explainShortfall(binding, resource) + more;
  const facts = { node: node.name, resource, free: ledger.free[resource], needed: roomWanted(binding)[resource] };
  const allowed = (reason: string, why: string): Finding =>
    noted(reason, subjectOf("Pod", pod), `${shortfall} Allowed: ${why}`, { facts });
  // Refused after preempting, a pod would go on to preempt on the next node, and the next.
  if (context.hasPreempted(pod, node.name)) {
    return allowed("BoundAfterPreemption", "it has already preempted a pod there.");
  }
  if (ledger.onlyDaemons && !ledger.shortage && mayBeLaunchedFor(pod, node)) {
    return allowed("NodeTooSmall", "the node is new and holds only daemons, so another launch would be no larger.");
  }
  const isHeldBack = podsHeldBackBy(node, context).some((each) => workloadKeyOf(each) === workloadKeyOf(pod));
  if (isHeldBack && !isOwedToOthers(binding, context)) {
    return allowed("BoundForSpread", "no node has come, and its topology spread holds back replicas that can start.");
  }
  return refused("no-room", shortfall, { facts, deadlineMs });
}

function explainShortfall(binding: Binding, resource: Resource): string {
  const { node, need, ledger } = binding;
  const mounts = unshared(need.mounts, ledger);
  const drivers = [...new Set(mounts.map(({ driver }) => driver))].join(", ");
  const companions = mounts.length === 1 ? "1 companion" : `${mounts.length} companions`;
  const who = mounts.length > 0 ? `with its ${companions} (${drivers}) the pod` : "the pod";
  return (
    `Node ${JSON.stringify(node.name)} has ${rowOf(ledger, resource).describe()}, ` +
    `and ${who} needs ${figure(resource, roomWanted(binding)[resource])}.`
  );
}

/** A pod may give up its own protection, but not that of another namespace. */
export function isOwedToOthers({ pod, node, ledger }: Binding, { view, reservations, now }: Context): boolean {
  const others = new Set([
    ...[...view.find("podsByNode", node.name)].flatMap((other) =>
      other.namespace === pod.namespace ? [] : identityOf(other),
    ),
    ...reservations
      .on(node.name, now)
      .flatMap((each) => (each.pod.startsWith(`${pod.namespace}/`) ? [] : each.need.uid)),
  ]);
  return ledger.needs.some(
    ({ uid, stage, mounts }) =>
      stage === "starting" && others.has(uid) && mounts.some(({ group }) => ledger.unserved.has(group)),
  );
}
