import { believed, lookalikesOf, type Plugin } from "../../cluster/drivers/plugins.ts";
import type { Facts } from "../../cluster/facts.ts";
import {
  ALLOWED,
  advice,
  type FieldPath,
  type Finding,
  noted,
  refused,
  subjectOf,
  warned,
} from "../../cluster/finding.ts";
import { tolerates } from "../../cluster/matching.ts";
import { classOf, launchOf, runsOnLaunch } from "../../cluster/pools/pools.ts";
import { claimsOf } from "../../cluster/storage/claims.ts";
import { LEDGER_READS, type Ledger } from "../../ledger/ledger.ts";
import type { NodePool } from "../../objects/karpenter.ts";
import { COMPUTE_TYPE, type Taint } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import { isWaiting, type Pod } from "../../objects/pod.ts";
import { nearest, quote } from "../../plumbing/text.ts";
import { first } from "../../store/view.ts";
import { isExempt } from "../room.ts";
import type { Binding, Context, Rule } from "../rule.ts";
import { REMOVERS, type Removal, type Remover, removalBy } from "./removers.ts";

/** People write these by analogy, but neither the secrets-store driver nor the VPC CNI removes a taint. */
const NEVER_REMOVED = /^(secrets-store\.csi\.(x-)?k8s\.io|vpc\.amazonaws\.com|vpc-cni[^/]*|aws-node[^/]*)\//;

const KNOWN = REMOVERS.map(({ taint }) => taint);

const SPEC = ["spec", "template", "spec"];

/** Says what is wrong with a pool's startup taints. It never adds one: nothing might remove it. */
function startupTaintWarnings(pool: NodePool, facts: Facts): readonly Finding[] {
  const launch = launchOf(pool, classOf(pool, facts));
  const pluginsOf = ({ signs }: Remover): Plugin[] =>
    believed(
      lookalikesOf(signs, facts.view).filter(({ daemon }) =>
        runsOnLaunch(daemon.placement, launch, pool.taints, facts),
      ),
    );
  const removalsOf = (remover: Remover, taint: Taint): Removal[] =>
    pluginsOf(remover).map((plugin) => {
      const removal = removalBy(plugin, remover, facts.view);
      if (typeof removal === "object" || tolerates(plugin.daemon.placement.tolerations, taint)) return removal;
      return { never: `${JSON.stringify(plugin.daemon.name)} does not tolerate it.` };
    });
  const findings: Finding[] = [];
  function warn(code: string, taint: string, text: string, path: FieldPath, fix?: string): void {
    const details = { facts: { nodePool: pool.name, taint }, fixes: advice(fix), path: [...SPEC, ...path] };
    findings.push(warned(code, `NodePool ${quote(pool.name)}: ${text}`, details));
  }
  function whyLasting(taint: Taint): string | undefined {
    if (NEVER_REMOVED.test(taint.key)) return "that component removes none.";
    const remover = REMOVERS.find((each) => each.taint === taint.key);
    const meant = nearest(taint.key, KNOWN);
    if (!remover) return meant && `did you mean ${quote(meant)}?`;
    const removals = removalsOf(remover, taint);
    // Files seldom hold the cluster's add-ons.
    if (removals.length === 0 && facts.view.source === "live") return "its DaemonSet does not run on this pool.";
    return removals.every((removal) => typeof removal === "object") ? removals[0]?.never : undefined;
  }

  for (const [position, { key }] of pool.taints.entries()) {
    const text = `move ${quote(key)} from taints to startupTaints, or Karpenter launches nothing for most pods.`;
    if (KNOWN.includes(key)) warn("misplaced-startup-taint", key, text, ["taints", position]);
  }
  for (const [position, taint] of pool.startupTaints.entries()) {
    const why = whyLasting(taint);
    const text = `nothing will remove the startup taint ${quote(taint.key)}: ${why}`;
    if (why) warn("lasting-startup-taint", taint.key, text, ["startupTaints", position]);
  }
  const present = [...pool.taints, ...pool.startupTaints].map(({ key }) => key);
  for (const remover of REMOVERS.filter(({ taint }) => !present.includes(taint))) {
    const removals = removalsOf(remover, { key: remover.taint, effect: "NoExecute" });
    // A taint that stays closes the pool, so every DaemonSet that may serve it must be sure to remove it.
    if (removals.length === 0 || removals.some((removal) => removal !== "sure")) continue;
    const fix = `Add to startupTaints: {key: ${remover.taint}, effect: NoExecute}`;
    warn("missing-startup-taint", remover.taint, "pods may come before their driver.", ["startupTaints"], fix);
  }
  return findings;
}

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
