import type { Kind, Objects } from "../objects/kinds.ts";
import type { Index, Indexed } from "./indexes.ts";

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
