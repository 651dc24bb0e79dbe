import { LONGEST_TEXT } from "../objects/bounds.ts";
import { NO_LABELS, NONE } from "../objects/fields.ts";
import type { Kind, Objects } from "../objects/kinds.ts";
import type { Labels } from "../objects/labels.ts";
import { BoundedCache } from "../plumbing/cache.ts";

/** Whether anything reads a label or an annotation like this one, on a pod, a claim or a volume. */
export type KeyFilter = (key: string, value: string) => boolean;

/** Above the names that 5,000 nodes and their workloads have in common, and a bound on those that churn leaves. */
const MOST_SHARED = 50_000;

/** Shrinks objects for a cache that holds hundreds of thousands: drops unread keys, and keeps equal values once. */
export class Compactor {
  readonly #isRead: KeyFilter;
  readonly #texts = new BoundedCache<string>(MOST_SHARED);
  readonly #values = new BoundedCache<unknown>(MOST_SHARED);

  constructor(isRead: KeyFilter) {
    this.#isRead = isRead;
  }

  compact<K extends Kind>(kind: K, object: Objects[K]): Objects[K] {
    // It has just been parsed, and nobody else has it yet.
    return Object.assign(object, this.#smaller(kind, object));
  }

  #smaller(kind: Kind, object: Objects[Kind]): Partial<Objects[Kind]> {
    if (kind === "Node") return { labels: this.#labels(object.labels, () => true) };
    if (kind === "CSINode") {
      const { drivers, counts, limited } = object as Objects["CSINode"];
      const shared = { drivers: this.#value(drivers), counts: this.#value(counts), limited: this.#value(limited) };
      return { annotations: NO_LABELS, ...shared };
    }
    if (kind !== "Pod" && kind !== "PersistentVolumeClaim" && kind !== "PersistentVolume") return {};
    const meta = {
      namespace: this.#text(object.namespace),
      labels: this.#labels(object.labels, this.#isRead),
      annotations: this.#labels(object.annotations, this.#isRead),
    };
    if (kind === "PersistentVolume") {
      const { offer } = object as Objects["PersistentVolume"];
      const accessModes = offer ? this.#value(offer.accessModes) : NONE;
      return { ...meta, offer: offer && { ...offer, accessModes, labels: this.#labels(offer.labels, () => true) } };
    }
    // JuiceFS's ConfigMap may select claims by any label.
    if (kind === "PersistentVolumeClaim") return { ...meta, labels: this.#value(object.labels) };
    if (kind !== "Pod") return meta;
    const { nodeName, generateName, serviceAccount, owner, requests, placement, scheduler, claims } =
      object as Objects["Pod"];
    return Object.assign(meta, {
      nodeName: nodeName && this.#text(nodeName),
      generateName: this.#text(generateName),
      serviceAccount: this.#text(serviceAccount),
      owner: owner && this.#value(owner),
      requests: this.#value(requests),
      placement: nodeName ? this.#value(placement) : placement,
      scheduler: this.#text(scheduler),
      // An array that grew by pushing has room for 16 more.
      claims: claims.length > 0 ? claims.slice() : NONE,
    });
  }

  #text(text: string): string {
    return this.#texts.get(text, () => text);
  }

  #value<T>(value: T): T {
    return this.#values.get(JSON.stringify(value), () => value) as T;
  }

  #labels(labels: Labels, isRead: KeyFilter): Labels {
    let kept: Record<string, string> | undefined;
    for (const key in labels) {
      const value = labels[key] ?? "";
      if (value.length > LONGEST_TEXT || !isRead(key, value)) continue;
      kept ??= {};
      kept[key] = this.#text(value);
    }
    return kept ?? NO_LABELS;
  }
}
