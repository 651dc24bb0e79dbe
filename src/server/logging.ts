import type { Logger } from "pino";
import { type Finding, textOf } from "../cluster/finding.ts";
import type { Reviewer } from "./review.ts";

const QUIET_MS = 100;

/** A review's text has not been validated yet, and may take megabytes. */
function cut(text: string | undefined): string | undefined {
  return text?.slice(0, 4096);
}

/** Logs what a reviewer decides, and hands its findings on to become Events. */
export function withLogging(review: Reviewer, log: Logger, record: (finding: Finding) => void): Reviewer {
  // In an outage every review fails open, and a line for each would add to the load.
  const quietUntil = new Map<string, number>();
  return async (request, deadlineMs) => {
    const verdict = await review(request, deadlineMs);
    const { dryRun } = request;
    const [kind, namespace, name] = [request.kind, request.namespace, request.name].map(cut);
    if (verdict.failOpen && Date.now() >= (quietUntil.get(verdict.failOpen.cause) ?? 0)) {
      const { cause, message, error } = verdict.failOpen;
      quietUntil.set(cause, Date.now() + QUIET_MS);
      log[cause === "error" ? "error" : "warn"](
        { kind, namespace, name, cause, detail: cut(message), err: error },
        "allowed unchecked",
      );
    }
    for (const finding of verdict.findings) {
      const { rule, level, code } = finding;
      // A patch is routine, and explains itself in an annotation on the pod.
      const severity = level === "patched" ? "debug" : "info";
      if (log.isLevelEnabled(severity))
        log[severity]({ rule, code, kind, namespace, name, dryRun, detail: cut(textOf(finding)) }, level);
      if (finding.level === "noted" && !dryRun) record(finding);
    }
    return verdict;
  };
}
