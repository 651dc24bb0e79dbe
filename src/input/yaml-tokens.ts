import { type CST, Lexer, type LineCounter, Parser } from "yaml";
import { MIB } from "../objects/quantity.ts";
import { MAX_DEPTH, TOO_DEEP } from "./document.ts";

/** The parser holds an object's whole syntax tree, which takes hundreds of bytes for each token. */
export const MAX_YAML_OBJECT = 3 * MIB;
export const MAX_YAML_TOKENS = 300_000;

/** The library searches all of a document's anchors and aliases for each alias. */
const MAX_REFERENCES = 2000;

/** Items are handed over in batches of about this share of the limits. */
const BATCH = 1 / 20;

export interface Reader {
  readonly lines: LineCounter;
  /** Takes finished items of the List whose sequence starts at `offset`, as a document of their own. */
  onItems(offset: number, items: CST.Document): void;
  fail(offset: number, reason: string): never;
}

/** The `items` of a List, if the parser is inside them. */
function itemsIn([, root, inner]: readonly CST.Token[]): CST.BlockSequence | undefined {
  if (root?.type !== "block-map" || inner?.type !== "block-seq") return undefined;
  const key = root.items.at(-1)?.key;
  return key?.type === "scalar" && key.source === "items" ? inner : undefined;
}

/** The library's tokens, within limits that it lacks. A cluster's dump is one document, so its items leave the tree early. */
export function* tokensOf(text: string, { lines, onItems, fail }: Reader): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let [from, held, references] = [0, 0, 0];
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === "document") [from, held, references] = [parser.offset, 0, 0];
      yield token;
    }
    // The stack also holds the document and the scalar being read.
    if (parser.stack.length > MAX_DEPTH + 2) fail(parser.offset, TOO_DEEP);
    const share = Math.max(++held / MAX_YAML_TOKENS, (parser.offset - from) / MAX_YAML_OBJECT);
    const list = itemsIn(parser.stack);
    if (/^[&*]\S+$/.test(lexeme) && ++references > MAX_REFERENCES)
      fail(parser.offset, `a document is over the limit of ${MAX_REFERENCES} anchors and aliases`);
    if (share > 1) {
      const limits = `${MAX_YAML_OBJECT / MIB} MiB or ${MAX_YAML_TOKENS} tokens`;
      fail(from, `an object is over the limit for YAML of ${limits}; use JSON`);
    }
    // An alias has to be read together with its anchor.
    if (!list || references > 0 || list.items.length <= 2 || share < BATCH) continue;
    // The parser may still give a comment to the last item but one.
    const value = { ...list, items: list.items.splice(0, list.items.length - 2) };
    onItems(list.offset, { type: "document", offset: list.offset, start: [], value });
    [from, held] = [parser.offset, 0];
  }
  yield* parser.end();
}
