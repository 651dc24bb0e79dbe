import { isAbsolute, relative, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { patched, textOf } from "../../cluster/finding.ts";
import { titleOf } from "../../input/manifest.ts";
import type { Fix, Fixer } from "../../repository/fix/plan.ts";
import type { LevelName, Placed, Report, Result } from "../../repository/report.ts";
import { LEVELS, STDIN, summaryOf } from "../../repository/report.ts";
import { inertLines } from "../terminal.ts";
import { hunkHeader, skippedLines, summaryLine, whereOf } from "./text.ts";

const SEVERITIES: Readonly<Record<LevelName, "error" | "warning" | "note">> = {
  error: "error",
  denied: "error",
  warning: "warning",
  patch: "note",
  note: "note",
};

/** A result's findings as they read on their own: a patch names its object and carries the diff. */
function findingsOf(result: Result): Placed[] {
  const { file, line, findings, diff } = result;
  const where = whereOf(result);
  const others = findings
    .filter(({ level }) => level !== "patched")
    .map((finding) => (where ? { ...finding, message: `As judged${where}: ${finding.message}` } : finding));
  if (diff.length === 0) return others;
  const patches = findings.filter(({ level }) => level === "patched");
  const why = patches.map(({ message }) => message).join(" ") || "Its pods are patched.";
  const lines = diff.flatMap((hunk) => [hunkHeader(file, hunk), ...hunk.lines]);
  const message = [`${titleOf(result)}${where}: ${why}`, ...lines].join("\n");
  return [...others, { file, line, ...patched("copied-terms", "", { rule: "patch" }), ...patches[0], message }];
}

function allFindings({ problems, results }: Report): Placed[] {
  return [...problems, ...results.flatMap(findingsOf)];
}

type Published = Pick<Placed, "file" | "line" | "rule" | "code" | "facts" | "message" | "fixes"> & {
  readonly level: LevelName;
};

/** A finding as programs get it. Its message stands alone, so the fixes are in that too. */
function published(finding: Placed): Published {
  const { file, line, level, rule, code, facts, fixes } = finding;
  return { file, line, level: LEVELS[level], rule, message: textOf(finding), code, facts, fixes };
}

/** GitHub matches paths from the repository's root, which is where a job runs. */
function fromRoot(file: string): string | undefined {
  const path = relative(".", file);
  return path.split(sep)[0] === ".." || isAbsolute(path) ? undefined : path.split(sep).join("/") || ".";
}

function commandData(text: string): string {
  return inertLines(text).replace(/[%\n]/g, encodeURIComponent);
}

function commandProperty(text: string): string {
  return commandData(text).replace(/[:,]/g, encodeURIComponent);
}

export function asGitHub(report: Report): string {
  const commands = allFindings(report)
    .map(published)
    .map(({ file, line, level, rule, message }) => {
      const place = file === STDIN ? [] : [`file=${commandProperty(fromRoot(file) ?? file)}`, `line=${line ?? 1}`];
      const properties = [...place, `title=${commandProperty(`slotkeeper ${rule}: ${level}`)}`].join(",");
      const text = file === STDIN ? `${STDIN}:${line ?? 1}: ${message}` : message;
      return `::${SEVERITIES[level].replace("note", "notice")} ${properties}::${commandData(text)}`;
    });
  return `${[...commands, ...skippedLines(report), summaryLine(report)].join("\n")}\n`;
}

/** JSON.stringify leaves alone some characters that terminals and GitHub's runner act on. */
function json(value: unknown): string {
  return `${inertLines(JSON.stringify(value, undefined, 2))}\n`;
}

export function asJson(report: Report): string {
  const results = report.results.map((result) => ({ ...result, findings: result.findings.map(published) }));
  return json({
    version: 1,
    summary: summaryOf(report),
    results,
    problems: report.problems.map(published),
    skipped: report.skipped,
  });
}

function uriOf(file: string): string {
  if (file === STDIN) return "stdin";
  return fromRoot(file)?.split("/").map(encodeURIComponent).join("/") ?? pathToFileURL(file).href;
}

function sarifFix({ edits }: Fix): object {
  const artifactChanges = edits.map(({ source, region, text }) => ({
    artifactLocation: { uri: uriOf(source.file) },
    replacements: [{ deletedRegion: region, insertedContent: { text } }],
  }));
  return { description: { text: edits[0]?.summary }, artifactChanges };
}

export async function asSarif(report: Report, version: string, fixer: Fixer): Promise<string> {
  const keyOf = ({ file, line, facts }: Placed): string => JSON.stringify([file, line, facts]);
  const offered = new Map<string, Fix[]>();
  for (const denial of fixer.denials) {
    const { fixes } = await fixer.fixesOf(denial);
    for (const [, finding] of denial.findings) offered.set(keyOf(finding), fixes);
  }
  const all = allFindings(report).map((finding) => ({
    ...published(finding),
    edits: offered.get(keyOf(finding)) ?? [],
  }));
  const ids = [...new Set(all.map(({ rule }) => rule))].sort();
  const rules = ids.map((id) => ({
    id,
    shortDescription: { text: `slotkeeper ${id}` },
    fullDescription: { text: `What slotkeeper's ${id} check says of a Kubernetes manifest.` },
    help: { text: "Run `slotkeeper check` on the file for the same finding, with its numbers." },
  }));
  const results = all.map(({ file, line = 1, level, rule, code, facts, message, edits }) => ({
    ruleId: rule,
    ruleIndex: ids.indexOf(rule),
    level: SEVERITIES[level],
    // In SARIF, square brackets could make a link of a user's text.
    message: { text: message.replaceAll("](", "] (") },
    properties: { code, facts },
    locations: [{ physicalLocation: { artifactLocation: { uri: uriOf(file) }, region: { startLine: line } } }],
    fixes: edits.length > 0 ? edits.map(sarifFix) : undefined,
  }));
  const toolExecutionNotifications = skippedLines(report).map((text) => ({ level: "note", message: { text } }));
  const invocations = [{ executionSuccessful: summaryOf(report).errors === 0, toolExecutionNotifications }];
  return json({
    $schema: "https://json.schemastore.org/sarif-2.1.0.json",
    version: "2.1.0",
    runs: [
      { tool: { driver: { name: "slotkeeper", version, rules } }, columnKind: "utf16CodeUnits", invocations, results },
    ],
  });
}
