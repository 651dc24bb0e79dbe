import { existsSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { writeSnapshot } from "../../src/commands/doctor/save.ts";
import { loadSnapshot, SNAPSHOT_LIMITS, SnapshotLoader } from "../../src/input/load.ts";
import { folderWith } from "../support/manifest-folder.ts";

/** Together they are longer than what is read at once. Their texts look like boundaries. */
const note = `é😀 "items": [{ \\ }],\n- a\n---\nkind: List\n${"x".repeat(100_000)}`;
const PODS = Array.from({ length: 40 }, (_, at) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: `p${at}`, annotations: { note } },
  spec: { containers: [{ name: "a" }], priority: at },
}));
const BARE = PODS.map(({ apiVersion, kind, ...rest }) => rest);

const list = (items, kind = "List") => ({ apiVersion: "v1", items, kind, metadata: { resourceVersion: "" } });
const json = (value) => `${JSON.stringify(value, undefined, 4)}\n`;
const yaml = (value, indentSeq = false) => stringify(value, { indentSeq, aliasDuplicateObjects: false });
const NODE = { apiVersion: "v1", kind: "Node", metadata: { name: "a" } };
const LOG = `==== START logs for container a of pod b ====\n${'{ "[\n'.repeat(50_000)}==== END logs for container a of pod b ====\n`;

async function streamed(content, options = {}) {
  const [bytes, objects] = [Buffer.from(content), []];
  const loader = new SnapshotLoader({ onObject: ({ value }) => objects.push(value), ...options });
  async function* parts() {
    for (let at = 0; at < bytes.length; at += 33_333) yield bytes.subarray(at, at + 33_333);
  }
  await loader.addStream("f", parts());
  loader.finish();
  return objects;
}

test.for([
  ["kubectl's JSON", () => json(list(PODS))],
  ["kubectl's YAML", () => yaml(list(PODS))],
  ["YAML with indented items and comments", () => yaml(list(PODS), true).replaceAll("\n  - api", "\n# a\n  - api")],
  ["JSON on one line", () => JSON.stringify(list(PODS))],
  ["JSON with comments", () => json(list(PODS)).replaceAll('"spec"', '/* ] */ "spec"')],
  ["a JSON array", () => json(PODS)],
  ["a YAML sequence", () => yaml(PODS)],
  ["JSON values in a row", () => PODS.map(json).join("")],
  ["YAML documents", () => PODS.map((pod) => yaml(pod)).join("---\n")],
  ["a typed List", () => json({ kind: "PodList", ...list(BARE, "PodList") })],
  ["a typed List with its kind last", () => yaml(list(BARE, "PodList"))],
  ["UTF-16 with CRLF", () => Buffer.from(`\uFEFF${yaml(list(PODS)).replaceAll("\n", "\r\n")}`, "utf16le")],
  ["Lists between logs", () => json(list(PODS.slice(0, 1))) + LOG + json(list(PODS.slice(1))) + LOG],
])("a long dump as %s gives every object", async ([_form, write]) => {
  expect(await streamed(write())).toEqual(PODS);
});

test("objects are handed over before their List has ended", async () => {
  const names = [];
  const loader = new SnapshotLoader({ onObject: ({ name }) => names.push(name) });
  async function* parts() {
    yield Buffer.from(json(list(PODS)).slice(0, -1000));
    throw new Error("no more");
  }
  await expect(loader.addStream("f", parts())).rejects.toThrow("no more");
  expect(names).toHaveLength(PODS.length - 1);
});

const lineOf = (text, part) => text.slice(0, text.indexOf(part)).split("\n").length;

test("a fault far into a dump, or after it, is named by its line", async () => {
  const inYaml = `${yaml(NODE)}---\n${yaml(list(PODS))}---\nkind: Pod\nmetadata: {}\nspec: {}\n`.replace(
    "y: 38",
    "y: x",
  );
  const lines = [lineOf(inYaml, "priority: x"), lineOf(inYaml, "kind: Pod\nmetadata: {}")];
  await expect(streamed(inYaml)).rejects.toThrow(new RegExp(`^f:${lines[0]}: Pod "default/p38".*\nf:${lines[1]}: `));
  const inJson = json(list(PODS)).replace('y": 38', 'y": ?');
  await expect(streamed(inJson)).rejects.toThrow(`f:${lineOf(inJson, "?")}: not valid JSON`);
});

