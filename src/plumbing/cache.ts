import { LRUCache } from "lru-cache";

/** Of all the keys together. Users choose their length too, and a value is often as large as its key. */
const MOST_CHARACTERS = 2 ** 21;

/** Remembers results by a key that users control. */
export class BoundedCache<V> {
  readonly #entries: LRUCache<string, { readonly value: V }>;

  constructor(capacity: number) {
    const least = Math.ceil(MOST_CHARACTERS / capacity);
    this.#entries = new LRUCache({
      maxSize: MOST_CHARACTERS,
      sizeCalculation: (_, key) => Math.max(key.length, least),
    });
  }

  get(key: string, compute: () => V): V {
    const known = this.#entries.get(key);
    if (known) return known.value;
    const value = compute();
    this.#entries.set(key, { value });
    return value;
  }
}
