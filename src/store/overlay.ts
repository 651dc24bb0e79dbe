import { keyOf } from "../objects/fields.ts";
import type { Kind, Objects } from "../objects/kinds.ts";
import type { Index, Indexed } from "./indexes.ts";
import { INDEXES } from "./indexes.ts";
import { Store } from "./store.ts";
import type { ClusterView } from "./view.ts";

/**
 * A view with some objects replaced. Live reads go here and never into the cache, where one could land after the
 * watch has delivered the object's deletion and then stay for good.
 */
export class Overlay implements ClusterView {
  readonly source: ClusterView["source"];
  readonly #base: ClusterView;
  readonly #own = new Store("files");
  readonly #hidden = new Map<Kind, Set<string>>();

  constructor(base: ClusterView) {
    this.source = base.source;
    this.#base = base;
  }

  /** Replaces the object under `key`. Undefined hides it. */
  put<K extends Kind>(kind: K, key: string, object: Objects[K] | undefined): this {
    this.#hidden.set(kind, (this.#hidden.get(kind) ?? new Set<string>()).add(key));
    if (object) this.#own.set(kind, object);
    else this.#own.delete(kind, key);
    return this;
  }

  /** Replaces every object of the kind. */
  putAll<K extends Kind>(kind: K, objects: readonly Objects[K][]): this {
    for (const object of [...this.list(kind)]) this.put(kind, keyOf(object), undefined);
    for (const object of objects) this.put(kind, keyOf(object), object);
    return this;
  }

  get<K extends Kind>(kind: K, key: string): Objects[K] | undefined {
    return (this.#hidden.get(kind)?.has(key) ? this.#own : this.#base).get(kind, key);
  }

  list<K extends Kind>(kind: K): Iterable<Objects[K]> {
    return this.#merge(kind, this.#base.list(kind), this.#own.list(kind));
  }

  find<I extends Index>(index: I, value: string): Iterable<Indexed<I>> {
    return this.#merge(INDEXES[index].kind, this.#base.find(index, value), this.#own.find(index, value));
  }

  values(index: Index): Iterable<string> {
    return new Set([...this.#base.values(index), ...this.#own.values(index)]);
  }

  revision(kind: Kind): number {
    const base = this.#base.revision(kind);
    // Negative, so that a replaced kind never passes for the base's.
    return this.#hidden.has(kind) ? -Math.max(base, this.#own.revision(kind)) : base;
  }

  #merge<T extends Objects[Kind]>(kind: Kind, base: Iterable<T>, own: Iterable<T>): Iterable<T> {
    const hidden = this.#hidden.get(kind);
    return hidden ? [...[...base].filter((object) => !hidden.has(keyOf(object))), ...own] : base;
  }
}
