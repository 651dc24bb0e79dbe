import { join, relative } from "node:path";
import { stringify } from "yaml";
import { configSchema } from "../../src/engine/config.ts";
import { Input } from "../../src/input/input.ts";
import { check } from "../../src/repository/check.ts";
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
