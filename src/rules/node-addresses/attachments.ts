import type { Facts } from "../../cluster/facts.ts";
import { ALLOWED, advice, type Finding, warned } from "../../cluster/finding.ts";
import { classOf, isAutoMode, launchOf, typesOf } from "../../cluster/pools/pools.ts";
import { isNitro } from "../../ec2/addresses.ts";
import type { InstanceType } from "../../ec2/catalog.ts";
import type { NodePool } from "../../objects/karpenter.ts";
import { counted, quote } from "../../plumbing/text.ts";

const EBS = "ebs.csi.aws.com";

/** The families that have a limit for EBS alone, by the table of kubernetes-sigs/aws-ebs-csi-driver in August 2026. */
const OWN_LIMIT = /^([a-z]+[89]|[cmr]7[ai]|(hpc|i|u)7[ai]|g[67]|gr6|p[4-9]|f2|trn[2-9])/;

function sharesAttachments(type: InstanceType): boolean {
  return isNitro(type) && !OWN_LIMIT.test(type.name);
}

/** Warns if the driver counts a node's attachments only once, and ENIs that come later take from them on these types. */
export function staleAttachments(subject: string, types: readonly InstanceType[], { view }: Facts): readonly Finding[] {
  const sharing = view.get("CSIDriver", EBS)?.refreshesCount === false ? types.filter(sharesAttachments) : [];
  if (!sharing[0]) return ALLOWED;
  const message =
    `${subject} has ${counted(sharing.length, "instance type")}, such as ${sharing[0].name}, on which ENIs take from the ` +
    `attachments of EBS volumes, and CSIDriver ${quote(EBS)} counts those only at its start.`;
  const fixes = advice(
    "Set the driver's nodeAllocatableUpdatePeriodSeconds, which takes EKS 1.34 and version 1.46 of the driver.",
  );
  return [warned("stale-attachment-count", message, { facts: { driver: EBS, types: sharing.length }, fixes })];
}

export function attachmentWarnings(pool: NodePool, facts: Facts): readonly Finding[] {
  if (isAutoMode(pool) || !facts.view.get("CSIDriver", EBS)) return ALLOWED;
  const types = typesOf(launchOf(pool, classOf(pool, facts)), facts);
  return staleAttachments(`NodePool ${quote(pool.name)}`, types, facts);
}
