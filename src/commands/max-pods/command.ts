import { existsSync } from "node:fs";
import { type CniFlags, withCniFlags } from "../../config/capacity.ts";
import type { Config } from "../../config/schema.ts";
import { catalogOf } from "../../ec2/catalog.ts";
import { loadConfig } from "../../engine/config.ts";
import { loadSnapshot } from "../../input/load.ts";
import { InputError } from "../../plumbing/errors.ts";
import { didYouMean } from "../../plumbing/text.ts";
import { maxPods as rule } from "../../rules/max-pods/rule.ts";
import type { Workload } from "../../sizing/fit.ts";
import { Snapshot } from "../../store/store.ts";
import { type ClusterView, first } from "../../store/view.ts";
import { paletteFor, print } from "../terminal.ts";
import { type WorkloadFlags, workloadOf } from "./plan.ts";
import { type Limits, limitsOfPool, limitsOfTypes } from "./rows.ts";
import { SCRIPT_FLAG, type ScriptFlags, scriptAnswer } from "./script.ts";
import { renderTable } from "./table.ts";

export interface MaxPodsFlags extends CniFlags, ScriptFlags, WorkloadFlags {
  readonly amiFamily?: string;
  readonly config?: string;
  readonly kubeconfig?: string;
  readonly nodePool?: string;
  readonly all?: boolean;
  readonly format?: "text" | "json";
  readonly output?: "text" | "json";
}

async function viewOf(files: readonly string[], { kubeconfig }: MaxPodsFlags): Promise<ClusterView> {
  if (files.length > 0 && kubeconfig) throw new InputError("give files or --kubeconfig, not both");
  if (files.length > 0) return loadSnapshot(files, () => false).view;
  const { readCluster } = await import("../read-cluster.ts");
  return (await readCluster({ kubeconfig, kinds: [...rule.reads, "NodeClass"] })).view;
}

function limitsOfPools(view: ClusterView, name: string | undefined, workload: Workload, config: Config): Limits[] {
  const pools = [...view.list("NodePool")];
  const chosen = pools.filter((pool) => name === undefined || pool.name === name);
  if (chosen.length > 0) return chosen.map((pool) => limitsOfPool(pool, workload, { view, config }));
  if (name === undefined) throw new InputError("there is no NodePool in the input");
  const names = pools.map((pool) => pool.name);
  throw new InputError(`there is no NodePool ${JSON.stringify(name)}.${didYouMean(name, names)}`);
}

export async function maxPods(words: readonly string[], flags: MaxPodsFlags): Promise<void> {
  const loaded = loadConfig(flags.config);
  const given = Object.keys(flags).filter((flag) => flag !== "config");
  if (given.some((flag) => SCRIPT_FLAG.test(flag))) {
    if (words.length > 0 || !given.every((flag) => SCRIPT_FLAG.test(flag)))
      throw new InputError("max-pods-calculator.sh's flags go with no others but --config");
    print(process.stdout, `${scriptAnswer(flags, catalogOf(loaded.instanceTypes))}\n`);
    return;
  }

  const config = withCniFlags(loaded, flags.branchEni ? { ...flags, podEni: true } : flags);
  const workload = workloadOf(flags);
  const files = words.filter((word) => /[/\\]|\.(ya?ml|json)$/i.test(word) || existsSync(word));
  const types = words.filter((word) => !files.includes(word)).flatMap((word) => word.split(","));
  const wantsPools = files.length > 0 || flags.nodePool !== undefined || flags.kubeconfig !== undefined;
  if (types.length === 0 && !wantsPools)
    throw new InputError("name an instance type, a family, or a file with a NodePool");
  const view = wantsPools ? await viewOf(files, flags) : new Snapshot().view;
  // Beside types, files may be there for their DaemonSets alone.
  const showsPools =
    wantsPools && (types.length === 0 || flags.nodePool !== undefined || !!first(view.list("NodePool")));
  const tables = [
    ...(types.length > 0 ? [limitsOfTypes(types, flags.amiFamily, workload, { view, config })] : []),
    ...(showsPools ? limitsOfPools(view, flags.nodePool, workload, config) : []),
  ];
  const asText = (table: Limits): string => renderTable(table, flags.all ?? false, paletteFor(process.stdout));
  const isJson = (flags.format ?? flags.output) === "json";
  print(process.stdout, isJson ? `${JSON.stringify({ tables }, null, 2)}\n` : tables.map(asText).join("\n"));
}
