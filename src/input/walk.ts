import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { FileError } from "./document.ts";
import { fileError } from "./document.ts";

export interface Walk {
  readonly files: string[];
  /** Folders of chart templates, which were not entered. */
  readonly charts: string[];
  /** Files from which other tools make manifests or node groups. */
  readonly sources: string[];
  readonly errors: FileError[];
}

const MANIFEST = /\.(ya?ml|json)$|(^|[/\\])Kustomization$/i;
const SOURCE = /\.(tf|tfvars|tftpl|tpl|tmpl|gotmpl|j2|jinja2?|jsonnet|libsonnet|cue)$/i;
/** macOS keeps a file's attributes under its name with `._` in front. */
const NEVER_MANIFESTS = /^(\.git|node_modules|\.terraform|\._.*)$/;

function holdsTemplates(folder: string): boolean {
  return basename(folder) === "templates" && existsSync(join(dirname(folder), "Chart.yaml"));
}

export function isInChartTemplates(path: string): boolean {
  for (let folder = resolve(path); folder !== dirname(folder); folder = dirname(folder)) {
    if (holdsTemplates(folder)) return true;
  }
  return false;
}

/** The manifests under a folder, by name. Links are followed, and a folder that is met again is not entered again. */
export function walk(root: string, excludes: (path: string) => boolean): Walk {
  const found: Walk = { files: [], charts: [], sources: [], errors: [] };
  const entered = new Set<string>();

  function enter(folder: string): void {
    const real = realpathSync(folder);
    if (entered.has(real)) return;
    entered.add(real);
    if (folder === root ? isInChartTemplates(folder) : holdsTemplates(folder)) found.charts.push(folder);
    else for (const name of readdirSync(folder).sort()) if (!NEVER_MANIFESTS.test(name)) visit(join(folder, name));
  }

  function visit(path: string): void {
    if (path !== root && excludes(path)) return;
    let isFolder = false;
    try {
      const stats = statSync(path);
      isFolder = stats.isDirectory();
      if (isFolder) enter(path);
      else if (stats.isFile() && MANIFEST.test(path)) found.files.push(path);
      else if (stats.isFile() && SOURCE.test(path)) found.sources.push(path);
    } catch (error) {
      if (isFolder || MANIFEST.test(path)) found.errors.push(fileError(path, error));
    }
  }

  visit(root);
  return found;
}
