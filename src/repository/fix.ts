import { writeFileSync } from "node:fs";
import { withFile } from "../input/text.ts";
import { type Edit, Editor, type Way } from "./edits.ts";
import type { Report } from "./report.ts";

/** Applies one way of fixing to every denial that has it, and returns what it did. */
export function fix({ results }: Report, way: Way): Edit[] {
  const editor = new Editor();
  const all = results.flatMap(({ findings }) => findings.flatMap((finding) => editor.editsFor(finding)));
  // Environments may share a setting, and the lowest value suits them all.
  const edits = all
    .filter((edit) => edit.way === way)
    .sort((a, b) => b.start - a.start || Number(a.text) - Number(b.text) || 0);
  const applied: Edit[] = [];
  for (const file of new Set(edits.map((edit) => edit.file))) {
    let [text, untouched] = [editor.textOf(file) ?? "", Infinity];
    for (const edit of edits.filter((each) => each.file === file)) {
      if (edit.end > untouched || edit.start === untouched) continue;
      text = text.slice(0, edit.start) + edit.text + text.slice(edit.end);
      untouched = edit.start;
      applied.push(edit);
    }
    withFile(file, () => writeFileSync(file, text));
  }
  return applied.reverse();
}
