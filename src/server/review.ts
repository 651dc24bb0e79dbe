import { z } from "zod";
import { textOf } from "../cluster/finding.ts";
import type { Request } from "../engine/request.ts";
import { objections, type Verdict } from "../engine/verdict.ts";
import { printable, printableLines } from "../plumbing/text.ts";

const API_VERSION = "admission.k8s.io/v1";

export const reviewSchema = z.object({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal("AdmissionReview"),
  request: z.object({
    uid: z.string().min(1),
    kind: z.object({ group: z.string().default(""), kind: z.string() }),
    operation: z.string(),
    subResource: z.string().optional(),
    namespace: z.string().optional(),
    name: z.string().optional(),
    dryRun: z.boolean().nullish(),
    object: z.unknown().optional(),
    oldObject: z.unknown().optional(),
  }),
});

export type Review = z.output<typeof reviewSchema>;

export interface Reviewed extends Verdict {
  /** The leader's answer, in place of findings: the leader has logged and counted those. */
  readonly relayed?: Response;
}

export type Reviewer = (request: Request, deadlineMs: number) => Promise<Reviewed>;

export function requestOf({ request }: Review, phase: Request["phase"]): Request & { readonly uid: string } {
  const { uid, kind, operation, subResource, namespace, name, dryRun, object, oldObject } = request;
  return {
    uid,
    phase,
    group: kind.group,
    kind: kind.kind,
    operation,
    subResource,
    namespace,
    name,
    dryRun: dryRun ?? false,
    object,
    oldObject,
  };
}

/** The review to send to the leader. Its uid comes back on the same call, so it need not be unique. */
export function reviewOf({ phase: _, group, kind, ...request }: Request): Review {
  return {
    apiVersion: API_VERSION,
    kind: "AdmissionReview",
    request: { uid: "forwarded", kind: { group, kind }, ...request },
  };
}

export interface Response {
  uid: string;
  allowed: boolean;
  status?: { readonly code: number; readonly reason: string; readonly message: string };
  patchType?: "JSONPatch";
  patch?: string;
  warnings?: readonly string[];
}

export interface Answer {
  readonly apiVersion: typeof API_VERSION;
  readonly kind: "AdmissionReview";
  readonly response: Response;
}

/** The API server cuts every warning short once they pass this length together. */
const WARNINGS_LENGTH = 4096;

/** A warning travels in an HTTP header, and the API server drops one that holds a control character. */
function warningsOf({ findings, failOpen }: Verdict): string[] {
  const all = findings.filter(({ level }) => level === "warned").map(textOf);
  if (failOpen) all.push(`allowed unchecked: ${failOpen.message}`);
  const kept: string[] = [];
  let room = WARNINGS_LENGTH - 64;
  for (const message of all) {
    // Cut first: a message may quote a long run of spaces, on which this pattern takes quadratic time.
    const joined = `slotkeeper: ${message}`.slice(0, 1024).replace(/ *[\r\n][\r\n ]*/g, " ");
    const line = printable(joined).slice(0, 1024);
    room -= line.length;
    if (room < 0) return [...kept, `slotkeeper: and ${all.length - kept.length} more warnings`];
    kept.push(line);
  }
  return kept;
}

/** A class is denied once for each of its pools, and a message may quote them. */
const DENIAL_LENGTH = 64 * 1024;

function responseTo(uid: string, verdict: Verdict): Response {
  const against = objections(verdict);
  const response: Response = { uid, allowed: against.length === 0 };
  if (!response.allowed) {
    response.status = {
      code: 403,
      reason: "Forbidden",
      message: printableLines(against.map(textOf).join("\n")).slice(0, DENIAL_LENGTH),
    };
  } else if (verdict.patch.length > 0) {
    response.patchType = "JSONPatch";
    response.patch = Buffer.from(JSON.stringify(verdict.patch)).toString("base64");
  }
  const warnings = warningsOf(verdict);
  if (warnings.length > 0) response.warnings = warnings;
  return response;
}

export function answerTo(uid: string, reviewed: Reviewed): Answer {
  const response = reviewed.relayed ? { ...reviewed.relayed, uid } : responseTo(uid, reviewed);
  return { apiVersion: API_VERSION, kind: "AdmissionReview", response };
}
