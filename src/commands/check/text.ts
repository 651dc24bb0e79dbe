import { textOf } from "../../cluster/finding.ts";
import { formatPlace } from "../../input/document.ts";
import { titleOf } from "../../input/manifest.ts";
import { counted } from "../../plumbing/text.ts";
import type { Hunk, LevelName, Placed, Report, Result } from "../../repository/report.ts";
import { LEVELS, summaryOf } from "../../repository/report.ts";
import { inert, type Palette } from "../terminal.ts";

const COLOURS: Readonly<Record<LevelName, keyof Palette>> = {
  error: "red",
  denied: "red",
  warning: "yellow",
  patch: "cyan",
  note: "dim",
};

function findingLines(finding: Placed, palette: Palette, subject = ""): string[] {
  const [level, message] = [LEVELS[finding.level], textOf(finding)];
  const label = palette[COLOURS[level]](level);
  if (level === "error") return [`${palette.bold(inert(formatPlace(finding)))}: ${label}: ${inert(message)}`];
  return [
    `${palette.bold(inert(formatPlace(finding)))}: ${label}: ${inert(subject)}${palette.dim(`[${finding.rule}]`)}`,
    ...message.split("\n").map((line) => `  ${inert(line)}`),
  ];
}

export function hunkHeader(file: string, { line, field }: Hunk): string {
  return `@@ ${formatPlace({ file, line })} ${field} @@`;
}

const MOST_ENVIRONMENTS = 3;

/** Such as ` in overlays/prod`. */
export function whereOf({ environments }: Result): string {
  const more = environments.length - MOST_ENVIRONMENTS;
  const named = environments.slice(0, MOST_ENVIRONMENTS).join(", ");
  return named && ` in ${named}${more > 0 ? ` and ${more} more` : ""}`;
}

function resultLines(result: Result, palette: Palette): string[] {
  return [
    ...result.findings.flatMap((finding) => findingLines(finding, palette, `${titleOf(result)}${whereOf(result)} `)),
    ...result.diff.flatMap((hunk) => [
      `  ${palette.cyan(inert(hunkHeader(result.file, hunk)))}`,
      ...hunk.lines.map((line) => `  ${palette[line.startsWith("+") ? "green" : "red"](inert(line))}`),
    ]),
  ];
}

export function summaryLine(report: Report): string {
  const {
    judged,
    denied,
    patched,
    warnings,
    errors,
    poolsAndClasses: { judged: done, notJudged },
  } = summaryOf(report);
  const counts = [`${denied} denied`, `${patched} patched`, counted(warnings, "warning"), counted(errors, "error")];
  const environments = new Set(report.results.flatMap((result) => result.environments)).size;
  const where = environments > 1 ? ` in ${environments} environments` : "";
  return `${counted(judged, "object")} judged${where}: ${counts.join(", ")}. Pools and classes: ${done} judged, ${notJudged} seen and not judged.`;
}

export function problemsAsText({ problems }: Report, palette: Palette): string {
  return problems.flatMap((problem) => findingLines(problem, palette).map((line) => `${line}\n`)).join("");
}

export function skippedLines({ skipped }: Report): string[] {
  return skipped.map(({ file, reason }) => `Skipped ${inert(file)}: ${inert(reason)}.`);
}

export function asText(report: Report, palette: Palette): string {
  const blocks = report.results.map((result) => resultLines(result, palette).join("\n")).filter(Boolean);
  return `${[...blocks, [...skippedLines(report).map(palette.dim), summaryLine(report)].join("\n")].join("\n\n")}\n`;
}
