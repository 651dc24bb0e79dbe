import type { Mode } from "../cluster/facts.ts";
import type { Finding } from "../cluster/finding.ts";
import type { HiddenNeed } from "../ledger/hidden.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import type { Context, PodFinding, Rule } from "../rules/rule.ts";
import type { PatchOperation } from "./patch.ts";
import type { FailOpen, Request } from "./request.ts";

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

/** What one enforced rule wants in a new pod, which may be nothing. */
export interface Edit {
  readonly rule: Rule;
  readonly wanted: readonly PodFinding[];
}

/** What the engine asks of the part that knows of marks. */
export interface Steering {
  /** A rule's findings of a new pod, less the needs that take no change to it. */
  choose(pod: Pod, findings: readonly PodFinding[], context: Context): readonly PodFinding[];
  /** The one patch for the pod in this request, and the pod as it will be if the marks are not ready for it. */
  patch(pod: Pod, edits: readonly Edit[], request: Request, context: Context): Pick<Verdict, "patch" | "expected">;
  steers(pod: Pod, node: Node, need: HiddenNeed, context: Context): boolean;
}
