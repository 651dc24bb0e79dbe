import { believed, lookalikesOf, type Plugin } from "../../cluster/drivers/plugins.ts";
import type { Facts } from "../../cluster/facts.ts";
import type { FieldPath } from "../../cluster/finding.ts";
import { advice, type Finding, warned } from "../../cluster/finding.ts";
import { tolerates } from "../../cluster/matching.ts";
import { classOf, launchOf, runsOnLaunch } from "../../cluster/pools/pools.ts";
import type { NodePool } from "../../objects/karpenter.ts";
import type { Taint } from "../../objects/labels.ts";
import { nearest, quote } from "../../plumbing/text.ts";
import { REMOVERS, type Removal, type Remover, removalBy } from "./removers.ts";

/** People write these by analogy, but neither the secrets-store driver nor the VPC CNI removes a taint. */
const NEVER_REMOVED = /^(secrets-store\.csi\.(x-)?k8s\.io|vpc\.amazonaws\.com|vpc-cni[^/]*|aws-node[^/]*)\//;

const SPEC = ["spec", "template", "spec"];

/** Says what is wrong with a pool's startup taints. It never adds one: nothing might remove it. */
export function startupTaintWarnings(pool: NodePool, facts: Facts): readonly Finding[] {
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
  const warn = (code: string, taint: string, text: string, path: FieldPath, fix?: string): Finding =>
    warned(code, `NodePool ${quote(pool.name)}: ${text}`, {
      facts: { nodePool: pool.name, taint },
      fixes: advice(fix),
      path: [...SPEC, ...path],
    });

  const misplaced = pool.taints.flatMap(({ key }, position) =>
    REMOVERS.some(({ taint }) => taint === key)
      ? warn(
          "misplaced-startup-taint",
          key,
          `move ${JSON.stringify(key)} from taints to startupTaints, or Karpenter launches nothing for most pods.`,
          ["taints", position],
        )
      : [],
  );

  const stuck = pool.startupTaints.flatMap((taint, position) => {
    const remover = REMOVERS.find((each) => each.taint === taint.key);
    const meant = nearest(
      taint.key,
      REMOVERS.map((each) => each.taint),
    );
    const removals = remover ? removalsOf(remover, taint) : [];
    let why: string | undefined;
    if (NEVER_REMOVED.test(taint.key)) why = "that component removes none.";
    else if (!remover) why = meant && `did you mean ${JSON.stringify(meant)}?`;
    // Files seldom hold the cluster's add-ons.
    else if (removals.length === 0)
      why = facts.view.source === "live" ? "its DaemonSet does not run on this pool." : undefined;
    else if (removals.every((removal) => typeof removal === "object")) why = removals[0]?.never;
    return why
      ? warn(
          "lasting-startup-taint",
          taint.key,
          `nothing will remove the startup taint ${JSON.stringify(taint.key)}: ${why}`,
          ["startupTaints", position],
        )
      : [];
  });

  const present = [...pool.taints, ...pool.startupTaints].map(({ key }) => key);
  // A taint that stays closes the pool, so every DaemonSet that may serve it must be sure to remove it.
  const missing = REMOVERS.filter((remover) => {
    const removals = removalsOf(remover, { key: remover.taint, effect: "NoExecute" });
    return !present.includes(remover.taint) && removals.length > 0 && removals.every((removal) => removal === "sure");
  }).map(({ taint }) =>
    warn(
      "missing-startup-taint",
      taint,
      "pods may come before their driver.",
      ["startupTaints"],
      `Add to startupTaints: {key: ${taint}, effect: NoExecute}`,
    ),
  );
  return [...misplaced, ...stuck, ...missing];
}
