import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { folderWith } from "../support/manifest-folder.ts";
import { checkFiles, checkFolder, classWith, yaml } from "../support/repository.ts";
import * as w from "../support/world.ts";

const pool = (type = "m6i.large", options = {}) => w.nodePool([type], options);
const prefixes = w.daemonSet("aws-node", {
  hostNetwork: true,
  containers: [{ name: "aws-node", env: [{ name: "ENABLE_PREFIX_DELEGATION", value: "true" }] }],
});

describe("environments", () => {
  test.for([
    ["whole in folders", { "dev/k.yaml": yaml(classWith(20), pool()), "prod/k.yaml": yaml(classWith(110), pool()) }],
    [
      "beside a shared pool",
      { "pool.yaml": yaml(pool()), "dev/c.yaml": yaml(classWith(20)), "prod/c.yaml": yaml(classWith(110)) },
    ],
    [
      "with a pool and a CNI of their own",
      {
        "dev/k.yaml": yaml(classWith(110), pool()),
        "dev/cni/aws-node.yaml": yaml(prefixes),
        "prod/class.yaml": yaml(classWith(29)),
        "prod/pools/small.yaml": yaml(pool("t3.small", { name: "small" })),
      },
    ],
  ])("that stand %s are judged apart", async ([, files]) => {
    expect(await checkFiles(files)).toMatchObject({ code: 1, deniedIn: ["prod"], problems: [] });
  });

  test("that are spread over two trees are joined by their name", async () => {
    const { deniedIn, problems } = await checkFiles({
      "classes/dev.yaml": yaml(classWith(58)),
      "classes/prod.yaml": yaml(classWith(29)),
      "pools/dev/p.yaml": yaml(pool("m6i.xlarge")),
      "pools/prod/p.yaml": yaml(pool("t3.small")),
    });
    expect([deniedIn, problems]).toEqual([["classes/prod.yaml", "pools/prod"], []]);
  });

  test("share an object's one result, unless they make it differ", async () => {
    const pod = (name) => w.pod("web", { nodeSelector: { name } });
    const { results } = await checkFiles({
      "a.yaml": yaml(pod("a")),
      "b.yaml": yaml(pod("b")),
      "k.yaml": yaml(classWith(20), pool()),
    });
    expect(results.filter(({ kind }) => kind !== "Pod")).toMatchObject([{ environments: [] }, { environments: [] }]);
  });
});

describe("what was not judged is said, and fails a strict run", () => {
  const release = (values) => ({
    apiVersion: "helm.toolkit.fluxcd.io/v2",
    kind: "HelmRelease",
    metadata: { name: "r" },
    spec: { values },
  });

  test.for([
    ["missing-class", "p.yaml", yaml(pool()), 'EC2NodeClass "default" is missing'],
    ["embedded-object", "r.yaml", yaml(release({ resources: [classWith(737)] })), "holds an EC2NodeClass"],
    ["embedded-object", "r.yaml", yaml(release({ raw: yaml(classWith(737)) })), "holds an EC2NodeClass"],
    ["embedded-object", "r.yaml", yaml(release({ kubelet: { maxPods: 737 } })), "sets maxPods"],
    ["embedded-object", "r.yaml", yaml(release({ kubelet: { maxPods: "min(vcpus * 30, 110)" } })), "sets maxPods"],
    ["embedded-object", "r.yaml", yaml(release({ set: [{ name: "kubelet.maxPods", value: "110" }] })), "sets maxPods"],
    ["other-format", "patch.yaml", "- op: add\n  path: /spec/kubelet/maxPods\n  value: 110\n", "not judged"],
    ["other-format", "main.tf", 'set {\n  name  = "maxPods"\n  value = 110\n}', "terraform show -json"],
    [
      "not-rendered",
      "kustomization.yaml",
      yaml({ kind: "Component", patches: [{ patch: yaml(classWith(110)) }] }),
      "no Kustomization in the input uses it",
    ],
    ["other-format", "values.yaml", "kubelet:\n  maxPods: 110\n", "not judged"],
    ["other-format", "main.tf", 'args = "--max-pods=110"', "terraform show -json"],
    ["template", "t.yaml", yaml(classWith("N")).replace("maxPods: N", "maxPods: {{ pods }}"), "is a template"],
    ["template", "t.yaml", yaml({ ...pool(), metadata: { name: "$POOL" } }), "is a template"],
    ["duplicate-key", "two.yaml", yaml(w.claim("a")) + yaml(w.pod("b")), "`---` missing"],
    ["nothing-judged", "ns.yaml", yaml(w.storageClass("a")), "Nothing was judged"],
  ])("%s in %s", async ([code, file, content, words]) => {
    const report = await checkFiles({ [file]: content });
    expect(report).toMatchObject({ code: 0, strictCode: 1 });
    expect(report.problems[0]).toMatchObject({ code, message: expect.stringContaining(words) });
  });
});

