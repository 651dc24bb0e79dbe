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
import type { Remedies } from "../../cluster/finding.ts";
import { MAX_PODS } from "../../ec2/user-data.ts";
import { type Manifest, placeOf } from "../../input/manifest.ts";
import { SETTING } from "../../input/relevance.ts";
import { groupsBy } from "../../plumbing/groups.ts";
import { pasteable } from "../../rules/max-pods/wording.ts";
import type { Placed } from "../report.ts";
import { inodeOf, type Original, originalOf } from "./files.ts";

export const WAYS = ["lower", "remove", "narrow"] as const;
export type Way = (typeof WAYS)[number];

/** A replacement in a file, which leaves all else in it as it is. */
export interface Edit extends Change {
  readonly source: Source;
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

interface Source extends Original {
  readonly inode: string;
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

function sourceOf(file: string, inode: string): Source | undefined {
  const original = originalOf(file);
  if (!original) return undefined;
  const lineStarts = [0, ...[...original.text.matchAll(/\r\n?|\n/g)].map((end) => end.index + end[0].length)];
  return { ...original, inode, lineStarts, fields: fieldsIn(original.text) };
}

function lineAt({ lineStarts }: Source, offset: number): number {
  return lineStarts.findLastIndex((start) => start <= offset) + 1;
}

function keyOf({ pair: { key } }: Field): string {
  return String(isScalar(key) && key.value);
}

function settingsIn({ fields }: Source): Field[] {
  return fields.filter((field) => keyOf(field).search(MAX_PODS) === 0);
}

/** The value may be a field's, or stand in a script or a patch. */
function lower(source: Source, { written, lower }: Remedies): Change[] {
  const code = source.text.replace(/(^|[ \t])#.*/gm, (comment) => " ".repeat(comment.length));
  const ends = new Map<number, number>();
  for (const { 0: digits, index } of code.matchAll(SETTING))
    if (digits === String(written)) ends.set(index, index + digits.length);
  for (const {
    pair: { value },
    end,
  } of settingsIn(source))
    if (isScalar(value) && value.range && value.value === written) ends.set(value.range[0], end);
  return [...ends].map(([start, end]) => ({ start, end, text: String(lower), summary: `Set maxPods to ${lower}.` }));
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
  if (!isSeq(value) || !value.range) return undefined;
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

export function offers({ lower, remove, narrow }: Remedies, way: Way): boolean {
  return { lower: lower !== undefined, remove, narrow: narrow.length > 0 }[way];
}

function changesIn(source: Source, way: Way, remedies: Remedies): Change[] {
  if (way === "lower") return lower(source, remedies);
  if (way === "remove") return settingsIn(source).map((field) => remove(source, field));
  return source.fields.flatMap((field) => (keyOf(field) === "requirements" && narrow(source, field, remedies)) || []);
}

/** Each try may cost a build. */
const MOST_TRIES = 20;

/** Proposes edits, and knows nothing of what they do. It reads each file once, under whichever name. */
export class Editor {
  readonly #sources = new Map<string, Source | undefined>();

  #editsIn(file: string, way: Way, remedies: Remedies): Edit[] {
    const inode = inodeOf(file);
    if (inode && !this.#sources.has(inode)) this.#sources.set(inode, sourceOf(file, inode));
    const source = inode && this.#sources.get(inode);
    if (!source) return [];
    const column = (offset: number): number => offset - (source.lineStarts[lineAt(source, offset) - 1] ?? 0) + 1;
    return changesIn(source, way, remedies).map((change) => {
      const { start, end } = change;
      const lines = { startLine: lineAt(source, start), endLine: lineAt(source, end) };
      return { ...change, source, way, region: { ...lines, startColumn: column(start), endColumn: column(end) } };
    });
  }

  /** The edits of which one may cure a denial: from its line on, then back from there, and then in `patches`. */
  editsFor(way: Way, { remedies, path = [] }: Placed, manifest: Manifest, patches: readonly string[]): Edit[] {
    if (!remedies || !offers(remedies, way) || (way === "narrow") !== (path.at(-1) === "requirements")) return [];
    const { file, line } = placeOf(manifest, path);
    const near = this.#editsIn(file, way, remedies).sort((a, b) => a.start - b.start);
    return [
      ...near.filter(({ region }) => region.endLine >= line),
      ...near.filter(({ region }) => region.endLine < line).reverse(),
      ...patches.flatMap((patch) => (patch === file ? [] : this.#editsIn(patch, way, remedies))),
    ].slice(0, MOST_TRIES);
  }
}

/** An edit takes the place of an earlier one to the same text. Requirements add up. */
export function withEdits(earlier: readonly Edit[], edits: readonly Edit[]): Edit[] {
  const clash = (a: Edit, b: Edit): boolean =>
    a.source === b.source && ((a.start === b.start && a.text === b.text) || (a.start < b.end && b.start < a.end));
  return edits.reduce((kept, edit) => [...kept.filter((each) => !clash(each, edit)), edit], [...earlier]);
}

export function textsAfter(edits: readonly Edit[]): Map<Source, string> {
  const apply = (text: string, edit: Edit): string => text.slice(0, edit.start) + edit.text + text.slice(edit.end);
  const bySource = groupsBy(
    edits.toSorted((a, b) => b.start - a.start),
    ({ source }) => source,
  );
  return new Map([...bySource].map(([source, own]) => [source, own.reduce(apply, source.text)]));
}
