import { type Facts, skips } from "../../cluster/facts.ts";
import { ALLOWED, type Finding, textOf } from "../../cluster/finding.ts";
import { classOf, isAutoMode } from "../../cluster/pools/pools.ts";
import { type NodeTemplate, templateOf } from "../../cluster/pools/templates.ts";
import { settingOf } from "../../ec2/kubelet.ts";
import { classNameOf, type NodeClass, type NodePool } from "../../objects/karpenter.ts";
import type { Rule, Write } from "../rule.ts";
import { settingFixes } from "./fixes.ts";
import { gateFindings, judgeAlone, judgePair } from "./judge.ts";
import { ignoredSettings, kubeletTypos, poolTypos } from "./typos.ts";

function counts(counterpart: NodePool | NodeClass): boolean {
  return !counterpart.deleting && !skips(counterpart, "max-pods");
}

function poolsOf({ name }: NodeClass, { view }: Facts): readonly NodePool[] {
  return [...view.find("poolsByClass", name)];
}

/** Whether the template's maxPods is written in its pool, where no other pool feels a change to it. */
function setsItsOwn({ pool, boot }: NodeTemplate): boolean {
  return pool?.kubelet !== undefined && settingOf(boot).source !== "userData";
}

/** Pools of one class often draw the same warning. */
function distinct(findings: readonly Finding[]): readonly Finding[] {
  return [...new Map(findings.map((finding) => [textOf(finding), finding])).values()];
}

function judgeClass(write: Write<NodeClass>, facts: Facts): readonly Finding[] {
  const { object, previous } = write;
  if (object.deleting) return ALLOWED;
  const alone = templateOf(undefined, object, facts);
  const typos = [...kubeletTypos(object.kubelet), ...ignoredSettings(alone), ...gateFindings(write, facts)];
  const pools = poolsOf(object, facts);
  if (pools.length === 0) {
    const before = previous && templateOf(undefined, previous, facts);
    return [...judgeAlone({ judged: "EC2NodeClass", template: alone, before }, facts), ...typos];
  }
  const templates = pools.filter(counts).map((pool) => templateOf(pool, object, facts));
  let shared: ReturnType<typeof settingFixes> | undefined;
  const findings = templates.flatMap((template) =>
    judgePair(
      { judged: "EC2NodeClass", template, before: previous && templateOf(template.pool, previous, facts) },
      () => {
        if (setsItsOwn(template)) return settingFixes([template]);
        shared ??= settingFixes(templates.filter((other) => !setsItsOwn(other)));
        return shared;
      },
    ),
  );
  return distinct([...findings, ...typos]);
}

function judgePool({ object, previous }: Write<NodePool>, facts: Facts): readonly Finding[] {
  if (object.deleting || (classNameOf(object) === undefined && !isAutoMode(object))) return ALLOWED;
  const typos = [...kubeletTypos(object.kubelet), ...poolTypos(object, facts)];
  const nodeClass = classOf(object, facts);
  if (!nodeClass || !counts(nodeClass)) return typos;
  const template = templateOf(object, nodeClass, facts);
  const formerClass = previous && classOf(previous, facts);
  const before = formerClass && templateOf(previous, formerClass, facts);
  const findings = judgePair({ judged: "NodePool", template, before }, () => {
    const siblings = (setsItsOwn(template) ? [] : poolsOf(nodeClass, facts))
      .filter((pool) => pool.name !== object.name && counts(pool))
      .map((pool) => templateOf(pool, nodeClass, facts));
    return settingFixes([template, ...siblings.filter((sibling) => !setsItsOwn(sibling))]);
  });
  return [...findings, ...typos];
}

/** A class names no instance types and a pool no maxPods, so each is judged against the other. */
export const maxPods: Rule = {
  name: "max-pods",
  reads: ["NodePool", "EC2NodeClass", "DaemonSet", "Deployment", "ClusterRoleBinding", "CiliumConfig"],
  decides: { nodeClass: judgeClass, nodePool: judgePool },
};
