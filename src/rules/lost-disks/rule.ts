import { looksLikeDaemon } from "../../cluster/daemons.ts";
import { ALLOWED, advice, type Finding, warned } from "../../cluster/finding.ts";
import type { ResolvedClaim } from "../../cluster/storage/claims.ts";
import { localClasses } from "../../cluster/storage/classes.ts";
import { DO_NOT_DISRUPT } from "../../objects/labels.ts";
import type { Pod } from "../../objects/pod.ts";
import { first } from "../../store/view.ts";
import type { Context, Rule } from "../rule.ts";
import { lostDiskOf } from "./lost-disk.ts";

function warn(pod: Pod, { view }: Context, claims: readonly ResolvedClaim[]): readonly Finding[] {
  if (claims.every(({ volume }) => volume && !volume.topology && !localClasses(view).has(volume.storageClass)))
    return ALLOWED;
  const lost = claims.flatMap(({ volume }) => lostDiskOf(volume, view) ?? []);
  const findings = lost.map(({ message, facts, fixes }) =>
    warned("lost-disk", message, { facts, fixes, path: ["spec", "volumes"] }),
  );
  const isAtRisk =
    pod.annotations[DO_NOT_DISRUPT] === undefined &&
    !looksLikeDaemon(pod) &&
    first(view.list("NodePool")) !== undefined &&
    claims.some(
      ({ ephemeral, volume, className = "" }) => !ephemeral && (volume?.topology || localClasses(view).has(className)),
    );
  if (!isAtRisk) return findings;
  const risk = "Karpenter may consolidate this pod's node, and its local disk with it.";
  const fixes = advice(`Annotate the pod ${DO_NOT_DISRUPT}: "true".`);
  return [...findings, warned("disk-at-risk", risk, { fixes, path: ["metadata"] })];
}

export const lostDisks: Rule = {
  name: "lost-disks",
  reads: ["Pod", "Node", "PersistentVolumeClaim", "PersistentVolume", "StorageClass", "NodePool"],
  rights: [
    { for: "release", resource: "persistentvolumeclaims", verb: "delete", when: "enforced-everywhere" },
    { for: "release", resource: "pods", verb: "patch", when: "enforced-everywhere" },
  ],
  decides: { pod: warn },
};
