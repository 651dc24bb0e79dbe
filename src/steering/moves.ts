import type { Pod } from "../objects/pod.ts";
import { BoundedCache } from "../plumbing/cache.ts";
import type { Change, ClusterView } from "../store/view.ts";

/** Karpenter's taint on a node that it is emptying, and its name before 1.0. */
const DISRUPTED = ["karpenter.sh/disrupted", "karpenter.sh/disruption"];

/** A pod that has stayed for this long had come to rest. */
export const REST_MS = 60 * 60_000;

/** A successor is created by then. */
const SUCCESSION_MS = 10 * 60_000;

const MOST_WORKLOADS = 10_000;

function workloadOf({ namespace, owner }: Pod): string {
  return `${namespace}/${owner?.kind}/${owner?.name}`;
}

/** Counts how often in a row Karpenter has moved a pod with claims. No object shows that, so a new leader starts afresh. */
export class Moves {
  readonly #latest = new BoundedCache<{ times: number; at: number }>(MOST_WORKLOADS);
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
    const latest = this.#latest.peek(workloadOf(after));
    if (latest && now < latest.at + SUCCESSION_MS) this.#times.set(after.uid, latest.times);
  }

  #leave(pod: Pod, view: ClusterView, now: number): void {
    if (!view.get("Node", pod.nodeName ?? "")?.taints.some(({ key }) => DISRUPTED.includes(key))) return;
    const times = (now < pod.createdAt + REST_MS ? this.of(pod) : 0) + 1;
    Object.assign(
      this.#latest.get(workloadOf(pod), () => ({ times, at: now })),
      { times, at: now },
    );
  }
}
