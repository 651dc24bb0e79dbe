import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { asSarif } from "../../src/commands/check/annotations.ts";
import { fix } from "../../src/repository/edits.ts";
import { checkFiles, checkFolder, classWith, yaml } from "../support/repository.ts";
import * as w from "../support/world.ts";

const HEAD = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: default}  # ours\n";
const POOL = yaml(w.nodePool(["m7a.medium", "m7a.xlarge"]));
const USER_DATA =
  "spec:\n  amiFamily: Custom\n  userData: |\n    #!/bin/sh\n    # not --max-pods=58\n    boot --max-pods=58\n";

async function fixed(way, files, name) {
  const report = await checkFiles(files);
  expect(report.code).toBe(1);
  fix(report, way);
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

test("a file in UTF-16 is left alone", async () => {
  const bytes = Buffer.from(`\uFEFF${yaml(classWith(58))}`, "utf16le");
  const report = await checkFiles({ "c.yaml": bytes, "p.yaml": POOL });
  expect([report.code, fix(report, "lower"), readFileSync(report.path("c.yaml"))]).toEqual([1, [], bytes]);
});

test("SARIF carries the replacement", async () => {
  const report = await checkFiles({ "c.yaml": `${HEAD}spec:\n  kubelet: {maxPods: 58}\n`, "p.yaml": POOL });
  const [{ fixes }] = JSON.parse(asSarif(report, "0")).runs[0].results;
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
