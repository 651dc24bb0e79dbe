import type { Logger } from "pino";
import { KINDS, type Kind, type Objects } from "../objects/kinds.ts";
import { parseAs } from "../objects/unreadable.ts";
import { Store } from "../store/store.ts";
import type { Change, Cluster } from "../store/view.ts";
import { type Api, hasStatus, pathOf } from "./api.ts";
import type { Compactor } from "./compact.ts";
import { pagesOf } from "./pages.ts";
import { type LeftOut, Reflector, TIMING, type Timing } from "./reflector.ts";

/** Where an object of a built-in kind is served. */
export function objectPath(
  kind: Kind,
  { namespace, name }: { readonly namespace: string; readonly name: string },
): string {
  const { group, versions, plural } = KINDS[kind];
  return pathOf({ group, version: versions[0] ?? "v1", plural }, namespace, name);
}

/** A view that follows an API server. */
export class LiveCluster implements Cluster {
  readonly view = new Store("live");
  readonly reflectors: readonly Reflector[];
  readonly #api: Api;

  constructor(api: Api, kinds: readonly Kind[], log: Logger, timing: Timing = TIMING, compactor?: Compactor) {
    this.#api = api;
    const onLeftOut = (object: LeftOut): void => log.warn(object, "left out an unreadable object");
    this.reflectors = kinds.map(
      (kind) => new Reflector(kind, { api, store: this.view, log, timing, compactor, onLeftOut }),
    );
  }

  /** Follows the cluster until `signal` is aborted. */
  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(this.reflectors.map((reflector) => reflector.run(signal)));
  }

  get synced(): boolean {
    return this.reflectors.every(({ synced }) => synced);
  }

  staleness(): string | undefined {
    const now = Date.now();
    for (const reflector of this.reflectors) {
      const staleness = reflector.staleness(now);
      if (staleness) return staleness;
    }
    return undefined;
  }

  subscribe(listener: (change: Change) => void): () => void {
    return this.view.subscribe(listener);
  }

  suppose(pod: Objects["Pod"]): () => void {
    return this.view.suppose(pod);
  }

  async read<K extends Kind>(kind: K, key: string, signal: AbortSignal): Promise<Objects[K] | undefined> {
    const slash = key.indexOf("/");
    const path = objectPath(kind, { namespace: key.slice(0, Math.max(0, slash)), name: key.slice(slash + 1) });
    const raw = await this.#api.get(path, signal);
    return raw === undefined ? undefined : parseAs(kind, KINDS[kind].schema, raw);
  }

  async readAll<K extends Kind>(kind: K, signal: AbortSignal): Promise<readonly Objects[K][]> {
    const { group, versions, plural, schema } = KINDS[kind];
    for (const version of versions) {
      try {
        const objects: Objects[K][] = [];
        for await (const { items } of pagesOf(this.#api, pathOf({ group, version, plural }), signal)) {
          objects.push(...items.flatMap((item) => schema.safeParse(item).data ?? []));
        }
        return objects;
      } catch (error) {
        if (!hasStatus(error, 404)) throw error;
      }
    }
    return [];
  }
}

/** The objects of a built-in kind that can be read, a page at a time. */
export async function* objectsOf<K extends Kind>(
  api: Pick<Api, "bytes">,
  kind: K,
  namespace = "",
  labelSelector?: string,
): AsyncGenerator<Objects[K][]> {
  for await (const { items } of pagesOf(api, objectPath(kind, { namespace, name: "" }), undefined, { labelSelector })) {
    yield items.flatMap((item) => KINDS[kind].schema.safeParse(item).data ?? []);
  }
}
