import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { MIB } from "../objects/quantity.ts";
import { bytesOf, type FileError, fileError, readText } from "./document.ts";
import { poolsAndClassesIn } from "./relevance.ts";

export interface Walk {
  readonly files: string[];
  /** Folders of chart templates, which were not entered. */
  readonly charts: string[];
  /** Files from which other tools make manifests or node groups. */
  readonly sources: string[];
  /** Large files that start with no object, which were not read. */
  readonly unrelated: string[];
  readonly errors: FileError[];
}

const MANIFEST = /\.(ya?ml|json)$|(^|[/\\])Kustomization$/i;
const SOURCE = /\.(tf|tfvars|tftpl|tpl|tmpl|gotmpl|j2|jinja2?|jsonnet|libsonnet|cue)$/i;
/** A program counts as a source only if it spells out a pool or a class. */
const PROGRAM = /\.(py|[cm]?[jt]s|go|rb|sh|bash)$/i;
/** macOS keeps a file's attributes under its name with `._` in front, and editors their locks with `.#` or `~$`. */
const NEVER_MANIFESTS = /^(\.git|node_modules|\.terraform|\.venv|(\.[_#]|~\$).*)$/;

/** A larger file is read only if this much at its start shows an object, a List or Terraform's output. */
const LARGE = MIB;
const START = /\bapiVersion["']?[ \t]*:\s*["']?([\w.-]+\/)?v\d|"terraform_version"|"root_module"/;

function startsWithObject(path: string): boolean {
  const [start = Buffer.alloc(0)] = bytesOf(path, LARGE);
  // Without its zero bytes, UTF-16 reads the same.
  return START.test(start.toString("latin1").replaceAll("\0", ""));
}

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
  const found: Walk = { files: [], charts: [], sources: [], unrelated: [], errors: [] };
  const entered = new Set<string>();

  function enter(folder: string): void {
    const real = realpathSync(folder);
    if (entered.has(real)) return;
    entered.add(real);
    if (folder === root ? isInChartTemplates(folder) : holdsTemplates(folder)) found.charts.push(folder);
    else for (const name of readdirSync(folder).sort()) if (!NEVER_MANIFESTS.test(name)) visit(join(folder, name));
  }

  function listFor(file: string, size: number): string[] | undefined {
    if (MANIFEST.test(file)) return size <= LARGE || startsWithObject(file) ? found.files : found.unrelated;
    const isSource =
      SOURCE.test(file) || (PROGRAM.test(file) && size <= LARGE && poolsAndClassesIn(readText(file)) > 0);
    return isSource ? found.sources : undefined;
  }

  function visit(path: string): void {
    if (path !== root && excludes(path)) return;
    let isFolder = false;
    try {
      const stats = statSync(path);
      isFolder = stats.isDirectory();
      if (isFolder) enter(path);
      else if (stats.isFile()) listFor(path, stats.size)?.push(path);
    } catch (error) {
      if (isFolder || MANIFEST.test(path)) found.errors.push(fileError(path, error));
    }
  }

  visit(root);
  return found;
}
