import { expect, test } from "vitest";
import { stringify } from "yaml";
import { configSchema } from "../../src/engine/config.ts";
import { Input } from "../../src/input/input.ts";
import { check } from "../../src/repository/check.ts";
import { exitCodeOf } from "../../src/repository/report.ts";
import { Snapshot } from "../../src/store/store.ts";
import { addManifest } from "../support/add-manifest.ts";
import { types } from "../support/karpenter.ts";
import { bucket } from "../support/world.ts";

const named = (apiVersion, kind, name, rest) => ({ apiVersion, kind, ...rest, metadata: { name } });
const classWith = (kubelet) => named("karpenter.k8s.aws/v1", "EC2NodeClass", "default", { spec: { kubelet } });
const poolOf = (type) =>
  named("karpenter.sh/v1", "NodePool", "web", {
    spec: { template: { spec: { nodeClassRef: { name: "default" }, requirements: types(type) } } },
  });
const podSpec = () => ({ containers: [{}], volumes: [{ name: "v", persistentVolumeClaim: { claimName: "a" } }] });

/** Each object is a file, named for its position. */
async function checked(objects, existing) {
  const input = new Input();
  const texts = objects.flat().map((object) => stringify(object));
  for (const [file, text] of texts.entries()) input.addText(String(file), text);
  const cluster = existing && new Snapshot();
  for (const object of existing?.flat() ?? []) addManifest(cluster, object);
  const report = await check(input, configSchema.parse({}), cluster);
  const remarks = [...report.problems, ...report.results.flatMap(({ findings }) => findings)];
  const textAt = ({ file, line }) => texts[file].split("\n")[line - 1].trim();
  return { ...report, remarks, textAt, code: exitCodeOf(report, false), strictCode: exitCodeOf(report, true) };
}

test("a class and its pool are each other's context in either order", async () => {
  const objects = [classWith({ maxPods: 58 }), poolOf("m7a.medium")];
  for (const order of [objects, objects.toReversed()]) {
    const { results, remarks, textAt } = await checked(order);
    expect(results.map(({ allowed }) => allowed)).toEqual([false, false]);
    expect(remarks.map(textAt)).toContain("maxPods: 58");
  }
});

test("the assumed CNI is a note that strictness lets pass", async () => {
  const { remarks, strictCode } = await checked([classWith({ maxPods: 8 }), poolOf("m7a.medium")]);
  expect([remarks[0].level, strictCode]).toEqual(["noted", 0]);
});

test.each([
  ["field", classWith({ maxpods: 8 }), 'Did you mean "maxPods"?'],
  ["review", { apiVersion: "admission.k8s.io/v1", kind: " admissionreview " }, 'Did you mean "AdmissionReview"?'],
  ["kind", { ...poolOf("m7a.medium"), kind: "Nodepool" }, 'Did you mean "NodePool"?'],
  ["kind in full-width letters", { ...poolOf("m7a.medium"), kind: "ＮｏｄｅPool" }, 'Did you mean "NodePool"?'],
])("a misspelt %s is a warning that fails only a strict run", async (_what, object, hint) => {
  const { remarks, code, strictCode } = await checked([object]);
  expect([remarks[0].message, code, strictCode]).toEqual([expect.stringContaining(hint), 0, 1]);
});

test("a v1beta1 pool is judged by its own maxPods", async () => {
  const pool = { ...poolOf("m7a.medium"), apiVersion: "karpenter.sh/v1beta1" };
  pool.spec.template.spec.kubelet = { maxPods: 58 };
  expect((await checked([pool, classWith(undefined)])).code).toBe(1);
});

test("identical duplicates count once, and different ones are judged apart", async () => {
  expect(await checked([poolOf("m7a.large"), poolOf("m7a.large")])).toMatchObject({ code: 0, results: [{}] });
  const { results } = await checked([poolOf("m7a.large"), poolOf("m7a.medium"), classWith({ maxPods: 20 })]);
  expect(results.map(({ kind, environments, allowed }) => `${kind} ${environments} ${allowed}`).sort()).toEqual([
    "EC2NodeClass 0 true",
    "EC2NodeClass 1 false",
    "NodePool 0 true",
    "NodePool 1 false",
  ]);
});

test.each([
  ["apps/v1", "Deployment", (template) => ({ template }), "spec.template.spec"],
  ["apps/v1", "ReplicaSet", (template) => ({ template }), "spec.template.spec"],
  ["apps/v1", "StatefulSet", (template) => ({ template }), "spec.template.spec"],
  ["batch/v1", "Job", (template) => ({ template }), "spec.template.spec"],
  [
    "batch/v1",
    "CronJob",
    (template) => ({ jobTemplate: { spec: { template } } }),
    "spec.jobTemplate.spec.template.spec",
  ],
])("the template of a %s %s is patched, and a fault in it is found at its line", async (version, kind, wrap, field) => {
  const workload = (spec) => named(version, kind, "w", { spec: wrap({ spec }) });
  const { results } = await checked([workload(podSpec()), bucket("a")]);
  expect(results[0].diff[0]).toMatchObject({ field, lines: expect.arrayContaining(["+ affinity:"]) });
  const { problems, textAt, code } = await checked([workload({ ...podSpec(), hostNetwork: "maybe" })]);
  expect([problems.map(textAt), code]).toEqual([["hostNetwork: maybe"], 2]);
});

test("a DaemonSet's pod is not steered, since it has only one node", async () => {
  const daemons = named("apps/v1", "DaemonSet", "d", { spec: { template: { spec: podSpec() } } });
  expect((await checked([daemons, bucket("a")])).results).toMatchObject([{ allowed: true, patch: [] }]);
});

test("fields and kinds that no rule reads never fail a run", async () => {
  const odd = named("apps/v1", "Deployment", "w", { spec: { replicas: "x", template: { spec: { dnsPolicy: 1 } } } });
  const maps = [1, 2].map((data) => named("v1", "ConfigMap", "same", { data }));
  expect(await checked([odd, maps])).toMatchObject({ code: 0, problems: [] });
});

test("an object that exists is an update, whose standing conflict does not block it", async () => {
  const objects = [classWith({ maxPods: 58 }), poolOf("m7a.medium")];
  const update = { operation: "UPDATE", allowed: true };
  expect((await checked(objects, objects)).results).toMatchObject([update, update]);
});

test("a change that is safe only after another says which to apply first", async () => {
  const cluster = [classWith({ maxPods: 8 }), poolOf("m7a.medium")];
  const { remarks, code } = await checked([classWith({ maxPods: 58 }), poolOf("m7a.xlarge")], cluster);
  expect(code).toBe(0);
  expect(remarks.filter(({ rule }) => rule === "apply-order")).toMatchObject([
    { file: "0", message: expect.stringContaining('Apply NodePool "web" before EC2NodeClass "default"') },
  ]);
});

test("a claim that is applied again stays bound", async () => {
  const claim = named("v1", "PersistentVolumeClaim", "a", { spec: {} });
  const existing = bucket("a");
  for (const { spec } of existing) delete spec.claimRef;
  const { results } = await checked([claim, named("v1", "Pod", "p", { spec: podSpec() })], existing);
  expect(JSON.stringify(results[0].patch)).toContain("slotkeeper.io/full.");
});

test.each([{}, { name: "\uFF44efault" }])("a class with the metadata %j is an error, not a pass", async (metadata) => {
  const { problems, code } = await checked([{ ...classWith({ maxPods: 58 }), metadata }, poolOf("m7a.medium")]);
  expect([problems[0].message, code]).toEqual([expect.stringContaining("metadata.name"), 2]);
});
