import { join, relative } from "node:path";
import { stringify } from "yaml";
import { configSchema } from "../../src/engine/config.ts";
import { Input } from "../../src/input/input.ts";
import { check } from "../../src/repository/check.ts";
import { textsAfter } from "../../src/repository/fix/edits.ts";
import { writeAll } from "../../src/repository/fix/files.ts";
import { Fixer } from "../../src/repository/fix/plan.ts";
import { rendered } from "../../src/repository/render.ts";
import { exitCodeOf } from "../../src/repository/report.ts";
import { folderWith } from "./manifest-folder.ts";
import * as w from "./world.ts";

export const yaml = (...objects) => objects.map((object) => stringify(object)).join("---\n");
export const classWith = (maxPods, spec = {}) => w.nodeClass({ kubelet: { maxPods }, ...spec });

export async function checkFolder(folder, config = {}) {
  const input = new Input(undefined, true);
  input.addPath(folder);
  const report = await check(await rendered(input), configSchema.parse(config));
  const findings = report.results.flatMap((result) => result.findings);
  const denied = report.results.filter(({ allowed }) => !allowed);
  return {
    ...{ ...report, findings, folder, code: exitCodeOf(report, false), strictCode: exitCodeOf(report, true) },
    deniedIn: [...new Set(denied.flatMap(({ environments }) => environments))].map((name) => relative(folder, name)),
    denials: findings.filter(({ level }) => level === "denied"),
    path: (name) => join(folder, name),
  };
}

export const checkFiles = (files, config = {}) => checkFolder(folderWith(files), config);

export async function fixerOf(folder) {
  const found = new Input(undefined, true);
  found.addPath(folder);
  const [input, config] = [await rendered(found), configSchema.parse({})];
  const report = await check(input, config);
  return { report, fixer: await Fixer.of(input, report, config) };
}

/** Edits the folder as `--fix` does. */
export async function fixFolder(folder, way = undefined) {
  const { edits, unfixed } = await (await fixerOf(folder)).fixer.plan(way);
  writeAll(textsAfter(edits));
  return { edits, why: unfixed.flatMap(([, reasons]) => reasons).join(" ") };
}

/** A pool of the class `className`. */
export function poolOf(name, types, className = name) {
  return w.nodePool(types, {
    name,
    nodeClassRef: { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: className },
  });
}

export const classNamed = (name, kubelet) => ({ ...w.nodeClass({ kubelet }), metadata: { name } });
