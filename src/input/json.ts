import { visit } from "jsonc-parser";
import {
  type Document,
  duplicateKey,
  FileError,
  MAX_DEPTH,
  MOST_FAULTS,
  NO_TOLERANCE,
  type Outline,
  TOO_DEEP,
  type Tolerance,
} from "./document.ts";

function refuse(): never {
  throw new SyntaxError("not JSON");
}

/**
 * One JSON value, or several in a row as jq prints them. Throws a SyntaxError for any other text. JSON.parse tells
 * neither lines nor duplicate keys, so a visitor adds those.
 */
export function parseJson(text: string, file: string, tolerance: Tolerance = NO_TOLERANCE): Document[] {
  const documents: Document[] = [];
  const open: { readonly line: number; readonly parts: Map<PropertyKey, Outline> }[] = [];
  let key: { readonly name: string; readonly line: number } | undefined;
  const duplicates: FileError[] = [];
  let from = 0;

  const skipTo = (offset: number): void => {
    if (/[^\0- ]/.test(text.slice(from, offset))) refuse();
    from = offset;
  };
  const add = <T extends Outline>(outline: T): T => {
    const parts = open.at(-1)?.parts;
    parts?.set(key?.name ?? parts.size, outline);
    key = undefined;
    return outline;
  };
  const begin = (offset: number, _length: number, row: number): void => {
    if (offset === 0) return;
    if (open.length === 0) skipTo(offset - 1);
    const outline = add({ line: key?.line ?? row + 1, parts: new Map() });
    if (open.push(outline) > MAX_DEPTH) throw new FileError({ file, line: row + 1 }, TOO_DEEP);
  };
  const end = (offset: number): void => {
    const outline = open.pop();
    if (!outline || open.length > 0) return;
    documents.push({ value: JSON.parse(text.slice(from, offset)), outline });
    from = offset;
  };

  // The visitor takes one value, so it is given a list of them all, and forgiven the commas that the list lacks.
  visit(`[${text}]`, {
    onObjectBegin: begin,
    onArrayBegin: begin,
    onObjectEnd: end,
    onArrayEnd: end,
    onLiteralValue: (_value, _offset, _length, row) => add({ line: key?.line ?? row + 1 }),
    onObjectProperty: (name, _offset, _length, row) => {
      key = { name, line: row + 1 };
      const first = open.at(-1)?.parts.get(name);
      const fault = first && new FileError({ file, line: key.line }, duplicateKey(name, first));
      if (fault && duplicates.push(fault) > MOST_FAULTS) throw fault;
    },
    onError: (_code, offset) => (open.length > 0 ? refuse() : skipTo(offset - 1)),
  });
  skipTo(text.length);
  for (const fault of duplicates) tolerance.duplicate(fault);
  return documents;
}
