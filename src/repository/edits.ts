import { isUtf8 } from "node:buffer";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import {
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  type Pair,
  parseAllDocuments,
  visit,
  type YAMLMap,
} from "yaml";
import type { Remedies } from "../cluster/finding.ts";
import { MAX_PODS } from "../ec2/user-data.ts";
import { withFile } from "../input/document.ts";
import { SETTING } from "../input/relevance.ts";
import { MIB } from "../objects/quantity.ts";
import { pasteable } from "../rules/max-pods/wording.ts";
import type { Placed, Report } from "./report.ts";

export const WAYS = ["lower", "remove", "narrow"] as const;
export type Way = (typeof WAYS)[number];

/** A replacement in a file, which leaves all else in it as it is. */
export interface Edit extends Change {
  readonly file: string;
  readonly way: Way;
  /** As SARIF counts. `start` and `end` are offsets in the file's text. */
  readonly region: Readonly<Record<"startLine" | "startColumn" | "endLine" | "endColumn", number>>;
}

interface Change {
  readonly start: number;
  readonly end: number;
  readonly text: string;
  readonly summary: string;
}

interface Field {
  readonly pair: Pair;
  readonly map: YAMLMap;
  readonly start: number;
  readonly end: number;
  /** The field whose value is its map. */
  readonly parent: Field | undefined;
}

interface Source {
  readonly text: string;
  readonly lineStarts: readonly number[];
  readonly fields: readonly Field[];
}

/** The parser's range of a block takes in its last line end, and comments that belong to the next key. */
function endOf(node: unknown, text: string): number {
  const last = isCollection(node) && !node.flow ? node.items.at(-1) : undefined;
  if (last) return endOf(isPair(last) ? (last.value ?? last.key) : last, text);
  const [start = 0, end = 0] = (isNode(node) && node.range) || [];
  return start + text.slice(start, end).trimEnd().length;
}

function fieldsIn(text: string): Field[] {
  const fields = new Map<unknown, Field>();
  // The parser does not end a line at a lone CR. This moves nothing.
  for (const document of parseAllDocuments(text.replace(/\r(?!\n)/g, "\n"), {
    uniqueKeys: false,
    prettyErrors: false,
  })) {
    visit(document, {
      Pair(_, pair, path) {
        const [map, { key, value }] = [path.at(-1), pair];
        if (!isMap(map) || !isScalar(key) || !key.range || !isNode(value) || !value.range) return;
        fields.set(pair, { pair, map, start: key.range[0], end: endOf(value, text), parent: fields.get(path.at(-2)) });
      },
    });
  }
  return [...fields.values()];
}

/** Undefined for what cannot be written back byte for byte, such as a pipe or UTF-16. */
function sourceOf(file: string): Source | undefined {
  const stats = statSync(file, { throwIfNoEntry: false });
  const bytes = stats?.isFile() && stats.size <= MIB && readFileSync(file);
  if (!bytes || !isUtf8(bytes) || bytes.includes(0)) return undefined;
  const text = bytes.toString();
  const lineStarts = [0, ...[...text.matchAll(/\r\n?|\n/g)].map((end) => end.index + end[0].length)];
  return { text, lineStarts, fields: fieldsIn(text) };
}

function lineAt({ lineStarts }: Source, offset: number): number {
  return lineStarts.findLastIndex((start) => start <= offset) + 1;
}

