import {
  chmodSync,
  linkSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { asSarif } from "../../src/commands/check/annotations.ts";
import { textsAfter } from "../../src/repository/fix/edits.ts";
import { writeAll } from "../../src/repository/fix/files.ts";
import { folderWith } from "../support/manifest-folder.ts";
import {
  checkFiles,
  checkFolder,
  classNamed,
  classWith,
  fixerOf,
  fixFolder,
  poolOf,
  yaml,
} from "../support/repository.ts";
import * as w from "../support/world.ts";

const HEAD = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: default}  # ours\n";
const POOL = yaml(w.nodePool(["m7a.medium", "m7a.xlarge"]));
const USER_DATA =
  "spec:\n  amiFamily: Custom\n  userData: |\n    #!/bin/sh\n    # not --max-pods=58\n    boot --max-pods=58\n";

async function fixed(way, files, name) {
  const report = await checkFiles(files);
  expect(report.code).toBe(1);
  await fixFolder(report.folder, way);
  expect((await checkFolder(report.folder)).code).toBe(0);
  return readFileSync(report.path(name), "utf8");
}

test.for([
  ["lower", "spec:\n  kubelet:\n    maxPods:   58  # dense\n", "spec:\n  kubelet:\n    maxPods:   8  # dense\n"],
  ["lower", 'spec: {kubelet: {maxPods: "vcpus * 58"}}', "spec: {kubelet: {maxPods: 8}}"],
  [
    "lower",
    "spec:\n  kubelet:\n    maxPods: >-\n      vcpus * 58\n  role: r\n",
    "spec:\n  kubelet:\n    maxPods: 8\n  role: r\n",
  ],
  ["remove", "spec: {kubelet: {\n  maxPods: 58\n }}", "spec: {kubelet: {\n }}"],
  ["lower", USER_DATA, USER_DATA.replace("boot --max-pods=58", "boot --max-pods=8")],
  ["remove", "spec:\n  kubelet:\n    maxPods: 58\n  role: r\n", "spec:\n  role: r\n"],
  [
    "remove",
    "spec:\n  kubelet:\n    maxPods: 58 # dense\n    podsPerCore: 9\n",
    "spec:\n  kubelet:\n    # dense\n    podsPerCore: 9\n",
  ],
  ["remove", "spec: {kubelet: {podsPerCore: 99, maxPods: 58}}", "spec: {kubelet: {podsPerCore: 99}}"],
])("to %s, %j becomes %j, with any line end", async ([way, before, after]) => {
  for (const saved of [
    (text) => text,
    (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`,
    (text) => text.replaceAll("\n", "\r"),
  ]) {
    expect(await fixed(way, { "c.yaml": saved(HEAD + before), "p.yaml": POOL }, "c.yaml")).toBe(saved(HEAD + after));
  }
});

test("narrowing adds a requirement in the list's own style", async () => {
  const files = { "c.yaml": yaml(classWith(58)) };
  const added = '        - {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["1"]}\n';
  expect(await fixed("narrow", { ...files, "p.yaml": `${POOL}# end\n` }, "p.yaml")).toBe(`${POOL}${added}# end\n`);
  const json = await fixed(
    "narrow",
    { ...files, "p.json": JSON.stringify(w.nodePool(["m7a.medium", "m7a.xlarge"])) },
    "p.json",
  );
  expect(JSON.parse(json).spec.template.spec.requirements).toHaveLength(2);
});

test("a setting that environments share gets the lowest value", async () => {
  const files = { "c.yaml": yaml(classWith(110)), "a/p.yaml": yaml(w.nodePool(["m5.large"])), "b/p.yaml": POOL };
  expect(await fixed("lower", files, "c.yaml")).toBe(yaml(classWith(8)));
});

test.for(["LE", "BE"])("a file in UTF-16%s stays so", async (order) => {
  const saved = (maxPods) => {
    const bytes = Buffer.from(`\uFEFF${yaml(classWith(maxPods))}`, "utf16le");
    return order === "BE" ? bytes.swap16() : bytes;
  };
  const folder = folderWith({ "c.yaml": saved(58), "p.yaml": POOL });
  await fixFolder(folder, "lower");
  expect(readFileSync(join(folder, "c.yaml"))).toEqual(saved(8));
});

async function sarifFixes(files) {
  const { report, fixer } = await fixerOf(folderWith(files));
  return JSON.parse(await asSarif(report, "0", fixer)).runs[0].results.flatMap(({ fixes = [] }) => fixes);
}

test("SARIF carries the replacements, the one that loses least first", async () => {
  const all = await sarifFixes({ "c.yaml": `${HEAD}spec:\n  kubelet: {maxPods: 58}\n`, "p.yaml": POOL });
  expect(all[0].description.text).toBe("Remove maxPods.");
  const fixes = all.filter(({ description }) => description.text === "Set maxPods to 8.");
  expect(fixes[0].artifactChanges[0].replacements).toEqual([
    { deletedRegion: { startLine: 5, startColumn: 22, endLine: 5, endColumn: 24 }, insertedContent: { text: "8" } },
  ]);
});

test("a new requirement does not come between a comment and the key that it is about", async () => {
  const files = {
    "c.yaml": yaml(classWith(58)),
    "p.yaml": `${POOL}            # - m7a.large\n\n  # the cap\n  limits: {}\n`,
  };
  expect(await fixed("narrow", files, "p.yaml")).toContain("  # the cap\n  limits: {}\n");
});

async function refusal(files, way = undefined) {
  const folder = folderWith(files);
  const { why } = await fixFolder(folder, way);
  for (const [name, text] of Object.entries(files)) expect(readFileSync(join(folder, name), "utf8")).toBe(text);
  return why;
}

const BIG = poolOf("big", ["m7a.4xlarge"]);
const DENSE = { "c.yaml": yaml(classWith(58)), "p.yaml": POOL };

test("an anchor that an innocent class shares is left, and the pool is narrowed", async () => {
  const kubelet = { maxPods: 58 };
  const list = yaml({
    apiVersion: "v1",
    kind: "List",
    items: [classNamed("default", kubelet), classNamed("big", kubelet), BIG],
  });
  const files = { "c.yaml": list, "p.yaml": POOL };
  expect(await refusal(files, "lower")).toContain('spec.kubelet.maxPods of EC2NodeClass "big"');
  expect(await fixed(undefined, files, "c.yaml")).toBe(list);
});

test("a node group is not lowered for one that merges it", async () => {
  const text = `apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: c}
nodeGroups:
  - &big {name: big, instanceType: m7a.4xlarge, maxPodsPerNode: 110}
  - {<<: *big, name: small, instanceType: m7a.medium}
`;
  expect(await refusal({ "c.yaml": text })).toContain("nodeGroups.0.maxPodsPerNode");
  expect(await sarifFixes({ "c.yaml": text })).toEqual([]);
  const own = (maxPods) => text.replace("medium}", `medium, maxPodsPerNode: ${maxPods}}`);
  expect(await fixed(undefined, { "c.yaml": own(110) }, "c.yaml")).toBe(own(8));
});

test("a class is not lowered under a pool that it suits", async () => {
  const files = { ...DENSE, "big.yaml": yaml(poolOf("big", ["m7a.4xlarge"], "default")) };
  expect(await refusal(files, "lower")).toContain('the nodes of NodePool "big"');
});

test("a broad pool is not left with nodes that only daemons fit on", async () => {
  const files = { "c.yaml": yaml(classWith(110)), "p.yaml": yaml(w.nodePool(["t3.nano", "m7a.xlarge"])) };
  expect(await refusal(files, "lower")).toContain("no slot beside their daemons");
  expect(await fixed(undefined, files, "c.yaml")).not.toContain("maxPods");
  const daemons = yaml(...Array.from({ length: 8 }, (_, at) => w.daemonSet(`agent-${at}`)));
  expect(await refusal({ ...DENSE, "d.yaml": daemons }, "lower")).toContain("no slot beside their daemons");
});

test.for([
  ["broken", "apiVersion: apps/v1\nkind: DaemonSet\nspec:\n a: 1\n  b: 2\n"],
  ["a template", "apiVersion: apps/v1\nkind: DaemonSet\n{{ include x }}\nspec: {}\n"],
])("nothing is edited or offered beside a file that is %s", async ([, text]) => {
  expect(await refusal({ ...DENSE, "aws-node.yaml": text })).toMatch(/aws-node.yaml:\d+ was not read/);
  expect(await sarifFixes({ ...DENSE, "aws-node.yaml": text })).toEqual([]);
});

test("nothing is edited on a guess that the input contradicts", async () => {
  await refusal({ ...DENSE, "cilium.yaml": "ipam: {mode: eni}\n" });
});

test("copies of an object stay alike", async () => {
  expect(await fixed("lower", { ...DENSE, "d.yaml": DENSE["c.yaml"] }, "d.yaml")).toBe(yaml(classWith(8)));
});

test.for([symlinkSync, linkSync])(
  "a linked file gets one value, and keeps its link and its mode (%#)",
  async (link) => {
    const folder = folderWith({
      "a/c.yaml": yaml(classWith(110)),
      "a/p.yaml": yaml(w.nodePool(["m5.large"])),
      "b/p.yaml": POOL,
    });
    const [file, other] = [join(folder, "a/c.yaml"), join(folder, "b/c.yaml")];
    chmodSync(file, 0o660);
    link(file, other);
    expect((await fixFolder(folder, "lower")).edits.map(({ text }) => text)).toEqual(["8"]);
    expect(readFileSync(other, "utf8")).toBe(yaml(classWith(8)));
    expect(statSync(other).ino).toBe(statSync(file).ino);
    expect([statSync(file).mode & 0o777, lstatSync(other).isSymbolicLink()]).toEqual([0o660, link === symlinkSync]);
  },
);

test("if one file cannot be written, none is, and nothing is left behind", async () => {
  const of = (name) => yaml(classNamed(name, { maxPods: 58 }), poolOf(name, ["m7a.medium"]));
  const folder = folderWith({ "a.yaml": of("a"), "b.yaml": of("b") });
  const { edits } = await (await fixerOf(folder)).fixer.plan();
  writeFileSync(join(folder, "b.yaml"), "# saved by an editor\n");
  expect(() => writeAll(textsAfter(edits))).toThrow("b.yaml: it changed");
  expect([readdirSync(folder), readFileSync(join(folder, "a.yaml"), "utf8")]).toEqual([["a.yaml", "b.yaml"], of("a")]);
});

test("a managed group's maxPods is not removed if its smallest type would then cap the rest", async () => {
  const managedNodeGroups = [{ name: "mixed", instanceTypes: ["t3.nano", "m7a.4xlarge"], maxPodsPerNode: 110 }];
  const config = {
    apiVersion: "eksctl.io/v1alpha5",
    kind: "ClusterConfig",
    metadata: { name: "c" },
    managedNodeGroups,
  };
  expect(await refusal({ "c.yaml": yaml(config) })).toContain("capped-by-one-type");
});
