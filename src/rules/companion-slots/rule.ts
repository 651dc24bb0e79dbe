import { hasClusterAutoscaler } from "../../cluster/autoscalers.ts";
import { isDaemon, PASSING_TAINT } from "../../cluster/daemons.ts";
import { driversOf } from "../../cluster/drivers/installed.ts";
import { type Facts, skips } from "../../cluster/facts.ts";
import { ALLOWED, type Finding, patched, warned } from "../../cluster/finding.ts";
import { runsOn } from "../../cluster/matching.ts";
import { pinnedNode, type ResolvedClaim } from "../../cluster/storage/claims.ts";
import { asCompanion } from "../../ledger/companions.ts";
import { freeOn, hiddenRoom } from "../../ledger/hidden.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { mountsOf } from "../../ledger/needs.ts";
import {
  amount,
  capacityOf,
  type Footprint,
  fits,
  footprintOf,
  isScheduled,
  RESOURCE_NAMES,
  type Resource,
  shortfalls,
} from "../../ledger/resources.ts";
import { type Mount, withCompanions } from "../../ledger/tally.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { fitsNoType, typesTooSmall } from "../../sizing/too-small.ts";
import { exclusionOf } from "../exclusions.ts";
import { DEADLINE_MS, isExempt, isOwedToOthers, lacking, ROOM_READS, refusal, roomWanted } from "../room.ts";
import { type Binding, type Context, EVICTING, type PodFinding, type Rule } from "../rule.ts";
import { warnOfFullNodes } from "./daemons.ts";

function describe(need: Footprint, mounts: readonly Mount[]): string {
  const room = RESOURCE_NAMES.filter((resource) => isScheduled(resource) && need[resource] > 0).map((resource) =>
    amount(resource, need[resource]),
  );
  return `${room.join(", ")} for the pod and ${mounts.length === 1 ? "its companion" : `its ${mounts.length} companions`}`;
}

function keepOffFullNodes(own: Footprint, mounts: readonly Mount[]): PodFinding {
  const room = hiddenRoom(own, mounts);
  const message = `Keeps off nodes that lack ${describe(room, mounts)}.`;
  // A spread would give each finding a hidden class of its own, and this is the commonest one.
  return Object.assign(patched("avoids-full-nodes", message, { facts: room }), {
    need: { kind: "room", room } as const,
  });
}

/** The autoscaler sizes a node for the workload alone. */
function keepOffSmallTypes(pod: Pod, own: Footprint, mounts: readonly Mount[], facts: Facts): readonly PodFinding[] {
  const types = typesTooSmall(pod, mounts, facts);
  if (types.length === 0) return ALLOWED;
  const need = withCompanions(own, mounts);
  const what = `${describe(need, mounts)}, beside the daemons`;
  if (types === "no-type-fits") return [warned(types, `No NodePool has a type with ${what}.`, { facts: need })];
  return exclusionOf(pod, types, { purpose: "its companions", what, facts: need });
}

/** Whether no node could hold the pod with its companions, empty or new. Steering it would only cause a launch in vain. */
function fitsNowhere(pod: Pod, mounts: readonly Mount[], facts: Facts): boolean {
  const need = withCompanions(footprintOf(pod), mounts);
  const isLargeEnough = (node: Node): boolean =>
    fits(need, capacityOf(node.allocatable)) && runsOn(pod.placement, node, PASSING_TAINT);
  return (
    fitsNoType(pod, mounts, facts) && !hasClusterAutoscaler(facts) && ![...facts.view.list("Node")].some(isLargeEnough)
  );
}

function steer(pod: Pod, context: Context, claims: readonly ResolvedClaim[]): readonly PodFinding[] {
  const mounts = mountsOf(pod, context, claims);
  if (mounts.length === 0 || pinnedNode(pod, claims, context.view)) return ALLOWED;
  const own = footprintOf(pod);
  const sizing = keepOffSmallTypes(pod, own, mounts, context);
  return sizing.length > 0 && fitsNowhere(pod, mounts, context) ? sizing : [keepOffFullNodes(own, mounts), ...sizing];
}

/** Markers and right-sizing tell the autoscaler the truth about one pod. It goes wrong when it moves several. */
function holdOf(ledger: Ledger, context: Context): "full" | undefined {
  const free = freeOn(ledger, context);
  const keys = ledger.needs.flatMap(({ mounts }) => mounts.map(({ key }) => key));
  // Another pod like this one would share only what this one shares already.
  const isOwn = ({ key }: Mount): boolean => key === undefined || keys.indexOf(key) === keys.lastIndexOf(key);
  const lacksRoomForAnother = ledger.needs.some(({ footprint, mounts, stage }) => {
    if (mounts.length === 0 || stage === "leaving") return false;
    if (!fits(withCompanions(footprint, mounts), ledger.besideDaemons)) return false;
    const hidden = hiddenRoom(footprint, mounts);
    return shortfalls(withCompanions(footprint, mounts.filter(isOwn)), free).some((short) => hidden[short] > 0);
  });
  if (!lacksRoomForAnother) return undefined;
  const pods = [...context.view.find("podsByNode", ledger.node.name)];
  return pods.filter((pod) => !isDaemon(pod, context.view) && !asCompanion(driversOf(context), pod)).length > 1
    ? "full"
    : undefined;
}

/** A pod that marks steer is refused about once in each wave of launches, and a burst has many waves. */
const STEERED_DEADLINE_MS = 5 * 60_000;

/** Where the scheduler sees all that we do, its answer stands: its cache may be the fresher one. */
function isHiddenFromScheduler(binding: Binding, resource: Resource): boolean {
  const { owed, daemons, queued } = binding.ledger;
  const companions = roomWanted(binding)[resource] - binding.need.footprint[resource];
  return companions + owed[resource] + daemons[resource] + queued[resource] > 0;
}

function guard(binding: Binding, context: Context): readonly Finding[] {
  const { pod } = binding;
  if (binding.hasPlenty || isExempt(binding, context)) return ALLOWED;
  if (skips(pod, companionSlots.name) && !isOwedToOthers(binding, context)) return ALLOWED;
  const resource = lacking(binding).find((short) => isScheduled(short) && isHiddenFromScheduler(binding, short));
  if (!resource) return ALLOWED;
  const isSteered = context.steers(pod, binding.node, { kind: "room", room: roomWanted(binding) });
  return [refusal(binding, context, resource, isSteered ? STEERED_DEADLINE_MS : DEADLINE_MS)];
}

export const companionSlots: Rule = {
  name: "companion-slots",
  reads: [...ROOM_READS, "CSINode", "PriorityClass", "ResourceQuota", "NodeClaim"],
  rights: [EVICTING],
  decides: { pod: steer, binding: guard, daemonSet: warnOfFullNodes },
  guardsOthers: true,
  marks: { limit: true, marker: ["room"], forecast: true, hold: holdOf },
};
