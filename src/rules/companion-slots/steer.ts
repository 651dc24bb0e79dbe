import type { Facts } from "../../cluster/facts.ts";
import { ALLOWED, patched, warned } from "../../cluster/finding.ts";
import type { ResolvedClaim } from "../../cluster/storage/claims.ts";
import { pinnedNode } from "../../cluster/storage/claims.ts";
import { hiddenRoom } from "../../ledger/hidden.ts";
import { mountsOf } from "../../ledger/needs.ts";
import type { Footprint } from "../../ledger/resources.ts";
import { amount, footprintOf, isScheduled, RESOURCE_NAMES } from "../../ledger/resources.ts";
import type { Mount } from "../../ledger/tally.ts";
import { withCompanions } from "../../ledger/tally.ts";
import type { Pod } from "../../objects/pod.ts";
import { typesTooSmall } from "../../sizing/too-small.ts";
import { exclusionOf } from "../exclusions.ts";
import type { Context, PodFinding } from "../rule.ts";

function describe(need: Footprint, mounts: readonly Mount[]): string {
  const room = RESOURCE_NAMES.filter((resource) => isScheduled(resource) && need[resource] > 0).map((resource) =>
    amount(resource, need[resource]),
  );
  return `${room.join(", ")} for the pod and ${mounts.length === 1 ? "its companion" : `its ${mounts.length} companions`}`;
}

function keepOffFullNodes(own: Footprint, mounts: readonly Mount[]): PodFinding {
  const room = hiddenRoom(own, mounts);
  const message = `Keeps off nodes that lack ${describe(room, mounts)}.`;
  return { ...patched("avoids-full-nodes", message, { facts: room }), need: { kind: "room", room } };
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

export function steer(pod: Pod, context: Context, claims: readonly ResolvedClaim[]): readonly PodFinding[] {
  const mounts = mountsOf(pod, context, claims);
  if (mounts.length === 0 || pinnedNode(pod, claims, context.view)) return ALLOWED;
  const own = footprintOf(pod);
  return [keepOffFullNodes(own, mounts), ...keepOffSmallTypes(pod, own, mounts, context)];
}
