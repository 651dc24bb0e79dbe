import type { Logger } from "pino";
import type { Finding } from "../cluster/finding.ts";
import type { Engine } from "../engine/engine.ts";
import { type Api, ignoring } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { keyOf, NONE } from "../objects/fields.ts";
import { KINDS, type Objects } from "../objects/kinds.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { isWaiting } from "../objects/pod.ts";
import { parseAs } from "../objects/unreadable.ts";
import type { Marks, Right } from "../rules/rule.ts";
import type { Change } from "../store/view.ts";
import type { NodeChanges } from "./node-changes.ts";
import { REFUSAL_CLOSES_MS } from "./opening.ts";
import type { Controller, Plan, Touch } from "./reconciler.ts";
import { together } from "./reconciler.ts";

type Patched = "Pod" | "Node" | "CSINode";

/**
 * Patches objects, and remembers each answer until the watch replaces the cached object. Without that, the same patch
 * would be sent again and again for as long as the watch lags.
 */
export class OwnWrites {
  readonly #api: Pick<Api, "call">;
  readonly #answers = new WeakMap<Objects[Patched], Objects[Patched] | undefined>();

  constructor(api: Pick<Api, "call">) {
    this.#api = api;
  }

  /** The cached object as our last write left it. Undefined if that write found it gone or changed. */
  latest<T extends Objects[Patched]>(cached: T): T | undefined {
    return this.#answers.has(cached) ? (this.#answers.get(cached) as T | undefined) : cached;
  }

  async patch<K extends Patched>(kind: K, cached: Objects[K], body: object): Promise<void> {
    // If it is gone or changed, the cache is behind, and the watch will bring the object that replaces this one.
    const answer = await this.#api.call("PATCH", objectPath(kind, cached), { body }).catch(ignoring(404, 409));
    this.#answers.set(cached, answer === undefined ? undefined : parseAs(kind, KINDS[kind].schema, answer));
  }
}

/** The whole pod, of which the cache keeps a part. Undefined if it is gone. */
export function readWhole(pod: Pod, api: Pick<Api, "call">): Promise<unknown> {
  return api.call("GET", objectPath("Pod", pod)).catch(ignoring(404));
}

export interface ControllerOptions {
  readonly engine: Engine;
  readonly api: Pick<Api, "call" | "bytes">;
  readonly log: Logger;
  /** slotkeeper's own. */
  readonly namespace: string;
  readonly nodes: NodeChanges;
  readonly writes: OwnWrites;
  /** Makes an Event of a finding. */
  record(finding: Finding): void;
}

/** A kind of mark, and how it is planned and written. `removals.ts` says how it is taken off without a server. */
export interface MarkKind {
  /** Under this name a rule asks for it. */
  readonly name: keyof Marks;
  readonly rights: readonly Right[];
  controller(options: ControllerOptions): Controller;
}

/** A controller with a key for each pod that the scheduler has turned away. `otherwise` gets those that no longer wait. */
export function forEachUnschedulable(
  { engine: { cluster } }: ControllerOptions,
  failure: string,
  plan: (pod: Pod, key: string) => Plan,
  otherwise?: (key: string) => void,
): Controller {
  return {
    failure,
    keys: () => [...cluster.view.find("waitingPods", "unschedulable")].map(keyOf),
    follow: (touch) =>
      cluster.subscribe(({ kind, before, after }) => {
        const pod = kind === "Pod" && (after?.unschedulable ? after : before?.unschedulable && before);
        if (pod) touch(keyOf(pod));
      }),
    plan(key) {
      const pod = cluster.view.get("Pod", key);
      if (pod?.unschedulable && isWaiting(pod)) return plan(pod, key);
      otherwise?.(key);
      return {};
    },
  };
}

/**
 * A controller with a key for each node. `plan` is asked again when the node's ledger changes, by time alone too.
 * `otherwise` gets the nodes that are gone, and the keys that are no node's.
 */
export function forEachNode(
  { engine, nodes }: ControllerOptions,
  failure: string,
  plan: (node: Node, touch: Touch) => Plan,
  otherwise?: (key: string, touch: Touch) => Plan | undefined,
  see?: (change: Change, touch: Touch) => void,
): Controller {
  return {
    failure,
    keys: nodes.keys,
    follow: (touch) => together(nodes.follow(touch), see && engine.cluster.subscribe((change) => see(change, touch))),
    plan(name, touch) {
      const node = engine.cluster.view.get("Node", name);
      if (!node) return otherwise?.(name, touch) ?? {};
      const { write, againAt = Number.POSITIVE_INFINITY } = plan(node, touch);
      const reopensAt = engine.refusals.latestOn(name) + REFUSAL_CLOSES_MS;
      const times = [againAt, engine.ledgerOf(node).changesAt, ...(reopensAt > engine.clock() ? [reopensAt] : NONE)];
      return { write, againAt: Math.min(...times) };
    },
  };
}
