import { isTroubled, type NodeReport, type Slots } from "../../diagnose/nodes.ts";
import { printable } from "../../plumbing/text.ts";
import type { Palette } from "../terminal.ts";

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

export const BAR_CELLS = 30;

/** In the order drawn. Each has its own character, so that colour adds nothing but emphasis. */
const PARTS = [
  { glyph: "#", colour: "cyan", legend: "used" },
  { glyph: "+", colour: "yellow", legend: "owed to companions" },
  { glyph: "~", colour: "dim", legend: "kept" },
  { glyph: "!", colour: "red", legend: "does not fit" },
  { glyph: ".", colour: "green", legend: "free" },
  { glyph: "x", colour: "red", legend: "without an address" },
] as const;

function countsOf({ total, used, owed, kept, free, withoutAddress, over, usedWithoutAddress }: Slots): number[] {
  const inside = Math.min(used, total);
  const fitting = Math.min(inside, used - usedWithoutAddress);
  const owedInside = Math.min(owed, total - inside);
  const keptInside = Math.min(kept, total - inside - owedInside);
  return [fitting, owedInside, keptInside, over + inside - fitting, free, withoutAddress];
}

/** One cell a slot where they fit. Otherwise in proportion, and no part that exists is rounded away. */
function scaled(counts: readonly number[]): readonly number[] {
  const total = counts.reduce((sum, count) => sum + count, 0);
  if (total <= BAR_CELLS) return counts;
  const cells = counts.map((count) => (count > 0 ? Math.max(1, Math.round((count * BAR_CELLS) / total)) : 0));
  const excess = cells.reduce((sum, count) => sum + count, -BAR_CELLS);
  const widest = cells.indexOf(Math.max(...cells));
  return cells.map((count, position) => (position === widest ? count - excess : count));
}

/** Always `BAR_CELLS + 2` columns wide. */
export function barOf(slots: Slots, palette: Palette): string {
  const cells = scaled(countsOf(slots));
  const parts = PARTS.map(({ glyph, colour }, position) => {
    const count = cells[position] ?? 0;
    return count > 0 ? palette[colour](glyph.repeat(count)) : "";
  });
  return `[${parts.join("")}]${" ".repeat(cells.reduce((left, count) => left - count, BAR_CELLS))}`;
}

export function legendOf(palette: Palette): string {
  return PARTS.map(({ glyph, colour, legend }) => `${palette[colour](glyph)} ${legend}`).join("  ");
}

export const MOST_ROWS = 20;
const FEWEST_ROWS = 5;

function statusOf({ ready, stuckPods, problems }: NodeReport): string {
  const causes = problems.map(({ code }) => code.replaceAll("-", " "));
  return [stuckPods > 0 && `${stuckPods} stuck`, !ready && "not ready", ...causes].filter(Boolean).join(", ");
}

function cellsOf({ name, instanceType, slots }: NodeReport): string[] {
  const figures = slots
    ? [`${slots.used}/${slots.total}`, slots.owed, slots.free, slots.withoutAddress].map(String)
    : ["-", "-", "-", "-"];
  return [printable(name), printable(instanceType ?? "-"), ...figures];
}

export function nodeTable(nodes: readonly NodeReport[], page: Page, isBrief = false): string[] {
  const { palette } = page;
  const most = isBrief ? Math.min(MOST_ROWS, Math.max(FEWEST_ROWS, nodes.filter(isTroubled).length)) : MOST_ROWS;
  const head = ["NODE", "TYPE", "USED", "OWED", "FREE", "NO-IP"];
  const shown = (page.all ? nodes : nodes.slice(0, most)).map(cellsOf);
  const widths = head.map((title, column) =>
    shown.reduce((widest, cells) => Math.max(widest, cells[column]?.length ?? 0), title.length),
  );
  const row = (cells: readonly string[], bar: string): string => {
    const padded = cells.map((cell, column) => cell[column < 2 ? "padEnd" : "padStart"](widths[column] ?? 0));
    return `  ${[...padded.slice(0, 2), bar, ...padded.slice(2)].join("  ")}`;
  };
  const blank = (text: string): string => text.padEnd(BAR_CELLS + 2);
  return [
    palette.dim(row(head, blank("SLOTS"))),
    ...capped(nodes, most, page, (node) => {
      const line = row(cellsOf(node), node.slots ? barOf(node.slots, palette) : blank("not known"));
      const status = statusOf(node);
      return [status ? `${line}  ${palette[isTroubled(node) ? "red" : "yellow"](status)}` : line];
    }),
    "",
    `  ${legendOf(palette)}`,
  ];
}
