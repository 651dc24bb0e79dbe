import type { Meta } from "../objects/fields.ts";

export const MODES = ["enforce", "warn", "off"] as const;
export type Mode = (typeof MODES)[number];

export interface Modes {
  readonly mode: Mode;
  readonly rules: Readonly<Partial<Record<string, Mode>>>;
}

export function modeOf({ mode, rules }: Modes, rule: string): Mode {
  return rules[rule] ?? mode;
}

export const SKIP = "slotkeeper.io/skip";

export function skips({ annotations }: Pick<Meta, "annotations">, rule: string): boolean {
  return annotations[SKIP]?.split(",").some((name) => name.trim() === rule) ?? false;
}
