import { AUTOSCALER_READS } from "../../cluster/autoscalers.ts";
import { ALLOWED, advice, type Finding, patched } from "../../cluster/finding.ts";
import type { NodeAddresses } from "../../cluster/pools/cni.ts";
import { classOf } from "../../cluster/pools/pools.ts";
import { hostNetworkPodsOn } from "../../cluster/pools/templates.ts";
import { addressArithmetic } from "../../ec2/addresses.ts";
import { LEDGER_READS, type Ledger } from "../../ledger/ledger.ts";
import { amount } from "../../ledger/resources.ts";
import { type Pod, SYSTEM_CRITICAL } from "../../objects/pod.ts";
import { DEADLINE_MS, isExempt, lacking, refusal } from "../room.ts";
import type { Binding, Context, PodFinding, Rule } from "../rule.ts";
import { EVICTING } from "../rule.ts";
import { copiedMaxPodsWarnings } from "./copied-max-pods.ts";

export function bothNumbers({ capacity }: Ledger, { type, network }: NodeAddresses): string {
  const real = `${amount("addresses", capacity.addresses)} (${addressArithmetic(type, network)})`;
  return `It advertises ${capacity.slots} pods, and this ${type.name} has ${real}.`;
}

function guard(binding: Binding, context: Context): readonly Finding[] {
  if (binding.hasPlenty) return ALLOWED;
  const { ledger } = binding;
  const short = lacking(binding);
  // On a node that advertises what it has, slots run out with the addresses, and slots are not this rule's to judge.
  if (!ledger.addresses || !short.includes("addresses") || short.includes("slots")) return ALLOWED;
  if (isExempt(binding, context)) return ALLOWED;
  return [refusal(binding, context, "addresses", DEADLINE_MS, ` ${bothNumbers(ledger, ledger.addresses)}`)];
}

/** Other pods that need no address are let in once they are Unschedulable. By then this one would have preempted. */
function letIn({ needsAddress, priority, nodeName }: Pod): readonly PodFinding[] {
  if (needsAddress || priority <= 0 || priority >= SYSTEM_CRITICAL || nodeName) return ALLOWED;
  return [{ ...patched("needs-no-address", "May run on nodes that have no address left."), ignoresTaint: true }];
}

export function isUsedUp({ free, queued, onlyDaemons }: Ledger): boolean {
  // A taint would keep away a pod that room is kept for; and on a node that its daemons alone fill, it would have the
  // autoscaler launch one such node after another.
  return free.addresses <= 0 && free.slots > 0 && queued.slots === 0 && !onlyDaemons;
}

export const nodeAddresses: Rule = {
  name: "node-addresses",
  reads: [...LEDGER_READS, ...AUTOSCALER_READS, "NodePool", "NodeClaim", "EC2NodeClass", "NodeClass", "CiliumConfig"],
  rights: [EVICTING],
  decides: {
    pod: letIn,
    binding: guard,
    nodeClass: ({ object }, facts) =>
      copiedMaxPodsWarnings(object, [...facts.view.find("poolsByClass", object.name)], facts),
    nodePool: ({ object }, facts) => {
      const nodeClass = classOf(object, facts);
      return nodeClass
        ? copiedMaxPodsWarnings(nodeClass, [object], facts).map((each) => ({ ...each, path: [] }))
        : ALLOWED;
    },
  },
  marks: {
    taint: isUsedUp,
    hold: (ledger) => (isUsedUp(ledger) ? "full" : undefined),
  },
};
