import { type CniFlags, withCniFlags } from "../../config/capacity.ts";
import type { Config } from "../../config/schema.ts";
import { loadConfig } from "../../engine/config.ts";
import { formatPlace, readStream } from "../../input/document.ts";
import { Input } from "../../input/input.ts";
import { loadSnapshot } from "../../input/load.ts";
import { InputError } from "../../plumbing/errors.ts";
import { check as judge } from "../../repository/check.ts";
import { textsAfter, type Way } from "../../repository/fix/edits.ts";
import { writeAll } from "../../repository/fix/files.ts";
import { Fixer } from "../../repository/fix/plan.ts";
import { type Repository, rendered } from "../../repository/render.ts";
import { exitCodeOf, STDIN } from "../../repository/report.ts";
import { keysRead, kindsJudged } from "../../rules/index.ts";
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
  if (kubeconfig === undefined) return snapshot && loadSnapshot(snapshot, keysRead(config));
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

/** Whether any file was edited. */
async function fix(fixer: Fixer, way: Way | undefined): Promise<boolean> {
  const { edits, unfixed } = await fixer.plan(way);
  writeAll(textsAfter(edits));
  const lines = [
    ...edits.map(({ source, region, summary }) => `Fixed ${source.file}:${region.startLine}: ${summary}`),
    ...unfixed.map(
      ([{ title, findings }, reasons]) => `Not fixed ${formatPlace(findings[0][1])}: ${title}. ${reasons.join(" ")}`,
    ),
  ];
  for (const line of new Set(lines)) process.stderr.write(`${inert(line)}\n`);
  return edits.length > 0;
}

export async function check(paths: readonly string[], flags: CheckFlags, version: string): Promise<void> {
  const config = withCniFlags(loadConfig(flags.config), flags);
  const fixes = flags.fix || flags.fixBy !== undefined;
  if (fixes && paths.includes("-")) throw new InputError("--fix edits files, and cannot edit standard input");
  const cluster = await clusterOf(flags, config);
  let input = await inputOf(paths, flags.exclude);
  let report = await judge(input, config, cluster);
  if (fixes && (await fix(await Fixer.of(input, report, config, cluster), flags.fixBy))) {
    input = await inputOf(paths, flags.exclude);
    report = await judge(input, config, cluster);
  }
  const format = flags.output ?? flags.format;
  const render: Record<Format, () => string | Promise<string>> = {
    text: () => asText(report, paletteFor(process.stdout)),
    json: () => asJson(report),
    sarif: async () => asSarif(report, version, await Fixer.of(input, report, config, cluster)),
    github: () => asGitHub(report),
  };
  // A report that goes to a file must not hide why the run failed.
  if (format !== "github") process.stderr.write(problemsAsText(report, paletteFor(process.stderr)));
  process.stdout.write(await render[format]());
  process.exitCode = exitCodeOf(report, flags.strict ?? false);
}
