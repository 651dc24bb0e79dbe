import { isDeepStrictEqual } from "node:util";
import { keyOf } from "../objects/fields.ts";
import { ALL_KINDS, KINDS, type Kind, type Objects } from "../objects/kinds.ts";
import { INDEXES, type Index, type Indexed, type IndexSpec } from "./indexes.ts";
import { Postings } from "./postings.ts";
import type { Change, ClusterView } from "./view.ts";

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
