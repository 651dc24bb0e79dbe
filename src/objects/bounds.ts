/** A bound on some part of an object as it was sent, so that it can be checked before any work is done on it. */
export interface Limit {
  /** A plural, as in "300 tolerations". */
  readonly what: string;
  readonly most: number;
  count(raw: unknown): number;
}

/** Names the first limit that the object passes. */
export function excessOf(noun: string, raw: unknown, limits: readonly Limit[]): string | undefined {
  for (const { what, most, count } of limits) {
    const found = count(raw);
    if (found > most) return `the ${noun} has ${found} ${what}, and the limit is ${most}`;
  }
  return undefined;
}

export type Fields = Readonly<Record<string, unknown>>;

const NO_FIELDS: Fields = {};
const NO_ITEMS: readonly unknown[] = [];

/** Nothing has been validated yet, so whatever has the wrong type counts as empty. */
export function fieldsOf(value: unknown): Fields {
  return typeof value === "object" && value !== null ? (value as Fields) : NO_FIELDS;
}

export function itemsOf(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : NO_ITEMS;
}

export function keyCount(value: unknown): number {
  return Object.keys(fieldsOf(value)).length;
}

export function sumOver(items: readonly unknown[], count: (item: Fields) => number): number {
  return items.reduce((total: number, item) => total + count(fieldsOf(item)), 0);
}

export function valueCount(expressions: readonly unknown[]): number {
  return sumOver(expressions, ({ values }) => itemsOf(values).length);
}

/** About what a string, a list or a map takes in memory, beside its characters. */
const BYTES_PER_VALUE = 32;

/** Roughly the memory that these values take. */
export function weightOf(values: readonly unknown[]): number {
  const pending = [...values];
  let weight = 0;
  while (pending.length > 0) {
    const value = pending.pop();
    if (value !== undefined) weight += BYTES_PER_VALUE;
    if (typeof value === "string") weight += value.length;
    else if (Array.isArray(value)) for (const item of value) pending.push(item);
    else if (typeof value === "object") {
      for (const key in value) {
        weight += key.length;
        pending.push((value as Fields)[key]);
      }
    }
  }
  return weight;
}
