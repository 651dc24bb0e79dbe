import { deploymentsOf } from "../../cluster/autoscalers.ts";
import type { Facts } from "../../cluster/facts.ts";
import { advice, denied, type FieldPath, type Finding, warned } from "../../cluster/finding.ts";
import type { NodeTemplate } from "../../cluster/pools/templates.ts";
import { compileExpression } from "../../ec2/expression.ts";
import type { Setting } from "../../ec2/kubelet.ts";
import { defaultMaxPods, faultInNodeadm } from "../../ec2/kubelet.ts";
import type { NodeClass } from "../../objects/karpenter.ts";
import { counted, quote } from "../../plumbing/text.ts";
import type { Write } from "../rule.ts";
import { type Assessment, assess, memoryWarnings, worsens } from "./conflicts.ts";
import { poolFixes, type SettingFixes, settingFixes } from "./fixes.ts";
import { REQUIREMENTS, USER_DATA } from "./typos.ts";
import { BY_DEFAULTS, brief, denialOf, factsOf, type Judged } from "./wording.ts";

/** Why an expression was not judged, or why the node does not use it. */
export function expressionWarnings({ setting, types, failure }: Assessment, path: FieldPath): readonly Finding[] {
  if (typeof setting.value !== "string") return [];
  const dropped = types.find((type) => faultInNodeadm(setting, type));
  if (dropped) {
    const message = `nodeadm cannot evaluate maxPodsExpression (${faultInNodeadm(setting, dropped)}), and takes the default: ${defaultMaxPods(dropped, 0)} on a ${dropped.name}.`;
    const fixes = advice("Compute a positive number from default_enis, ips_per_eni and max_pods, without min and max.");
    return [warned("ignored-expression", message, { facts: { instanceType: dropped.name }, fixes, path })];
  }
  if (!failure) return [];
  const where = "problem" in compileExpression(setting.value) ? "" : ` for ${failure.type.name}`;
  return [warned("unjudged-expression", `The maxPods expression was not judged${where}: ${failure.reason}.`, { path })];
}

const hasExpression = (nodeClass: NodeClass | undefined): boolean => typeof nodeClass?.kubelet?.maxPods === "string";

/** Only a gate that is seen to be off is cause for a denial, and only for a class that had no expression. */
export function gateFindings({ object, previous }: Write<NodeClass>, { view }: Facts): readonly Finding[] {
  if (!hasExpression(object)) return [];
  const gates = deploymentsOf("karpenter", view).map(({ allowsExpressions }) => allowsExpressions);
  if (gates.includes(true)) return [];
  const isOff = gates.length > 0 && gates.every((gate) => gate === false);
  const state = isOff ? "which is off" : "which is off by default and was not seen to be on";
  const message = `EC2NodeClass ${quote(object.name)}: a maxPods that is a string needs Karpenter's NodeClassCEL gate, ${state}. Without it the class launches no node.`;
  const details = { facts: { nodeClass: object.name }, path: ["spec", "kubelet", "maxPods"] };
  const fix = "NodeClassCEL=true in Karpenter's AWS_FEATURE_GATES, or write maxPods as a number.";
  if (isOff && !hasExpression(previous))
    return [denied("expression-gate", message, { ...details, fixes: advice(`set ${fix}`) })];
  const warning = warned("expression-gate", message, { ...details, fixes: advice(`Set ${fix}`) });
  return [gates.length > 0 ? warning : { ...warning, level: "noted" }];
}

/** The code of a finding that rests on a guess, and faults nothing. */
export const ASSUMED_CNI = "assumed-cni";

export interface Case {
  readonly judged: Judged;
  readonly template: NodeTemplate;
  /** The same pair before this write, if there was one. */
  readonly before: NodeTemplate | undefined;
}

function pathOf({ judged, template: { pool } }: Case, { source }: Setting): FieldPath {
  if (judged === "EC2NodeClass") {
    if (source === "userData") return USER_DATA;
    return source === "kubelet" && !pool?.kubelet ? ["spec", "kubelet", "maxPods"] : ["spec"];
  }
  if (source !== "kubelet" || !pool?.kubelet) return REQUIREMENTS;
  return pool.kubelet.path[0] === "metadata" ? pool.kubelet.path : [...pool.kubelet.path, "maxPods"];
}

