import { deploymentsOf } from "../../cluster/autoscalers.ts";
import type { Facts } from "../../cluster/facts.ts";
import { advice, denied, type FieldPath, type Finding, warned } from "../../cluster/finding.ts";
import { compileExpression } from "../../ec2/expression.ts";
import { defaultMaxPods, faultInNodeadm } from "../../ec2/kubelet.ts";
import type { NodeClass } from "../../objects/karpenter.ts";
import { quote } from "../../plumbing/text.ts";
import type { Write } from "../rule.ts";
import type { Assessment } from "./conflicts.ts";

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
