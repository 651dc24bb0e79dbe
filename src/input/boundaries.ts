import { createScanner } from "jsonc-parser";

/** Where a List's first item starts, a later item, what follows its items, and the next document. */
export type Boundary = "items" | "item" | "tail" | "document";

/** Finds the boundaries in a part of a text. Returns how far it got; the rest is given again with the next part. */
export type Scan = (text: string, isLast: boolean, mark: (boundary: Boundary, offset: number) => void) => number;

/** Of the library's `SyntaxKind`, which is a const enum. */
const TOKEN = { openBrace: 1, closeBrace: 2, openBracket: 3, closeBracket: 4, string: 10, end: 17 };

export function scanJson(mostDepth: number, onTooDeep: () => never): Scan {
  let [depth, itemDepth, key] = [0, -1, ""];
  return (text, isLast, mark) => {
    const scanner = createScanner(text, false);
    for (let token: number = scanner.scan(); token !== TOKEN.end; token = scanner.scan()) {
      const offset = scanner.getTokenOffset();
      // The token may go on in the next part.
      if (!isLast && scanner.getPosition() >= text.length) return offset;
      if (token === TOKEN.string && depth === 1) key = scanner.getTokenValue();
      else if (token === TOKEN.openBrace || token === TOKEN.openBracket) {
        if (depth === itemDepth) mark("item", offset);
        if (++depth > mostDepth) onTooDeep();
        if (token === TOKEN.openBrace || itemDepth > 0 || depth > (key === "items" ? 2 : 1)) continue;
        itemDepth = depth;
        mark("items", offset + 1);
      } else if ((token === TOKEN.closeBrace || token === TOKEN.closeBracket) && depth > 0) {
        if (depth === itemDepth) {
          [itemDepth, key] = [-1, ""];
          mark("tail", offset);
        }
        if (--depth === 0) mark("document", offset + 1);
      }
    }
    return text.length;
  };
}

/** In block style the indentation alone says where an item ends, since all of its lines stand right of its dash. */
export function scanYaml(): Scan {
  /** How the lines start that start an item, while there are items. */
  let dash: string | undefined;
  let mayStart = true;
  return (text, isLast, mark) => {
    const end = isLast ? text.length : text.lastIndexOf("\n") + 1;
    for (const { 0: line, index } of text.slice(0, end).matchAll(/(?<![^\n]) {0,4}[^\s#][^\n]*/g)) {
      const start = /^ *-(?=\s|$)/.exec(line)?.[0];
      if (start && (mayStart || start === dash)) {
        mark(dash ? "item" : "items", index);
        dash = start;
      } else if (!line.startsWith(" ")) {
        if (dash) mark("tail", index);
        dash = undefined;
      }
      const isSeparator = /^---(\s|$)/.test(line);
      if (isSeparator) mark("document", index);
      mayStart = isSeparator || /^items:\s*(#|$)/.test(line);
    }
    if (isLast && dash) mark("tail", end);
    return end;
  };
}
