import { NONE } from "../objects/fields.ts";
import { first } from "./derived.ts";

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
