import { symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { MAX_FILE_BYTES } from "../../src/input/document.ts";
import { Input } from "../../src/input/input.ts";
import { loadSnapshot } from "../../src/input/load.ts";
import { parseJson } from "../../src/input/parse.ts";
import { MAX_YAML_VALUES, parseYaml } from "../../src/input/yaml.ts";
import { MAX_YAML_OBJECT, MAX_YAML_TOKENS } from "../../src/input/yaml-tokens.ts";
import { folderWith } from "../support/manifest-folder.ts";

const CLEAN = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: a\n";
const OBJECT = { apiVersion: "v1", kind: "Namespace", metadata: { name: "a" } };

function read(files, prepare = (_folder) => {}) {
  const folder = folderWith(files);
  prepare(folder);
  const input = new Input();
  input.addPath(folder);
  return input;
}

test.each([
  ["CRLF and a BOM", "a.yml", `\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`],
  ["UTF-16LE", "a.yaml", Buffer.from(`\uFEFF${CLEAN}`, "utf16le")],
  ["UTF-16BE", "a.yaml", Buffer.from(`\uFEFF${CLEAN}`, "utf16le").swap16()],
  ["CR line ends", "a.yaml", CLEAN.replaceAll("\n", "\r")],
  ["a bracket closed under its key", "a.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {\n  name: a\n}"],
  ["JSON values in a row", "a.json", `{}[]\n\u001e${JSON.stringify(OBJECT)}\n`],
  ["JSON values between dashes", "a.yaml", `{}\n---\n${JSON.stringify(OBJECT)}\n`],
  ["comments and empty documents", "a.yaml", `---\n# {{ x }}\n---\n${CLEAN}---\n`],
  ["a merge key", "a.yaml", "<<: {apiVersion: v1, kind: &k Namespace}\nkind: *k\nmetadata: {name: a, labels: }"],
  ["JSON indented by tabs", "a.JSON", JSON.stringify(OBJECT, undefined, "\t")],
  ["JSON with a comment and a last comma", "a.json", `// start\n${JSON.stringify(OBJECT).slice(0, -1)}, // end\n}`],
  ["a List", "a.json", JSON.stringify({ apiVersion: "v1", kind: "List", items: [OBJECT] })],
  ["a typed List", "a.yaml", "{apiVersion: v1, kind: NamespaceList, items: [{metadata: {name: a}}]}"],
])("a manifest saved with %s reads as the clean one", (_how, name, content) => {
  const { manifests, errors } = read({ [name]: content, "values.yaml": "a:\n\tb: {{", "ci.json": "// no\n{}" });
  expect([manifests.map(({ value }) => value), errors]).toEqual([[OBJECT], []]);
});

test("scalars and merges read as kubectl reads them", () => {
  const text = "b: &b {k: 1}\nc: {k: 2, <<: *b}\nd: [010, 1_0, 1e3, 1:30, 2020-01-01, y, 0o10, 08, !!str 1, 'no']";
  expect(parseYaml(text, "f", "kubectl")[0].value).toEqual({
    b: { k: 1 },
    c: { k: 1 },
    d: [8, 10, 1000, "1:30", "2020-01-01", true, 8, 8, "1", "no"],
  });
});

test("words that look like numbers stay words, and a merge within a merge replaces what stands above it", () => {
  const text = "a: &a {k: 1}\nb: &b {k: 2, <<: *a}\nc: {<<: [*b, {k: 3, on: 4}]}\nd: [., e5, 12e4567]";
  expect(parseYaml(text, "f", "kubectl")[0].value).toMatchObject({ c: { k: 1, on: 4 }, d: [".", "e5", "12e4567"] });
});

test("UTF-16 without a BOM is refused by name, and macOS's attribute files are passed over", () => {
  const { errors } = read({ "a.yaml": Buffer.from(CLEAN, "utf16le"), "._a.yaml": "\0\u0005" });
  expect(errors.map(({ message }) => message)).toEqual([expect.stringMatching(/\ba\.yaml: .*save it as UTF-8/)]);
});

test("the JSON reader gives the values and lines that the YAML parser gives", () => {
  const lines = ({ line, parts }) => [line, [...(parts ?? [])].map(([key, part]) => [key, lines(part)])];
  const seen = ([{ value, outline }]) => [JSON.stringify(value), lines(outline)];
  fc.assert(
    fc.property(fc.array(fc.jsonValue({ maxDepth: 4 })), (value) => {
      const text = JSON.stringify(value, undefined, 1);
      expect(seen(parseJson(text, "f"))).toEqual(seen(parseYaml(text, "f", "kubectl")));
    }),
    { seed: 4, numRuns: 200 },
  );
});

const bomb = Array.from({ length: 9 }, (_, at) => `k${at + 1}: &a${at + 1} [${`*a${at},`.repeat(10)}]`).join("\n");

test.each([
  ["a tab", "a:\n\tb: 1\n", /^f:2: a tab/],
  ["a duplicate key", "a: 1\nb: 2\na: 3\n", /^f:3: duplicate key "a", first on line 1/],
  ["a duplicate key in JSON", '{"a": 1,\n"a": 2}', /^f:2: duplicate key "a"/],
  ["a template's value", "a: 1\nb: {{ .Values.b }}\n", /^f:2: .*unrendered/],
  ["a template's condition", "{{- if .Values.on }}\na: 1\n{{- end }}\n", /^f:1: .*unrendered/],
  ["no object", "a: 1\n", /^f:1: no Kubernetes object/],
  ["no apiVersion", "kind: Pod\nmetadata: {}\nspec: {}\n", /^f:1: the object has no apiVersion/],
  ["a misspelt List", "apiVersion: v1\nkind: list\nitems: []\n", /^f:2: .*must be "List", not "list"/],
  ["an alias of itself", "a: &a [*a]\n", /^f:1: the alias "a"/],
  ["multiplying aliases", `k0: &a0 x\n${bomb}`, /^f:6: aliases expand/],
  ["multiplying aliases of an empty list", `k0: &a0 []\n${bomb}`, /^f:6: aliases expand/],
  ["many aliases", `a: &a x\nb: [${"*a,".repeat(2000)}]`, /^f:2: .*2000 anchors and aliases/],
  ["JSON that lacks a comma", '{"a": 1\n"b": 2}', /^f:2: not valid JSON: comma expected/],
  ["deep YAML", `a: ${"[".repeat(100_000)}`, /^f:1: nested more than 100/],
  ["deep JSON objects", '{"a":'.repeat(100_000), /^f:1: nested more than 100/],
  ["deep JSON", "[".repeat(100_000), /^f:1: nested more than 100/],
  ["a long object", `a: ${"x".repeat(MAX_YAML_OBJECT)}`, /^f:1: .*3 MiB/],
  ["an object of many tokens", `a: [${"x,".repeat(MAX_YAML_TOKENS)}]`, /^f:1: .*300000 tokens/],
  ["many lines", `a: 1${"\n".repeat(MAX_YAML_VALUES)}`, /^f:1000001: .*1000000 lines/],
])("input with %s is refused at its line", (_what, text, message) => {
  const input = new Input();
  input.addText("f", text);
  expect(input.errors.map((error) => error.message)).toEqual([expect.stringMatching(message)]);
});

test("a List far over the limit on one object reads as its JSON does, line for line", () => {
  const data = { long: "x".repeat(100_000), list: [1, { b: null }] };
  const items = Array.from({ length: 60 }, (_, at) => ({ ...OBJECT, metadata: { name: `n${at}` }, data }));
  const text = stringify({ apiVersion: "v1", items, kind: "List" }, { aliasDuplicateObjects: false });
  const [{ value, outline }] = parseYaml(text.replaceAll("\n  - apiV", "\n  # next\n  - apiV"), "f", "kubectl");
  expect(text.length).toBeGreaterThan(MAX_YAML_OBJECT);
  expect(value).toEqual({ apiVersion: "v1", items, kind: "List" });
  expect([...outline.parts.get("items").parts.values()].map(({ line }) => line)).toEqual(
    items.map((_, at) => 4 + 10 * at),
  );
});

test.each([
  ["a duplicate key", "spec: {a: 1, a: 2}"],
  ["bad syntax", "spec:\n  a: 1\n - b"],
  ["a template", "spec: {{ .Values.spec }}"],
])("%s in a kind that no rule reads spoils neither the run nor the next object", (_what, fault) => {
  const input = new Input();
  input.addText("f", `apiVersion: example.com/v1\nkind: Other\n${fault}\n---\n${CLEAN}`);
  expect([input.errors, input.manifests.at(-1).value]).toEqual([[], OBJECT]);
});

test("a fault in one JSON value is an error, since the values after it are lost", () => {
  const input = new Input();
  input.addText("f", `{"apiVersion": "example.com/v1", "kind": "Other", "a": ?}\n${JSON.stringify(OBJECT)}`);
  expect(input.errors).toMatchObject([{ reason: "not valid JSON: invalid symbol" }]);
});

test("a file over the size limit is refused, and its neighbour is read", () => {
  const grow = (folder) => truncateSync(join(folder, "a.yaml"), MAX_FILE_BYTES + 1);
  const { errors, manifests } = read({ "a.yaml": CLEAN, "b.yaml": CLEAN }, grow);
  expect([errors[0].reason, manifests.length]).toEqual(["larger than the limit of 64 MiB", 1]);
});

test("a walk ends despite a loop of links, and skips chart templates", () => {
  const files = { "a.yaml": CLEAN, "c/Chart.yaml": "apiVersion: v2", "c/templates/t.yaml": `${CLEAN}x: {{ y }}` };
  const { manifests, errors, skipped } = read(files, (folder) => symlinkSync(folder, join(folder, "loop")));
  expect([manifests.length, errors]).toEqual([1, []]);
  expect(skipped).toMatchObject([{ file: expect.stringMatching(/c.templates$/) }]);
});

test("a snapshot's fault is named by file and line", () => {
  const folder = folderWith({ "a.yaml": `${CLEAN}  labels:\n    on: yes\n` });
  expect(() => loadSnapshot([folder])).toThrow(/a\.yaml:6: Namespace "a": metadata\.labels\.on/);
});