test("an Argo CD Application that only ignores differences in pools draws no warning", async () => {
  const spec = { ignoreDifferences: [{ group: "karpenter.sh", kind: "NodePool" }] };
  const application = { apiVersion: "argoproj.io/v1alpha1", kind: "Application", metadata: { name: "a" }, spec };
  expect((await checkFiles({ "a.yaml": yaml(application, classWith(20), pool()) })).problems).toEqual([]);
});

test("a duplicate key in a class is an error", async () => {
  const twice = yaml(classWith(20)).replace("maxPods: 20", "maxPods: 20\n    maxPods: 110");
  expect((await checkFiles({ "c.yaml": twice })).code).toBe(2);
});

describe("eksctl", () => {
  const cluster = (rest) => ({
    "c.yaml": yaml({ apiVersion: "eksctl.io/v1alpha5", kind: "ClusterConfig", metadata: { name: "c" }, ...rest }),
  });
  const group = (rest) => cluster({ managedNodeGroups: [{ name: "workers", ...rest }] });

  test.for([
    [{ instanceTypes: ["m5.xlarge", "t3.medium"], maxPodsPerNode: 58 }, "t3.medium"],
    [{ maxPodsPerNode: 30 }, "m5.large"],
    [{ instancesDistribution: { instanceTypes: ["t3.small"] }, kubeletExtraConfig: { maxPods: 12 } }, "t3.small"],
    [
      { instanceType: "t3.small", overrideBootstrapCommand: "bootstrap.sh c --kubelet-extra-args '--max-pods=12'" },
      "t3.small",
    ],
    [{ instanceType: "t3.medium", maxPodsPerNode: 17 }, undefined],
    [{ instanceType: "t3.medium", amiFamily: "WindowsServer2022CoreContainer", maxPodsPerNode: 110 }, undefined],
  ])("of %j, the tightest conflict is %s", async ([settings, type]) => {
    expect((await checkFiles(group(settings))).denials[0]?.facts.tightest).toBe(type);
  });

  test("the add-on's settings count, and a rule in warn only warns", async () => {
    const nodeGroups = [{ name: "a", maxPodsPerNode: 110 }];
    const addons = [{ name: "vpc-cni", configurationValues: 'env:\n  ENABLE_PREFIX_DELEGATION: "true"' }];
    expect((await checkFiles(cluster({ nodeGroups, addons }))).strictCode).toBe(0);
    expect(await checkFiles(cluster({ nodeGroups }), { mode: "warn" })).toMatchObject({ code: 0, strictCode: 1 });
  });

  test("types that a selector picks are not judged", async () => {
    const { problems } = await checkFiles(group({ instanceSelector: { vCPUs: 2 }, maxPodsPerNode: 110 }));
    expect(problems).toMatchObject([{ code: "unjudged-group" }]);
  });
});

test("a Provisioner is judged with the old Karpenter's default requirements", async () => {
  const spec = { kubeletConfiguration: { maxPods: 110 } };
  const provisioner = { apiVersion: "karpenter.sh/v1alpha5", kind: "Provisioner", metadata: { name: "p" }, spec };
  expect((await checkFiles({ "p.yaml": yaml(provisioner) })).denials).toMatchObject([
    { line: 7, facts: { tightest: expect.stringMatching(/^[cmr][3-9]/) } },
  ]);
});

describe("Terraform's JSON", () => {
  const resource = (type, values, name = "this") => ({
    address: `module.eks.${type}.${name}`,
    mode: "managed",
    type,
    name,
    values,
  });
  const plan = (resources, rest = {}) => {
    const planned_values = { root_module: { child_modules: [{ address: "module.eks", resources }] } };
    return checkFiles({ "plan.json": JSON.stringify({ format_version: "1.2", planned_values, ...rest }, null, 1) });
  };
  const template = (pods, values = {}, name = "this") =>
    resource(
      "aws_launch_template",
      { user_data: btoa(`#!/bin/bash\nbootstrap.sh --kubelet-extra-args --max-pods=${pods}`), ...values },
      name,
    );
  const group = (reference = {}) =>
    resource("aws_eks_node_group", { instance_types: ["t3.medium"], launch_template: [reference] });

  test("holds manifests", async () => {
    const manifests = [
      resource("kubernetes_manifest", { manifest: classWith(110) }),
      resource("kubectl_manifest", { yaml_body: yaml(pool()) }),
    ];
    expect((await plan(manifests)).denials).toHaveLength(2);
  });

  test("ties a node group to its launch template by id, by reference or by module", async () => {
    const two = [template(17, { id: "lt-1" }, "low"), template(110, { id: "lt-2" }, "high")];
    const expressions = { launch_template: [{ id: { references: ["aws_launch_template.high.id"] } }] };
    const module = { resources: [{ type: "aws_eks_node_group", name: "this", expressions }] };
    const configuration = { root_module: { module_calls: { eks: { module } } } };
    expect((await plan([group({ id: "lt-1" }), ...two])).code).toBe(0);
    expect((await plan([group({ id: "lt-2" }), ...two])).code).toBe(1);
    expect((await plan([group(), ...two], { configuration })).code).toBe(1);
    expect((await plan([group(), template(110)])).denials[0].facts.tightest).toBe("t3.medium");
  });

  test("may hold compressed user data", async () => {
    const user_data = gzipSync("#!/bin/sh\nboot --max-pods=110").toString("base64");
    expect((await plan([group(), template(0, { user_data })])).code).toBe(1);
  });

  test("holds the add-on's settings", async () => {
    const configuration_values = JSON.stringify({ env: { ENABLE_PREFIX_DELEGATION: "true" } });
    const addOn = resource("aws_eks_addon", { addon_name: "vpc-cni", configuration_values });
    expect((await plan([group(), template(110), addOn])).strictCode).toBe(0);
  });

  test("says what is known only after the apply", async () => {
    const unknown = resource("aws_launch_template", {});
    const resource_changes = [{ address: unknown.address, change: { after_unknown: { user_data: true } } }];
    const { problems } = await plan([group(), unknown, resource("kubectl_manifest", {})], { resource_changes });
    expect(problems.map(({ message }) => message)).toEqual(
      Array(2).fill(expect.stringContaining("only after the apply")),
    );
  });
});

