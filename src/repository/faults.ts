import { unreadable, warned } from "../cluster/finding.ts";
import type { FileError } from "../input/document.ts";
import { asTemplate, type Doubt } from "../input/input.ts";
import { attempt, type Manifest } from "../input/manifest.ts";
import type { Guard } from "./groups/index.ts";
import type { Placed } from "./report.ts";

/** What is wrong with the input, or was not judged. Each stands once, however many environments share it. */
export class Faults {
  readonly errors: FileError[] = [];
  readonly #warnings: Placed[] = [];
  readonly #searched: ReadonlySet<string>;

  constructor(searched: ReadonlySet<string>) {
    this.#searched = searched;
  }

  /** In a file that was not named, a field that is a placeholder is no error. */
  readonly guard: Guard = <T>(manifest: Manifest, step: () => T): T | undefined => {
    const caught: FileError[] = [];
    const value = attempt(caught, step);
    for (const error of caught) {
      const template = this.#searched.has(manifest.file) && asTemplate(error, JSON.stringify(manifest.value));
      if (template) this.doubt(template);
      else this.errors.push(error);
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
