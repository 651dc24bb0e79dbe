import { looksLikeDaemon } from "../../cluster/daemons.ts";
import { ALLOWED, advice, type Finding, warned } from "../../cluster/finding.ts";
import { isOrphaned, type ResolvedClaim, topologyOf } from "../../cluster/storage/claims.ts";
import { localClasses } from "../../cluster/storage/classes.ts";
import { DO_NOT_DISRUPT } from "../../objects/labels.ts";
import type { Pod } from "../../objects/pod.ts";
import type { Claim, Volume } from "../../objects/storage.ts";
import { quote, shellWord } from "../../plumbing/text.ts";
import { type ClusterView, first } from "../../store/view.ts";
import type { Context, Explanation, Rule } from "../rule.ts";

export const RELEASE_AFTER = "slotkeeper.io/release-after-node-loss";

/** A claim that is bound to the disk of a node that no longer exists. */
export interface LostDisk extends Explanation {
  readonly claim: Claim;
  readonly volume: Volume;
  /** Set if the class has opted in. */
  readonly releaseAfterMs: number | undefined;
}

const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000 };

/** `90s`, `5m`, `1h30m`. A bare number has no unit, and guessing one could delete a claim early. */
export function parseDuration(text: string): number | undefined {
  if (!/^(\d{1,6}[smh]){1,3}$/.test(text)) return undefined;
  return [...text.matchAll(/(\d+)(.)/g)].reduce(
    (ms, [, count, unit = ""]) => ms + Number(count) * (UNIT_MS[unit] ?? 0),
    0,
  );
}

export function lostDiskOf(volume: Volume | undefined, view: ClusterView): LostDisk | undefined {
  if (!volume?.claim || !isOrphaned(volume, view)) return undefined;
  const claim = view.get("PersistentVolumeClaim", volume.claim);
  // A claim that was made again has the same name, and nothing to do with this volume.
  if (claim?.volumeName !== volume.name || (volume.claimUid && claim.uid && volume.claimUid !== claim.uid))
    return undefined;

  const setting = view.get("StorageClass", volume.storageClass)?.annotations[RELEASE_AFTER]?.trim();
  const releaseAfterMs = setting === undefined ? undefined : parseDuration(setting);
  let text = "To give up its data:";
  if (releaseAfterMs !== undefined) text = `Its class releases it after ${setting}. ${text}`;
  else if (setting !== undefined) text = `${RELEASE_AFTER} is ${quote(setting)}, not a time such as 5m. ${text}`;
  const node = topologyOf(volume)?.value ?? "";
  return {
    claim,
    volume,
    releaseAfterMs,
    message: `Claim ${quote(claim.name)} is bound to a disk on ${quote(node)}, which is gone.`,
    facts: { claims: [claim.name], node },
    fixes: [{ text, command: `kubectl delete pvc -n ${shellWord(claim.namespace)} ${shellWord(claim.name)}` }],
  };
}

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
