import { expect, test } from "vitest";
import { checkFiles, classWith, yaml } from "../support/repository.ts";
import * as w from "../support/world.ts";

const TAINT = { key: "node.cilium.io/agent-not-ready", effect: "NoExecute" };
const pool = (spec = {}) => yaml(w.nodePool(["m7a.large"], spec));
const DENSE = { "c.yaml": yaml(classWith(110)), "p.yaml": pool() };
const release = (spec) =>
  yaml({ apiVersion: "helm.toolkit.fluxcd.io/v2", kind: "HelmRelease", metadata: { name: "r" }, spec });

test.for([
  ["a startup taint", "p.yaml", pool({ startupTaints: [TAINT] })],
  ["a HelmRelease", "r.yaml", release({ chart: { spec: { chart: "cilium" } } })],
  ["Cilium's values", "values.yaml", "ipam:\n  mode: eni\n"],
  ["a release in Terraform", "cni.tf", 'resource "helm_release" "cni" {\n  chart      = "cilium"\n}\n'],
  ["an add-on in Terraform", "eks.tf", 'env = {\n  ENABLE_PREFIX_DELEGATION = "true"\n}\n'],
  ["the VPC CNI's values", "r.yaml", release({ values: { env: { ENABLE_PREFIX_DELEGATION: "true" } } })],
  ["Calico's values", "values.yaml", "installation:\n  cni:\n    type: Calico\n"],
])("%s turns a denial on the guess into a request for --cni", async ([, name, text]) => {
  const report = await checkFiles({ ...DENSE, [name]: text });
  expect([report.code, report.strictCode]).toEqual([0, 1]);
  expect(report.findings[0]).toMatchObject({
    code: "unknown-cni",
    message: expect.stringContaining(report.path(name)),
    fixes: [{ text: expect.stringContaining("--cni") }],
  });
  expect((await checkFiles({ ...DENSE, [name]: text }, { cni: { mode: "cilium-eni" } })).code).toBe(1);
});

test.for([
  ["a toleration", "r.yaml", release({ values: { taints: null, tolerations: [TAINT] } })],
  ["a comment", "eks.tf", '# ENABLE_PREFIX_DELEGATION = "true"\n'],
  ["a setting that is off", "eks.tf", 'ENABLE_PREFIX_DELEGATION = "false"\n'],
])("%s says nothing of the network", async ([, name, text]) => {
  expect((await checkFiles({ ...DENSE, [name]: text })).code).toBe(1);
});

test("a pool's taint speaks only for its own environment", async () => {
  const files = { "c.yaml": DENSE["c.yaml"], "a/p.yaml": pool({ startupTaints: [TAINT] }), "b/p.yaml": pool() };
  expect((await checkFiles(files)).deniedIn).toEqual(["b"]);
});
