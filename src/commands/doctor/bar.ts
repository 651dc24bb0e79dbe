import type { Slots } from "../../diagnose/report.ts";
import type { Palette } from "../terminal.ts";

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
