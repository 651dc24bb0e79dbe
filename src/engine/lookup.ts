import { setMaxListeners } from "node:events";
import type { Kind, Objects } from "../objects/kinds.ts";
import type { Pod } from "../objects/pod.ts";
import { messageOf } from "../plumbing/errors.ts";
import { fewAtATime, ownTurn } from "../plumbing/turns.ts";
import { Overlay } from "../store/store.ts";
import type { Cluster, ClusterView } from "../store/view.ts";
import { LimitError } from "./bounds.ts";

const MOST_UNSEEN_CLAIMS = 64;

/** Each read takes a connection to the API server. */
const READS_AT_ONCE = 4;

/** Every read listens to it, and Node would print a warning into the log for a pod with more than five claims. */
function deadlineSignal(ms: number): AbortSignal {
  const signal = AbortSignal.timeout(Math.max(0, Math.floor(ms)));
  setMaxListeners(0, signal);
  return signal;
}

/** One review's view: the cache, and on top of it what had to be read live. All its reads share one deadline. */
export class Lookup {
  readonly #cluster: Cluster;
  readonly #deadlineMs: number;
  #overlay: Overlay | undefined;
  #signal: AbortSignal | undefined;

  constructor(cluster: Cluster, deadlineMs: number) {
    this.#cluster = cluster;
    this.#deadlineMs = deadlineMs;
  }

  get view(): ClusterView {
    return this.#overlay ?? this.#cluster.view;
  }

  /** Reads an object past the cache. */
  async refresh<K extends Kind>(kind: K, key: string): Promise<Objects[K] | undefined> {
    const object = await this.#inTime(`${kind} ${JSON.stringify(key)}`, (signal) =>
      this.#cluster.read(kind, key, signal),
    );
    this.#overlay ??= new Overlay(this.#cluster.view);
    this.#overlay.put(kind, key, object);
    return object;
  }

  async refreshAll(kind: Kind): Promise<void> {
    if (!this.#cluster.readAll) return;
    const readAll = this.#cluster.readAll.bind(this.#cluster);
    const objects = await this.#inTime(`${kind}s`, (signal) => readAll(kind, signal));
    this.#overlay ??= new Overlay(this.#cluster.view);
    this.#overlay.putAll(kind, objects);
  }

  /**
   * Reads what the cache lacks of a pod's storage; undefined if it lacks nothing. At binding time every claim is bound,
   * so one that the cache shows unbound is out of date.
   */
  storageOf(pod: Pod, moment: "creation" | "binding"): Promise<unknown> | undefined {
    const reads: (() => Promise<unknown>)[] = [];
    for (const { name, template } of pod.claims) {
      if (!name || (template && moment === "creation")) continue;
      const key = `${pod.namespace}/${name}`;
      const claim = this.view.get("PersistentVolumeClaim", key);
      if (!claim || claim.deleting || (moment === "binding" && !claim.volumeName))
        reads.push(async () => this.#volumeOf(await this.refresh("PersistentVolumeClaim", key)));
      else if (this.#lacksVolume(claim)) reads.push(() => this.#volumeOf(claim));
    }
    if (reads.length === 0) return undefined;
    // A pod that is being bound has all its claims, but anyone can name made-up ones in a new pod.
    if (moment === "creation" && reads.length > MOST_UNSEEN_CLAIMS)
      throw new LimitError(
        `the pod has ${reads.length} claims that are not known yet, and the limit is ${MOST_UNSEEN_CLAIMS}`,
      );
    return fewAtATime(READS_AT_ONCE, reads, async (read) => {
      // Or many such pods would open all their connections in one turn of the event loop.
      if (moment === "creation" && reads.length > READS_AT_ONCE) await ownTurn();
      await read();
    });
  }

  #lacksVolume({ volumeName }: Objects["PersistentVolumeClaim"]): boolean {
    return !!volumeName && !this.view.get("PersistentVolume", volumeName);
  }

  async #volumeOf(claim: Objects["PersistentVolumeClaim"] | undefined): Promise<void> {
    if (claim?.volumeName && this.#lacksVolume(claim)) await this.refresh("PersistentVolume", claim.volumeName);
  }

  /** Ends at the deadline even if the read ignores its signal. */
  #inTime<T>(what: string, read: (signal: AbortSignal) => Promise<T>): Promise<T> {
    this.#signal ??= deadlineSignal(this.#deadlineMs);
    const signal = this.#signal;
    return new Promise<T>((resolve, reject) => {
      const fail = (why: string): void => reject(new LookupError(`could not read ${what}: ${why}`));
      const late = (): void => fail(`no answer in ${Math.floor(this.#deadlineMs)} ms`);
      if (signal.aborted) return late();
      signal.addEventListener("abort", late, { once: true });
      read(signal)
        .then(resolve, (error: unknown) => fail(messageOf(error)))
        .finally(() => signal.removeEventListener("abort", late));
    });
  }
}

export class LookupError extends Error {}
