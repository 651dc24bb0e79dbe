import { once } from "node:events";
import { readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, inject, onTestFinished, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { folderWith } from "../support/manifest-folder.ts";
import { classWith, yaml } from "../support/repository.ts";
import * as w from "../support/world.ts";

const search = inject("controlPlane");
const POOL = yaml(w.nodePool(["m6i.large"]));
const BASE = { "base/kustomization.yaml": "resources: [k.yaml]", "base/k.yaml": `${yaml(classWith(20))}---\n${POOL}` };
const PATCH =
  "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: default}\nspec: {kubelet: {maxPods: 110}}\n";
const OVERLAYS = {
  ...BASE,
  "dev/kustomization.yaml": "resources: [../base]",
  "prod/kustomization.yaml": "resources: [../base]\npatches: [{path: dense.yaml}]",
  "prod/dense.yaml": PATCH,
};

/** Runs `check .` with only these programs on its PATH. */
async function checked(files, programs, ...flags) {
  const [cwd, bin] = [folderWith(files), folderWith({})];
  for (const program of programs) symlinkSync(search.binaries[program], join(bin, program));
  const { code, stdout } = await runCli(["check", ".", "-o", "json", ...flags], { cwd, env: { PATH: bin } });
  const { results, problems, skipped, summary } = JSON.parse(stdout);
  const denied = results
    .filter(({ allowed }) => !allowed)
    .map(({ file, environments }) => `${file} in ${environments}`);
  return { code, cwd, denied, skipped, summary, problems: problems.map(({ message }) => message) };
}

test.for(["kustomize", "kubectl"])(
  "with %s, an overlay is denied at its patch, and the rest passes",
  async (program) => {
    expect(await checked(OVERLAYS, [program])).toMatchObject({
      code: 1,
      denied: ["prod/dense.yaml in prod", "prod/kustomization.yaml in prod"],
      problems: [],
    });
  },
);

test("--fix edits the overlay, and not its base", async () => {
  const { code, cwd } = await checked(OVERLAYS, ["kustomize"], "--fix");
  const now = (name) => readFileSync(join(cwd, name), "utf8");
  expect([code, now("prod/dense.yaml"), now("base/k.yaml")]).toEqual([
    0,
    PATCH.replace("110", "29"),
    BASE["base/k.yaml"],
  ]);
});

test("--fix edits a JSON patch", async () => {
  const patch = "- op: replace\n  path: /spec/kubelet/maxPods\n  value: 110\n";
  const recipe = "resources: [../base]\npatches: [{path: dense.yaml, target: {kind: EC2NodeClass}}]";
  const files = { ...BASE, "prod/kustomization.yaml": recipe, "prod/dense.yaml": patch };
  const { code, cwd } = await checked(files, ["kustomize"], "--fix");
  expect([code, readFileSync(join(cwd, "prod/dense.yaml"), "utf8")]).toEqual([0, patch.replace("110", "29")]);
});

test("without the programs, what was not rendered is said, and a patch is not taken for an object", async () => {
  const { code, problems } = await checked(OVERLAYS, []);
  expect([code, problems]).toEqual([0, Array(3).fill(expect.stringMatching(/not rendered.*not found on PATH/))]);
});

const CHART = {
  "pools/Chart.yaml": "apiVersion: v2\nname: pools\nversion: 1.0.0",
  "pools/values.yaml": "maxPods: 20",
  "pools/templates/class.yaml": yaml(classWith("N")).replace("maxPods: N", "maxPods: {{ .Values.maxPods }}"),
  "pools/templates/pool.yaml": POOL,
};

test("a chart is rendered with each of its files of values", async () => {
  expect(await checked({ ...CHART, "pools/values-a,b.yaml": "maxPods: 110" }, ["helm"])).toMatchObject({
    denied: ["class", "pool"].map((name) => `pools/templates/${name}.yaml in pools/values-a,b.yaml`),
    problems: [],
  });
});

test("a chart is rendered as for a cluster that has Karpenter", async () => {
  const guarded = `{{ if .Capabilities.APIVersions.Has "karpenter.sh/v1" }}\n${POOL}{{ end }}`;
  const files = { ...CHART, "pools/values.yaml": "maxPods: 110", "pools/templates/pool.yaml": guarded };
  expect((await checked(files, ["helm"])).code).toBe(1);
});

const APP = { ...CHART, "app/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0" };

test("a chart that fails is reported once, and is a warning only if it bears on nodes", async () => {
  const broken = {
    ...APP,
    "app/values-a.yaml": "a: 1",
    "app/templates/a.yaml": "{{ .Values.x.y }} # karpenter.sh/nodepool",
  };
  expect(await checked(broken, ["helm"], "--strict")).toMatchObject({ code: 0, skipped: [{ file: "app/Chart.yaml" }] });
  expect(await checked({ ...broken, "app/templates/b.yaml": POOL }, ["helm"])).toMatchObject({
    problems: [expect.stringContaining("not rendered")],
    skipped: [],
    summary: { poolsAndClasses: { judged: 2, notJudged: 1 } },
  });
});

test("a fault that a file of values causes names that file, and is an error only in a pool or a class", async () => {
  const pod = yaml(w.pod("a", { nodeSelector: { edge: "N" } })).replace(
    "edge: N",
    'edge: {{ .Values.edge | default "a" }}',
  );
  const sample = { ...APP, "app/templates/pod.yaml": pod, "app/values-sample.yaml": "edge: true" };
  const named = (file) => [expect.stringContaining(`As rendered with ${file}`)];
  expect(await checked(sample, ["helm"])).toMatchObject({ code: 0, problems: named("app/values-sample.yaml") });
  const { code, problems } = await checked({ ...CHART, "pools/values-a.yaml": "maxPods: [1]" }, ["helm"]);
  expect([code, problems.slice(0, 1)]).toEqual([2, named("pools/values-a.yaml")]);
});

test("a helmfile that installs a chart of pools draws a warning", async () => {
  const helmfile = "releases:\n  - chart: ./app\n  - chart: ./pools\n    values: [a.yaml]";
  const { problems } = await checked({ ...APP, "helmfile.yaml.gotmpl": helmfile }, ["helm"]);
  expect(problems).toEqual([expect.stringContaining('"./pools" were judged by the chart\'s own values')]);
});

test("nothing remote is fetched, and no plugin is run", async () => {
  let requests = 0;
  const server = createServer((_request, response) => response.end(String(++requests))).listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}/x.yaml`;
  const plugin =
    "apiVersion: example.com/v1\nkind: Own\nmetadata: {name: a, annotations: {config.kubernetes.io/function: 'exec: {path: ./run}'}}";
  const recipes = {
    resource: `resources: ["${url}"]`,
    base: "resources: [../resource]",
    patch: `resources: [../good]\npatches: [{path: "${url}"}]`,
    generator: `configMapGenerator: [{name: a, files: ["key=${url}"]}]`,
    builtin: `transformers: ['{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: "${url}"}']`,
    plugin: "generators: [own.yaml]",
    good: "resources: [p.yaml]",
  };
  const files = {
    ...Object.fromEntries(Object.entries(recipes).map(([name, text]) => [`${name}/kustomization.yaml`, text])),
    ...{ "good/p.yaml": yaml(w.pod("p")), "plugin/own.yaml": plugin },
    ...{ ...CHART, "pools/values.schema.json": JSON.stringify({ $ref: url }) },
  };
  const { skipped } = await checked(files, ["kustomize", "helm"]);
  expect(skipped.map(({ reason }) => reason)).toEqual(
    Array(6).fill(expect.stringMatching(/nothing remote is fetched|none is run/)),
  );
  expect(requests).toBe(0);
});
