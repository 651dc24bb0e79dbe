import { modeOf } from "../cluster/facts.ts";
import type { Config } from "../config/schema.ts";
import type { Kind } from "../objects/kinds.ts";
import { companionSlots } from "./companion-slots/rule.ts";
import { localDisks } from "./local-disks/rule.ts";
import { lostDisks } from "./lost-disks/rule.ts";
import { maxPods } from "./max-pods/rule.ts";
import { nodeAddresses } from "./node-addresses/rule.ts";
import { nodeReadiness } from "./node-readiness/rule.ts";
import type { Rule } from "./rule.ts";

export const RULES: readonly Rule[] = [companionSlots, localDisks, maxPods, nodeAddresses, nodeReadiness, lostDisks];

export const RULE_NAMES: readonly string[] = RULES.map(({ name }) => name);

export function activeRules(config: Config): readonly Rule[] {
  return RULES.filter(({ name }) => modeOf(config, name) !== "off");
}

export function kindsRead(config: Config): Kind[] {
  return [...new Set(activeRules(config).flatMap(({ reads }) => reads))];
}

/** The kinds that verdicts rest on. NodeClaims only say when to let a held node go. */
export function kindsJudged(config: Config): Kind[] {
  return kindsRead(config).filter((kind) => kind !== "NodeClaim");
}
