import { ANY_VALUE } from "../cluster/drivers/table.ts";
import { modeOf } from "../cluster/facts.ts";
import type { Config } from "../config/schema.ts";
import type { Kind } from "../objects/kinds.ts";
import { COPIED_POD, DO_NOT_DISRUPT, SELECTED_NODE } from "../objects/labels.ts";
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

/** Which labels and annotations of pods, claims and volumes are read. The server's cache keeps no others. */
export function keysRead({ drivers }: Config): (key: string, value: string) => boolean {
  const keys = new Set<string | undefined>([DO_NOT_DISRUPT, SELECTED_NODE, COPIED_POD]);
  const pairs = new Map<string, string[]>();
  for (const driver of drivers) {
    const { volumeShownBy, retiredAnnotation, closingAnnotation, headroom, release, requestAttributes } = driver;
    const named = [
      volumeShownBy?.key,
      retiredAnnotation,
      closingAnnotation,
      headroom?.label,
      headroom?.placeholderLabel,
      release?.label,
    ];
    for (const key of [...named, ...Object.values(requestAttributes ?? {}).flat()]) keys.add(key);
    // Nearly every pod has some of these keys, such as app.kubernetes.io/name, but with another value.
    for (const [key, value] of Object.entries(driver.labels)) {
      if (value === ANY_VALUE) keys.add(key);
      else pairs.set(key, [...(pairs.get(key) ?? []), value]);
    }
  }
  return (key, value) =>
    keys.has(key) || key.startsWith("slotkeeper.io/") || (pairs.get(key)?.includes(value) ?? false);
}