test.for([json, yaml])("a dump that was cut short is refused", async (write) => {
  await expect(streamed(write(list(PODS)).slice(0, -50_000))).rejects.toThrow("Was the file cut short?");
});

test("the limit on bytes is on all files together, and is checked before any is read", () => {
  const folder = folderWith({ "a.json": json(list([])), "b.json": json(list([])) });
  for (const name of ["a.json", "b.json"]) truncateSync(join(folder, name), SNAPSHOT_LIMITS.bytes / 2 + 1);
  expect(() => loadSnapshot([folder])).toThrow(/^the snapshot is over the limit of 4096 MiB in all\. Leave out/);
});

test.for([
  [{ bytes: 2 ** 20 }, "limit of 1 MiB in all"],
  [{ objects: 39 }, "limit of 39 objects in all"],
])("a stream past %j is refused", async ([limit, message]) => {
  await expect(streamed(json(list(PODS)), { limits: { ...SNAPSHOT_LIMITS, ...limit } })).rejects.toThrow(message);
});

test("what is saved is read under the same limits, and what would not be is not saved", () => {
  const [file, lines] = [join(folderWith({}), "saved.json"), PODS.map((pod) => JSON.stringify(pod))];
  const limits = { ...SNAPSHOT_LIMITS, objects: PODS.length + 1 };
  expect(() => writeSnapshot(file, [...lines, JSON.stringify(NODE)], limits)).toThrow("over a snapshot's limits");
  expect(existsSync(file)).toBe(false);
  writeSnapshot(file, lines, limits);
  expect([...new SnapshotLoader({ limits }).addPaths([file]).finish().view.list("Pod")]).toHaveLength(PODS.length);
});

test("an object may come twice, unless the two differ", async () => {
  expect(await streamed(json([NODE, NODE]))).toEqual([NODE]);
  const other = { ...NODE, status: { allocatable: { pods: "8" } } };
  await expect(streamed(`${yaml(NODE)}---\n${yaml(other)}`)).rejects.toThrow(
    'f:6: Node "a" differs from the one at f:1',
  );
});

test("a folder's other files are passed over, however long", () => {
  const folder = folderWith({ "a.yaml": yaml(NODE), "b.json": `{ ${"x".repeat(2 ** 21)}`, "c.yaml": "a:\n\tb: {{" });
  expect([...loadSnapshot([folder]).view.list("Node")]).toHaveLength(1);
});

test.for([
  ["v1", "pod", 'f:2: there is no kind "pod". Did you mean "Pod"?'],
  ["v1", "Ｐｏｄ", 'Did you mean "Pod"?'],
  ["v1", "PersistantVolume", 'Did you mean "PersistentVolume"?'],
  ["karpenter.sh/v1", "Nodepool", 'Did you mean "NodePool"?'],
  ["v1", "DaemonSet", 'f:1: there is no DaemonSet in "v1". Did you mean the group "apps"?'],
  ["karpenter.k8s.aw/v1", "EC2NodeClass", 'Did you mean the group "karpenter.k8s.aws"?'],
])("%s %s is refused as misspelt", async ([apiVersion, kind, message]) => {
  await expect(streamed(yaml({ apiVersion, kind, metadata: { name: "a" } }))).rejects.toThrow(message);
});

test.for([
  ["v1", "Service"],
  ["v1", "ConfigMap"],
  ["apps/v1", "Deployment"],
  ["longhorn.io/v1beta2", "Node"],
  ["apps.kruise.io/v1alpha1", "DaemonSet"],
])("%s %s is passed over", async ([apiVersion, kind]) => {
  expect(await streamed(yaml({ apiVersion, kind, metadata: { name: "a" } }))).toHaveLength(1);
});

test.for([{}, { name: null }, { name: "" }])(
  "a Node with the metadata %j is refused, and not left unpaired with its pods",
  async (metadata) => {
    await expect(streamed(yaml({ ...NODE, metadata }))).rejects.toThrow("f:3: the Node has no name");
  },
);
