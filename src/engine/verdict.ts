import type { Mode } from "../cluster/facts.ts";
import type { Finding } from "../cluster/finding.ts";
import type { Pod } from "../objects/pod.ts";
import type { PatchOperation } from "./patch.ts";

/** Why something was allowed without being judged in full. */
export interface FailOpen {
  readonly cause: "stale" | "lookup" | "unreadable" | "error" | "overload" | "limit";
  readonly message: string;
  /** What was thrown, with the cause "error". */
  readonly error?: unknown;
}

/** The rules' findings after modes and deadlines. The server and the commands only render it. */
export interface Verdict {
  readonly findings: readonly Finding[];
  readonly patch: readonly PatchOperation[];
  /** A new pod for which the marks must change before the scheduler sees it. */
  readonly expected?: Pod;
  readonly failOpen?: FailOpen;
}

export const NO_OBJECTION: Verdict = { findings: [], patch: [] };

export function failedOpen(cause: FailOpen["cause"], message: string, error?: unknown): Verdict {
  return { findings: [], patch: [], failOpen: { cause, message, error } };
}

/** The findings that make the answer no. */
export function objections({ findings }: Verdict): Finding[] {
  return findings.filter(({ level }) => level === "denied" || level === "refused");
}

/** Signs a rule's finding. A rule that is not enforced only says what it would do. */
export function inMode(rule: string, mode: Mode, finding: Finding): Finding {
  const { level } = finding;
  const acts = level === "denied" || level === "refused" || level === "patched";
  return acts && mode !== "enforce" ? { ...finding, rule, level: "warned", would: level } : { ...finding, rule };
}
