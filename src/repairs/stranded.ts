import { type Finding, noted, subjectOf } from "../cluster/finding.ts";
import { claimsOf, pinnedNode } from "../cluster/storage/claims.ts";
import type { Cause, Scene } from "../diagnose/cause.ts";
import { CAUSES, problemsOf, sceneOf, whyWaiting } from "../diagnose/causes/index.ts";
import type { Evidence } from "../diagnose/evidence.ts";
import { modeFor } from "../engine/modes.ts";
import { hasStatus } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { keyOf } from "../objects/fields.ts";
import { DO_NOT_DISRUPT } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { isWaiting, type Pod } from "../objects/pod.ts";
import { TokenBucket } from "../plumbing/token-bucket.ts";
import type { Context } from "../rules/rule.ts";
import { type ControllerOptions, forEachNode } from "../steering/kind.ts";
import type { Controller, Plan } from "../steering/reconciler.ts";

export interface RepairOptions extends ControllerOptions {
  readonly causes?: readonly Cause[];
  readonly evidence?: Evidence;
}

/** A final cause has a controller of its own. */
const REPORTED = CAUSES.filter(({ reason, isFinal }) => reason && !isFinal);

function sceneFor({ engine, causes = REPORTED, evidence }: RepairOptions): Scene {
  return sceneOf(engine, causes, evidence);
}

/** A pod that cannot start, and why. */
interface BlockedPod {
  readonly pod: Pod;
  readonly finding: Finding;
  /** When it has waited long enough to count as stranded. */
  readonly dueAt: number;
}

/** The pods on a node that have not started and cannot. */
function strandedOn(node: Node, scene: Scene): BlockedPod[] {
  return [...scene.view.find("podsByNode", node.name)].flatMap((pod) => {
    const finding = pod.nodeName && !pod.started && whyWaiting(pod, scene);
    return finding
      ? { pod, finding, dueAt: (pod.boundAt || pod.createdAt) + scene.config.stranded.afterSeconds * 1000 }
      : [];
  });
}

/** Makes Events of what is wrong on each node, and keeps the counts that the metrics show. */
export function strandedReports(options: RepairOptions): Controller & { slotsOwed(): number; codes(): string[] } {
  const { engine, record } = options;
  const counts = new Map<string, { readonly slotsOwed: number; readonly codes: readonly string[] }>();

  function plan(node: Node): Plan {
    const scene = sceneFor(options);
    const blocked = strandedOn(node, scene);
    const stranded = blocked.filter(({ dueAt }) => dueAt <= scene.now).map(({ finding }) => finding);
    for (const finding of [...problemsOf(node, scene), ...stranded]) record(finding);
    counts.set(node.name, { slotsOwed: engine.ledgerOf(node).due.slots, codes: stranded.map(({ code }) => code) });
    return { againAt: Math.min(...blocked.map(({ dueAt }) => dueAt).filter((at) => at > scene.now)) };
  }

  return {
    ...forEachNode(options, "could not examine a node", plan, (name) => void counts.delete(name)),
    slotsOwed: () => [...counts.values()].reduce((total, { slotsOwed }) => total + slotsOwed, 0),
    codes: () => [...counts.values()].flatMap(({ codes }) => codes),
  };
}

/** The answer depends on the nodes that come meanwhile. */
const RECHECK_MS = 10_000;

function isAsked(pod: Pod | undefined): pod is Pod {
  return !!pod && isWaiting(pod) && pod.unschedulable;
}

/** Makes Events for the pods that the scheduler has turned away. */
export function unplacedReports(options: RepairOptions): Controller {
  const { engine, record } = options;
  const { cluster } = engine;
  return {
    failure: "could not examine a pod",
    keys: () => [...cluster.view.list("Pod")].filter(isAsked).map(keyOf),
    follow: (touch) =>
      cluster.subscribe(({ kind, after }) => {
        if (kind === "Pod" && isAsked(after)) touch(keyOf(after));
      }),
    plan(key) {
      const pod = cluster.view.get("Pod", key);
      if (!isAsked(pod)) return {};
      const finding = whyWaiting(pod, sceneFor(options));
      if (finding) record(finding);
      return { againAt: engine.clock() + RECHECK_MS };
    },
  };
}

/** False if the write found its object gone or changed. */
export async function isDone(write: Promise<unknown>, statuses = [404, 409]): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    if (hasStatus(error, ...statuses)) return false;
    throw error;
  }
}

/** These make a new pod at once. A Job would count the eviction against its backoff limit, and might not. */
const REPLACERS = ["ReplicaSet", "StatefulSet", "ReplicationController"];

/** One eviction may free the room that the node's other pods wait for, so the next waits to see. */
const SETTLE_MS = 10_000;

function mayEvict({ pod, finding }: BlockedPod, node: Node, context: Context): boolean {
  return (
    finding.facts.anotherNodeHelps === true &&
    modeFor(finding.rule, pod, context, node) === "enforce" &&
    REPLACERS.includes(pod.owner?.kind ?? "") &&
    pod.annotations[DO_NOT_DISRUPT] !== "true" &&
    // Its replacement would come back to the same node.
    !pinnedNode({ ...pod, nodeName: undefined }, claimsOf(pod, context.view), context.view)
  );
}

/** Evicts the pods that were stranded all the same, have never started, and would fare better on another node. */
export function evictions(options: RepairOptions): Controller {
  const { api, engine, log, record } = options;
  const { config, clock } = engine;
  const bucket = new TokenBucket(1, config.stranded.evictionsPerMinute / 60, clock);
  /** At first the API server may not call us yet, and would bind a replacement to the same node unjudged. */
  const evictsFrom = clock() + config.stranded.afterSeconds * 1000;
  const settlesAt = new Map<string, number>();

  async function evict({ pod, finding }: BlockedPod, node: string): Promise<void> {
    if (!bucket.take()) return;
    settlesAt.set(node, clock() + SETTLE_MS);
    const { name, namespace, uid, resourceVersion } = pod;
    // The version is the one that had not started. If the kubelet has reported since, nothing is evicted.
    const deleteOptions = { preconditions: { uid, resourceVersion } };
    const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace }, deleteOptions };
    if (!(await isDone(api.call("POST", `${objectPath("Pod", pod)}/eviction`, { body })))) return;
    const { rule, code, facts, message } = finding;
    log.info({ namespace, name, node, cause: code }, "evicted a stranded pod");
    const why = `${message} Evicted, so that its controller makes another.`;
    record(noted("EvictedStrandedPod", subjectOf("Pod", pod), why, { rule, facts }));
  }

  function plan(node: Node): Plan {
    const scene = sceneFor(options);
    const [victim] = strandedOn(node, scene)
      .filter((each) => mayEvict(each, node, scene))
      .sort((a, b) => a.dueAt - b.dueAt);
    if (!victim) return {};
    const now = clock();
    const againAt = Math.max(victim.dueAt, now + bucket.waitMs(), settlesAt.get(node.name) ?? evictsFrom);
    return againAt > now ? { againAt } : { write: { urgent: false, send: () => evict(victim, node.name) } };
  }

  return forEachNode(options, "could not evict a pod", plan, (name) => void settlesAt.delete(name));
}
