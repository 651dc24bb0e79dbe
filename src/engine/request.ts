import { KINDS, type Kind, type KindSpec } from "../objects/kinds.ts";
import { SELECTED_NODE } from "../objects/labels.ts";
import type { Decisions } from "../rules/rule.ts";

/** Why something was allowed without being judged in full. */
export interface FailOpen {
  readonly cause: "stale" | "lookup" | "unreadable" | "error" | "overload" | "limit";
  readonly message: string;
  /** What was thrown, with the cause "error". */
  readonly error?: unknown;
}

/** One write that the API server is about to make. */
export interface Request {
  /** Of the review. */
  readonly uid?: string;
  readonly phase: "mutate" | "validate";
  readonly operation: string;
  readonly group: string;
  readonly kind: string;
  readonly subResource?: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly object: unknown;
  readonly oldObject?: unknown;
  readonly dryRun?: boolean;
  /** Why the review's body was not parsed. Only its uid and its phase are known then. */
  readonly unread?: FailOpen;
}

/** A kind of write that slotkeeper judges. The routes, the relay and the webhook configurations follow from these. */
export interface ReviewType {
  /** What rules call it. */
  readonly hook: keyof Decisions;
  /** Types with one name share a webhook. */
  readonly webhook: string;
  readonly phase: Request["phase"];
  readonly operations: readonly string[];
  readonly kind: Kind | "Binding";
  /** Where it is written, if that is not the kind's own resource. */
  readonly resources?: readonly string[];
  readonly isClusterWide?: true;
  /** The API server sends only the writes that meet this. */
  readonly only?: { readonly name: string; readonly expression: string };
  /** Allowing it gives room away, so the leader must judge it. */
  readonly takesRoom?: true;
  /** The kinds that are read past the cache first. */
  readonly refreshes?: readonly Kind[];
}

const HAS_STORAGE =
  "has(object.spec.volumes) && object.spec.volumes.exists(v, has(v.persistentVolumeClaim) || has(v.ephemeral) || has(v.csi))";

const MAY_PREEMPT_PAST_TAINT =
  "has(object.spec.hostNetwork) && object.spec.hostNetwork && has(object.spec.priority) && object.spec.priority < 2000000000";

/** Such a pod is told of zones whose subnets are full. */
const CHOOSES_ZONE =
  '!has(object.spec.nodeName) && !(has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == "DaemonSet"))';

function hasNode(claim: string): string {
  return `(has(${claim}.metadata.annotations) && "${SELECTED_NODE}" in ${claim}.metadata.annotations)`;
}

/** A class and its pools are usually applied together, faster than the watch reports them. */
const OF_KARPENTER = {
  webhook: "karpenter",
  phase: "validate",
  operations: ["CREATE", "UPDATE"],
  isClusterWide: true,
  refreshes: ["NodePool", "EC2NodeClass"],
} as const;

export const REVIEW_TYPES: readonly ReviewType[] = [
  {
    hook: "pod",
    webhook: "pods",
    phase: "mutate",
    operations: ["CREATE"],
    kind: "Pod",
    only: { name: "can-be-steered", expression: `${CHOOSES_ZONE} || ${HAS_STORAGE} || ${MAY_PREEMPT_PAST_TAINT}` },
  },
  {
    hook: "binding",
    webhook: "bindings",
    phase: "validate",
    operations: ["CREATE"],
    kind: "Binding",
    resources: ["pods/binding", "bindings"],
    takesRoom: true,
  },
  { hook: "nodeClass", kind: "EC2NodeClass", ...OF_KARPENTER },
  { hook: "nodePool", kind: "NodePool", ...OF_KARPENTER },
  {
    // The scheduler's choice of a node for a claim comes as an update of that claim.
    hook: "selection",
    webhook: "claims",
    phase: "validate",
    operations: ["UPDATE"],
    kind: "PersistentVolumeClaim",
    only: { name: "selects-a-node", expression: `${hasNode("object")} && !${hasNode("oldObject")}` },
    takesRoom: true,
  },
  { hook: "daemonSet", webhook: "daemonsets", phase: "validate", operations: ["CREATE", "UPDATE"], kind: "DaemonSet" },
];

export function servedAs({ kind }: ReviewType): KindSpec {
  return KINDS[kind === "Binding" ? "Pod" : kind];
}

export function typeOf({ phase, operation, group, kind, subResource }: Request): ReviewType | undefined {
  const type = REVIEW_TYPES.find((each) => each.kind === kind && each.phase === phase);
  const isMeant = type?.operations.includes(operation) && servedAs(type).group === group;
  return isMeant && (!subResource || type?.resources) ? type : undefined;
}

/** `pod` is `namespace/name`. */
export function bindingRequest(pod: string, uid: string, node: string): Request {
  const [namespace, name] = pod.split("/");
  const object = { metadata: { uid }, target: { name: node } };
  return { phase: "validate", operation: "CREATE", group: "", kind: "Binding", namespace, name, object };
}
