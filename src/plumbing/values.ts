/** Reads parsed JSON or YAML that nothing has validated yet. Whatever has the wrong type counts as empty. */

export type Fields = Readonly<Record<string, unknown>>;

export type Path = readonly (string | number)[];

const NO_FIELDS: Fields = {};
const NO_ITEMS: readonly unknown[] = [];

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function fieldsOf(value: unknown): Fields {
  return isFields(value) ? value : NO_FIELDS;
}

export function itemsOf(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : NO_ITEMS;
}

/** Null reads as absent. */
export function childOf(node: unknown, step: string | number): unknown {
  const isOwn = typeof node === "object" && node !== null && Object.hasOwn(node, step);
  return isOwn ? ((node as Fields)[step] ?? undefined) : undefined;
}

export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce(childOf, root);
}
