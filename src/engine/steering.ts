import type { HiddenNeed } from "../ledger/hidden.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import type { Context, PodFinding, Rule } from "../rules/rule.ts";
import type { Request } from "./request.ts";
import type { Verdict } from "./verdict.ts";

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
