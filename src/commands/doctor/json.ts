import { type Finding, textOf, textOfFix } from "../../cluster/finding.ts";
import type { Report, Waiting, WaitingPod } from "../../diagnose/examine.ts";
import { isSupply, type Supply } from "../../ledger/storage.ts";

function explanation({ code, message, facts, fixes }: Finding): object {
  return { cause: code, message, fix: fixes.map(textOfFix).join(" ; "), code, facts, fixes };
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
  const { subject, rule, code, facts, fixes } = finding;
  return { kind: subject?.kind, name: subject?.name, rule, message: textOf(finding), code, facts, fixes };
}

function ofSupply({ className, used, pending, left, largest, disks }: Supply): object {
  return {
    storageClass: className,
    usedBytes: used,
    pendingBytes: pending,
    freeBytes: left,
    largestBytes: Math.max(largest, ...disks),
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
      resources: node.resources.map(({ resource, left }) => ({ name: resource, free: left })),
      storage: node.resources.filter(isSupply).map(ofSupply),
      problems: node.problems.map(explanation),
    })),
  };
  return `${JSON.stringify(published, null, 2)}\n`;
}
