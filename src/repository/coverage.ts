import { statSync } from "node:fs";
import { resolve } from "node:path";
import { readText, withFile } from "../input/document.ts";
import { attempt, type Manifest } from "../input/manifest.ts";
import { poolsAndClassesIn } from "../input/relevance.ts";
import { groupsBy } from "../plumbing/groups.ts";

/** Of pools and classes. */
export interface Coverage {
  readonly judged: number;
  readonly notJudged: number;
}

export function isPoolOrClass({ kind }: { readonly kind: string }): boolean {
  return kind === "NodePool" || kind === "EC2NodeClass";
}

/** Without its comment lines. Empty for what cannot be read, or not twice, as a pipe. */
export function textIn(file: string): string {
  const text = attempt([], () => (withFile(file, () => statSync(file)).isFile() ? readText(file) : ""));
  return text?.replace(/^[ \t]*#.*/gm, "") ?? "";
}

/** What a file with a problem declares, beyond what was judged from it, was seen and not judged. */
export function coverageOf(
  judged: readonly Manifest[],
  all: readonly Manifest[],
  troubled: readonly string[],
): Coverage {
  const byFile = (manifests: readonly Manifest[]): ReadonlyMap<string, readonly Manifest[]> =>
    groupsBy(manifests, ({ file }) => resolve(file));
  // Several builds may make an object from one source.
  const distinct = (manifests: readonly Manifest[] = []): Manifest[] => [
    ...new Map(manifests.map((each) => [`${each.file} ${each.outline.line} ${each.kind} ${each.name}`, each])).values(),
  ];
  const done = distinct(judged.filter(isPoolOrClass));
  const [doneIn, objectsIn] = [byFile(done), byFile(all)];
  const declared = (each: Manifest): number =>
    isPoolOrClass(each) ? 1 : poolsAndClassesIn(JSON.stringify(each.value));
  let notJudged = 0;
  for (const file of new Set(troubled.map((each) => resolve(each)))) {
    const parsed = distinct(objectsIn.get(file)).reduce((sum, each) => sum + declared(each), 0);
    const written = poolsAndClassesIn(textIn(file));
    notJudged += Math.max(0, Math.max(parsed, written) - (doneIn.get(file)?.length ?? 0));
  }
  return { judged: done.length, notJudged };
}
