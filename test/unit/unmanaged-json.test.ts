import { expect, test } from "vitest";
import { parseUnmanaged } from "../../src/kube/pages.ts";

const entries = (key) => [
  { manager: "kubelet", fieldsV1: { "f:spec": { [key]: {} } } },
  { manager: "helm", fieldsV1: {} },
];

test.for(['k:{"name":"app"}', 'v:["a]","b"]', "ends in \\", '"managedFields":['])(
  "managedFields with the key %s are left out, and nothing else is",
  (key) => {
    const page = (managedFields) => ({
      items: ["a", "b"].map((name) => ({ metadata: { managedFields, name }, spec: { args: ["]", key] } })),
    });
    expect(parseUnmanaged(JSON.stringify(page(entries(key))))).toEqual(page(null));
  },
);

test.for([
  ["an annotation that holds an object", { annotations: { applied: JSON.stringify({ managedFields: entries("f") }) } }],
  ["a key that ends in that name", { values: { 'not"managedFields': [1] } }],
  ["a list of that name with lists in it", { values: { managedFields: [[1], [2]] } }],
])("%s stays as it is", ([, object]) => {
  expect(parseUnmanaged(JSON.stringify(object))).toEqual(object);
});

test("a page that was cut short is a syntax error", () => {
  expect(() => parseUnmanaged('{"managedFields":[{"manager":"kub')).toThrow(SyntaxError);
});
