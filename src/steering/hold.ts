import { LRUCache } from "lru-cache";
import type { Facts } from "../cluster/facts.ts";
import type { Engine } from "../engine/engine.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { DO_NOT_DISRUPT, NODE_POOL } from "../objects/labels.ts";
import { HOLD } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { type Pod, workloadKeyOf } from "../objects/pod.ts";
import type { Context } from "../rules/rule.ts";
import { type Change, type ClusterView, first } from "../store/view.ts";
import { isCounted, rulesWanting } from "./choice.ts";
import { type ControllerOptions, forEachNode, type MarkKind } from "./kind.ts";
import type { Controller, Plan } from "./reconciler.ts";

/** Karpenter's taint on a node that it is emptying, and its name before 1.0. */
const DISRUPTED = ["karpenter.sh/disrupted", "karpenter.sh/disruption"];

/** A pod that has stayed for this long had come to rest. */
export const REST_MS = 60 * 60_000;

/** A successor is created by then. */
const SUCCESSION_MS = 10 * 60_000;

const MOST_WORKLOADS = 10_000;

/** Counts how often in a row Karpenter has moved a pod with claims. No object shows that, so a new leader starts afresh. */
export class Moves {
  readonly #latest = new LRUCache<string, { readonly times: number; readonly at: number }>({ max: MOST_WORKLOADS });
  /** By uid, for the pods that succeed a moved one. */
  readonly #times = new Map<string, number>();

  of({ uid }: Pod): number {
    return this.#times.get(uid) ?? 0;
  }

  follow({ before, after }: Extract<Change, { kind: "Pod" }>, view: ClusterView, now: number): void {
    const pod = after ?? before;
    if (!pod?.owner || pod.claims.length === 0) return;
    const isReplaced = before?.uid !== after?.uid;
    if (before?.nodeName && !before.deleting && (isReplaced || after?.deleting)) this.#leave(before, view, now);
    if (before && isReplaced) this.#times.delete(before.uid);
    if (!after || !isReplaced) return;
    const latest = this.#latest.peek(workloadKeyOf(after));
    if (latest && now < latest.at + SUCCESSION_MS) this.#times.set(after.uid, latest.times);
  }

  #leave(pod: Pod, view: ClusterView, now: number): void {
    if (!view.get("Node", pod.nodeName ?? "")?.taints.some(({ key }) => DISRUPTED.includes(key))) return;
    const times = (now < pod.createdAt + REST_MS ? this.of(pod) : 0) + 1;
    this.#latest.set(workloadKeyOf(pod), { times, at: now });
  }
}

/**
 * Karpenter would move a full node's pods to a node that only seems to have room for them, launch another for the
 * rest, and then do the same again. A hold also blocks the replacement of an outdated node, so that one is let go.
 */
function mayHoldWhenFull(node: Node, { cluster, config }: Engine): boolean {
  return (
    config.holdFullNodes && NODE_POOL in node.labels && !first(cluster.view.find("outdatedClaimsByNode", node.name))
  );
}

/** A third move within hours is no longer progress. */
const MOVES_OF_A_LOOP = 3;
/** The value of our annotation on such a node. A hold of any other cause must end with that cause. */
const LOOP = "loop";

/** Whether limits tell Karpenter all about the node's pods. */
function isLeftToLimits({ needs }: Ledger, facts: Facts): boolean {
  const mounts = needs.flatMap((need) => need.mounts);
  const keyOfGroup = new Map(mounts.map(({ group, key }) => [group, key]));
  return (
    needs.every((need) => isCounted(need.mounts, facts)) &&
    mounts.every(({ group, key }) => group.endsWith("/") || keyOfGroup.get(group) === key)
  );
}

/**
 * Limits tell Karpenter what existing nodes hold, but not what a new one would. It can loop over that, and the new node
 * is then held for its first hour. The hold records that, so a new leader agrees without the count.
 */
function loopEndsAt(node: Node, { view, now }: Context, moves?: Moves): number | undefined {
  const hasLooped = (pod: Pod): boolean => (moves?.of(pod) ?? 0) >= MOVES_OF_A_LOOP;
  const isLooping = node.annotations[HOLD] === LOOP || [...view.find("podsByNode", node.name)].some(hasLooped);
  return isLooping && now < node.createdAt + REST_MS ? node.createdAt + REST_MS : undefined;
}

/** Until when the node is to be held: Infinity for as long as it is full, and undefined for not at all. */
export function heldUntil(node: Node, engine: Engine, moves?: Moves): number | undefined {
  const context = engine.context();
  const ends = rulesWanting("hold", node, engine).flatMap(({ marks }) => {
    const ledger = engine.ledgerOf(node);
    const wanted = marks?.hold?.(ledger, context);
    if (wanted !== "full") return wanted ?? [];
    if (!mayHoldWhenFull(node, engine)) return [];
    return marks?.limit && isLeftToLimits(ledger, context)
      ? (loopEndsAt(node, context, moves) ?? [])
      : Number.POSITIVE_INFINITY;
  });
  return ends.length > 0 ? Math.max(...ends) : undefined;
}

function annotationChanges({ annotations }: Node, held: boolean, record: string): object | undefined {
  if (held && annotations[DO_NOT_DISRUPT] === undefined) return { [DO_NOT_DISRUPT]: "true", [HOLD]: record };
  if (annotations[HOLD] === undefined) return undefined;
  const isOutdated = record === LOOP && annotations[HOLD] !== LOOP && annotations[DO_NOT_DISRUPT] === "true";
  if (held) return isOutdated ? { [HOLD]: LOOP } : undefined;
  return annotations[DO_NOT_DISRUPT] === "true" ? { [DO_NOT_DISRUPT]: null, [HOLD]: null } : { [HOLD]: null };
}

/** Good only for this version of the node: someone may be setting the annotation for reasons of their own. */
export function holdPatch(node: Node, held: boolean, record = "true"): object | undefined {
  const annotations = annotationChanges(node, held, record);
  return annotations && { metadata: { resourceVersion: node.resourceVersion, annotations } };
}

function controller(options: ControllerOptions): Controller {
  const { engine, writes } = options;
  const moves = new Moves();
  function plan(cached: Node): Plan {
    const node = writes.latest(cached);
    const againAt = heldUntil(cached, engine, moves);
    const record = againAt && loopEndsAt(cached, engine.context(), moves) ? LOOP : undefined;
    const patch = node && holdPatch(node, againAt !== undefined, record);
    return { againAt, write: patch && { urgent: false, send: () => writes.patch("Node", cached, patch) } };
  }
  return forEachNode(options, "could not update a hold", plan, undefined, (change) => {
    if (change.kind === "Pod") moves.follow(change, engine.cluster.view, engine.clock());
  });
}

/** Karpenter's do-not-disrupt annotation on a node. */
export const hold: MarkKind = {
  name: "hold",
  rights: [{ for: "hold", resource: "nodes", verb: "patch", when: "enforced" }],
  controller,
};
