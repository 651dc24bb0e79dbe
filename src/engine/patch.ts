import { childOf, type Path } from "../plumbing/values.ts";

export type PatchOperation =
  | { readonly op: "add"; readonly path: string; readonly value: unknown }
  | { readonly op: "remove"; readonly path: string };

function pointer(path: Path, depth = path.length): string {
  let text = "";
  for (let at = 0; at < depth; at++) {
    const step = String(path[at]);
    text += `/${/[~/]/.test(step) ? step.replaceAll("~", "~0").replaceAll("/", "~1") : step}`;
  }
  return text;
}

type Tree = Record<string | number, unknown>;

/**
 * Collects operations against the object as it was sent. A patch that fails to apply fails the pod whatever the
 * failure policy, so a missing or null parent is created, once, with all that belongs under it.
 */
export class Patch {
  readonly #removals: PatchOperation[] = [];
  readonly #additions: PatchOperation[] = [];
  readonly #created = new Map<string, Tree>();
  readonly #original: unknown;

  constructor(original: unknown) {
    this.#original = original;
  }

  get operations(): PatchOperation[] {
    return [...this.#removals, ...this.#additions];
  }

  remove(path: Path): void {
    this.#removals.push({ op: "remove", path: pointer(path) });
  }

  /** Sets a key, or with "-" as the last step appends to a list. */
  add(path: Path, value: unknown): void {
    let depth = 0;
    for (let node = this.#original; node !== undefined && depth < path.length; depth++)
      node = childOf(node, path[depth] as string);
    const root = pointer(path, depth);
    if (depth === path.length) {
      this.#additions.push({ op: "add", path: root, value });
      return;
    }
    const container = (step: string | number | undefined): Tree => (step === "-" ? [] : {}) as Tree;
    let parent = this.#created.get(root);
    if (!parent) {
      parent = container(path[depth]);
      this.#created.set(root, parent);
      this.#additions.push({ op: "add", path: root, value: parent });
    }
    for (; depth < path.length - 1; depth++) {
      const step = path[depth] as string;
      parent[step] ??= container(path[depth + 1]);
      parent = parent[step] as Tree;
    }
    if (Array.isArray(parent)) parent.push(value);
    else parent[path[depth] as string] = value;
  }
}
