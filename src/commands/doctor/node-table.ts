import { isTroubled } from "../../diagnose/nodes.ts";
import type { NodeReport } from "../../diagnose/report.ts";
import { printable } from "../terminal.ts";
import { BAR_CELLS, barOf, legendOf } from "./bar.ts";
import { capped, type Page } from "./page.ts";

export const MOST_ROWS = 20;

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

export function nodeTable(nodes: readonly NodeReport[], page: Page): string[] {
  const { palette } = page;
  const head = ["NODE", "TYPE", "USED", "OWED", "FREE", "NO-IP"];
  const shown = (page.all ? nodes : nodes.slice(0, MOST_ROWS)).map(cellsOf);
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
    ...capped(nodes, MOST_ROWS, page, (node) => {
      const line = row(cellsOf(node), node.slots ? barOf(node.slots, palette) : blank("not known"));
      const status = statusOf(node);
      return [status ? `${line}  ${palette[isTroubled(node) ? "red" : "yellow"](status)}` : line];
    }),
    "",
    `  ${legendOf(palette)}`,
  ];
}
