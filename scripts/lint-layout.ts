/** Checks the imports of `src/` against the layout in CONTRIBUTING.md. It prints each fault, and then exits 1. */

import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";

/** From the top down. A folder imports only those below it. */
const ORDER = [
  ...["cli", "commands", "repository", "server", "repairs", "diagnose", "steering", "engine", "rules", "config"],
  ...["input", "kube", "capacity.ts", "sizing", "ledger", "cluster", "ec2", "store", "objects", "plumbing"],
];

/** These do no I/O. */
const PURE = ["rules", "sizing", "ledger", "cluster", "ec2", "store", "objects"];
const DOES_IO = /^(node:(?!crypto$|util$|events$)|@kubernetes\/|fastify$|pino$|undici$|(input|kube)\/)/;

/** Each subfolder of these stands alone. */
const INDEPENDENT = ["commands", "rules"];

const root = process.argv[2] ?? "src";
const faults: string[] = [];

/** For each subfolder, the siblings that it imports, each with a file that does. */
const siblings = new Map<string, Map<string, string>>();

function check(file: string, target: string, isOurs: boolean): void {
  const [from, to] = [file.split("/"), target.split("/")];
  const [top = "", other = ""] = [from[0], to[0]];
  const fault = (why: string): number => faults.push(`${file} imports ${target}: ${why}`);
  if (PURE.includes(top) && DOES_IO.test(target)) fault("this folder does no I/O");
  if (!isOurs) return;
  if (ORDER.indexOf(other) < ORDER.indexOf(top)) fault("imports run down the layout");
  const depth = from.findIndex((step, at) => step !== to[at]);
  if (depth < 1 || depth === from.length - 1 || depth === to.length - 1) return;
  if (depth === 1 && INDEPENDENT.includes(top)) fault(`no folder in ${top}/ imports another`);
  const [own, theirs] = [from.slice(0, depth + 1).join("/"), to.slice(0, depth + 1).join("/")];
  siblings.set(own, (siblings.get(own) ?? new Map()).set(theirs, file));
}

function leadsTo(goal: string, folder: string, seen = new Set<string>()): boolean {
  if (folder === goal || seen.has(folder)) return folder === goal;
  seen.add(folder);
  return [...(siblings.get(folder)?.keys() ?? [])].some((next) => leadsTo(goal, next, seen));
}

for (const file of readdirSync(root, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts"))) {
  if (!ORDER.includes(file.split("/")[0] ?? "")) faults.push(`${file}: its folder has no place in the layout`);
  for (const [, specifier = ""] of readFileSync(`${root}/${file}`, "utf8").matchAll(/(?:from |import\()"([^"]+)"/g)) {
    const target = specifier.startsWith(".") ? posix.join(posix.dirname(file), specifier) : specifier;
    if (!target.startsWith("..")) check(file, target, specifier.startsWith("."));
  }
}
for (const [folder, imported] of siblings) {
  for (const [other, file] of imported)
    if (leadsTo(folder, other)) faults.push(`${file} imports ${other}/, which leads back to ${folder}/`);
}

for (const fault of faults) console.error(`${root}/${fault}`);
process.exitCode = faults.length > 0 ? 1 : 0;
