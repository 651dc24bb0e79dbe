import { execFile } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { devNull } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { MAX_FILE_BYTES, readText, withFile } from "../input/document.ts";
import type { Doubt } from "../input/input.ts";
import { attempt } from "../input/manifest.ts";
import { quote } from "../plumbing/text.ts";
import { textIn } from "./coverage.ts";

const TIMEOUT_SECONDS = 60;

/** Whatever a repository says, these keep a program from plugins, from Git and from any cluster. */
const CONFINED = {
  GIT_ALLOW_PROTOCOL: "none",
  HELM_PLUGINS: devNull,
  HELM_NO_PLUGINS: "1",
  KUBECONFIG: devNull,
  KUBERC: "off",
};

export type Rendering = { readonly text?: string; readonly problem?: string };

/** Undefined if the program is not installed. */
function run([program = "", ...args]: readonly string[]): Promise<Rendering | undefined> {
  const options = { env: { ...process.env, ...CONFINED }, timeout: TIMEOUT_SECONDS * 1000, maxBuffer: MAX_FILE_BYTES };
  return new Promise((resolve) => {
    execFile(program, args, options, (error, text, stderr) => {
      if (!error) return resolve({ text });
      if (error.code === "ENOENT") return resolve(undefined);
      const said = /^error:.*/ims.exec(stderr)?.[0] ?? (stderr || error.message);
      const why = error.killed ? `it took over ${TIMEOUT_SECONDS} s` : said.replace(/\s+/g, " ").trim().slice(0, 500);
      resolve({ problem: `${program} failed: ${why}` });
    }).stdin?.end();
  });
}

/** Runs the first of the commands whose program the user has. */
export async function renderWith(...commands: readonly (readonly string[])[]): Promise<Rendering> {
  for (const command of commands) {
    const rendering = await run(command);
    if (rendering) return rendering;
  }
  return { problem: `${commands.map(([program]) => program).join(" or ")} was not found on PATH` };
}

const OTHER_VALUES = /^(values[-._].+|.+[-._]values)\.ya?ml$/i;

/** A chart may make its pools and classes only for a cluster that has their kinds. */
const KARPENTER_APIS = [
  "karpenter.sh/v1",
  "karpenter.sh/v1/NodePool",
  "karpenter.k8s.aws/v1",
  "karpenter.k8s.aws/v1/EC2NodeClass",
];

/** A library has nothing to render, and a subchart is rendered with its parent. */
export function standsAlone(chart: string): boolean {
  const parent = dirname(dirname(resolve(chart)));
  const isSubchart = basename(parent) === "charts" && existsSync(join(dirname(parent), "Chart.yaml"));
  return !isSubchart && !/^type: *["']?library\b/m.test(readText(chart));
}

/** The files of values that lie with a chart, beside its defaults. */
export function otherValuesOf(chart: string): string[] {
  const folder = dirname(chart);
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    if (!entry.isDirectory()) return OTHER_VALUES.test(entry.name) ? join(folder, entry.name) : [];
    const inner = entry.name === "values" ? readdirSync(join(folder, entry.name)) : [];
    return inner.filter((name) => /\.ya?ml$/i.test(name)).map((name) => join(folder, entry.name, name));
  });
}

/** A chart's own files and its subcharts'. A packed subchart shows by its name in Chart.yaml. */
export function filesOfChart(chart: string): string[] {
  const all = attempt([], () =>
    withFile(chart, () => readdirSync(dirname(chart), { recursive: true, encoding: "utf8" })),
  );
  return (all ?? []).filter((name) => /\.(ya?ml|json|tpl)$/i.test(name)).map((name) => join(dirname(chart), name));
}

export function helm(chart: string, values: string | undefined): Promise<Rendering> {
  // The flag is read as a list in CSV. A schema may refer to others by URL, which helm would fetch.
  const overrides = values ? ["--values", `"${resolve(values).replaceAll('"', '""')}"`] : [];
  const flags = ["--skip-schema-validation", "--api-versions", KARPENTER_APIS.join(), ...overrides];
  return renderWith(["helm", "template", "release", resolve(dirname(chart)), ...flags]);
}

/** For each line of helm's output, the template that it came from. */
export function templatesByLine(chart: string, output: string): string[] {
  let template = chart;
  return output.split("\n").map((line) => {
    const inChart = /^# Source: [^/]+\/(.+)/.exec(line)?.[1];
    if (inChart) template = join(dirname(chart), inChart);
    return template;
  });
}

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