describe("a folder", () => {
  const sound = yaml(classWith(20), pool());

  test("passes with an editor's lock in it, and not with a manifest's dangling link", async () => {
    const folder = folderWith({ "k.yaml": sound, "~$k.json": "\0\0" });
    symlinkSync("someone@host.1234", join(folder, ".#k.yaml"));
    expect((await checkFolder(folder)).strictCode).toBe(0);
    symlinkSync("gone.yaml", join(folder, "more.yaml"));
    expect((await checkFolder(folder)).code).toBe(2);
  });

  test("has its large files read only if they start with an object", async () => {
    const report = await checkFiles({
      "data.json": `[${"0,".repeat(35e6)}0]`,
      "schema.yaml": `apiVersion:\n  type: string\nkind:\n${"- a\n".repeat(11e5)}`,
      "k.yaml": Buffer.from(`\ufeff${sound}${`# ${"a".repeat(99)}\n`.repeat(11e3)}`, "utf16le"),
    });
    expect(report).toMatchObject({ strictCode: 0, coverage: { judged: 2 } });
    expect(report.skipped.map(({ file }) => file)).toEqual(["data.json", "schema.yaml"].map(report.path));
  });

  const release = { apiVersion: "helm.toolkit.fluxcd.io/v2", kind: "HelmRelease", metadata: { name: "r" } };
  const old = sound.replace("kind: EC2NodeClass\n        name", "apiVersion: karpenter.k8s.aws/v1beta1\n        $&");

  test.for([
    ["k.yaml", sound, 2, 0],
    ["k.yaml", yaml(pool()), 0, 1],
    ["k.yaml", sound.replace("maxPods: 20", "maxPods: {{ pods }}"), 0, 2],
    ["k.yaml.tpl", old, 0, 2],
    ["make.py", `TEXT = """\n${sound}"""`, 0, 2],
    ["make.ts", JSON.stringify(pool()), 0, 1],
    ["list.py", 'client.list(group="karpenter.sh", kind="NodePool", max_pods=3)', 0, 0],
    ["r.yaml", yaml({ ...release, spec: { values: { raw: sound, more: [classWith(9)] } } }), 0, 3],
  ])("has the pools and classes of %s counted", async ([file, content, judged, notJudged]) => {
    const { coverage, problems } = await checkFiles({ [file]: content, "pod.yaml": yaml(w.pod("a")) });
    expect([coverage, problems.length > 0]).toEqual([{ judged, notJudged }, notJudged > 0]);
  });
});

test.for([
  ["Markdown code fence", 1, (text) => `\`\`\`yaml\n${text}\`\`\`\n`],
  ["Markdown code fence", 7, (text) => `${text}\`\`\`\n`],
  ["no-break space", 2, (text) => text.replace("kind: ", "kind:\u00a0")],
  ["no-break space", 6, (text) => text.replace("  maxPods", "\u00a0\u00a0maxPods").replace("  \u00a0", "\u00a0")],
  ["no-break space", 5, (text) => text.replace("  kubelet", "\u2003\u2003kubelet")],
])("a %s on line %i is named", async ([cause, line, paste]) => {
  const text =
    "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: a}\nspec:\n  kubelet:\n    maxPods: 9\n";
  const { problems } = await checkFiles({ "c.yaml": paste(text) });
  expect(problems).toMatchObject([{ level: "error", line, message: expect.stringContaining(cause) }]);
});
