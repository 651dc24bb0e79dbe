import { Composer, type CST, isAlias, isMap, isScalar, isSeq, LineCounter, type ParsedNode, type YAMLMap } from "yaml";
import type { Document, Outline, Tolerance } from "./document.ts";
import {
  duplicateKey,
  FileError,
  isFields,
  MAX_DEPTH,
  MOST_FAULTS,
  NO_TOLERANCE,
  outlineAt,
  TOO_DEEP,
} from "./document.ts";
import { kubectlValue } from "./scalars.ts";
import { tokensOf } from "./yaml-tokens.ts";

/** With the limits on one object, this keeps a file within a heap of 512 MiB. It bounds the lines too. */
export const MAX_YAML_VALUES = 1_000_000;
/** A map or a list that holds something takes five times the memory of another value. */
const MAX_COLLECTIONS = 400_000;
const TOO_MANY = `over the limit for YAML of ${MAX_YAML_VALUES} lines or values, or ${MAX_COLLECTIONS} maps and lists; use JSON`;
/** How many values aliases may add to a file, beyond `ALIASED_PER_CHARACTER` times its length. */
const MAX_ALIASED = 100_000;
const ALIASED_PER_CHARACTER = 2;

export const TEMPLATE = "this is an unrendered template; check the output of `helm template` instead";

/** Manifests mean what kubectl makes of them. The config file is YAML 1.2's "core", where `off` is a word. */
export type Dialect = "kubectl" | "core";

interface Read extends Document {
  /** The values in it and its depth, with aliases expanded. */
  readonly size: number;
  readonly height: number;
}

/** By its separators, since the parser may take one broken document for several. */
function documentAround(text: string, offset: number): string {
  const end = text.indexOf("\n---", offset);
  return text.slice(Math.max(0, text.lastIndexOf("\n---", offset)), end < 0 ? undefined : end);
}

/**
 * The library parses, and one walk turns its nodes into values and lines. Its own `toJS` and `uniqueKeys` take
 * quadratic time in aliases and in keys, and do not merge as kubectl does.
 */