/** Karpenter's own value, which is never denied. */
function judgeDefault({ template }: Case, { conflicts }: Assessment, path: FieldPath): readonly Finding[] {
  if (conflicts.length === 0 || template.boot.family === "Custom") return [];
  const { boot } = template;
  const more = [1, 2].find(
    (extra) =>
      assess({ ...template, boot: { ...boot, reservedEnis: boot.reservedEnis + extra } }).conflicts.length === 0,
  );
  const reserved = boot.reservedEnis - template.nodeClass.efaOnlyEnis;
  const fixes = advice(more !== undefined && `Set RESERVED_ENIS=${reserved + more}.`);
  const message = `${brief(template, conflicts)}: Karpenter's default is too high.`;
  return [warned("default-too-high", message, { facts: factsOf(template, conflicts), fixes, path })];
}

export function unknownCni({ pool, knownCni }: NodeTemplate, path: FieldPath): readonly Finding[] {
  if (knownCni.source !== "unknown") return [];
  const of = pool ? ` of NodePool ${quote(pool.name)}` : "";
  return [
    warned("unknown-cni", `maxPods${of} was not checked: ${knownCni.reason}.`, {
      facts: { nodePool: pool?.name },
      fixes: advice("Set cni in slotkeeper's config."),
      path,
    }),
  ];
}

export function assumedCni({ knownCni }: NodeTemplate, path: FieldPath): readonly Finding[] {
  return knownCni.source === "assumed" ? [warned(ASSUMED_CNI, BY_DEFAULTS, { path })] : [];
}

/** Judges a pool with its class. `shared` gives the fixes to the setting, which other pools may have a say in. */
export function judgePair(pair: Case, shared: () => SettingFixes): readonly Finding[] {
  const { judged, template, before } = pair;
  const assessment = assess(template);
  const { setting, types } = assessment;
  const path = pathOf(pair, setting);
  if (setting.source === "default") return judgeDefault(pair, assessment, path);
  const notes = expressionWarnings(assessment, path);
  const { network } = template;
  const ofMemory = memoryWarnings(template, `NodePool ${quote(template.pool?.name ?? "")}`, path);
  if (template.boot.family === "Windows" || types.length === 0) return [...notes, ...ofMemory];
  if (!network) return [...notes, ...ofMemory, ...unknownCni(template, path)];
  const conflicts = assessment.conflicts.filter(({ excusable }) => !excusable);
  if (conflicts.length > 0 && worsens(conflicts, before)) {
    const fixes = { ...shared(), ...poolFixes(template, assessment) };
    return [denialOf({ judged, template, network, setting, conflicts }, fixes, path), ...notes];
  }
  const warnings = [...notes, ...ofMemory, ...assumedCni(template, path)];
  if (assessment.conflicts.length === 0) return warnings;
  const [code, shown, why] =
    conflicts.length > 0
      ? ["conflict-no-worse", conflicts, "Allowed, as this maxPods conflict is no worse than before."]
      : ["only-branch-enis", assessment.conflicts, "Only pods on branch ENIs can use the rest."];
  return [warned(code, `${brief(template, shown)}. ${why}`, { facts: factsOf(template, shown), path }), ...warnings];
}

function fitsNowhere({ types, conflicts }: Assessment): boolean {
  return types.length > 0 && conflicts.length === types.length && !conflicts.some(({ excusable }) => excusable);
}

/** Judges a class that no pool uses yet. */
export function judgeAlone(alone: Case, { config }: Facts): readonly Finding[] {
  const { judged, template, before } = alone;
  const assessment = assess(template);
  const { setting, conflicts, types } = assessment;
  const path = pathOf(alone, setting);
  const notes = expressionWarnings(assessment, path);
  const { network } = template;
  if (setting.source === "default" || template.boot.family === "Windows") return notes;
  if (!network) return [...notes, ...unknownCni(template, path)];
  // The pool to come may be one that the config gives a network of its own.
  const others = Object.values(config.nodePools).map(
    (own): NodeTemplate => ({ ...template, network: { ...network, ...own } }),
  );
  if (fitsNowhere(assessment) && others.every((other) => fitsNowhere(assess(other))) && worsens(conflicts, before)) {
    const roomiest = conflicts.reduce((most, { limit }) => Math.max(most, limit), 0);
    const fixes = {
      ...settingFixes([template]),
      ...poolFixes(template, assessment),
      ceiling: roomiest,
      maxPods: roomiest,
    };
    return [denialOf({ judged, template, network, setting, conflicts }, fixes, path), ...notes];
  }
  const lacking = `${conflicts.length} of ${counted(types.length, "instance type")} lack addresses for its maxPods`;
  const message = `No NodePool uses this class yet; each is judged when it comes.${conflicts.length > 0 ? ` ${lacking}.` : ""}`;
  return [
    warned("class-without-pool", message, { facts: { instanceTypes: conflicts.length }, path }),
    ...notes,
    ...assumedCni(template, path),
  ];
}
