import { styleText } from "node:util";
import { printable } from "../plumbing/text.ts";

const STYLES = ["bold", "dim", "red", "green", "yellow", "cyan"] as const;

export type Palette = Readonly<Record<(typeof STYLES)[number], (text: string) => string>>;

/** Colour only on a terminal, and never with NO_COLOR. */
export function paletteFor({ isTTY }: { readonly isTTY?: boolean }, env: NodeJS.ProcessEnv = process.env): Palette {
  const coloured = Boolean(isTTY) && !env.NO_COLOR && env.TERM !== "dumb";
  // Left to itself, styleText would ask standard output, whichever stream the text is for.
  const paint = (style: keyof Palette) => (text: string) =>
    coloured ? styleText(style, text, { validateStream: false }) : text;
  return Object.fromEntries(STYLES.map((style) => [style, paint(style)])) as Palette;
}

/** GitHub's runner obeys `::` at the start of a line of any log, and `##[` anywhere in one. */
export function inert(text: string): string {
  return printable(text)
    .replace(/^(\s*):(?=:)/, "$1\\u003a")
    .replaceAll("##[", "##\\u005b");
}

/** Like `inert`, and keeps the line breaks. JSON keeps its meaning too, since the escapes are its own. */
export function inertLines(text: string): string {
  return text.split("\n").map(inert).join("\n");
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the sequences that a palette writes.
const STYLE = /(\x1b\[(?:1|2|22|3[12369])m)/;

/** How a command writes. Text is made inert last, because wrapping can bring any word to the start of a line. */
export function print(stream: { readonly isTTY?: boolean; write(text: string): unknown }, text: string): void {
  const parts = stream.isTTY ? text.split(STYLE) : [text];
  stream.write(parts.map((part, position) => (position % 2 === 1 ? part : inertLines(part))).join(""));
}
