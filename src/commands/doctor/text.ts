import { asChoice, type Finding, type Fix, textOf } from "../../cluster/finding.ts";
import { causeOf } from "../../diagnose/causes/index.ts";
import type { Statement } from "../../diagnose/evidence.ts";
import type { Report, Waiting } from "../../diagnose/examine.ts";
import { keyOf } from "../../objects/fields.ts";
import { groupsOf } from "../../plumbing/groups.ts";
import { age, counted, printable, quote } from "../../plumbing/text.ts";
import { capped, MOST_ROWS, nodeTable, type Page, paragraph } from "./page.ts";

const MOST_GROUPS = 10;
const MOST_OTHER_GROUPS = 20;
const MOST_NAMES = 4;
const LONGEST_STATEMENT = 600;

/** A pod or a node. */
interface Named extends Partial<Omit<Waiting, "finding">> {
  readonly name: string;
}

interface Entry extends Named {
  readonly finding: Finding;
}

function namesOf(entries: readonly Named[], { all }: Page): string {
  const [workload, ...others] = new Set(entries.map((entry) => entry.workload));
  const lead = workload && others.length === 0 ? `${workload}: ` : "";
  const most = lead && entries.length > MOST_NAMES ? 1 : MOST_NAMES;
  const names = (all ? entries : entries.slice(0, most)).map(({ name }) => name);
  const more = entries.length > names.length ? ` and ${entries.length - names.length} more` : "";
  const longest = entries.reduce((most, { waitedSeconds }) => Math.max(most, waitedSeconds ?? 0), 0);
  return `${lead}${names.join(", ")}${more}${longest > 0 ? ` (${entries.length > 1 ? "up to " : ""}${age(longest)})` : ""}`;
}

function behindLines(group: readonly Entry[], page: Page): string[] {
  const [one, ...others] = group.filter(({ finding }) => finding.facts.behind);
  const more = others.length > 0 ? `, and ${others.length} more wait likewise` : "";
  return one ? paragraph("    Chain: ", `${one.name} waits for ${one.finding.facts.behind}${more}.`, page) : [];
}

/** Where every group of nodes has been gone through, the scheduler's sum of them adds nothing. */
function saidLines({ said = [] }: Named, page: Page, finding?: Finding): string[] {
  const isRepeated = ({ by }: Statement): boolean => by === "scheduler" && !page.all && !!finding?.facts.groups;
  return said
    .filter((each) => !isRepeated(each))
    .flatMap(({ by, reason, message }) => {
      const words = message.replace(/\s+/g, " ").trim();
      // A kubelet's message ends with its cause.
      const half = LONGEST_STATEMENT / 2;
      const shown =
        page.all || words.length <= LONGEST_STATEMENT ? words : `${words.slice(0, half)} ... ${words.slice(-half)}`;
      return paragraph("    Said: ", `[${by}] ${reason}${shown && `: ${shown}`}`, page);
    });
}

