import type { Facts } from "../../cluster/facts.ts";
import { denied, type FieldPath, type Finding, warned } from "../../cluster/finding.ts";
import { templateOf } from "../../cluster/pools/templates.ts";
import { type AmiFamily, nodeClassSchema, nodePoolSchema } from "../../objects/karpenter.ts";
import type { Expression } from "../../objects/labels.ts";
import { counted } from "../../plumbing/text.ts";
import { assess, tightest } from "./conflicts.ts";
import { poolFixes, settingFixes } from "./fixes.ts";
import { assumedCni, unknownCni } from "./judge.ts";
import { memoryWarnings } from "./memory.ts";
import { poolTypos } from "./typos.ts";
import { BY_DEFAULTS, factsOf, fixesOf, holding, remediesOf } from "./wording.ts";

/** Nodes that get their maxPods from something other than a class, which no webhook sees. */
export interface NodeGroup {
  /** Such as `Node group "workers"`. */
  readonly title: string;
  readonly name: string;
  readonly family: AmiFamily;
  readonly requirements: readonly Expression[];
  readonly labels?: Readonly<Record<string, string>>;
  readonly maxPods: number | string;
  readonly podsPerCore?: number;
  readonly reservedMemory?: string;
  /** Where maxPods is written. */
  readonly path: FieldPath;
}

/** Judges a group as the pool and the class that would launch the same nodes. */
export function judgeGroup(group: NodeGroup, facts: Facts): readonly Finding[] {
  const { title, name, family, requirements, labels, maxPods, podsPerCore, reservedMemory, path } = group;
  const kubelet = { maxPods, podsPerCore, kubeReserved: reservedMemory ? { memory: reservedMemory } : {} };
  const nodeClass = nodeClassSchema.parse({ metadata: { name }, spec: { amiFamily: family, kubelet } });
  const spec = { template: { metadata: { labels }, spec: { requirements } } };
  const pool = nodePoolSchema.parse({ metadata: { name }, spec });
  const template = templateOf(pool, nodeClass, facts);
  const assessment = assess(template);
  const { setting, failure } = assessment;
  const { network, knownCni } = template;
  const notes = [
    ...poolTypos(pool, facts, title).map((typo) => ({ ...typo, path })),
    ...(failure ? [warned("unjudged-expression", `${title} was not judged: ${failure.reason}.`, { path })] : []),
  ];
  const conflicts = assessment.conflicts.filter(({ excusable }) => !excusable);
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
  const lines = [
    `${title}: ${counted(conflicts.length, "instance type")} ${conflicts.length === 1 ? "lacks" : "lack"} addresses for maxPods ${maxPods}.`,
    `Tightest: ${holding(tightest(conflicts), setting, network)}.`,
    ...(knownCni.source === "assumed" ? [BY_DEFAULTS] : []),
  ];
  return [
    denied("too-few-addresses", lines.join("\n"), {
      facts: {
        ...factsOf(template, conflicts),
        nodePool: undefined,
        nodeGroup: name,
        highestSafeMaxPods: fixes.ceiling,
      },
      fixes: fixesOf(fixes, template),
      remedies: remediesOf(fixes, setting),
      path,
    }),
    ...notes,
  ];
}
