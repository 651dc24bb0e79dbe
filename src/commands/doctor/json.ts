import type { Finding } from "../../cluster/finding.ts";
import { textOf, textOfFix } from "../../cluster/finding.ts";
import type { Report, Waiting, WaitingPod } from "../../diagnose/report.ts";
import type { Supply } from "../../ledger/storage.ts";
import { sumOf } from "../../ledger/storage.ts";

function details({ code, facts, fixes }: Finding): object {
  return { code, facts, fixes };
}

function explanation(finding: Finding): object {
  const { code, message, fixes } = finding;
  return { cause: code, message, fix: fixes.map(textOfFix).join(" ; "), ...details(finding) };
}

function ofWaiting({ pod: { namespace, name, nodeName }, waitedSeconds, workload, said }: Waiting): object {
  return { namespace, name, node: nodeName ?? null, waitedSeconds, workload, said };
}

function ofPod(waiting: WaitingPod): object {
  return { ...ofWaiting(waiting), rule: waiting.finding.rule, ...explanation(waiting.finding) };
}

function ofOther(waiting: Waiting): object {
  const [first] = waiting.said;
  return { ...ofWaiting(waiting), reason: first?.reason ?? null, message: first?.message ?? null };
}

function ofPool(finding: Finding): object {
  const { subject, rule } = finding;
  return { kind: subject?.kind, name: subject?.name, rule, message: textOf(finding), ...details(finding) };
}

function ofSupply({ store, used, pending, free, largest, disks }: Supply): object {
  const [freeBytes, largestBytes] = [free + sumOf(disks), Math.max(largest, ...disks)];
  return {
    storageClass: store.name,
    usedBytes: used,
    pendingBytes: pending,
    freeBytes,
    largestBytes,
    freeDisks: disks,
  };
}

/** The JSON format. Fields may be added to it, and none may change. */
export function renderJson(report: Report): string {
  const published = {
    version: 1,
    ...report,
    stuckPods: report.stuckPods.map(ofPod),
    startingPods: report.startingPods.map(ofPod),
    otherPods: report.otherPods.map(ofOther),
    conflicts: report.conflicts.map(ofPool),
    warnings: report.warnings.map(ofPool),
    nodes: report.nodes.map((node) => ({
      ...node,
      storage: node.storage.map(ofSupply),
      problems: node.problems.map(explanation),
    })),
  };
  return `${JSON.stringify(published, null, 2)}\n`;
}
