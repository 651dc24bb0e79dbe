import { statSync } from "node:fs";
import { FileError, type Place, readText, TEMPLATE, withFile } from "./document.ts";
import { attempt, declaresType, type Manifest, manifestsIn } from "./manifest.ts";
import { parseDocuments } from "./parse.ts";
import { isReadKind, mentionOfMaxPods, type Sign, signInText } from "./relevance.ts";
import { isTerraform, terraformManifests } from "./terraform.ts";
import { isInChartTemplates, walk } from "./walk.ts";

export interface Skip {
  readonly file: string;
  readonly reason: string;
}

/** Something in a repository that was not judged, or not as it is written. */
export interface Doubt extends Place {
  readonly code: string;
  readonly message: string;
  readonly facts?: Readonly<Record<string, string | undefined>>;
}

export const KUSTOMIZATION = /(^|[/\\])(kustomization\.ya?ml|Kustomization)$/;
export const CHART = /(^|[/\\])Chart\.yaml$/;

const PLACEHOLDER = /\{\{|[$%]\{|\{%|<%|\$[A-Z_]{2}/;

/** A fault that is a template's, as a doubt. `text` is what stands at the fault. */
export function asTemplate({ place, reason }: FileError, text: string): Doubt | undefined {
  if (reason !== TEMPLATE && !PLACEHOLDER.test(text)) return undefined;
  const why = reason === TEMPLATE ? "" : ` (${reason})`;
  return {
    ...place,
    code: "template",
    message: `This is a template, so it was not judged${why}. Check what it renders to.`,
  };
}

export function mayHoldObjects(text: string): boolean {
  return (/\bapiVersion["']?[ \t]*:/.test(text) && /\bkind["']?[ \t]*:/.test(text)) || text.includes('"root_module"');
}

export const CHART_TEMPLATES = "chart templates; pipe `helm template` in instead";

export const NO_OBJECT = "no Kubernetes object found (one has an apiVersion and a kind)";

/** The objects in files, folders and streams, with all that could not be read. Bad input never throws. */
export class Input {
  readonly manifests: Manifest[] = [];
  readonly errors: FileError[] = [];
  readonly skipped: Skip[] = [];
  /** These four are filled only for a repository. */
  readonly doubts: Doubt[] = [];
  /** Kustomizations and Chart.yaml files. */
  readonly recipes: string[] = [];
  /** The files that were found in a folder, and not named. */
  readonly searched = new Set<string>();
  readonly signs: Sign[] = [];
  readonly #excludes: (path: string) => boolean;
  readonly #isRepository: boolean;

  /** A snapshot has to be whole. A repository also holds templates, examples and other tools' files. */
  constructor(excludes: (path: string) => boolean = () => false, isRepository = false) {
    this.#excludes = excludes;
    this.#isRepository = isRepository;
  }

  addPath(path: string): void {
    if (this.#excludes(path)) {
      this.skipped.push({ file: path, reason: "excluded" });
      return;
    }
    attempt(this.errors, () => {
      if (withFile(path, () => statSync(path)).isDirectory()) return this.#addFolder(path);
      const text = readText(path);
      if (this.#isRecipe(path)) return;
      const action = text.indexOf("{{");
      if (action < 0 || !isInChartTemplates(path)) return this.addText(path, text);
      throw new FileError({ file: path, line: text.slice(0, action).split("\n").length }, TEMPLATE);
    });
  }

  addText(file: string, text: string): void {
    if (attempt(this.errors, () => this.#add(file, text)) === false) {
      this.errors.push(new FileError({ file, line: 1 }, NO_OBJECT));
    }
  }

  /** A program's output, which may well be empty. */
  addOutput(name: string, text: string): void {
    this.searched.add(name);
    attempt(this.errors, () => this.#add(name, text));
  }

  #isRecipe(file: string): boolean {
    return this.#isRepository && (KUSTOMIZATION.test(file) || CHART.test(file)) && this.recipes.push(file) > 0;
  }

  #addFolder(folder: string): void {
    const { files, charts, sources, unrelated, errors } = walk(folder, this.#excludes);
    const remarks = (): number => this.errors.length + this.doubts.length;
    const before = remarks();
    for (const error of errors) this.errors.push(error);
    for (const file of unrelated) this.skipped.push({ file, reason: "its first MiB holds no Kubernetes object" });
    for (const file of charts) this.skipped.push({ file, reason: CHART_TEMPLATES });
    const found = files.map((file) =>
      attempt(this.errors, () => {
        if (this.#isRecipe(file)) return true;
        if (this.#isRepository) this.searched.add(file);
        const text = readText(file);
        // Other tools' files need not even be YAML that we can read.
        return mayHoldObjects(text) ? this.#add(file, text) : this.#doubtSource(file, text);
      }),
    );
    for (const file of this.#isRepository ? sources : []) attempt([], () => this.#doubtSource(file, readText(file)));
    if (!found.includes(true) && remarks() === before) throw new FileError({ file: folder }, NO_OBJECT);
  }

  #doubtSource(file: string, text: string): false {
    const code = text.replace(/^[ \t]*(#|\/\/).*/gm, "");
    const sign = this.#isRepository && signInText(file, code);
    if (sign) this.signs.push(sign);
    const mention = this.#isRepository ? mentionOfMaxPods(code) : -1;
    if (mention < 0) return false;
    const remedy = /\.tf\w*$/.test(file) ? "the output of `terraform show -json`" : "what is made from it";
    const message = `This sets maxPods, or holds a class or a pool, in a form that is not judged. Check ${remedy}.`;
    this.doubts.push({ file, line: code.slice(0, mention).split("\n").length, code: "other-format", message });
    return false;
  }

  #onBroken(fault: FileError, document: string, kind: string | undefined, near: string): void {
    const { file } = fault.place;
    const isSearched = this.searched.has(file);
    const isIgnored = kind ? !isReadKind(kind, document) : isSearched && !mayHoldObjects(document);
    const template = isSearched && asTemplate(fault, near);
    if (isIgnored && mentionOfMaxPods(document) < 0) {
      const reason = `no rule reads the ${kind ?? "document"} with a fault on line ${fault.place.line} (${fault.reason})`;
      this.skipped.push({ file, reason });
    } else if (template) this.doubts.push(template);
    else if (isIgnored && this.#isRepository) {
      const message = `This bears on maxPods, and could not be read: ${fault.reason}.`;
      this.doubts.push({ ...fault.place, code: "other-format", message });
    } else this.errors.push(fault);
  }

  /** kubectl lets the later value stand. That is most likely a mistake, and in a class or a pool a costly one. */
  #onDuplicate(fault: FileError, inFile: readonly Manifest[]): void {
    const { file, line = 1 } = fault.place;
    const owner = inFile.findLast(({ outline }) => outline.line <= line);
    const isRead = !owner || isReadKind(owner.kind, `${owner.name} apiVersion: ${owner.value.apiVersion}`);
    // A missing `---` hides a whole object behind the next.
    const isJoined = /^duplicate key "(apiVersion|kind)"/.test(fault.reason);
    if (!isRead && !isJoined) return;
    if (!this.searched.has(file) || owner?.group.startsWith("karpenter.")) this.errors.push(fault);
    else
      this.doubts.push({
        file,
        line,
        code: "duplicate-key",
        message: `A ${fault.reason}. The later one was read, as kubectl reads it.${isJoined ? " Is a `---` missing?" : ""}`,
      });
  }

  /** Whether the text holds anything of Kubernetes, be it an empty List. */
  #add(file: string, text: string): boolean {
    const remarks = (): number => this.errors.length + this.doubts.length + this.skipped.length;
    const [before, start] = [remarks(), this.manifests.length];
    const duplicates: FileError[] = [];
    const broken = new Set<string>();
    const documents = parseDocuments(text, file, "kubectl", {
      duplicate: (fault) => duplicates.push(fault),
      broken: (fault, document, kind) => {
        const { line = 1 } = fault.place;
        const near = text.split("\n", line + 1).slice(Math.max(0, line - 2));
        if (!broken.has(document)) this.#onBroken(fault, document, kind, near.join("\n"));
        broken.add(document);
      },
    });
    let found = false;
    for (const document of documents) {
      const isPlan = isTerraform(document.value);
      const manifests = attempt(this.errors, () => (isPlan ? terraformManifests : manifestsIn)(document, file)) ?? [];
      for (const manifest of manifests) this.manifests.push(manifest);
      found ||= isPlan || manifests.length > 0 || declaresType(document.value);
    }
    const inFile = this.manifests.slice(start);
    for (const fault of duplicates) this.#onDuplicate(fault, inFile);
    if (!found && remarks() === before && this.searched.has(file)) this.#doubtSource(file, text);
    return found || remarks() > before;
  }
}
