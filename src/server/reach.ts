import { text } from "node:stream/consumers";
import type { Logger } from "pino";
import { warned } from "../cluster/finding.ts";
import type { Request } from "../engine/request.ts";
import { type Api, hasStatus, pathOf } from "../kube/api.ts";
import { LEASES, NAME } from "../kube/installation.ts";
import { type Clock, sleep } from "../plumbing/clock.ts";
import { messageOf } from "../plumbing/errors.ts";
import type { Reviewer } from "./review.ts";

type Phase = Request["phase"];

const WEBHOOK = "reach.slotkeeper.io";
const LABEL = "slotkeeper.io/reach";
const CHECK_MS = 30_000;

export const REACH_FAILURES = ["not-registered", "timed-out", "untrusted", "no-endpoints", "failed"] as const;

export interface Reach {
  readonly webhook: Phase;
  /** With "unknown", the check itself could not be made. */
  readonly outcome: "reached" | "unknown" | (typeof REACH_FAILURES)[number];
  readonly message: string;
  /** What the replica that was reached says of itself. */
  readonly replica?: Readonly<Record<string, string>>;
}

/**
 * The API server keeps to itself why a webhook that fails open has failed. So each configuration has one more, at the
 * same address, that fails closed and matches nothing but the check's own dry run.
 */
export function reachWebhook(phase: Phase): object {
  const { group, version, plural } = LEASES;
  return {
    name: WEBHOOK,
    rules: [
      { apiGroups: [group], apiVersions: [version], operations: ["CREATE"], resources: [plural], scope: "Namespaced" },
    ],
    objectSelector: { matchLabels: { [LABEL]: phase } },
    matchConditions: [{ name: "is-a-dry-run", expression: "has(request.dryRun) && request.dryRun" }],
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
    failurePolicy: "Fail",
    timeoutSeconds: 2,
  };
}

/** Answers the check with a warning, which the API server passes on to whoever made the dry run. */
export function withReach(review: Reviewer, about: () => Record<string, string>): Reviewer {
  return (request, deadlineMs) =>
    request.kind === "Lease" && request.dryRun
      ? Promise.resolve({ findings: [warned("reached", `reached ${new URLSearchParams(about())}`)], patch: [] })
      : review(request, deadlineMs);
}

const NOT_REGISTERED = {
  outcome: "not-registered",
  message: "The webhook is not registered, or is from an earlier release. Repeat your helm upgrade or kubectl apply.",
} as const;

function failureOf(error: unknown, namespace: string, port: number): Omit<Reach, "webhook"> {
  const said = messageOf(error);
  const because = (outcome: Reach["outcome"], message: string) => ({ outcome, message: `${message} (${said})` });
  if (!said.includes(`failed calling webhook "${WEBHOOK}"`)) {
    if (hasStatus(error, 404)) return because("not-registered", "Nothing is installed here. Check --namespace.");
    return because("unknown", `The check's dry run, which creates a Lease in ${namespace}, did not get through.`);
  }
  if (/x509:/.test(said)) {
    const fix = "The leader or your CA injector writes the webhook's caBundle, so read its log.";
    return because("untrusted", `The API server does not trust slotkeeper's certificate. ${fix}`);
  }
  if (/deadline exceeded|timeout exceeded|i\/o timeout|handshake timeout/i.test(said)) {
    const fix = `Let the control plane reach port ${port} in the nodes' security group, and in any NetworkPolicy. An overlay CNI needs hostNetwork.`;
    return because("timed-out", `The call timed out, so each write waits 2 s and passes unjudged. ${fix}`);
  }
  if (/no endpoints available|connection refused|service "[^"]*" not found/.test(said)) {
    const fix = `Run: kubectl -n ${namespace} describe service/${NAME} deployment/${NAME}`;
    return because("no-endpoints", `The Service has no endpoints that answer. ${fix}`);
  }
  return because("failed", "The API server's call failed, so writes pass unjudged.");
}

/** Has the API server call each of the two configurations. `port` is the pods' own. Stores nothing, and never rejects. */
export function checkReach(api: Pick<Api, "open">, namespace: string, port: number): Promise<Reach[]> {
  async function check(webhook: Phase): Promise<Reach> {
    const body = { metadata: { generateName: `${NAME}-reach-`, labels: { [LABEL]: webhook } } };
    try {
      const signal = AbortSignal.timeout(10_000);
      const response = await api.open("POST", `${pathOf(LEASES, namespace)}?dryRun=All`, { body, signal });
      await text(response);
      const about = /slotkeeper: reached ([^"]*)/.exec(response.headers.warning ?? "")?.[1];
      if (about === undefined) return { webhook, ...NOT_REGISTERED };
      const replica = Object.fromEntries(new URLSearchParams(about));
      return { webhook, outcome: "reached", message: "The API server reaches it.", replica };
    } catch (error) {
      return { webhook, ...failureOf(error, namespace, port) };
    }
  }
  return Promise.all([check("mutate"), check("validate")]);
}

/** A server's checks of itself. */
export class ReachWatch {
  /** A check that could not be made leaves the one before it standing. */
  readonly outcomes = new Map<Phase, Reach["outcome"]>();

  /** Logs each change, and resolves when `signal` is aborted. The first wait lets the Service and caBundle catch up. */
  async run(
    check: () => Promise<readonly Reach[]>,
    log: Pick<Logger, "info" | "warn">,
    clock: Clock,
    signal: AbortSignal,
  ): Promise<void> {
    for (await sleep(clock, CHECK_MS, signal); !signal.aborted; await sleep(clock, CHECK_MS, signal)) {
      for (const { webhook, outcome, message } of await check()) {
        if (signal.aborted || outcome === "unknown" || outcome === this.outcomes.get(webhook)) continue;
        this.outcomes.set(webhook, outcome);
        if (outcome === "reached") log.info({ webhook }, "the API server reaches the webhook");
        else log.warn({ webhook, cause: outcome, detail: message }, "the API server does not reach the webhook");
      }
    }
  }
}
