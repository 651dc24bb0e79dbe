import { type Api, hasStatus } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { KINDS, type Objects } from "../objects/kinds.ts";
import { parseAs } from "../objects/unreadable.ts";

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
    try {
      const answer = await this.#api.call("PATCH", objectPath(kind, cached), { body });
      this.#answers.set(cached, parseAs(kind, KINDS[kind].schema, answer));
    } catch (error) {
      // Either way the cache is behind, and the watch will bring the object that replaces this one.
      if (!hasStatus(error, 404, 409)) throw error;
      this.#answers.set(cached, undefined);
    }
  }
}
