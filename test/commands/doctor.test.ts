import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { ROOT } from "../support/build.ts";
import { runCli } from "../support/cli.ts";
import { unschedulable } from "../support/doctor.ts";
import * as w from "../support/world.ts";

const doctor = (...args) => runCli(["doctor", ...args], { cwd: join(ROOT, "examples") });

test("the example incident shows all five failures, and exits 1", async () => {
  const { code, stdout } = await doctor("--snapshot", "incident", "-o", "json");
  const { stuckPods, conflicts, nodes } = JSON.parse(stdout);
  expect(Object.fromEntries(stuckPods.map(({ name, cause }) => [name, cause]))).toMatchObject({
    "reports-0": "no-companion-room",
    "db-1": "no-free-disk",
    "web-7": "no-address",
    "queue-0": "lost-disk",
    "api-0": "node-not-ready",
  });
  expect(conflicts).toHaveLength(1);
  expect(nodes[1]).toMatchObject({ name: "node-c", addresses: 6, slots: { used: 10, free: 0, withoutAddress: 48 } });
  expect(code).toBe(1);
});

test("the text has a command to paste, and no colour in a pipe", async () => {
  const { stdout } = await doctor("--snapshot", "incident");
  expect(stdout).toMatch(/^ +kubectl delete pvc -n default data-queue-0$/m);
  expect(stdout).not.toContain("\x1b");
});

test("a healthy snapshot exits 0", async () => {
  expect(await doctor("--snapshot", "cluster/nodes.yaml")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^No problems found/),
  });
});

test.for([
  [["--snapshot", "missing"], "missing"],
  [["--snapshot", "incident/4-lost-disk.yaml"], "holds no Node"],
  [["--snapshot", "incident", "--at", "noon"], '"noon" is not a time'],
  [["nobody", "--snapshot", "incident"], 'there is no pod "nobody"'],
  [["--snapshot", "incident", "-l", "app=a b"], "is not a requirement"],
  [["--snapshot", "incident", "--save", "missing/out.json"], "missing/out.json"],
  [["--kubeconfig", "missing"], "cannot read the kubeconfig"],
])("%j exits 2 with the cause", async ([args, cause]) => {
  expect(await doctor(...args)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
});

const folder = mkdtempSync(join(tmpdir(), "slotkeeper-doctor-"));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(name, content) {
  writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  return join(folder, name);
}

const json = async (...args) => JSON.parse((await doctor(...args, "-o", "json", "--at", w.ago(0))).stdout);
const labelled = (name, namespace, labels) =>
  unschedulable(name, "1 Insufficient cpu", { metadata: { namespace, labels } });
const shop = [
  w.node("a"),
  labelled("web", "shop", { app: "web" }),
  labelled("db", "shop", {}),
  labelled("db", "lab", {}),
];

test.for([
  [[], ["lab/db", "shop/db", "shop/web"]],
  [["db"], ["lab/db", "shop/db"]],
  [["db", "-n", "lab"], ["lab/db"]],
  [["shop/db"], ["shop/db"]],
  [["-l", "app in (web, api)"], ["shop/web"]],
  [["-n", "shop", "-l", "app!=web"], ["shop/db"]],
])("%j lists %j", async ([args, names]) => {
  const { otherPods } = await json(...args, "--snapshot", saved("shop.json", shop));
  expect(otherPods.map(({ namespace, name }) => `${namespace}/${name}`)).toEqual(names);
});

test("a pod that waits for another reason changes the exit code only under --strict", async () => {
  const file = saved("shop.json", shop);
  expect((await doctor("--snapshot", file)).code).toBe(0);
  expect((await doctor("--snapshot", file, "--strict")).code).toBe(1);
});

test("what --save writes gives the same report", async () => {
  const file = join(folder, "incident.json");
  const report = await json("--snapshot", "incident", "--save", file);
  expect(report.stuckPods.length).toBeGreaterThan(4);
  expect(await json("--snapshot", file)).toEqual(report);
});

test("--save leaves out what may be secret", async () => {
  const [secret, file] = ["hunter2", join(folder, "canary.json")];
  const containers = [{ name: "app", env: [{ name: "PASSWORD", value: secret }], args: [`--token=${secret}`, secret] }];
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": secret };
  const objects = [
    w.node("a", { annotations }),
    w.pod("p", { on: "a", containers, metadata: { annotations } }),
    w.daemonSet("aws-node", { containers }),
    w.bucket("data", { accessKey: secret }),
    w.nodeClass({ userData: `export TOKEN=${secret}` }),
    { apiVersion: "v1", kind: "Secret", metadata: { name: "s" }, stringData: { secret } },
    { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "cilium-config" }, data: { secret } },
    {
      ...{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "juicefs-csi-driver-config" } },
      data: { "config.yaml": `mountPodPatch: [{hostNetwork: true, env: [{name: KEY, value: ${secret}}]}]` },
    },
  ];
  await doctor("--snapshot", saved("secrets.json", objects), "--save", file);
  expect(readFileSync(file, "utf8")).toMatch(/aws-node.*mountPodPatch.*hostNetwork/s);
  expect(readFileSync(file, "utf8")).not.toContain(secret);
});

test.for([
  ["al2", "#!/bin/bash\nTOKEN=hunter2\n/etc/eks/bootstrap.sh c --kubelet-extra-args '--max-pods=58'"],
  ["al2023", "kind: NodeConfig\nspec: {cluster: {name: hunter2}, kubelet: {flags: [--max-pods=58]}}"],
  ["bottlerocket", '[settings.kubernetes]\nmax-pods = 58\nbootstrap-token = "hunter2"'],
])("--save keeps of %s's userData only its maxPods", async ([family, userData]) => {
  const nodeClass = w.nodeClass({ amiSelectorTerms: [{ alias: `${family}@latest` }], userData });
  const [objects, file] = [[w.node("a"), nodeClass, w.nodePool(["m7a.medium"])], join(folder, "class.json")];
  const report = await json("--snapshot", saved("user-data.json", objects), "--save", file);
  expect(report.conflicts.length + report.warnings.length).toBeGreaterThan(0);
  expect(await json("--snapshot", file)).toEqual(report);
  expect(readFileSync(file, "utf8")).not.toContain("hunter2");
});

test("the logs in the output of cluster-info dump are passed over", async () => {
  const list = (kind, items) => JSON.stringify({ apiVersion: "v1", kind: `${kind}List`, items }, null, 4);
  const bare = ({ apiVersion, kind, ...rest }) => rest;
  const log =
    "==== START logs for container app of pod shop/web ====\n{ not: json\n==== END logs for container app of pod shop/web ====";
  const dump = [list("Node", [bare(shop[0])]), list("Pod", [bare(shop[1])]), log, list("Event", [])].join("\n");
  expect((await json("--snapshot", saved("dump.txt", dump))).otherPods).toMatchObject([{ name: "web" }]);
});

test("a pod's name may follow the snapshot's paths", async () => {
  const { stdout } = await doctor("-o", "json", "--snapshot", "incident", "default/db-1");
  expect(JSON.parse(stdout).stuckPods.map(({ name }) => name)).toEqual(["db-1"]);
});
