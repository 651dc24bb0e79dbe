import { deploymentsOf } from "../../cluster/autoscalers.ts";
import type { Facts } from "../../cluster/facts.ts";
import { ALLOWED, advice, type Finding, warned } from "../../cluster/finding.ts";
import { templateOf } from "../../cluster/pools/templates.ts";
import { launchableTypes } from "../../ec2/requirements.ts";
import { versionOfImage } from "../../objects/installation.ts";
import type { NodeClass, NodePool } from "../../objects/karpenter.ts";
import { quote } from "../../plumbing/text.ts";

function faultyVersion({ view }: Facts): string | undefined {
  return deploymentsOf("karpenter", view)
    .map(({ images, labels }) => versionOfImage(images[0] ?? "") ?? labels["app.kubernetes.io/version"] ?? "")
    .find((version) => /^v?1\.0\.[0-3]$/.test(version));
}

/** With `spec.kubelet` present and maxPods unset, Karpenter 1.0.0 to 1.0.3 gives a node another type's maxPods. */
export function copiedMaxPodsWarnings(
  nodeClass: NodeClass,
  pools: readonly NodePool[],
  facts: Facts,
): readonly Finding[] {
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
