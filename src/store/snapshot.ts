import type { Kind, Objects } from "../objects/kinds.ts";
import { Store } from "./store.ts";
import type { Change, Cluster } from "./view.ts";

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
