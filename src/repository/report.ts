import type { Finding, Level } from "../cluster/finding.ts";
import type { PatchOperation } from "../engine/patch.ts";
import type { Place } from "../input/document.ts";
import type { Skip } from "../input/input.ts";

export const STDIN = "<stdin>";

/** A finding at a line. Its rule is a rule's name, or `input` or `apply-order`. */
export type Placed = Finding & Place;

/** What the reports call each level. */
export const LEVELS = {
  error: "error",
  denied: "denied",
  refused: "denied",
  warned: "warning",
  patched: "patch",
  noted: "note",
} as const satisfies Record<Level, string>;

export type LevelName = (typeof LEVELS)[Level];

export interface Hunk {
  readonly line: number;
  /** The map or list that changes. */
  readonly field: string;
  /** YAML, each line led by `+` or `-`. */
  readonly lines: readonly string[];
}

export interface Result extends Place {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly operation: string;
  /** Those in which it came out so. Empty if that is all of them. */
  readonly environments: readonly string[];
  readonly allowed: boolean;
  readonly findings: readonly Placed[];
  /** As the server would send it: for a workload, against its pod. */
  readonly patch: readonly PatchOperation[];
  readonly diff: readonly Hunk[];
}

export interface Report {
  readonly results: readonly Result[];
  /** What is wrong with the input itself. */
  readonly problems: readonly Placed[];
  readonly skipped: readonly Skip[];
}

export type Summary = Readonly<Record<"judged" | "denied" | "patched" | "warnings" | "errors", number>>;

export function summaryOf({ results, problems }: Report): Summary {
  const all = [...problems, ...results.flatMap(({ findings }) => findings)];
  return {
    judged: results.length,
    denied: results.filter(({ allowed }) => !allowed).length,
    patched: results.filter(({ patch }) => patch.length > 0).length,
    warnings: all.filter(({ level }) => level === "warned").length,
    errors: all.filter(({ level }) => level === "error").length,
  };
}

export function exitCodeOf(report: Report, strict: boolean): 0 | 1 | 2 {
  const { errors, denied, warnings } = summaryOf(report);
  if (errors > 0) return 2;
  return denied > 0 || (strict && warnings > 0) ? 1 : 0;
}
