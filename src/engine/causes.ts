import type { Mode } from "../cluster/facts.ts";
import { type Finding, type Subject, subjectOf } from "../cluster/finding.ts";
import type { Config } from "../config/schema.ts";
import { NONE } from "../objects/fields.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { isTerminal } from "../objects/pod.ts";
import { causeOf } from "../rules/index.ts";
import type { Cause, Explanation } from "../rules/rule.ts";
import type { Engine } from "./engine.ts";
import { modeFor, modeOn } from "./modes.ts";

/** A pod that cannot start, and why. */
export interface BlockedPod {
  readonly pod: Pod;
  readonly finding: Finding;
}

export function findingOf(
  rule: string,
  { code, reason }: Pick<Cause, "code" | "reason">,
  subject: Subject,
  explanation: Explanation,
): Finding {
  const { message, facts, fixes } = explanation;
  return { rule, code, level: "noted", facts, message, fixes, subject, reason };
}

function explained(
  { rules }: Engine,
  subject: Subject,
  modeOfRule: (rule: string) => Mode,
  explain: (cause: Cause) => Explanation | undefined,
): Finding[] {
  return rules.flatMap(({ name, causes = NONE }) =>
    (modeOfRule(name) === "off" ? NONE : causes).flatMap((cause) => {
      const explanation = explain(cause);
      return explanation ? findingOf(name, cause, subject, explanation) : [];
    }),
  );
}

/** What is wrong with a node itself. */
export function problemsOf(node: Node, engine: Engine): Finding[] {
  const context = engine.context();
  return explained(
    engine,
    subjectOf("Node", node),
    (rule) => modeOn(rule, node, context),
    (cause) => cause.ofNode?.(engine.ledgerOf(node), context),
  );
}

/** The pods on a node that have not started and cannot, each with the first cause that a rule finds. */
export function strandedOn(node: Node, engine: Engine): BlockedPod[] {
  const context = engine.context();
  return [...context.view.find("podsByNode", node.name)].flatMap((pod) => {
    if (!pod.nodeName || pod.started || pod.deleting) return [];
    const [finding] = explained(
      engine,
      subjectOf("Pod", pod),
      (rule) => modeFor(rule, pod, context, node),
      (cause) => cause.ofBoundPod?.(pod, engine.ledgerOf(node), context),
    );
    return finding ? { pod, finding } : [];
  });
}

/** When a pod that cannot start has waited long enough to count as stranded. */
export function strandedAt({ boundAt, createdAt }: Pod, { stranded }: Config): number {
  return (boundAt || createdAt) + stranded.afterSeconds * 1000;
}

/** What keeps a pod from every node. A pod stays bound to a deleted node for about a minute. */
export function whyUnplaced(pod: Pod, engine: Engine, isAsked?: (cause: Cause) => boolean): Finding | undefined {
  if (isTerminal(pod) || (pod.nodeName && engine.cluster.view.get("Node", pod.nodeName))) return undefined;
  const context = engine.context();
  const findings = explained(
    engine,
    subjectOf("Pod", pod),
    (rule) => modeFor(rule, pod, context),
    (cause) => (isAsked?.(cause) === false ? undefined : cause.ofUnplacedPod?.(pod, context)),
  );
  return findings.find(({ code }) => causeOf(code)?.isFinal) ?? findings[0];
}
