/** Of all the keys together. Users choose their length too, and a value is often as large as its key. */
const MOST_CHARACTERS = 2 ** 21;

/** Remembers results by a key that users control, so it starts afresh past `capacity`. */
export class BoundedCache<V> {
  readonly #entries = new Map<string, V>();
  readonly #capacity: number;
  #characters = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  peek(key: string): V | undefined {
    return this.#entries.get(key);
  }

  get(key: string, compute: () => V): V {
    const known = this.#entries.get(key);
    if (known !== undefined || this.#entries.has(key)) return known as V;
    const value = compute();
    // All at once: finding a Map's oldest key walks over every entry that was deleted before it.
    if (this.#entries.size >= this.#capacity || this.#characters > MOST_CHARACTERS) {
      this.#entries.clear();
      this.#characters = 0;
    }
    this.#characters += key.length;
    this.#entries.set(key, value);
    return value;
  }
}
