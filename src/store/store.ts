import { isDeepStrictEqual } from "node:util";
import { keyOf, NONE } from "../objects/fields.ts";
import { ALL_KINDS, KINDS, type Kind, type Objects } from "../objects/kinds.ts";
import { INDEXES, type Index, type Indexed, type IndexSpec } from "./indexes.ts";
import { type Change, type Cluster, type ClusterView, first } from "./view.ts";

/** The objects under each value of an index, oldest first. Many values have just one, and a Set would take 200 bytes. */
export class Postings<T extends object> {
  readonly #byValue = new Map<string, T | Set<T>>();

  find(value: string): Iterable<T> {
    const found = this.#byValue.get(value);
    if (found === undefined) return NONE;
    return found instanceof Set ? found : [found];
  }

  values(): Iterable<string> {
    return this.#byValue.keys();
  }

  add(value: string, object: T): void {
    const found = this.#byValue.get(value);
    if (found instanceof Set) found.add(object);
    else this.#byValue.set(value, found && found !== object ? new Set([found, object]) : object);
  }

  delete(value: string, object: T): void {
    const found = this.#byValue.get(value);
    if (found === object) this.#byValue.delete(value);
    if (found instanceof Set && found.delete(object) && found.size === 1) this.#byValue.set(value, first(found) as T);
  }
}

type Stored = Objects[Kind];

interface Filled {
  readonly spec: IndexSpec<Kind>;
  readonly postings: Postings<Stored>;
}

interface Table {
  readonly objects: Map<string, Stored>;
  readonly indexes: readonly Filled[];
  revision: number;
}

let revisions = 0;

/** Unique across all views, so that what was derived from one view is never mistaken for another's. */
function nextRevision(): number {
  return ++revisions;
}

function mapKeys<K extends string, V>(keys: readonly K[], value: (key: K) => V): Record<K, V> {
  return Object.fromEntries(keys.map((key) => [key, value(key)])) as Record<K, V>;
}

/** The indexed objects behind a view, whether watches or files fill it. */
export class Store implements ClusterView {
  readonly source: ClusterView["source"];
  readonly #listeners = new Set<(change: Change) => void>();
  readonly #indexes = mapKeys(
    Object.keys(INDEXES) as Index[],
    (name): Filled => ({ spec: INDEXES[name], postings: new Postings() }),
  );
  readonly #tables = mapKeys(
    ALL_KINDS,
    (kind): Table => ({
      objects: new Map(),
      indexes: Object.values(this.#indexes).filter(({ spec }) => spec.kind === kind),
      revision: nextRevision(),
    }),
  );

  constructor(source: ClusterView["source"]) {
    this.source = source;
  }

  get<K extends Kind>(kind: K, key: string): Objects[K] | undefined {
    return this.#tables[kind].objects.get(key) as Objects[K] | undefined;
  }

  list<K extends Kind>(kind: K): Iterable<Objects[K]> {
    return this.#tables[kind].objects.values() as Iterable<Objects[K]>;
  }

  find<I extends Index>(index: I, value: string): Iterable<Indexed<I>> {
    return this.#indexes[index].postings.find(value) as Iterable<Indexed<I>>;
  }

  values(index: Index): Iterable<string> {
    return this.#indexes[index].postings.values();
  }

  revision(kind: Kind): number {
    return this.#tables[kind].revision;
  }

  subscribe(listener: (change: Change) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  keys(kind: Kind): Iterable<string> {
    return this.#tables[kind].objects.keys();
  }

  set<K extends Kind>(kind: K, object: Objects[K]): void {
    this.#replace(kind, keyOf(object), object);
  }

  suppose(pod: Objects["Pod"]): () => void {
    this.set("Pod", pod);
    return () => this.delete("Pod", keyOf(pod));
  }

  delete(kind: Kind, key: string): void {
    this.#replace(kind, key, undefined);
  }

  #replace(kind: Kind, key: string, after: Stored | undefined): void {
    const table = this.#tables[kind];
    const before = table.objects.get(key);
    if (before === after) return;
    if (after) table.objects.set(key, after);
    else table.objects.delete(key);
    for (const { spec, postings } of table.indexes) {
      if (after) for (const value of spec.values(after)) postings.add(value, after);
      if (before) for (const value of spec.values(before)) postings.delete(value, before);
    }
    // The status of a DaemonSet or a pool changes with every node, and nothing is derived from it.
    const read = (object: Stored | undefined): object => ({ ...object, resourceVersion: "", usage: undefined });
    if (KINDS[kind].setup && isDeepStrictEqual(read(before), read(after))) return;
    table.revision = nextRevision();
    for (const listener of this.#listeners) listener({ kind, before, after } as Change);
  }
}

export function copyOf(view: ClusterView | undefined, source = view?.source ?? "files"): Store {
  const store = new Store(source);
  for (const kind of ALL_KINDS) for (const object of view?.list(kind) ?? []) store.set(kind, object);
  return store;
}

/** A cluster that is all there is to it: nothing to follow, and nothing to read past. */
export class Snapshot implements Cluster {
  readonly view: Store;

  constructor(view = new Store("files")) {
    this.view = view;
  }

  staleness(): undefined {
    return undefined;
  }

  subscribe(listener: (change: Change) => void): () => void {
    return this.view.subscribe(listener);
  }

  suppose(pod: Objects["Pod"]): () => void {
    return this.view.suppose(pod);
  }

  async read<K extends Kind>(kind: K, key: string): Promise<Objects[K] | undefined> {
    return this.view.get(kind, key);
  }
}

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
