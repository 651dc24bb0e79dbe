import type { Pod } from "../objects/pod.ts";
import type { Change } from "../store/view.ts";

/** A victim may take its whole grace period to go, and only then is its successor bound. */
const MEMORY_MS = 15 * 60_000;

/** Who has preempted where. A victim does not name its preemptor, and is gone by the time that one is bound. */
export class Preemptions {
  /** By node, its latest victim. */
  readonly #victims = new Map<string, { readonly priority: number; readonly at: number }>();

  follow({ kind, before, after }: Change, now: number): void {
    if (kind === "Node" && before && !after) this.#victims.delete(before.name);
    if (kind === "Pod" && after?.nodeName && after.preempted)
      this.#victims.set(after.nodeName, { priority: after.priority, at: now });
  }

  /** A nomination alone shows nothing: from 1.35 the scheduler also nominates a pod whose volumes it is binding. */
  has(pod: Pod, node: string, now: number): boolean {
    const victim = this.#victims.get(node);
    if (!victim || pod.nominatedNode !== node || !pod.unschedulable) return false;
    return victim.priority < pod.priority && victim.at >= Math.max(pod.createdAt, now - MEMORY_MS);
  }
}
