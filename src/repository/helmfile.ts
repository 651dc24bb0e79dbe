import { existsSync, readdirSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { withFile } from "../input/document.ts";
import type { Doubt } from "../input/input.ts";
import { attempt } from "../input/manifest.ts";
import { quote } from "../plumbing/text.ts";
import { textIn } from "./coverage.ts";

function namesIn(folder: string): string[] {
  return attempt([], () => withFile(folder, () => readdirSync(folder))) ?? [];
}

/** Those in this folder and above it, up to the repository's root. */
function helmfilesAround(folder: string): string[] {
  const own = namesIn(folder).flatMap((name) => {
    if (name === "helmfile.d") return namesIn(join(folder, name)).map((inner) => join(folder, name, inner));
    return /^helmfile.*\.ya?ml(\.gotmpl)?$/.test(name) ? join(folder, name) : [];
  });
  const isRoot = existsSync(join(folder, ".git")) || folder === dirname(folder);
  return isRoot ? own : [...own, ...helmfilesAround(dirname(folder))];
}

/** The helmfiles that install a chart. They are templates that may run commands, so their values are not read. */
export function overridesOf(chart: string): Doubt[] {
  return helmfilesAround(chart).flatMap((helmfile) =>
    textIn(helmfile)
      .split("\n")
      .flatMap((line, at) => {
        const written = /^[\s-]*chart: *["']?([^\s"']+)/.exec(line)?.[1];
        if (!written || resolve(dirname(helmfile), written) !== chart) return [];
        const message = `The pools and classes of ${quote(written)} were judged by the chart's own values, and not by this helmfile's. Check the output of \`helmfile template\`.`;
        return { file: relative(".", helmfile), line: at + 1, code: "other-values", message };
      }),
  );
}
