import type { Finding } from "../cluster/finding.ts";
import { subjectOf } from "../cluster/finding.ts";
import type { Engine } from "../engine/engine.ts";
import { modeFor } from "../engine/modes.ts";
import type { Meta } from "../objects/fields.ts";
import { classNameOf } from "../objects/karpenter.ts";
import type { Kind } from "../objects/kinds.ts";
import type { Decisions } from "../rules/rule.ts";
import type { Report } from "./report.ts";

/** Judges every class and pool as if it were new: as an update, a conflict that is no worse would pass. */
export function judgePools(engine: Engine): Pick<Report, "conflicts" | "warnings"> {
  const context = engine.context();
  const conflicts: Finding[] = [];
  const warnings = new Map<string, Finding>();
  const deniedClasses = new Set<string | undefined>();

  function judge(
    kind: Kind,
    object: Meta,
    decide: (decisions: Decisions) => readonly Finding[] | undefined,
  ): Finding[] {
    const findings = engine.rules
      .filter(({ name }) => !object.deleting && modeFor(name, object, context) !== "off")
      .flatMap(({ name, decides }) =>
        (decide(decides) ?? []).map((finding) => ({ ...finding, rule: name, subject: subjectOf(kind, object) })),
      );
    for (const finding of findings.filter(({ level }) => level === "warned")) {
      // A warning that names its pool comes from the class too. One that names none is about this object alone.
      warnings.set(JSON.stringify([finding.code, finding.facts, finding.facts.nodePool ?? finding.subject]), finding);
    }
    return findings.filter(({ level }) => level === "denied");
  }

  for (const object of context.view.list("EC2NodeClass")) {
    const denials = judge("EC2NodeClass", object, (decides) =>
      decides.nodeClass?.({ object, previous: undefined }, context),
    );
    if (denials.length > 0) deniedClasses.add(object.name);
    conflicts.push(...denials);
  }
  for (const object of context.view.list("NodePool")) {
    const denials = judge("NodePool", object, (decides) =>
      decides.nodePool?.({ object, previous: undefined }, context),
    );
    // A class is denied once for each pool that it conflicts with.
    if (!deniedClasses.has(classNameOf(object))) conflicts.push(...denials);
  }
  return { conflicts, warnings: [...warnings.values()] };
}