function lower(
  { text }: Source,
  [from, to]: readonly [number, number],
  { written, lower }: Remedies,
): Change | undefined {
  const code = text.slice(from, to).replace(/(^|[ \t])#.*/gm, (comment) => " ".repeat(comment.length));
  const [only, another] = [...code.matchAll(SETTING)].filter(([digits]) => digits === String(written));
  if (lower === undefined || !only || another) return undefined;
  const start = from + only.index;
  return { start, end: start + only[0].length, text: String(lower), summary: `Set maxPods to ${lower}.` };
}

function remove({ text }: Source, field: Field): Change {
  const { map, parent } = field;
  const isAlone = !map.flow && map.items.length === 1 && !map.anchor;
  const outer = isAlone && parent && !text.slice(parent.start, field.start).includes("#") ? parent : field;
  const [before, after] = [text.slice(0, outer.start), text.slice(field.end)];
  const length = (pattern: RegExp, part: string): number => pattern.exec(part)?.[0].length ?? 0;
  const indent = before.length - before.replace(/[ \t]{1,400}$/, "").length;
  let [left, right] = [0, length(/^[ \t]*/, after)];
  if (map.flow) {
    right = length(/^\s*,\s*/, after);
    left = right === 0 ? length(/(,|(?<=\{))\s{0,400}$/, before) : 0;
  } else if (/(^|[\r\n])$/.test(before.slice(0, before.length - indent)) && /^[ \t]*(\r|\n|$)/.test(after)) {
    [left, right] = [indent, length(/^[ \t]*(\r\n?|\n)?/, after)];
  }
  return { start: outer.start - left, end: field.end + right, text: "", summary: "Remove maxPods." };
}

function narrow(source: Source, { pair: { value } }: Field, { narrow }: Remedies): Change | undefined {
  const { text, lineStarts } = source;
  const last = isSeq(value) ? value.items.at(-1) : undefined;
  if (narrow.length === 0 || !isSeq(value) || !value.range || value.anchor) return undefined;
  const summary = "Narrow the pool's requirements.";
  const after = last ? endOf(last, text) : value.range[0] + 1;
  if (value.flow) {
    const added = narrow.map((each) => JSON.stringify(each)).join(", ");
    return { start: after, end: after, text: last ? `, ${added}` : added, summary };
  }
  const end = after + text.slice(after).search(/\r|\n|$/);
  const indent = " ".repeat(value.range[0] - (lineStarts[lineAt(source, value.range[0]) - 1] ?? 0));
  const lineEnd = /\r\n?|\n/.exec(text)?.[0] ?? "\n";
  return { start: end, end, text: narrow.map((each) => `${lineEnd}${indent}- ${pasteable(each)}`).join(""), summary };
}

function changesFor(source: Source, { line = 1, path = [] }: Placed, remedies: Remedies): Partial<Record<Way, Change>> {
  const { text, lineStarts } = source;
  const [from = 0, to = text.length, next = text.length] = lineStarts.slice(line - 1, line + 2);
  const keyOf = ({ pair: { key } }: Field): unknown => isScalar(key) && key.value;
  const [field, another] = source.fields.filter(
    (each) => each.start >= from && each.start < to && keyOf(each) === path.at(-1),
  );
  if (another) return {};
  if (path.at(-1) === "requirements") return { narrow: field && narrow(source, field, remedies) };
  const { value } = field?.pair ?? {};
  const isSetting = field && isScalar(value) && !value.anchor && String(keyOf(field)).search(MAX_PODS) === 0;
  const lowered = remedies.lower;
  const whole = isSetting && value.range && lowered !== undefined && value.value === remedies.written;
  return {
    lower: whole
      ? { start: value.range?.[0] ?? 0, end: field.end, text: String(lowered), summary: `Set maxPods to ${lowered}.` }
      : lower(source, [from, field?.end ?? (/\/maxPods\W*$/.test(text.slice(from, to)) ? next : to)], remedies),
    remove: isSetting && remedies.remove ? remove(source, field) : undefined,
  };
}

/** Finds the edits that would cure a denial. It reads each file once. */
export class Editor {
  readonly #sources = new Map<string, Source | undefined>();

  textOf(file: string): string | undefined {
    return this.#sources.get(file)?.text;
  }

  editsFor(finding: Placed): Edit[] {
    const { file, remedies } = finding;
    if (remedies && !this.#sources.has(file)) this.#sources.set(file, sourceOf(file));
    const source = this.#sources.get(file);
    if (!remedies || !source) return [];
    const changes = changesFor(source, finding, remedies);
    const column = (offset: number): number => offset - (source.lineStarts[lineAt(source, offset) - 1] ?? 0) + 1;
    return WAYS.flatMap((way) => {
      const change = changes[way];
      if (!change) return [];
      const { start, end } = change;
      const lines = { startLine: lineAt(source, start), endLine: lineAt(source, end) };
      return { ...change, file, way, region: { ...lines, startColumn: column(start), endColumn: column(end) } };
    });
  }
}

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
