import { looksLikeDaemon } from "../../cluster/daemons.ts";
import { ALLOWED, advice, type Finding, type Fix, warned } from "../../cluster/finding.ts";
import { claimsOf, type ResolvedClaim } from "../../cluster/storage/claims.ts";
import { localClasses } from "../../cluster/storage/classes.ts";
import { DO_NOT_DISRUPT } from "../../objects/labels.ts";
import type { Pod } from "../../objects/pod.ts";
import { shellWord } from "../../plumbing/text.ts";
import { first } from "../../store/view.ts";
import type { Cause, Context, Explanation, Rule } from "../rule.ts";
import type { LostDisk } from "./lost-disk.ts";
import { lostDiskOf } from "./lost-disk.ts";

/** A StatefulSet makes a missing claim for a pod that waits, and so does the controller of ephemeral volumes. */
function afterwards(pod: Pod, lost: readonly LostDisk[]): Fix[] {
  const isEphemeral = ({ claim }: LostDisk): boolean =>
    pod.claims.some(({ name, template }) => template && name === claim.name);
  if (pod.owner?.kind === "StatefulSet" || lost.every(isEphemeral)) return [];
  const text = "No StatefulSet owns the pod. Unless its operator does, make the claim again; and delete the pod too:";
  return [{ text, command: `kubectl delete pod -n ${shellWord(pod.namespace)} ${shellWord(pod.name)}` }];
}

export const lostDisk = {
  code: "lost-disk",
  title: "Disk lost with its node",
  reason: "DiskLost",
  isFinal: true,
  ofUnplacedPod(pod, { view }): Explanation | undefined {
    const lost = claimsOf(pod, view).flatMap(({ volume }) => lostDiskOf(volume, view) ?? []);
    if (lost.length === 0) return undefined;
    return {
      message: lost.map(({ message }) => message).join(" "),
      facts: { claims: lost.map(({ claim }) => claim.name) },
      fixes: [...lost.flatMap(({ fixes }) => fixes), ...afterwards(pod, lost)],
    };
  },
} as const satisfies Cause;

function warn(pod: Pod, { view }: Context, claims: readonly ResolvedClaim[]): readonly Finding[] {
  if (claims.every(({ volume }) => volume && !volume.topology && !localClasses(view).has(volume.storageClass)))
    return ALLOWED;
  const lost = claims.flatMap(({ volume }) => lostDiskOf(volume, view) ?? []);
  const findings = lost.map(({ message, facts, fixes }) =>
    warned(lostDisk.code, message, { facts, fixes, path: ["spec", "volumes"] }),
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
  causes: [lostDisk],
};
