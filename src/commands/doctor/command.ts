import { existsSync } from "node:fs";
import { matchesLabels } from "../../cluster/matching.ts";
import { type CniFlags, withCniFlags } from "../../config/capacity.ts";
import type { Config } from "../../config/schema.ts";
import { Evidence } from "../../diagnose/evidence.ts";
import { examine, messagesShown, type Report } from "../../diagnose/examine.ts";
import { loadConfig } from "../../engine/config.ts";
import type { Manifest } from "../../input/manifest.ts";
import type { KeyFilter } from "../../kube/compact.ts";
import { NAME } from "../../kube/installation.ts";
import { keyOf } from "../../objects/fields.ts";
import type { Expression } from "../../objects/labels.ts";
import type { Pod } from "../../objects/pod.ts";
import { InputError } from "../../plumbing/errors.ts";
import { quote } from "../../plumbing/text.ts";
import { keysRead } from "../../rules/index.ts";
import { first } from "../../store/view.ts";
import { paletteFor, print } from "../terminal.ts";
import { renderJson } from "./json.ts";
import { Saver, writeSnapshot } from "./save.ts";
import { readFiles, readLive } from "./sources.ts";
import { renderText } from "./text.ts";

const QUIET_MS = 2000;

/** Says what is being done, once the work has turned out long. A terminal gets one line, and a log one every 2 s. */
export function progressOn(stream: Parameters<typeof print>[0], clock: () => number = Date.now) {
  let [dueAt, last, isShown] = [clock() + QUIET_MS, "", false];
  return {
    /** Without `text`, repeats the last. */
    update(text = last): void {
      last = text;
      if (!text || clock() < dueAt) return;
      dueAt = clock() + (stream.isTTY ? 100 : QUIET_MS);
      isShown = true;
      stream.write(stream.isTTY ? `\r${text}\x1b[K` : `${text}\n`);
    },
    end(): void {
      if (isShown && stream.isTTY) stream.write("\r\x1b[K");
    },
  };
}

const REQUIREMENT = /^(!?) ?([\w./-]+)(?: ?(!=|==?) ?([\w.-]*)| (in|notin) ?\(([\w., -]*)\))?$/;

function expressionOf(written: string): Expression {
  const [, absent, key, sign, value = "", word, list = ""] = REQUIREMENT.exec(written.trim()) ?? [];
  if (key === undefined || (absent && (sign || word))) {
    throw new InputError(`--selector: ${quote(written.trim())} is not a requirement such as app=web or tier in (a,b)`);
  }
  if (!sign && !word) return { key, operator: absent ? "DoesNotExist" : "Exists" };
  const values = sign ? [value] : list.split(",").map((each) => each.trim());
  return { key, operator: sign === "!=" || word === "notin" ? "NotIn" : "In", values };
}

function expressionsOf(selector: string | undefined): Expression[] {
  const written = selector ? selector.replace(/\s+/g, " ").split(/,(?![^(]*\))/) : [];
  return written.map(expressionOf);
}

/** What the server's cache keeps, and the labels that show a workload, a replica of ours, or a pod that is asked for. */
export function keysExamined(config: Config, selector?: string): KeyFilter {
  const isRead = keysRead(config);
  const keys = new Set(["pod-template-hash", ...expressionsOf(selector).map(({ key }) => key)]);
  return (key, value) => isRead(key, value) || keys.has(key) || (key === "app.kubernetes.io/name" && value === NAME);
}

/** Which pods the report is about. Undefined for all. The others are still counted on their nodes. */
function selectionOf(
  pod: string | undefined,
  { namespace, selector }: DoctorFlags,
): ((pod: Pod) => boolean) | undefined {
  if (!pod && !namespace && !selector) return undefined;
  const expressions = expressionsOf(selector);
  return (each) =>
    (!namespace || each.namespace === namespace) &&
    (!pod || [each.name, keyOf(each), `pod/${each.name}`, `pods/${each.name}`].includes(pod)) &&
    matchesLabels(expressions, each.labels);
}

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
  const { kubeconfig, context, namespace, snapshot, save, strict } = flags;
  const config = configFor(flags);
  const isWanted = selectionOf(pod, flags);
  // Taken before the reading, or a slow one would make a pod that was starting look old.
  const now = flags.at === undefined ? Date.now() : timeOf(flags.at);
  const isRead = keysExamined(config, flags.selector);
  const [evidence, saver] = [new Evidence(), new Saver(config, isRead)];
  const onObject = (object: Manifest): void => {
    evidence.add(object);
    if (save !== undefined) saver.add(object);
  };
  const progress = progressOn(process.stderr);
  const whileWaiting = setInterval(() => progress.update(), 500);
  try {
    const onList = (plural: string, count: number): void => progress.update(`Listing ${plural}: ${count}`);
    const { cluster, unread } = snapshot
      ? await readFiles(snapshot, { isRead, onObject })
      : await readLive({ kubeconfig, context, namespace, config, isRead, onObject, onProgress: onList });
    if (save !== undefined) {
      if (!first(cluster.view.list("Node")))
        throw new InputError("--save: a snapshot needs nodes, and none was listed");
      writeSnapshot(save, [...saver.lines(messagesShown({ cluster, config, now, evidence }))]);
    }
    if (pod && ![...cluster.view.list("Pod")].some((each) => isWanted?.(each))) {
      const where = namespace ? ` in namespace ${quote(namespace)}` : "";
      throw new InputError(`there is no pod ${quote(pod)}${where}${snapshot ? ", and no such file" : ""}`);
    }
    const total = [...cluster.view.list("Node")].length;
    const onProgress = (done: number): void => progress.update(`Examining nodes: ${done} of ${total}`);
    return examine({ cluster, config, now, evidence, unread, isWanted, strict, context, onProgress });
  } finally {
    clearInterval(whileWaiting);
    progress.end();
  }
}

/** `--snapshot` takes every word after it. A last one that is no file, and has no file's ending, is the pod. */
function withPod(pod: string | undefined, flags: DoctorFlags): [string | undefined, DoctorFlags] {
  const [last = "", ...others] = flags.snapshot?.toReversed() ?? [];
  const isPod =
    /^([a-z0-9][a-z0-9-]*\/)?[a-z0-9][a-z0-9.-]*$/.test(last) && !/\.(json|ya?ml)$/.test(last) && !existsSync(last);
  return pod === undefined && others.length > 0 && isPod
    ? [last, { ...flags, snapshot: others.toReversed() }]
    : [pod, flags];
}

export async function doctor(pod: string | undefined, flags: DoctorFlags): Promise<void> {
  const report = await reportFor(...withPod(pod, flags));
  const { stdout } = process;
  const page = { palette: paletteFor(stdout), columns: Math.min(stdout.columns || 100, 120), all: flags.all ?? false };
  const isJson = (flags.output ?? flags.format) === "json";
  print(stdout, isJson ? renderJson(report) : renderText(report, page));
  process.exitCode = report.healthy ? 0 : 1;
}
