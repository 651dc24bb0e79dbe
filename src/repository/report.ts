import { type Finding, type Level, unreadable, warned } from "../cluster/finding.ts";
import type { PatchOperation } from "../engine/patch.ts";
import { FileError, type Place } from "../input/document.ts";
import { asTemplate, type Doubt, type Skip } from "../input/input.ts";
import { attempt, type Manifest } from "../input/manifest.ts";
import { type Coverage, isPoolOrClass } from "./coverage.ts";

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
  readonly coverage: Coverage;
}

export type Summary = Readonly<Record<"judged" | "denied" | "patched" | "warnings" | "errors", number>> & {
  readonly poolsAndClasses: Coverage;
};

export function summaryOf({ results, problems, coverage }: Report): Summary {
  const all = [...problems, ...results.flatMap(({ findings }) => findings)];
  return {
    judged: results.length,
    denied: results.filter(({ allowed }) => !allowed).length,
    patched: results.filter(({ patch }) => patch.length > 0).length,
    warnings: all.filter(({ level }) => level === "warned").length,
    errors: all.filter(({ level }) => level === "error").length,
    poolsAndClasses: coverage,
  };
}

export function exitCodeOf(report: Report, strict: boolean): 0 | 1 | 2 {
  const { errors, denied, warnings } = summaryOf(report);
  if (errors > 0) return 2;
  return denied > 0 || (strict && warnings > 0) ? 1 : 0;
}

/** What is wrong with the input, or was not judged. Each stands once, however many environments share it. */
export class Faults {
  readonly errors: FileError[] = [];
  readonly #warnings: Placed[] = [];
  readonly #searched: ReadonlySet<string>;

  constructor(searched: ReadonlySet<string>) {
    this.#searched = searched;
  }

  /** In a file that was not named, a field that is a placeholder is no error. */
  readonly guard = <T>(manifest: Manifest, step: () => T): T | undefined => {
    const caught: FileError[] = [];
    const value = attempt(caught, step);
    for (const error of caught) {
      const template = this.#searched.has(manifest.file) && asTemplate(error, JSON.stringify(manifest.value));
      const values = manifest.isGenerated && manifest.build?.file;
      if (template) this.doubt(template);
      else if (!values) this.errors.push(error);
      else {
        // Nothing says that the chart is ever installed with these values.
        const fault = new FileError(error.place, `As rendered with ${values}, ${error.reason}`);
        if (isPoolOrClass(manifest)) this.errors.push(fault);
        else this.doubt({ ...fault.place, code: "not-rendered", message: `${fault.reason}. It was not judged.` });
      }
    }
    return value;
  };

  doubt({ file, line, code, message, facts = {} }: Doubt): void {
    this.add({ ...warned(code, message, { rule: "input", facts }), file, line });
  }

  add(warning: Placed): void {
    this.#warnings.push(warning);
  }

  all(): Placed[] {
    const errors = this.errors.map(
      ({ place, reason }): Placed => ({ ...unreadable("unreadable-input", reason, { rule: "input" }), ...place }),
    );
    const keyed = [...errors, ...this.#warnings].map(
      (each) => [JSON.stringify([each.file, each.line, each.message]), each] as const,
    );
    return [...new Map(keyed).values()];
  }
}