/** By workload and reason. The words are the first pod's, since the others' differ in names and ids. */
function otherLines(pods: readonly Named[], page: Page): string[] {
  const alike = ({ pod, workload, said = [] }: Named): string => {
    // The scheduler has one reason for everything, so the words count too, less those with a name or a number.
    const words = said[0]?.message.split(/\s+/).filter((word) => !workload || !/[\d"]/.test(word));
    return JSON.stringify([pod?.namespace, workload, words, said.map(({ reason }) => reason)]);
  };
  return capped(groupsOf(pods, alike), MOST_OTHER_GROUPS, page, (group) => [
    ...paragraph("  ", namesOf(group, page), page).map(page.palette.bold),
    ...(group[0].said?.length ? saidLines(group[0], page) : ["    No condition or Event says why."]),
  ]);
}

/** What is there to be pasted gets lines of its own, and is never wrapped. */
function fixLines(lead: string, { text, command, yaml = [] }: Fix, page: Page): string[] {
  const pasted = command ? [page.palette.cyan(printable(command))] : yaml.map((line) => `  ${printable(line)}`);
  return [...paragraph(lead, text, page), ...pasted.map((line) => " ".repeat(lead.length) + line)];
}

function byCause(entries: readonly Entry[], noun: string, paint: (text: string) => string, page: Page): string[] {
  return groupsOf(entries, ({ finding }) => finding.code).flatMap((ofCause) => [
    "",
    page.palette.bold(paint(`${causeOf(ofCause[0].finding)?.title}: ${counted(ofCause.length, noun)}`)),
    ...capped(
      groupsOf(ofCause, ({ finding }) => textOf(finding)),
      MOST_GROUPS,
      page,
      (group) => [
        ...paragraph("  ", namesOf(group, page), page).map(page.palette.bold),
        ...behindLines(group, page),
        ...group[0].finding.message
          .split("\n")
          .flatMap((line, at) => paragraph(at === 0 ? "    Why: " : "       - ", line, page)),
        ...saidLines(group.find(({ finding }) => !finding.facts.behind) ?? group[0], page, group[0].finding),
        ...group[0].finding.fixes.flatMap((fix) => fixLines("    Fix: ", fix, page)),
      ],
    ),
  ]);
}

function poolLines(finding: Finding, page: Page): string[] {
  const { subject: { kind, name } = { kind: "", name: "" }, facts, level, message, fixes } = finding;
  const isNamed = facts[kind === "NodePool" ? "nodePool" : "nodeClass"] === name;
  const lead = isNamed || !kind ? "" : `${kind} ${quote(name)}: `;
  if (level !== "denied") return paragraph("  ", lead + textOf(finding), page);
  return [
    ...(lead + message).split("\n").flatMap((line, position) => paragraph(position === 0 ? "  " : "    ", line, page)),
    ...fixes.map(asChoice).flatMap((fix) => fixLines("    ", fix, page)),
  ];
}

/** What the scheduler counts by itself is listed only on request. A static class reads the same by count and by size. */
function resourceLines({ nodes }: Report, page: Page): string[] {
  const listed = nodes.map(({ name, resources }) => {
    const lines = resources
      .filter(({ scheduled }) => page.all || !scheduled)
      .map((entry) => `${name}${entry.className ? `, class ${entry.className}` : ""}: ${entry.describe()}`);
    return lines.filter((line) => !lines.some((other) => other.startsWith(`${line} (`)));
  });
  const having = listed.filter((lines) => lines.length > 0);
  return capped(having, MOST_ROWS, page, (lines) => [...new Set(lines)].flatMap((line) => paragraph("  ", line, page)));
}

function verdictOf(report: Report, { palette }: Page): string {
  const { healthy, complete, stuckPods, startingPods, otherPods, conflicts, nodes, pods } = report;
  const scope = `${counted(nodes.length, "node")} and ${counted(pods, "pod")}${complete ? "" : ", as far as they could be read"}`;
  const faulty = nodes.filter(({ problems }) => problems.length > 0).length;
  const parts = [
    stuckPods.length > 0 && counted(stuckPods.length, "stuck pod"),
    conflicts.length > 0 && counted(conflicts.length, "conflict"),
    faulty > 0 && `${counted(faulty, "node")} with a problem`,
    startingPods.length > 0 && `${counted(startingPods.length, "pod")} not stuck yet`,
    otherPods.length > 0 && `${counted(otherPods.length, "pod")} waiting for another reason`,
  ].filter(Boolean);
  if (parts.length + nodes.length + pods === 0) return palette.yellow("No pod matches, so nothing was examined.");
  if (parts.length === 0) return palette[complete ? "green" : "yellow"](`No problems found in ${scope}.`);
  return palette.bold(palette[healthy ? "yellow" : "red"](`Found ${parts.join(", ")}, in ${scope}.`));
}

/** The verdict comes first for `head`, and again last for a terminal that has scrolled. */
export function renderText(report: Report, page: Page): string {
  const { bold, red, yellow } = page.palette;
  const section = (title: string, lines: readonly string[]): string[] =>
    lines.length > 0 ? ["", bold(title), ...lines] : [];
  const ofPools = (all: readonly Finding[]): string[] => capped(all, 10, page, (finding) => poolLines(finding, page));
  const named = <T extends Waiting>(pods: readonly T[]): (T & Named)[] =>
    pods.map((each) => ({ ...each, name: keyOf(each.pod) }));
  const problems = report.nodes.flatMap(({ name, problems }) => problems.map((finding) => ({ finding, name })));
  const starting = groupsOf(named(report.startingPods), ({ finding }) => finding.code).flatMap((group) =>
    paragraph(
      "  ",
      `${causeOf(group[0].finding)?.title}: ${namesOf(group, page)}. ${group[0].finding.message.replaceAll("\n", " ")}`,
      page,
    ),
  );
  const verdict = verdictOf(report, page);
  const lines = [
    verdict,
    ...byCause(named(report.stuckPods), "stuck pod", red, page),
    ...section(red("Classes and pools in conflict"), ofPools(report.conflicts)),
    ...byCause(problems, "node", red, page),
    ...section(
      yellow(
        `Not stuck yet: waiting for under ${report.stuckAfterSeconds} s (see --stuck-after), or for a node that is coming`,
      ),
      starting,
    ),
    ...section(yellow("Waiting for another reason"), otherLines(named(report.otherPods), page)),
    ...section(yellow("Warnings"), ofPools(report.warnings)),
    ...section(
      "Nodes, worst first",
      report.nodes.length > 0 ? nodeTable(report.nodes, page, report.stuckPods.length > 0) : [],
    ),
    ...section("Other resources", resourceLines(report, page)),
    ...section(
      "Notes",
      report.notes.flatMap((note) => paragraph("  - ", note, page)),
    ),
    ...(report.healthy && report.otherPods.length === 0 ? [] : ["", verdict]),
  ];
  return `${lines.join("\n")}\n`;
}
