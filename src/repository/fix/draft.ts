import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve, sep } from "node:path";
import { LRUCache } from "lru-cache";
import { Input, KUSTOMIZATION } from "../../input/input.ts";
import { identityOf, type Manifest } from "../../input/manifest.ts";
import { groupsBy } from "../../plumbing/groups.ts";
import { closureOf, kustomize } from "../kustomize.ts";
import { inodeOf } from "./files.ts";

/** Edited texts, by their files' inodes. */
type Texts = ReadonlyMap<string | undefined, string>;

/** A file, or the build of a Kustomization. */
interface Unit {
  readonly manifests: readonly Manifest[];
  /** What it is made from, with each file's inode. */
  readonly files: ReadonlyMap<string, string | undefined>;
  output(texts: Texts): Promise<string>;
}

/** kustomize reads only from the disk, so it gets a copy of all that it draws on. */
async function builtWith(recipe: string, files: Unit["files"], texts: Texts): Promise<string> {
  const root = mkdtempSync(join(tmpdir(), "slotkeeper-"));
  try {
    for (const [file, inode] of files) {
      mkdirSync(dirname(join(root, file)), { recursive: true });
      writeFileSync(join(root, file), texts.get(inode) ?? readFileSync(file));
    }
    const copy = join(root, resolve(recipe));
    return (await kustomize(copy, closureOf(copy))).text ?? "";
  } finally {
    rmSync(root, { recursive: true });
  }
}

function unitOf(file: string, manifests: readonly Manifest[]): Unit {
  const closure = KUSTOMIZATION.test(file) && closureOf(file);
  const paths = closure ? [...closure.recipes, ...closure.resources, ...closure.fragments] : [file];
  const files = new Map(paths.map((path) => [path, inodeOf(path)] as const).filter(([, inode]) => inode));
  return {
    manifests,
    files,
    output: async (texts) => (closure ? builtWith(file, files, texts) : (texts.get(files.get(file)) ?? "")),
  };
}

/** What the objects of the input would be if some files were edited. */
export class Drafts {
  readonly #units: ReadonlyMap<string, Unit>;
  readonly #read = new LRUCache<string, readonly Manifest[]>({ max: 256 });

  constructor(manifests: readonly Manifest[]) {
    const written = groupsBy(
      manifests.filter((each) => !each.isGenerated),
      ({ file, build }) => build?.file ?? file,
    );
    this.#units = new Map([...written].map(([file, members]) => [file, unitOf(file, members)]));
  }

  /** Where else its values may be written. A base is not edited for the sake of an overlay. */
  patchesOf({ build }: Manifest): string[] {
    const files = build ? [...(this.#units.get(build.file)?.files.keys() ?? [])] : [];
    return files.flatMap((file) => {
      const folder = dirname(build?.file ?? "");
      return file.startsWith(resolve(folder) + sep) ? join(folder, file.slice(resolve(folder).length)) : [];
    });
  }

  /** Each object of the edited files, with its new value and its old lines, or undefined if it would be lost. */
  async revised(texts: Texts): Promise<Map<Manifest, Manifest | undefined>> {
    const revised = new Map<Manifest, Manifest | undefined>();
    for (const [name, { manifests, files, output }] of this.#units) {
      const edited = [...files.values()].map((inode) => texts.get(inode));
      if (edited.every((text) => text === undefined)) continue;
      const key = createHash("sha256")
        .update(JSON.stringify([name, edited]))
        .digest("hex");
      if (!this.#read.has(key)) {
        const input = new Input();
        input.addOutput(name, await output(texts));
        this.#read.set(key, input.manifests);
      }
      const namesakes = groupsBy(this.#read.get(key) ?? [], identityOf);
      for (const manifest of manifests) {
        const value = namesakes.get(identityOf(manifest))?.shift()?.value;
        revised.set(manifest, value && { ...manifest, value });
      }
    }
    return revised;
  }
}
