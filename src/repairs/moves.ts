import { LRUCache } from "lru-cache";
import { z } from "zod";
import { noted, subjectOf } from "../cluster/finding.ts";
import { claimsOf, pinnedNode } from "../cluster/storage/claims.ts";
import type { Engine } from "../engine/engine.ts";
import { modeFor } from "../engine/modes.ts";
import { ignoring } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { DO_NOT_DISRUPT } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { type Pod, workloadKeyOf } from "../objects/pod.ts";
import { TokenBucket } from "../plumbing/token-bucket.ts";
import { forEachNode, readWhole } from "../steering/kind.ts";
import { steersReplacement } from "../steering/new-pod.ts";
import type { Controller, Plan } from "../steering/reconciler.ts";
import { startsElsewhere } from "./elsewhere.ts";
import { type BlockedPod, type RepairOptions, sceneFor, strandedOn } from "./stranded.ts";

/** One move may free the room that the node's other pods wait for, so the next waits to see. */
const SETTLE_MS = 10_000;

/** Of one node's stranded pods, each of which is weighed against the other nodes. */
const MOST_WEIGHED = 16;

/** These make a new pod at once. A Job would count the deletion against its backoff limit, and might not. */
const REPLACERS = ["ReplicaSet", "StatefulSet", "ReplicationController"];

const MOST_IN_A_ROW = 3;
const FORGET_MS = 60 * 60_000;

/** Counts how often in a row a workload's replacements were stranded again. Pods that strand together count once. */
class Rounds {
  readonly #latest = new LRUCache<string, { readonly count: number; readonly began: number }>({ max: 10_000 });

  /** The moves in a row that have led to this pod. */
  before(pod: Pod, now: number): number {
    const { count = 0, began = 0 } = this.#latest.get(workloadKeyOf(pod)) ?? {};
    return now > began + FORGET_MS ? 0 : count - Number(pod.createdAt < began);
  }

  move(pod: Pod, now: number): void {
    const [key, count] = [workloadKeyOf(pod), this.before(pod, now) + 1];
    const latest = this.#latest.get(key);
    // In whole seconds, as a pod's creation is timed.
    if (count !== latest?.count || now > latest.began + FORGET_MS)
      this.#latest.set(key, { count, began: now - (now % 1000) });
  }

  started(pod: Pod): void {
    const key = this.#latest.size > 0 && workloadKeyOf(pod);
    if (key && pod.createdAt >= (this.#latest.peek(key)?.began ?? Infinity)) this.#latest.delete(key);
  }
}

function mayMove({ pod, finding }: BlockedPod, node: Node, engine: Engine): boolean {
  const context = engine.context();
  return (
    finding.facts.anotherNodeHelps === true &&
    modeFor(finding.rule, pod, context, node) === "enforce" &&
    REPLACERS.includes(pod.owner?.kind ?? "") &&
    pod.annotations[DO_NOT_DISRUPT] !== "true" &&
    // Its replacement would come back to the same node.
    !pinnedNode({ ...pod, nodeName: undefined }, claimsOf(pod, context.view), context.view)
  );
}

const managed = z.object({
  metadata: z.object({
    managedFields: z
      .array(
        z.object({
          fieldsV1: z.object({ "f:spec": z.object({ "f:nodeName": z.object({}).optional() }).optional() }).nullish(),
        }),
      )
      .nullish(),
  }),
});

/** A binding leaves no owner of `nodeName`, so it has one only if it came from the template. The cache does not keep that. */
function namesItsNode(live: unknown): boolean {
  return (
    managed
      .safeParse(live)
      .data?.metadata.managedFields?.some(({ fieldsV1 }) => fieldsV1?.["f:spec"]?.["f:nodeName"]) ?? false
  );
}

/** Deletes the pods that were stranded all the same, have never started, and would fare better on another node. */
export function moves(options: RepairOptions): Controller {
  const { api, engine, log, record } = options;
  const { config, clock } = engine;
  const bucket = new TokenBucket(1, config.stranded.evictionsPerMinute / 60, clock);
  /** At first the API server may not call us yet, and would bind a replacement to the same node unjudged. */
  const movesFrom = clock() + config.stranded.afterSeconds * 1000;
  const settlesAt = new Map<string, number>();
  const rounds = new Rounds();
  /** Until when a workload is known to name its node. */
  const pinned = new LRUCache<string, number>({ max: 10_000 });

  async function move({ pod, finding }: BlockedPod, node: string): Promise<void> {
    if (!bucket.take()) return;
    const now = clock();
    settlesAt.set(node, now + SETTLE_MS);
    if (namesItsNode(await readWhole(pod, api))) return void pinned.set(workloadKeyOf(pod), now + FORGET_MS);
    const { name, namespace, uid, resourceVersion } = pod;
    // The cached version is the one that had not started. If anything has been reported since, nothing is deleted.
    const body = { preconditions: { uid, resourceVersion } };
    if (!(await api.call("DELETE", objectPath("Pod", pod), { body }).then(() => true, ignoring(404, 409)))) return;
    rounds.move(pod, now);
    const { rule, code, facts, message } = finding;
    log.info({ namespace, name, node, cause: code }, "evicted a stranded pod");
    const why = `${message} Deleted, so that its controller makes another.`;
    record(noted("EvictedStrandedPod", subjectOf("Pod", pod), why, { rule, facts }));
  }

  function isWorthMoving({ pod, finding }: BlockedPod, node: Node): boolean {
    if (clock() < (pinned.get(workloadKeyOf(pod)) ?? 0)) return false;
    if (rounds.before(pod, clock()) >= MOST_IN_A_ROW) {
      const why = `Not moved: its workload has been moved ${MOST_IN_A_ROW} times in a row, and was stranded each time. ${finding.message}`;
      record(noted("StoppedMoving", subjectOf("Pod", pod), why, { rule: finding.rule, facts: finding.facts }));
      return false;
    }
    const rule = engine.rules.find(({ name }) => name === finding.rule);
    return !!rule && steersReplacement(pod, node, rule, engine) && startsElsewhere(pod, node, engine);
  }

  function plan(node: Node): Plan {
    const movable = strandedOn(node, sceneFor(options)).filter((each) => mayMove(each, node, engine));
    if (movable.length === 0) return {};
    const now = clock();
    const dueAt = Math.min(...movable.map((each) => each.dueAt));
    const againAt = Math.max(dueAt, now + bucket.waitMs(), settlesAt.get(node.name) ?? movesFrom);
    if (againAt > now) return { againAt };
    const due = movable.filter((each) => each.dueAt <= now).sort((a, b) => a.dueAt - b.dueAt);
    const victim = due.slice(0, MOST_WEIGHED).find((each) => isWorthMoving(each, node));
    if (victim) return { write: { urgent: false, send: () => move(victim, node.name) } };
    settlesAt.set(node.name, now + SETTLE_MS);
    return { againAt: now + SETTLE_MS };
  }

  return forEachNode(
    options,
    "could not move a pod",
    plan,
    (name) => void settlesAt.delete(name),
    ({ kind, before, after }) => {
      if (kind === "Pod" && after?.started && !before?.started) rounds.started(after);
    },
  );
}
