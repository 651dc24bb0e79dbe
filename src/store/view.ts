import { isDeepStrictEqual } from "node:util";
import type { Kind, Objects } from "../objects/kinds.ts";
import { INDEXES, type Index, type Indexed } from "./indexes.ts";

/** What rules know of a cluster. Reads are synchronous, and keys are `namespace/name` or `name`. */
export interface ClusterView {
  /** Files hold what someone chose to put in them, so absence says less there than in a live cluster. */
  readonly source: "live" | "files";
  get<K extends Kind>(kind: K, key: string): Objects[K] | undefined;
  list<K extends Kind>(kind: K): Iterable<Objects[K]>;
  find<I extends Index>(index: I, value: string): Iterable<Indexed<I>>;
  /** The values under which an index has anything. */
  values(index: Index): Iterable<string>;
  /** Changes whenever an object of the kind does, so that work derived from the kind can be kept until then. */
  revision(kind: Kind): number;
}

export type Change = { [K in Kind]: { kind: K; before: Objects[K] | undefined; after: Objects[K] | undefined } }[Kind];

/** A view, with the means to follow it and to read past it. */
export interface Cluster {
  readonly view: ClusterView;
  /** Why the view cannot be trusted at the moment, if it cannot. */
  staleness(): string | undefined;
  /** Returns the function that ends the subscription. */
  subscribe(listener: (change: Change) => void): () => void;
  /** Puts a pod that does not exist into the view, until the function that it returns is called. */
  suppose(pod: Objects["Pod"]): () => void;
  /** Reads past the cache. Resolves to undefined if the object does not exist, and rejects if that is unknown. */
  read<K extends Kind>(kind: K, key: string, signal: AbortSignal): Promise<Objects[K] | undefined>;
  /** Absent where the view is all that there is. */
  readAll?<K extends Kind>(kind: K, signal: AbortSignal): Promise<readonly Objects[K][]>;
}

/** The summaries that a computation read, each with the value that it had. */
type Summaries = Map<(view: ClusterView) => unknown, unknown>;

const tracked = new WeakMap<ClusterView, { readonly view: ClusterView; readonly summaries: Summaries }>();

function tracking(view: ClusterView, revisions: Map<Kind, number>): ClusterView {
  const reading = (kind: Kind): ClusterView => {
    if (!revisions.has(kind)) revisions.set(kind, view.revision(kind));
    return view;
  };
  return {
    source: view.source,
    get: (kind, key) => reading(kind).get(kind, key),
    list: (kind) => reading(kind).list(kind),
    find: (index, value) => reading(INDEXES[index].kind).find(index, value),
    values: (index) => reading(INDEXES[index].kind).values(index),
    revision: (kind) => reading(kind).revision(kind),
  };
}

/** Runs a computation again only after a kind that it read has changed. It notes those itself, so none is forgotten. */
export function derived<T>(compute: (view: ClusterView) => T): (view: ClusterView) => T {
  let last: { readonly revisions: Map<Kind, number>; readonly summaries: Summaries; readonly value: T } | undefined;
  const isCurrent = (view: ClusterView): boolean => {
    for (const [kind, revision] of last?.revisions ?? []) if (view.revision(kind) !== revision) return false;
    for (const [read, value] of last?.summaries ?? []) if (read(view) !== value) return false;
    return true;
  };
  return (view) => {
    if (!last || !isCurrent(view)) {
      const revisions = new Map<Kind, number>();
      const summaries: Summaries = new Map();
      const noting = tracking(view, revisions);
      tracked.set(noting, { view, summaries });
      last = { value: compute(noting), revisions, summaries };
    }
    return last.value;
  };
}

/** Like `derived`, for a small value from a kind that changes often. Work that reads it is kept until the value changes. */
export function summary<T>(compute: (view: ClusterView) => T): (view: ClusterView) => T {
  let last: T;
  const current = derived((view) => {
    const value = compute(view);
    if (!isDeepStrictEqual(value, last)) last = value;
    return last;
  });
  const read = (view: ClusterView): T => {
    const reader = tracked.get(view);
    const value = reader ? read(reader.view) : current(view);
    reader?.summaries.set(read, value);
    return value;
  };
  return read;
}

export function first<T>(items: Iterable<T>): T | undefined {
  for (const item of items) return item;
  return undefined;
}
