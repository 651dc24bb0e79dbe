import { AUTOSCALER_READS } from "../../cluster/autoscalers.ts";
import { skips } from "../../cluster/facts.ts";
import { ALLOWED, advice, type Finding } from "../../cluster/finding.ts";
import { explainFree, LEDGER_READS } from "../../ledger/ledger.ts";
import { identityOf, mountsOf } from "../../ledger/needs.ts";
import { amount, fits, footprintOf, isScheduled, plus, type Resource, shortfalls } from "../../ledger/resources.ts";
import { withCompanions } from "../../ledger/tally.ts";
import { quote } from "../../plumbing/text.ts";
import { DEADLINE_MS, isExempt, lacking, refusal, roomWanted } from "../room.ts";
import type { Binding, Context, Rule } from "../rule.ts";
import { EVICTING } from "../rule.ts";
import { holdOf } from "./hold.ts";
import { steer } from "./steer.ts";

/** A pod that marks steer is refused about once in each wave of launches, and a burst has many waves. */
const STEERED_DEADLINE_MS = 5 * 60_000;

/** Where the scheduler sees all that we do, its answer stands: its cache may be the fresher one. */
function isHiddenFromScheduler(binding: Binding, resource: Resource): boolean {
  const { owed, daemons, queued } = binding.ledger;
  const companions = roomWanted(binding)[resource] - binding.need.footprint[resource];
  return companions + owed[resource] + daemons[resource] + queued[resource] > 0;
}

/** A pod may give up its own protection, but not that of another namespace. */
function isOwedToOthers({ pod, node, ledger }: Binding, { view, reservations, now }: Context): boolean {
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
  reads: [
    ...LEDGER_READS,
    ...AUTOSCALER_READS,
    "CSINode",
    "ResourceQuota",
    "NodePool",
    "NodeClaim",
    "EC2NodeClass",
    "NodeClass",
  ],
  rights: [EVICTING],
  decides: { pod: steer, binding: guard },
  guardsOthers: true,
  marks: { limit: true, marker: ["room"], forecast: true, hold: holdOf },
};
