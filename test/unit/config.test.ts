import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { modeOf } from "../../src/cluster/facts.ts";
import { configJsonSchema, parseConfig } from "../../src/engine/config.ts";

test.each(["", "# nothing\n", "---\n", "rules:\n  # max-pods: warn\n"])("%j gives the defaults", (text) => {
  expect(modeOf(parseConfig(text, "c.yaml"), "max-pods")).toBe("enforce");
});

test("a rule's own mode wins over the common one", () => {
  const config = parseConfig("mode: warn\nrules:\n  max-pods: off\n", "c.yaml");
  expect([modeOf(config, "max-pods"), modeOf(config, "local-disks")]).toEqual(["off", "warn"]);
});

test.each([
  ["CR line ends", "# mine\rmode: off\r"],
  ["a BOM and CRLF", "\uFEFFmode: off\r\n"],
  ["an empty document at its end", "mode: off\n---\n"],
  ["JSON indented by tabs", '{\n\t"mode": "off"\n}'],
  ["a merge below the key that it would replace", "mode: off\n<<: {mode: warn}"],
])("a config file with %s reads as the clean one", (_how, text) => {
  expect(parseConfig(text, "c.yaml")).toEqual(parseConfig('mode: "off"', "c.yaml"));
});

test("a config file is YAML 1.2, where no is a word and 010 is ten", () => {
  const config = parseConfig("markers: {namespace: no}\ncni: {mode: vpc-cni, maxEni: 010, podEni: true}", "c.yaml");
  expect(config).toMatchObject({ markers: { namespace: "no" }, cni: { maxEni: 10, podEni: true } });
});

test.each([
  ["mode: warn\nrulse: {}", 'c.yaml:2: unknown key rulse. Did you mean "rules"?'],
  ["rulse:", "c.yaml:1: unknown key rulse."],
  ["rules:\n  maxpods: warn", 'c.yaml:2: unknown key rules.maxpods. Did you mean "max-pods"?'],
  ["cni:\n  mode: vpc-cni\n  podENI: true", 'c.yaml:3: unknown key cni.podENI. Did you mean "podEni"?'],
  ["markers:\n  colour: red", "unknown key markers.colour. Known: namespace."],
  ["instanceTypes:\n  large: {enis: 1, ipv4PerEni: 2}", "c.yaml:2: instanceTypes.large: not an instance type's name"],
  ["mode: audit", 'c.yaml:1: mode: Invalid option: expected one of "enforce"|"warn"|"off"'],
  ["mode: warn\nmode: off", 'c.yaml:2: duplicate key "mode", first on line 1'],
  ["rules:\n\tmax-pods: warn", "c.yaml:2: a tab is used to indent"],
  ["- mode", "c.yaml:1: the file: Invalid input: expected object"],
  ["a: &a\n  b: *a", 'c.yaml:2: the alias "a" has no complete anchor'],
  ["mode: warn\n---\nmode: off", "c.yaml:3: a second document"],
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
