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

/** Remembers the result for each object, for as long as the object lives. */
export function oncePer<K extends object, V>(compute: (key: K) => V): (key: K) => V {
  const known = new WeakMap<K, V>();
  return (key) => {
    let value = known.get(key);
    if (value === undefined) {
      value = compute(key);
      known.set(key, value);
    }
    return value;
  };
}
