import { noted, subjectOf } from "../cluster/finding.ts";
import { claimsOf, pinnedNode } from "../cluster/storage/claims.ts";
import { modeFor } from "../engine/modes.ts";
import { hasStatus } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { DO_NOT_DISRUPT } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { TokenBucket } from "../plumbing/token-bucket.ts";
import type { Context } from "../rules/rule.ts";
import { forEachNode } from "../steering/kind.ts";
import type { Controller, Plan } from "../steering/reconciler.ts";
import type { BlockedPod, RepairOptions } from "./stranded.ts";
import { sceneFor, strandedOn } from "./stranded.ts";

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
    try {
      await api.call("POST", `${objectPath("Pod", pod)}/eviction`, { body });
    } catch (error) {
      if (hasStatus(error, 404, 409)) return;
      throw error;
    }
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
