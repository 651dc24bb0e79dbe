import type { Node, ParsedNode, Tags, Document as Tree } from "yaml";
import { Composer, type CST, isAlias, isMap, isScalar, isSeq, LineCounter, Pair, Scalar, Schema, YAMLMap } from "yaml";
import { messageOf } from "../plumbing/errors.ts";
import { quote } from "../plumbing/text.ts";
import type { Document, Outline, Tolerance } from "./document.ts";
import {
  duplicateKey,
  FileError,
  MAX_DEPTH,
  MOST_FAULTS,
  NO_TOLERANCE,
  outlineAt,
  TEMPLATE,
  TOO_DEEP,
} from "./document.ts";
import { tokensOf } from "./yaml-tokens.ts";

/** With the limits on one object, this keeps a file within a heap of 512 MiB. It bounds the lines too. */
export const MAX_YAML_VALUES = 1_000_000;
/** A map or a list that holds something takes five times the memory of another value. */
const MAX_COLLECTIONS = 400_000;
const TOO_MANY = `over the limit for YAML of ${MAX_YAML_VALUES} lines or values, or ${MAX_COLLECTIONS} maps and lists; use JSON`;
/** How many values aliases may add to a file, beyond `ALIASED_PER_CHARACTER` times its length. */
const MAX_ALIASED = 100_000;
const ALIASED_PER_CHARACTER = 2;

/** As pasted from a web page, in the indentation or after a key or a dash. */
const ODD_SPACE = /^ *(-|(- )?[\w./-]+:)?[^\S \t]/;
const NO_BREAK = "a no-break space, or a like character, stands for a space; YAML needs plain spaces";

/** Manifests mean what kubectl makes of them. The config file is YAML 1.2's "core", where `off` is a word. */
export type Dialect = "kubectl" | "core";

/** kubectl knows YAML 1.1's booleans and numbers, but no dates and no base 60. */
const KUBECTL_TAGS = new Schema({ schema: "yaml-1.1" }).tags.filter(
  ({ tag, format }) => /:(bool|int|float)$/.test(tag) && format !== "TIME",
);

/** The library's check for duplicate keys takes quadratic time. */
const CORE = { schema: "core", merge: true, stringKeys: true, uniqueKeys: false, resolveKnownTags: false };
const OPTIONS = { core: CORE, kubectl: { ...CORE, customTags: (core: Tags) => [...KUBECTL_TAGS, ...core] } };

/** In kubectl, unlike the YAML specification, a merge replaces the keys that stand above it. */
const mergeOver: Node["addToJSMap"] = (context, target, value) => {
  const merged = Object.assign(new YAMLMap(), { items: [new Pair("<<", value)] }).toJSON(null, context);
  if (target instanceof Map) for (const [name, inner] of Object.entries(merged)) target.set(name, inner);
  else Object.defineProperties(target, Object.getOwnPropertyDescriptors(merged));
};

/** By its separators, since the parser may take one broken document for several. */
function documentAround(text: string, offset: number): string {
  const end = text.indexOf("\n---", offset);
  return text.slice(Math.max(0, text.lastIndexOf("\n---", offset)), end < 0 ? undefined : end);
}

/**
 * The library makes the values. A walk ahead of it notes the lines and counts what aliases add, since `maxAliasCount`
 * refuses an anchor that is used often, and lets an empty list multiply without end.
 */
