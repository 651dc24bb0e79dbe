import { type CniFlags, withCniFlags } from "../../config/capacity.ts";
import type { Config } from "../../config/schema.ts";
import { loadConfig } from "../../engine/config.ts";
import { readStream } from "../../input/document.ts";
import { Input } from "../../input/input.ts";
import { loadSnapshot } from "../../input/load.ts";
import { InputError } from "../../plumbing/errors.ts";
import { check as judge } from "../../repository/check.ts";
import type { Way } from "../../repository/edits.ts";
import { fix } from "../../repository/edits.ts";
import { type Repository, rendered } from "../../repository/render.ts";
import { exitCodeOf, type Report, STDIN, summaryOf } from "../../repository/report.ts";
import { kindsJudged } from "../../rules/index.ts";
import type { Snapshot } from "../../store/store.ts";
import { inert, paletteFor } from "../terminal.ts";
import { asGitHub, asJson, asSarif } from "./annotations.ts";
import { asText, problemsAsText } from "./text.ts";

type Format = "text" | "json" | "sarif" | "github";

export interface CheckFlags extends CniFlags {
  readonly format: Format;
  readonly output?: Format;
  readonly config?: string;
  readonly strict?: boolean;
  readonly fix?: boolean;
  readonly fixBy?: Way;
  readonly exclude?: readonly string[];
  readonly snapshot?: readonly string[];
  readonly kubeconfig?: string;
}

async function clusterOf({ snapshot, kubeconfig }: CheckFlags, config: Config): Promise<Snapshot | undefined> {
  if (kubeconfig === undefined) return snapshot && loadSnapshot(snapshot);
  const { readCluster } = await import("../read-cluster.ts");
  return readCluster({ kubeconfig, kinds: kindsJudged(config) });
}

async function inputOf(paths: readonly string[], globs: readonly string[] | undefined): Promise<Repository> {
  const isExcluded = globs && (await import("../../repository/exclude.ts")).excluding(globs);
  const input = new Input(isExcluded, true);
  for (const path of new Set(paths)) {
    if (path !== "-") input.addPath(path);
    else
      await readStream(STDIN, process.stdin).then(
        (text) => input.addText(STDIN, text),
        (error) => input.errors.push(error),
      );
  }
  return rendered(input, isExcluded);
}

export async function check(paths: readonly string[], flags: CheckFlags, version: string): Promise<void> {
  const config = withCniFlags(loadConfig(flags.config), flags);
  const way = flags.fixBy ?? (flags.fix ? "lower" : undefined);
  if (way && paths.includes("-")) throw new InputError("--fix edits files, and cannot edit standard input");
  const cluster = await clusterOf(flags, config);
  const judged = async (): Promise<Report> => judge(await inputOf(paths, flags.exclude), config, cluster);
  let report = await judged();
  if (way) {
    const edits = fix(report, way);
    for (const { file, region, summary } of edits)
      process.stderr.write(`Fixed ${inert(file)}:${region.startLine}: ${summary}\n`);
    if (edits.length > 0) report = await judged();
    if (summaryOf(report).denied > 0)
      process.stderr.write(`What is still denied has no fix by "${way}" in a file that can be edited.\n`);
  }
  const format = flags.output ?? flags.format;
  const render: Record<Format, () => string> = {
    text: () => asText(report, paletteFor(process.stdout)),
    json: () => asJson(report),
    sarif: () => asSarif(report, version),
    github: () => asGitHub(report),
  };
  // A report that goes to a file must not hide why the run failed.
  if (format !== "github") process.stderr.write(problemsAsText(report, paletteFor(process.stderr)));
  process.stdout.write(render[format]());
  process.exitCode = exitCodeOf(report, flags.strict ?? false);
}
