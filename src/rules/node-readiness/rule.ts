import type { Facts } from "../../cluster/facts.ts";
import type { Finding } from "../../cluster/finding.ts";
import { ALLOWED, noted, refused, subjectOf } from "../../cluster/finding.ts";
import { claimsOf } from "../../cluster/storage/claims.ts";
import { LEDGER_READS, type Ledger } from "../../ledger/ledger.ts";
import { COMPUTE_TYPE } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import { isWaiting, type Pod } from "../../objects/pod.ts";
import { quote } from "../../plumbing/text.ts";
import { first } from "../../store/view.ts";
import { isExempt } from "../room.ts";
import type { Binding, Context, Rule } from "../rule.ts";
import { startupTaintWarnings } from "./startup-taints.ts";

/** The scheduler retries a refused pod within 10 s. One that has not come back after this long wants another node. */
const HOLD_MS = 30_000;

/** Such a node has no kubelet of the usual kind, and mounts volumes without a registered driver. */
function isVirtual({ labels }: Node): boolean {
  return labels[COMPUTE_TYPE] === "fargate" || labels.type === "virtual-kubelet";
}

export function missingDrivers(pod: Pod, node: Node, { view }: Facts): string[] {
  if (pod.claims.length + pod.inlineVolumes.length === 0 || isVirtual(node)) return [];
  if (view.source === "files" && !first(view.list("CSINode"))) return [];
  const registered = view.get("CSINode", node.name)?.drivers ?? [];
  const mounted = [...claimsOf(pod, view).map(({ volume }) => volume), ...pod.inlineVolumes];
  return [...new Set(mounted.flatMap((volume) => volume?.driver ?? []))].filter((name) => !registered.includes(name));
}

/** What the node still lacks for this pod, as the end of a sentence. */
export function wantOf(
  pod: Pod,
  node: Node,
  facts: Facts,
  missing = missingDrivers(pod, node, facts),
): string | undefined {
  if (isVirtual(node)) return undefined;
  if (missing.length > 0)
    return `has not registered the CSI driver ${missing.map((name) => JSON.stringify(name)).join(", ")}`;
  // A pod on the host network may be the very one that makes the node ready.
  return !node.ready && !pod.hostNetwork ? "is not ready" : undefined;
}

function deadlineOf(node: Node, { config }: Context): number {
  return node.createdAt + config.nodeReadiness.timeoutSeconds * 1000;
}

function guard(binding: Binding, context: Context): readonly Finding[] {
  const { pod, node } = binding;
  const want = wantOf(pod, node, context);
  if (!want || isExempt(binding, context)) return ALLOWED;
  const { timeoutSeconds } = context.config.nodeReadiness;
  const state = `Node ${JSON.stringify(node.name)} ${want}.`;
  const left = Math.ceil((deadlineOf(node, context) - context.now) / 1000);
  const facts = { node: node.name, drivers: missingDrivers(pod, node, context), timeoutSeconds };
  if (left <= 0) {
    return [
      noted("NodeNeverReady", subjectOf("Pod", pod), `${state} Allowed: the node is over ${timeoutSeconds} s old.`, {
        facts,
      }),
    ];
  }
  const message = `${state} It is new, and has ${left} s of its ${timeoutSeconds} s left.`;
  return [refused("node-not-ready", message, { facts, deadlineMs: timeoutSeconds * 1000 })];
}

/** Karpenter would take the node for empty, and delete it, while its pod is being refused. */
function holdOf({ node, onlyDaemons }: Ledger, context: Context): number | undefined {
  const refusedAt = context.refusals
    .on(node.name, "node-readiness")
    .filter(({ pod }) => {
      const current = context.view.get("Pod", pod);
      return current && isWaiting(current) && (onlyDaemons || wantOf(current, node, context));
    })
    .map(({ at }) => at);
  const until = Math.min(Math.max(...refusedAt) + HOLD_MS, deadlineOf(node, context));
  return until > context.now ? until : undefined;
}

export const nodeReadiness: Rule = {
  name: "node-readiness",
  reads: [...LEDGER_READS, "CSINode", "CiliumConfig", "NodePool", "EC2NodeClass"],
  decides: { binding: guard, nodePool: ({ object }, facts) => startupTaintWarnings(object, facts) },
  marks: { hold: holdOf },
};
