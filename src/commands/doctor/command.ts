import { type CniFlags, withCniFlags } from "../../config/capacity.ts";
import type { Config } from "../../config/schema.ts";
import { Evidence } from "../../diagnose/evidence.ts";
import { examine } from "../../diagnose/examine.ts";
import type { Report } from "../../diagnose/report.ts";
import { loadConfig } from "../../engine/config.ts";
import type { Manifest } from "../../input/manifest.ts";
import { InputError } from "../../plumbing/errors.ts";
import { quote } from "../../plumbing/text.ts";
import { paletteFor, print } from "../terminal.ts";
import { renderJson } from "./json.ts";
import { Progress } from "./progress.ts";
import { Saver } from "./save.ts";
import { selectionOf } from "./selection.ts";
import { readFiles, readLive } from "./sources.ts";
import { renderText } from "./text.ts";

export interface DoctorFlags extends CniFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly snapshot?: readonly string[];
  readonly namespace?: string;
  readonly selector?: string;
  readonly config?: string;
  readonly format: "text" | "json";
  readonly output?: "text" | "json";
  readonly all?: boolean;
  readonly strict?: boolean;
  readonly save?: string;
  readonly stuckAfter?: number;
  readonly at?: string;
}

function configFor(flags: DoctorFlags): Config {
  const config = withCniFlags(loadConfig(flags.config), flags);
  return {
    ...config,
    stranded: { ...config.stranded, afterSeconds: flags.stuckAfter ?? config.stranded.afterSeconds },
  };
}

function timeOf(at: string): number {
  const time = /^\d{4}-\d\d-\d\dT/.test(at) ? Date.parse(at) : Number.NaN;
  if (Number.isNaN(time)) throw new InputError(`--at ${JSON.stringify(at)} is not a time such as 2026-06-01T12:00:00Z`);
  return time;
}

async function reportFor(pod: string | undefined, flags: DoctorFlags): Promise<Report> {
  const { kubeconfig, context, namespace, selector, snapshot, save, strict } = flags;
  const config = configFor(flags);
  const isWanted = selectionOf({ pod, namespace, selector });
  // Taken before the reading, or a slow one would make a pod that was starting look old.
  const now = flags.at === undefined ? Date.now() : timeOf(flags.at);
  const [evidence, saver] = [new Evidence(), new Saver(config)];
  const onObject = (object: Manifest): void => {
    evidence.add(object);
    if (save !== undefined) saver.add(object);
  };
  const progress = new Progress(process.stderr);
  const whileWaiting = setInterval(() => progress.update(), 500);
  try {
    const onList = (plural: string, count: number): void => progress.update(`Listing ${plural}: ${count}`);
    const { cluster, unread } = snapshot
      ? await readFiles(snapshot, onObject)
      : await readLive({ kubeconfig, context, namespace, config, onObject, onProgress: onList });
    if (save !== undefined) saver.write(save);
    if (pod && ![...cluster.view.list("Pod")].some((each) => isWanted?.(each))) {
      throw new InputError(`there is no pod ${quote(pod)}${namespace ? ` in namespace ${quote(namespace)}` : ""}`);
    }
    const total = [...cluster.view.list("Node")].length;
    const onProgress = (done: number): void => progress.update(`Examining nodes: ${done} of ${total}`);
    return examine({ cluster, config, now, evidence, unread, isWanted, strict, context, onProgress });
  } finally {
    clearInterval(whileWaiting);
    progress.end();
  }
}

export async function doctor(pod: string | undefined, flags: DoctorFlags): Promise<void> {
  const report = await reportFor(pod, flags);
  const { stdout } = process;
  const page = { palette: paletteFor(stdout), columns: Math.min(stdout.columns || 100, 120), all: flags.all ?? false };
  const isJson = (flags.output ?? flags.format) === "json";
  print(stdout, isJson ? renderJson(report) : renderText(report, page));
  process.exitCode = report.healthy ? 0 : 1;
}