export function parseYaml(
  text: string,
  file: string,
  dialect: Dialect,
  tolerance: Tolerance = NO_TOLERANCE,
): Document[] {
  const asKubectl = dialect === "kubectl";
  const lines = new LineCounter();
  const anchors = new Map<string, Read>();
  const mostAliased = MAX_ALIASED + ALIASED_PER_CHARACTER * text.length;
  const schema = asKubectl ? { schema: "failsafe", resolveKnownTags: false } : {};
  const composerOptions = { ...schema, uniqueKeys: false, merge: false };
  /** By the offset of a List's sequence, the items that were read ahead of it. */
  const early = new Map<number, Read[]>();
  let [aliased, values, collections, faults] = [0, 0, 0, 0];

  const lineAt = (offset: number): number => lines.linePos(offset).line;

  function fail(line: number, reason: string): never {
    throw new FileError({ file, line }, reason);
  }

  /** A template or a tab confuses the parser, whose own complaint would then mislead. */
  function failSyntax(line: number, message: string): never {
    const above = text.split("\n", line + 1);
    const action = above.findIndex((each, at) => (at === line - 1 ? /^[^"'#]*\{\{/ : /^\{\{/).test(each));
    if (action >= 0) fail(action + 1, TEMPLATE);
    const tabbed = [line, line + 1].find((near) => /^ *\t/.test(above[near - 1] ?? ""));
    fail(tabbed ?? line, tabbed ? "a tab is used to indent; YAML needs spaces" : message);
  }

  function onItems(offset: number, batch: CST.Document): void {
    const items = early.get(offset) ?? [];
    for (const { errors, contents } of new Composer(composerOptions).compose([batch])) {
      if (errors[0]) failSyntax(lineAt(errors[0].pos[0]), errors[0].message);
      for (const item of isSeq(contents) ? contents.items : []) items.push(read(item, lineAt(item.range[0])));
    }
    early.set(offset, items);
  }

  function follow(name: string, line: number): Read {
    const target =
      anchors.get(name) ?? fail(line, `the alias ${JSON.stringify(name)} has no complete anchor before it`);
    aliased += target.size;
    if (aliased > mostAliased) fail(line, `aliases expand to more than the limit of ${mostAliased} values`);
    return { ...target, outline: { line, parts: target.outline.parts } };
  }

  function read(node: ParsedNode | null, line: number): Read {
    if (++values + aliased > MAX_YAML_VALUES) fail(line, TOO_MANY);
    if (isAlias(node)) return follow(node.source, line);
    let [size, height] = [1, 0];
    const readPart = (inner: ParsedNode | null, at: number): Read => {
      const part = read(inner, at);
      size += part.size;
      height = Math.max(height, part.height);
      return part;
    };
    let result: Read;
    if (!node || isScalar(node)) {
      // The library builds quoted text a character at a time, and V8 keeps every piece until the text is read.
      node?.source.charCodeAt(0);
      result = { value: node && (asKubectl ? kubectlValue(node) : node.value), outline: { line }, size, height };
    } else {
      const found: (readonly [PropertyKey, Document])[] = isMap(node)
        ? [...fieldsIn(node, readPart)]
        : [...(early.get(node.range[0]) ?? []), ...node.items.map((item) => readPart(item, lineAt(item.range[0])))].map(
            (part, position) => [position, part],
          );
      const value = isMap(node)
        ? Object.fromEntries(found.map(([name, part]) => [name, part.value]))
        : found.map(([, part]) => part.value);
      if (++height > MAX_DEPTH) fail(line, TOO_DEEP);
      if (found.length > 0 && ++collections > MAX_COLLECTIONS) fail(line, TOO_MANY);
      const parts = found.length > 0 ? new Map(found.map(([step, part]) => [step, part.outline])) : undefined;
      result = { value, outline: { line, parts }, size, height };
    }
    if (node?.anchor) anchors.set(node.anchor, result);
    return result;
  }

  function fieldsIn({ items, range }: YAMLMap.Parsed, readPart: typeof read): Map<string, Document> {
    const fields = new Map<string, Document>();
    const written = new Map<string, Outline>();
    for (const { key, value } of items) {
      const line = lineAt((key?.range ?? range)[0]);
      const { value: word } = read(key, line);
      // A key is no value.
      values--;
      if (typeof word === "object" && word !== null) failSyntax(line, "a key must be a plain value");
      const name = String(isScalar(key) && (asKubectl || key.source === "<<") ? key.source : word);
      const field = readPart(value, line);
      if (name === "<<" && isScalar(key) && key.type === "PLAIN") {
        // In kubectl, unlike the YAML specification, a merge replaces the keys that stand above it.
        const merged = new Map(mergedFrom(field));
        for (const [inner, part] of merged) if (asKubectl || !fields.has(inner)) fields.set(inner, part);
        continue;
      }
      const first = written.get(name);
      if (first && ++faults > MOST_FAULTS) fail(line, duplicateKey(name, first));
      if (first) tolerance.duplicate(new FileError({ file, line }, duplicateKey(name, first)));
      written.set(name, field.outline);
      fields.set(name, field);
    }
    return fields;
  }

  /** The fields that `<<` brings. Of a list of maps the first wins, so it comes last. */
  function mergedFrom({ value, outline }: Document): [string, Document][] {
    const maps: [unknown, Outline][] = Array.isArray(value)
      ? value.map((map, at) => [map, outlineAt(outline, [at])])
      : [[value, outline]];
    return maps.reverse().flatMap(([map, place]) => {
      if (!isFields(map)) fail(outline.line, "<< needs a map or a list of maps");
      return Object.keys(map).map((name): [string, Document] => [
        name,
        { value: map[name], outline: outlineAt(place, [name]) },
      ]);
    });
  }

  for (let [at, line] = [text.indexOf("\n"), 1]; at >= 0; at = text.indexOf("\n", at + 1)) {
    if (++line > MAX_YAML_VALUES) fail(line, TOO_MANY);
  }
  const documents: Document[] = [];
  const composer = new Composer(composerOptions);
  const tokens = tokensOf(text, { lines, onItems, fail: (offset, reason) => fail(lineAt(offset), reason) });
  for (const { errors, contents, range } of composer.compose(tokens)) {
    try {
      if (errors[0]) failSyntax(lineAt(errors[0].pos[0]), errors[0].message);
      if (contents) documents.push(read(contents, lineAt(contents.range[0])));
    } catch (error) {
      if (!(error instanceof FileError) || error.reason === TOO_MANY || ++faults > MOST_FAULTS) throw error;
      tolerance.broken(error, documentAround(text, range[0]));
    }
  }
  const [stray] = composer.streamInfo().errors;
  return stray ? failSyntax(lineAt(stray.pos[0]), stray.message) : documents;
}
