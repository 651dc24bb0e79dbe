import { deploymentsOf } from "../../cluster/autoscalers.ts";
import { type Facts, skips } from "../../cluster/facts.ts";
import { ALLOWED, advice, type Finding, patched, warned } from "../../cluster/finding.ts";
import type { NodeAddresses } from "../../cluster/pools/cni.ts";
import { classOf } from "../../cluster/pools/pools.ts";
import { templateOf } from "../../cluster/pools/templates.ts";
import { closedZones, mayRunIn } from "../../cluster/shortages.ts";
import { pinnedNode, type ResolvedClaim } from "../../cluster/storage/claims.ts";
import { addressArithmetic } from "../../ec2/addresses.ts";
import { launchableTypes } from "../../ec2/requirements.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { amount } from "../../ledger/resources.ts";
import { versionOfImage } from "../../objects/installation.ts";
import type { NodeClass, NodePool } from "../../objects/karpenter.ts";
import type { Shortage } from "../../objects/node.ts";
import { type Pod, SYSTEM_CRITICAL } from "../../objects/pod.ts";
import { quote } from "../../plumbing/text.ts";
import { DEADLINE_MS, isExempt, isOwedToOthers, lacking, ROOM_READS, refusal } from "../room.ts";
import { type Binding, type Context, EVICTING, type PodFinding, type Rule } from "../rule.ts";
import { attachmentWarnings } from "./attachments.ts";

function faultyVersion({ view }: Facts): string | undefined {
  return deploymentsOf("karpenter", view)
    .map(({ images, labels }) => versionOfImage(images[0] ?? "") ?? labels["app.kubernetes.io/version"] ?? "")
    .find((version) => /^v?1\.0\.[0-3]$/.test(version));
}

/** With `spec.kubelet` present and maxPods unset, Karpenter 1.0.0 to 1.0.3 gives a node another type's maxPods. */
function copiedMaxPodsWarnings(nodeClass: NodeClass, pools: readonly NodePool[], facts: Facts): readonly Finding[] {
  const version = faultyVersion(facts);
  if (!version) return ALLOWED;
  // A class with no pool yet is judged as if any type could be launched.
  const isAffected = (pools.length > 0 ? pools : [undefined]).some((pool) => {
    const kubelet = pool?.kubelet ?? nodeClass.kubelet;
    if (!kubelet || kubelet.maxPods !== undefined) return false;
    const { catalog, launch } = templateOf(pool, nodeClass, facts);
    return new Set(launchableTypes(catalog, launch).map(({ enis, ipv4PerEni }) => enis * (ipv4PerEni - 1))).size > 1;
  });
  if (!isAffected) return ALLOWED;
  const message = `Karpenter ${version} gives some nodes of EC2NodeClass ${quote(nodeClass.name)} another type's maxPods.`;
  const fixes = advice("Upgrade to 1.0.4 or later, or set maxPods.");
  return [
    warned("copied-max-pods", message, {
      facts: { version, nodeClass: nodeClass.name },
      fixes,
      path: ["spec", "kubelet"],
    }),
  ];
}

export function bothNumbers({ capacity }: Ledger, { type, network, count }: NodeAddresses): string {
  const real = `${amount("addresses", count)} (${addressArithmetic(type, network)})`;
  return `It advertises ${capacity.slots} pods, and this ${type.name} has ${real}.`;
}

export function explainShortage({ count }: Shortage): string {
  return `Its pods got no address after ${count} were in use, so its subnet seems to be full.`;
}

function guard(binding: Binding, context: Context): readonly Finding[] {
  if (binding.hasPlenty) return ALLOWED;
  const { ledger } = binding;
  const short = lacking(binding);
  // On a node that advertises what it has, slots run out with the addresses, and slots are not this rule's to judge.
  if (!short.includes("addresses") || short.includes("slots")) return ALLOWED;
  if (isExempt(binding, context)) return ALLOWED;
  if (skips(binding.pod, nodeAddresses.name) && !isOwedToOthers(binding, context)) return ALLOWED;
  const why = ledger.shortage
    ? explainShortage(ledger.shortage)
    : ledger.addresses && bothNumbers(ledger, ledger.addresses);
  return [refusal(binding, context, "addresses", DEADLINE_MS, ` ${why}`)];
}

/** Other pods that need no address are let in once they are Unschedulable. By then this one would have preempted. */
function letIn({ priority, nodeName }: Pod): readonly PodFinding[] {
  if (priority >= SYSTEM_CRITICAL || nodeName) return ALLOWED;
  return [
    { ...patched("needs-no-address", "May run on nodes that have no address left."), ignoresTaint: "to-preempt" },
  ];
}

/** A taint alone would have Karpenter launch more nodes into the same subnet. */
function avoidFullZones(pod: Pod, context: Context, claims: readonly ResolvedClaim[]): readonly PodFinding[] {
  const { failing, others } = closedZones(context);
  const avoided = failing.filter((zone) => zone && mayRunIn(zone, pod, context.view));
  if (avoided.length === 0 || pinnedNode(pod, claims, context.view)) return ALLOWED;
  const [zones, facts] = [avoided.map(quote).join(", "), { zones: avoided }];
  if (!others.some((zone) => mayRunIn(zone, pod, context.view))) {
    const message = `May run on nodes that have no address left: it is tied to ${zones}, where a new node would have none either.`;
    return [{ ...patched("tied-to-full-zone", message, { facts }), ignoresTaint: "always" }];
  }
  // To meet a preference, Karpenter gives up every required term but the last.
  if (pod.placement.terms.length > 1) return ALLOWED;
  const message = `Prefers other zones than ${zones}, where pods get no IP address.`;
  return [{ ...patched("avoids-full-zones", message, { facts }), avoidedZones: avoided }];
}

export function isUsedUp({ free, queued, onlyDaemons, shortage }: Ledger): boolean {
  // A taint would keep away a pod that room is kept for; and on a node that its daemons alone fill, it would have the
  // autoscaler launch one such node after another.
  return free.addresses <= 0 && free.slots > 0 && queued.slots === 0 && (!onlyDaemons || !!shortage);
}

export const nodeAddresses: Rule = {
  name: "node-addresses",
  reads: [...ROOM_READS, "NodeClaim", "CiliumConfig"],
  rights: [EVICTING, { for: "taint", resource: "events", verb: "list", when: "enforced" }],
  decides: {
    pod: (pod, context, claims) => (pod.needsAddress ? avoidFullZones(pod, context, claims) : letIn(pod)),
    binding: guard,
    nodeClass: ({ object }, facts) =>
      copiedMaxPodsWarnings(object, [...facts.view.find("poolsByClass", object.name)], facts),
    nodePool: ({ object }, facts) => {
      const nodeClass = classOf(object, facts);
      const copied = nodeClass ? copiedMaxPodsWarnings(nodeClass, [object], facts) : ALLOWED;
      return [...copied.map((each) => ({ ...each, path: [] })), ...attachmentWarnings(object, facts)];
    },
  },
  guardsOthers: true,
  marks: {
    taint: isUsedUp,
    hold: (ledger) => (isUsedUp(ledger) ? "full" : undefined),
  },
};