export function parseYaml(
  text: string,
  file: string,
  dialect: Dialect,
  tolerance: Tolerance = NO_TOLERANCE,
): Document[] {
  const lines = new LineCounter();
  const anchors = new Map<string, { readonly size: number; readonly height: number }>();
  const mostAliased = MAX_ALIASED + ALIASED_PER_CHARACTER * text.length;
  /** By the offset of a List's sequence, the items that were read ahead of it. */
  const early = new Map<number, Document[]>();
  let [aliased, values, collections, faults, deepest] = [0, 0, 0, 0, 0];

  const lineAt = (offset: number): number => lines.linePos(offset).line;

  function fail(line: number, reason: string): never {
    throw new FileError({ file, line }, reason);
  }

  /** A template or a tab confuses the parser, whose own complaint would then mislead. */
  function failSyntax(line: number, message: string): never {
    const above = text.split("\n", line + 1);
    const action = above.findIndex((each, at) => (at === line - 1 ? /^[^"'#]*\{\{/ : /^\{\{/).test(each));
    if (action >= 0) fail(action + 1, TEMPLATE);
    const fence = above.findLastIndex((each) => /^(```|~~~)/.test(each));
    if (fence >= 0) fail(fence + 1, "this is a Markdown code fence, which is no YAML; remove the line");
    const spaced = [line, line + 1, line - 1].find((near) => ODD_SPACE.test(above[near - 1] ?? ""));
    if (spaced) fail(spaced, NO_BREAK);
    const tabbed = [line, line + 1].find((near) => /^ *\t/.test(above[near - 1] ?? ""));
    fail(tabbed ?? line, tabbed ? "a tab is used to indent; YAML needs spaces" : message);
  }

  function onItems(offset: number, batch: CST.Document): void {
    const items = early.get(offset) ?? [];
    // The batch starts at the same offset, and must not take the earlier items for its own.
    early.delete(offset);
    for (const { value, outline } of [...new Composer(OPTIONS[dialect]).compose([batch])].map(read)) {
      for (const [at, item] of (value as unknown[]).entries())
        items.push({ value: item, outline: outlineAt(outline, [at]) });
    }
    early.set(offset, items);
  }

  function walk(node: ParsedNode | null, line: number, depth: number): Outline {
    const [before, outside] = [values, deepest];
    const parts = new Map<PropertyKey, Outline>();
    const { size, height } = !isAlias(node)
      ? { size: 1, height: 0 }
      : (anchors.get(node.source) ?? fail(line, `the alias ${quote(node.source)} has no complete anchor before it`));
    if (node?.anchor) anchors.delete(node.anchor);
    [values, aliased, deepest] = [values + size, aliased + size - 1, depth + height];
    if (aliased > mostAliased) fail(line, `aliases expand to more than the limit of ${mostAliased} values`);
    if (values > MAX_YAML_VALUES) fail(line, TOO_MANY);
    if (deepest > MAX_DEPTH) fail(line, TOO_DEEP);
    if (isScalar(node)) {
      // The library builds quoted text a character at a time, and V8 keeps every piece until the text is read.
      node.source.charCodeAt(0);
      // It also takes `.`, `e5` and a commit such as `12e4567` for numbers.
      if (typeof node.value === "number" && !Number.isFinite(node.value)) node.value = node.source;
    } else if (isSeq(node)) {
      const ahead = early.get(node.range[0]) ?? [];
      for (const { outline } of ahead) parts.set(parts.size, outline);
      for (const item of node.items) parts.set(parts.size, walk(item, lineAt(item.range[0]), depth + 1));
      Object.assign(node, { items: [...ahead.map(({ value }) => new Scalar(value)), ...node.items] });
    } else if (isMap(node)) {
      for (const { key, value } of node.items) {
        const [name, at] = [String(key), lineAt(key.range[0])];
        if (/^[^\S \t\n]/.test(name) && isScalar(key) && key.type === "PLAIN") fail(at, NO_BREAK);
        const isMerge = name === "<<" && isScalar(key) && key.type === "PLAIN";
        if (isMerge && dialect === "kubectl") key.addToJSMap = mergeOver;
        if (key.anchor) anchors.set(key.anchor, { size: 1, height: 0 });
        const first = !isMerge && parts.get(name);
        if (first && ++faults > MOST_FAULTS) fail(at, duplicateKey(name, first));
        if (first) tolerance.duplicate(new FileError({ file, line: at }, duplicateKey(name, first)));
        parts.set(name, walk(value, at, depth + 1));
      }
    }
    if (parts.size > 0 && ++collections > MAX_COLLECTIONS) fail(line, TOO_MANY);
    if (node?.anchor) anchors.set(node.anchor, { size: values - before, height: deepest - depth });
    deepest = Math.max(deepest, outside);
    return { line, parts: parts.size > 0 ? parts : undefined };
  }

  function read(tree: Tree.Parsed): Document {
    const { errors, contents, range } = tree;
    if (errors[0]) failSyntax(lineAt(errors[0].pos[0]), errors[0].message);
    anchors.clear();
    const outline = walk(contents, lineAt((contents?.range ?? range)[0]), 0);
    try {
      return { value: tree.toJS({ maxAliasCount: -1 }), outline };
    } catch (error) {
      fail(outline.line, messageOf(error));
    }
  }

  for (let [at, line] = [text.indexOf("\n"), 1]; at >= 0; at = text.indexOf("\n", at + 1)) {
    if (++line > MAX_YAML_VALUES) fail(line, TOO_MANY);
  }
  const documents: Document[] = [];
  const composer = new Composer(OPTIONS[dialect]);
  const tokens = tokensOf(text, { lines, onItems, fail: (offset, reason) => fail(lineAt(offset), reason) });
  for (const tree of composer.compose(tokens)) {
    try {
      documents.push(read(tree));
    } catch (error) {
      if (!(error instanceof FileError) || error.reason === TOO_MANY || ++faults > MOST_FAULTS) throw error;
      const kind = tree.get("kind");
      tolerance.broken(error, documentAround(text, tree.range[0]), typeof kind === "string" ? kind : undefined);
    }
  }
  const [stray] = composer.streamInfo().errors;
  return stray ? failSyntax(lineAt(stray.pos[0]), stray.message) : documents;
}
