import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { FileError, readText } from "../input/document.ts";
import { parseDocuments } from "../input/parse.ts";
import { quote } from "../plumbing/text.ts";
import { type Fields, fieldsOf, isFields } from "../plumbing/values.ts";
import { type Rendering, renderWith } from "./programs.ts";

const NAMES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/** What kustomize would clone or download, even where a folder has that name. */
const REMOTE = /^([\w+]+:(\/\/|:)|[\w.-]+@[\w.-]+[:/]|github\.com[:/])/i;

/** What a Kustomization draws on, with all that its bases do. Paths are absolute. */
export interface Closure {
  readonly folders: Set<string>;
  readonly recipes: Set<string>;
  readonly resources: Set<string>;
  /** Patches and the like, which are no objects by themselves. */
  readonly fragments: Set<string>;
  /** Why it must not be built. */
  problem?: string;
}

function documentsIn(text: string, file: string): Fields[] {
  return parseDocuments(text, file, "kubectl").map(({ value }) => fieldsOf(value));
}

/** The strings that stand under one of these keys, at any depth. kustomize reads keys in any case. */
function under(keys: RegExp, value: unknown, isInside = false): string[] {
  if (typeof value === "string") return isInside ? [value] : [];
  if (Array.isArray(value)) return value.flatMap((item) => under(keys, item, isInside));
  return isFields(value) ? Object.entries(value).flatMap(([key, inner]) => under(keys, inner, keys.test(key))) : [];
}

const OF_RESOURCES = /^(resources|bases|components)$/i;
const OF_PLUGINS = /^(generators|transformers|validators)$/i;
const OF_FRAGMENTS = /^(paths?|\w+FilePath|files|envs?|crds|configurations|patchesStrategicMerge)$/i;

export function recipesIn(folders: Iterable<string>): string[] {
  return [...folders].flatMap((folder) => NAMES.map((name) => join(folder, name))).filter(existsSync);
}

export function isComponent(file: string): boolean {
  return /^kind: *["']?Component\b/m.test(readText(file));
}

export function closureOf(file: string): Closure {
  const found: Closure = { folders: new Set(), recipes: new Set(), resources: new Set(), fragments: new Set() };
  const refuse = (problem: string): void => {
    found.problem ??= problem;
  };

  function local(written: string, folder: string): string | undefined {
    const path = resolve(folder, written);
    if (REMOTE.test(written)) refuse(`it needs ${quote(written)}, and nothing remote is fetched`);
    return !REMOTE.test(written) && !written.includes("\n") && existsSync(path) ? path : undefined;
  }

  function addFragments(settings: unknown, folder: string): void {
    // A generator's file may be given as KEY=PATH.
    const paths = under(OF_FRAGMENTS, settings).flatMap((written) => [written, written.replace(/^[^=]*=/, "")]);
    for (const path of paths.flatMap((written) => local(written, folder) ?? [])) found.fragments.add(path);
  }

  function addPlugin(written: string, folder: string): void {
    const path = local(written, folder);
    if (path && statSync(path).isDirectory()) refuse(`its plugins are set up by the folder ${quote(written)}`);
    else if (path) found.fragments.add(path);
    for (const settings of found.problem ? [] : documentsIn(path ? readText(path) : written, path ?? file)) {
      if (settings.apiVersion !== "builtin")
        refuse(`it needs the plugin ${quote(String(settings.kind ?? written))}, and none is run`);
      addFragments(settings, folder);
    }
  }

  function visit(recipe: string): void {
    const folder = dirname(recipe);
    if (found.folders.has(realpathSync(folder))) return;
    found.folders.add(realpathSync(folder));
    found.recipes.add(recipe);
    for (const settings of documentsIn(readText(recipe), recipe)) {
      const own = (keys: RegExp): string[] =>
        Object.entries(settings).flatMap(([key, value]) => (keys.test(key) ? under(keys, value, true) : []));
      if (Object.keys(settings).some((key) => /^helmChart/i.test(key)))
        refuse("it inflates a Helm chart, which takes a plugin");
      addFragments(settings, folder);
      for (const written of own(OF_PLUGINS)) addPlugin(written, folder);
      for (const written of own(OF_RESOURCES)) {
        const path = local(written, folder);
        const inner = path && NAMES.map((name) => join(path, name)).find(existsSync);
        if (inner) visit(inner);
        else if (path) found.resources.add(path);
        else refuse(`${quote(written)} is no local file or folder, and nothing remote is fetched`);
      }
    }
  }

  try {
    visit(resolve(file));
  } catch (error) {
    if (!(error instanceof FileError)) throw error;
    refuse(error.message);
  }
  return found;
}

export async function kustomize(file: string, { problem }: Closure): Promise<Rendering> {
  const folder = resolve(dirname(file));
  return problem ? { problem } : renderWith(["kustomize", "build", folder], ["kubectl", "kustomize", folder]);
}
