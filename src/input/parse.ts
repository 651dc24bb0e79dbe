import { type JSONVisitor, printParseErrorCode, visit } from "jsonc-parser";
import type { Document, Outline, Tolerance } from "./document.ts";
import { duplicateKey, FileError, MAX_DEPTH, MOST_FAULTS, NO_TOLERANCE, TOO_DEEP } from "./document.ts";
import { type Dialect, parseYaml } from "./yaml.ts";

/** One JSON value, or several in a row as jq prints them. JSON.parse tells neither lines nor duplicate keys. */
export function parseJson(text: string, file: string, tolerance: Tolerance = NO_TOLERANCE): Document[] {
  const open: { readonly value: object; readonly parts: Map<PropertyKey, Outline> }[] = [];
  const documents: Document[] = [];
  let key: { readonly name: string; readonly line: number } | undefined;
  let faults = 0;

  function add(value: unknown, row: number, parts?: Outline["parts"]): void {
    const parent = open.at(-1);
    const line = key?.line ?? row + 1;
    const outline = parts ? { line, parts } : { line };
    const step = key?.name ?? parent?.parts.size ?? 0;
    key = undefined;
    if (!parent) documents.push({ value, outline });
    else if (step !== "__proto__") (parent.value as Record<PropertyKey, unknown>)[step] = value;
    parent?.parts.set(step, outline);
  }

  function begin(value: object, row: number): void {
    const parts = new Map();
    add(value, row, parts);
    if (open.push({ value, parts }) > MAX_DEPTH) throw new FileError({ file, line: row + 1 }, TOO_DEEP);
  }

  const visitor: JSONVisitor = {
    onObjectBegin: (_offset, _length, row) => begin({}, row),
    onArrayBegin: (offset, _length, row) => (offset > 0 ? begin([], row) : undefined),
    onObjectEnd: () => open.pop(),
    onArrayEnd: () => open.pop(),
    onLiteralValue: (value, _offset, _length, row) => add(value, row),
    onObjectProperty(name, _offset, _length, row) {
      key = { name, line: row + 1 };
      const first = open.at(-1)?.parts.get(name);
      const fault = first && new FileError({ file, line: key.line }, duplicateKey(name, first));
      if (fault && ++faults > MOST_FAULTS) throw fault;
      if (fault) tolerance.duplicate(fault);
    },
    onError(code, _offset, _length, row) {
      const name = printParseErrorCode(code);
      if (open.length === 0 && name === "CommaExpected") return;
      throw new FileError({ file, line: row + 1 }, `not valid JSON: ${name.replace(/\B[A-Z]/g, " $&").toLowerCase()}`);
    },
  };
  try {
    // The visitor takes one value, so it is given a list of them all, and forgiven the commas that the list lacks.
    visit(`[${text.replaceAll("\u001e", " ")}\n]`, visitor, { allowTrailingComma: true });
    return documents;
  } catch (error) {
    if (!(error instanceof FileError)) throw error;
    // Nothing after a fault is read, so any kind may be lost.
    tolerance.broken(error, text, undefined);
    return [];
  }
}

export const LOG_START = "==== START logs for container ";

export function endsInLog(text: string): boolean {
  const start = text.lastIndexOf(`\n${LOG_START}`);
  return (start >= 0 || text.startsWith(LOG_START)) && !text.includes("==== END logs for container ", start);
}

/** `kubectl cluster-info dump` prints each container's log between its lists. Line breaks stay, so that lines keep their numbers. */
function withoutLogs(text: string): string {
  const [objects = "", ...logs] = text.split(/^==== START logs for container /m);
  const blanked = logs.map((log) => {
    const last = /==== END logs for container .*/.exec(log);
    const end = last ? last.index + last[0].length : log.length;
    return log.slice(0, end).replace(/[^\n]+/g, "") + log.slice(end);
  });
  return objects + blanked.join("");
}

/** Files joined by `cat` keep their BOMs, and the YAML parser does not end a line at a lone CR. */
export function normalised(written: string): string {
  return withoutLogs(written.replace(/\r\n?/g, "\n").replace(/^\uFEFF/gm, ""));
}

/** The start decides, unless a line is one that only YAML has. JSON is read much faster so. */
export function isJson(text: string): boolean {
  return /^[[\s\p{Cc}]*(\/[/*]|\{\s*["}/])/u.test(text) && !/^(---|#)/m.test(text);
}

/** The documents in a manifest or a config file. */
export function parseDocuments(
  written: string,
  file: string,
  dialect: Dialect,
  tolerance: Tolerance = NO_TOLERANCE,
): Document[] {
  const text = normalised(written);
  return isJson(text) ? parseJson(text, file, tolerance) : parseYaml(text, file, dialect, tolerance);
}
