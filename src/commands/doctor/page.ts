import { type Palette, printable } from "../terminal.ts";

export interface Page {
  readonly palette: Palette;
  readonly columns: number;
  /** Whether long lists are shown in full. */
  readonly all: boolean;
}

/** Text after a lead such as `  Why: `, with later lines under its first word. */
export function paragraph(lead: string, text: string, { columns }: Page): string[] {
  const lines: string[] = [];
  for (const word of printable(text).split(" ")) {
    const last = lines.at(-1);
    if (last === undefined || lead.length + last.length + word.length >= columns) lines.push(word);
    else lines[lines.length - 1] = `${last} ${word}`;
  }
  return lines.map((line, position) => (position === 0 ? lead : " ".repeat(lead.length)) + line);
}

/** The first `most` items drawn, and a line that counts the rest. */
export function capped<T>(items: readonly T[], most: number, page: Page, draw: (item: T) => string[]): string[] {
  const shown = page.all ? items : items.slice(0, most);
  const rest = items.length - shown.length;
  return [...shown.flatMap(draw), ...(rest > 0 ? [page.palette.dim(`  ... and ${rest} more (--all shows them)`)] : [])];
}
