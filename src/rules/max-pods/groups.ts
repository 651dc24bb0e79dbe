import type { Facts } from "../../cluster/facts.ts";
import { advice, type FieldPath, type Finding, warned } from "../../cluster/finding.ts";
import { type NodeTemplate, templateOf } from "../../cluster/pools/templates.ts";
import type { Cni } from "../../ec2/addresses.ts";
import type { InstanceType } from "../../ec2/catalog.ts";
import { advisedMaxPods, type Boot, scriptLimit } from "../../ec2/kubelet.ts";
import { type AmiFamily, type NodePool, nodeClassSchema, nodePoolSchema } from "../../objects/karpenter.ts";
import type { Expression } from "../../objects/labels.ts";
import { assess, type Conflict, memoryWarnings } from "./conflicts.ts";
import { poolFixes, settingFixes } from "./fixes.ts";
import { assumedCni, expressionWarnings, unknownCni } from "./judge.ts";
import { poolTypos } from "./typos.ts";
import { brief, denialOf, factsOf } from "./wording.ts";

/** Nodes that get their maxPods from something other than a class, which no webhook sees. */
export interface NodeGroup {
  /** Such as `Node group "workers"`. */
  readonly title: string;
  readonly name: string;
  readonly family: AmiFamily;
  readonly requirements: readonly Expression[];
  readonly labels?: Readonly<Record<string, string>>;
  /** As in a class's `spec.kubelet`, except that a string is nodeadm's expression. */
  readonly kubelet: { readonly maxPods?: number | string };
  /** Its user data states the memory to reserve. */
  readonly setsReservedMemory?: boolean;
  /** Who chooses maxPods where nothing sets it: EKS for a managed group with its own image, or else each node. */
  readonly defaultBy: "eks" | "node" | "karpenter";
  /** Where maxPods is written. */
  readonly path: FieldPath;
}

/** A type that takes no more than this share of the pods from a group's other types is not worth a warning. */
const SMALL_LOSS = 1 / 4;

/** EKS runs max-pods-calculator.sh's formula for each type of a managed group, and gives every node the lowest result. */
function cappedByOne({ title, name, path }: NodeGroup, types: readonly InstanceType[], cni: Cni): readonly Finding[] {
  if (cni.mode !== "vpc-cni") return [];
  const { customNetworking, maxEni } = cni;
  const prefixDelegation = cni.prefixDelegation || cni.ipv6;
  const podsOf = (type: InstanceType): number =>
    Math.min(
      scriptLimit(type, { cniVersion: [1, 9], customNetworking, prefixDelegation, maxEni }),
      advisedMaxPods(type),
    );
  const sorted = types.toSorted((a, b) => podsOf(a) - podsOf(b));
  const [least, most] = [sorted[0], sorted.at(-1)];
  if (!least || !most || podsOf(least) >= podsOf(most) * (1 - SMALL_LOSS)) return [];
  const message = `${title}: ${least.name} lowers every node's maxPods to ${podsOf(least)}, as EKS gives a managed group the lowest of its types' values. ${most.name} alone would get ${podsOf(most)}.`;
  const facts = { nodeGroup: name, tightest: least.name, maxPods: podsOf(least) };
  return [
    warned("capped-by-one-type", message, {
      facts,
      fixes: advice("Move the smaller types to a group of their own."),
      path,
    }),
  ];
}

/** A node's own default counts all its ENIs, whatever the CNI does with them. */
function tooHighByDefault(
  { title, name, path }: NodeGroup,
  template: NodeTemplate,
  conflicts: readonly Conflict[],
): readonly Finding[] {
  if (conflicts.length === 0) return [];
  const { maxPods } = settingFixes([template]);
  const message = `${title}: ${brief({ ...template, pool: undefined }, conflicts)}: the node's default is too high.`;
  const facts = { ...factsOf(template, conflicts), nodePool: undefined, nodeGroup: name };
  return [
    warned("default-too-high", message, {
      facts,
      fixes: advice(maxPods !== undefined && `Set maxPods to ${maxPods} or less.`),
      path,
    }),
  ];
}

/** The pool and the class that would launch the same nodes. */
export function templateOfGroup(group: NodeGroup, facts: Facts): NodeTemplate & { readonly pool: NodePool } {
  const { name, family, requirements, labels, kubelet, defaultBy } = group;
  const nodeClass = nodeClassSchema.parse({ metadata: { name }, spec: { amiFamily: family, kubelet } });
  const spec = { template: { metadata: { labels }, spec: { requirements } } };
  const pool = nodePoolSchema.parse({ metadata: { name }, spec });
  const { boot, ...template } = templateOf(pool, nodeClass, facts);
  const own: Partial<Boot> = {
    setsReservedMemory: boot.setsReservedMemory || group.setsReservedMemory,
    ...(defaultBy !== "karpenter" && { reservedEnis: 0 }),
    ...(typeof kubelet.maxPods === "string" && { family: "Custom", userData: { expression: kubelet.maxPods } }),
  };
  return { ...template, pool, boot: { ...boot, ...own } };
}

export function judgeGroup(group: NodeGroup, facts: Facts): readonly Finding[] {
  const { title, family, defaultBy, path } = group;
  const template = templateOfGroup(group, facts);
  const assessment = assess(template);
  const { setting, types } = assessment;
  const { network, pool } = template;
  const notes = [
    ...poolTypos(pool, facts, title).map((typo) => ({ ...typo, path })),
    ...expressionWarnings(assessment, path).map((each) => ({ ...each, message: `${title}: ${each.message}` })),
  ];
  const conflicts = assessment.conflicts.filter(({ excusable }) => !excusable);
  if (setting.source === "default") {
    if (defaultBy !== "eks") return [...notes, ...tooHighByDefault(group, template, conflicts)];
    return [...notes, ...(network ? cappedByOne(group, types, network.cni) : [])];
  }
  if (!network || conflicts.length === 0) {
    const ofCni = [...unknownCni({ ...template, pool: undefined }, path), ...assumedCni(template, path)];
    return [...notes, ...memoryWarnings(template, title, path), ...(family === "Windows" ? [] : ofCni)];
  }
  const { prefixes } = poolFixes(template, assessment);
  const fixes = {
    ...settingFixes([template]),
    requirements: [],
    prefixes: prefixes?.requirements.length === 0 ? prefixes : undefined,
  };
  return [denialOf({ judged: "NodePool", template, network, setting, conflicts, title }, fixes, path), ...notes];
}
