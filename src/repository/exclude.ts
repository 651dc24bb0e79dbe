import { relative, sep } from "node:path";
import picomatch from "picomatch";

/** Whether a path, or a folder that holds it, matches one of the globs at any depth. */
export function excluding(globs: readonly string[]): (path: string) => boolean {
  const fromHere = (path: string): string => relative(".", path).split(sep).join("/");
  const tail = (path: string): string => fromHere(path).replace(/^(\.\.\/)+/, "");
  const patterns = globs.map(tail).flatMap((glob) => (glob ? [`**/${glob}`, `**/${glob}/**`] : []));
  const matches = picomatch(patterns, { dot: true });
  return (path) => matches(tail(path));
}
