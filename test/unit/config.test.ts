import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { configJsonSchema, parseConfig } from "../../src/config/load.ts";
import { modeOf } from "../../src/config/schema.ts";

test.each(["", "# nothing\n", "---\n", "rules:\n  # max-pods: warn\n"])("%j gives the defaults", (text) => {
  expect(modeOf(parseConfig(text, "c.yaml"), "max-pods")).toBe("enforce");
});

test("a rule's own mode wins over the common one", () => {
  const config = parseConfig("mode: warn\nrules:\n  max-pods: off\n", "c.yaml");
  expect([modeOf(config, "max-pods"), modeOf(config, "local-disks")]).toEqual(["off", "warn"]);
});

test.each([
  ["mode: warn\nrulse: {}", 'c.yaml:2: unknown key rulse. Did you mean "rules"?'],
  ["rulse:", "c.yaml:1: unknown key rulse."],
  ["rules:\n  maxpods: warn", 'c.yaml:2: unknown key rules.maxpods. Did you mean "max-pods"?'],
  ["cni:\n  mode: vpc-cni\n  podENI: true", 'c.yaml:3: unknown key cni.podENI. Did you mean "podEni"?'],
  ["markers:\n  colour: red", "unknown key markers.colour. Known: namespace."],
  ["instanceTypes:\n  large: {enis: 1, ipv4PerEni: 2}", "c.yaml:2: instanceTypes.large: not an instance type's name"],
  ["mode: audit", 'c.yaml:1: mode: Invalid option: expected one of "enforce"|"warn"|"off"'],
  ["mode: warn\nmode: off", "c.yaml:2: Map keys must be unique"],
  ["rules:\n\tmax-pods: warn", "c.yaml:2: Tabs are not allowed"],
  ["- mode", "c.yaml:1: the file: Invalid input: expected object"],
  ["a: &a\n  b: *a", "c.yaml: an alias refers to itself"],
])("%j is an error that names the cause", (text, message) => {
  expect(() => parseConfig(text, "c.yaml")).toThrow(message);
});

test("config.schema.json is current; if not, run `npm run schema`", () => {
  expect(JSON.parse(readFileSync("config.schema.json", "utf8"))).toEqual(configJsonSchema());
});

test("the example config is valid", () => {
  expect(parseConfig(readFileSync("examples/config.yaml", "utf8"), "config.yaml").cni).toMatchObject({
    prefixDelegation: true,
  });
});
