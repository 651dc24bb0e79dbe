import { groupsBy } from "../../plumbing/groups.ts";
import { age, counted, printable } from "../../plumbing/text.ts";
import type { Reach } from "../../server/reach.ts";
import type { Pods } from "./install.ts";
import type { Entry } from "./preview.ts";
import type { Mark, Status } from "./report.ts";

/** The most entries of one list. The JSON has them all. */
const MOST = 10;

const MECHANISMS = { "volume-limits": "volume limits", markers: "markers" };

function row(name: string, value: string): string {
  return name.padEnd(13) + value;
}

function listed<T>(title: string, items: readonly T[], linesOf: (item: T) => string[]): string[] {
  const more = items.length > MOST ? [`and ${items.length - MOST} more. Name a node, or add -o json.`] : [];
  const lines = [...items.slice(0, MOST).flatMap(linesOf), ...more];
  return [`${title}: ${items.length || "none"}`, ...lines.map((line) => `  ${line}`)];
}

function markLines({ node, kind, value, ageSeconds, reason, isWanted, keepsOff }: Mark): string[] {
  const notes = [ageSeconds !== null && `for about ${age(ageSeconds)}`, !isWanted && "no longer wanted"].filter(
    Boolean,
  );
  const pods = [...keepsOff.slice(0, 3), ...(keepsOff.length > 3 ? ["..."] : [])].join(", ");
  return [
    [node, `${kind} ${value}`, ...notes].join("  "),
    `  ${reason}`,
    ...(pods ? [`  Keeps off ${counted(keepsOff.length, "pod")}: ${pods}`] : []),
  ];
}

function entryLines({ object, rule, reason }: Entry): string[] {
  return [`${object}  ${rule}`, ...reason.split("\n").map((line) => `  ${line}`)];
}

function previewLines({ preview, mechanism }: Status): string[] {
  if (!preview) return [];
  return [
    "",
    `Preview: enforcing everywhere would steer by ${MECHANISMS[mechanism.name]}.`,
    ...listed("Pods that would be patched when recreated", preview.patched, entryLines),
    ...listed("Marks that would be set", preview.marked, markLines),
    ...listed("Objects that would be denied if created today", preview.denied, entryLines),
    ...listed("Pods that are stuck and would not have been", preview.spared, entryLines),
  ];
}

function reachLines(reach: readonly Reach[]): string[] {
  return [...groupsBy(reach, ({ outcome }) => outcome)].flatMap(([outcome, same]) => [
    row("Webhooks", `${same.map(({ webhook }) => webhook).join(" and ")}: ${outcome.replace("-", " ")}`),
    ...(outcome === "reached" ? [] : [row("", same[0].message)]),
  ]);
}

function page(lines: readonly string[]): string {
  return `${lines.map(printable).join("\n")}\n`;
}

export function reachText(reach: readonly Reach[]): string {
  return page(reachLines(reach));
}

export function statusText(status: Status): string {
  const { healthy, namespace, version, image, mechanism, marks } = status;
  const ready = (pods: Pods | null): string => (pods ? `${pods.ready} of ${pods.wanted} ready` : "no Deployment");
  const verdict = healthy === null ? "could not be checked in full" : healthy ? "is healthy" : "is not healthy";
  const modes = groupsBy(Object.entries(status.rules), ([, mode]) => mode);
  const selector = Object.entries(status.nodeSelector).map((pair) => pair.join("="));
  const worstFirst = marks.toSorted((a, b) => b.keepsOff.length - a.keepsOff.length);
  return page([
    `slotkeeper in the namespace ${namespace} ${verdict}.`,
    ...status.problems.map((problem) => `  ${problem}`),
    "",
    row("Version", `${version ?? "no replica answered"}${image ? ` (${image})` : ""}`),
    row("Replicas", ready(status.replicas)),
    row("Leader", status.leader?.replace(/_.*@/, " at ") ?? "none"),
    row("Watchdog", ready(status.watchdog)),
    row("Certificate", status.certificateExpires ? `expires ${status.certificateExpires}` : "unknown"),
    ...[...modes].map(([mode, rules]) => row("Rules", `${mode}: ${rules.map(([name]) => name).join(", ")}`)),
    ...(selector.length > 0 ? [row("Enforced on", `nodes with ${selector.join(",")}`)] : []),
    row("Mechanism", `${MECHANISMS[mechanism.name]}, because ${mechanism.why}`),
    ...reachLines(status.reach),
    "",
    ...listed("Marks", worstFirst, markLines),
    ...previewLines(status),
  ]);
}
