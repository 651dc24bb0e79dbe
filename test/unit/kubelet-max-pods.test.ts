import { describe, expect, test } from "vitest";
import { catalogOf } from "../../src/ec2/catalog.ts";
import { maxPodsBy } from "../../src/ec2/kubelet.ts";
import { readUserData } from "../../src/ec2/user-data.ts";

const onLarge = (family, maxPods, userData = "") =>
  maxPodsBy({ family, maxPods, podsPerCore: undefined, reservedEnis: 0, userData: readUserData(userData) })(
    catalogOf().get("c6a.large"),
  );
const nodeConfig = (kubelet) => `apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet: ${kubelet}\n`;
const mime = (...parts) =>
  `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="//"\n\n${parts.map((part) => `--//\n${part}\n`).join("")}--//--\n`;
const eks = (body) => `Content-Type: application/node.eks.aws\n\n${body}`;
const flag = (value) => nodeConfig(`{flags: ["--max-pods=${value}"]}`);
const SCRIPT = "#!/bin/bash\n# --max-pods=7\nbootstrap.sh c --use-max-pods false --kubelet-extra-args '--max-pods=50'";
const TOML = '[settings.kubernetes]\n"max-pods" = 50';

describe("which maxPods the kubelet gets, with 20 in spec.kubelet", () => {
  const encoded = `Content-Transfer-Encoding: base64\n${eks(Buffer.from(flag(50)).toString("base64"))}`;
  const cases = {
    "on AL2023 a flag wins": ["AL2023", flag(50), 50],
    "a flag and its value may be two items": ["AL2023", nodeConfig('{flags: ["--max-pods", "50"]}'), 50],
    "the last MIME part wins": ["AL2023", mime(eks(flag(40)), eks(flag(50))), 50],
    "CRLF changes nothing": ["AL2023", mime(eks(flag(50))).replaceAll("\n", "\r\n"), 50],
    "a part may be base64": ["AL2023", mime(encoded), 50],
    "on AL2023 config.maxPods loses": ["AL2023", nodeConfig("{config: {maxPods: 50}}"), 20],
    "on AL2023 a script loses": ["AL2023", mime(`Content-Type: text/x-shellscript\n\n${SCRIPT}`), 20],
    "on AL2 a script loses": ["AL2", SCRIPT, 20],
    "on Bottlerocket TOML loses": ["Bottlerocket", TOML, 20],
    "on Custom a script wins, without its comments": ["Custom", SCRIPT, 50],
    "on Custom TOML wins": ["Custom", TOML, 50],
    "on Custom config.maxPods wins": ["Custom", nodeConfig("{config: {maxPods: 50}}"), 50],
    "on Custom an expression wins": ["Custom", nodeConfig("{maxPodsExpression: default_enis * 5}"), 15],
    "on Custom spec.kubelet never arrives": ["Custom", "", 29],
  };
  test.each(Object.entries(cases))("%s", (_, [family, userData, expected]) => {
    expect(onLarge(family, 20, userData)).toBe(expected);
  });
});

test.each([
  ["a shell variable", "#!/bin/sh\nkubelet --max-pods=$N"],
  ["broken YAML", nodeConfig("{config: {maxPods: 5")],
  ["broken TOML", "[settings.kubernetes\nmax-pods = 5"],
  ["thousands of items", nodeConfig(`{config: {maxPods: 20}, flags: [${"a,".repeat(2000)}]}`)],
  ["deep nesting", nodeConfig(`{maxPods: ${"[".repeat(5000)}`)],
  ["too much text", "x".repeat(70_000)],
])("userData with %s gives a reason and no value", (_, text) => {
  expect(readUserData(text)).toEqual({ problem: expect.any(String) });
});

describe("CEL", () => {
  test.each([
    ["110", 110],
    ["default_enis * (ips_per_eni - 1) + 2", 29],
    ["min(max_pods, vcpus * 10)", 20],
    ["double(max_pods) * .9", 26],
    ["size('a .9') + size(\".9\")", 6],
    ["max(1, double(memory_mib) / 1000.0)", 4],
    ["min(9.9, 12)", 9],
    ["7 / 2", 3],
    ['instance_type.matches("^c[5-7]a?[.]") ? 11 : 12', 11],
    ['["m5", "c6a"].exists(f, instance_type.startsWith(f)) ? 11 : 12', 11],
  ])("%s gives %i on a c6a.large", (expression, expected) => {
    expect(onLarge("AL2023", expression)).toBe(expected);
  });

  const ten = "[0,1,2,3,4,5,6,7,8,9]";
  test.each([
    ["an unknown variable", "cpus", /cpus/],
    ["a string result", "instance_type", /not a number/],
    ["a negative result", "0 - vcpus", /-2/],
    ["a division by zero", "1 / (vcpus - 2)", /zero/],
    ["an infinite result", "1.0 / 0.0", /Infinity/],
    ["too much text", `1${" + 1".repeat(300)}`, /characters/],
    ["deep nesting", `${"(".repeat(200)}1${")".repeat(200)}`, /depth/i],
    ["nested loops", `size(${ten}.map(a, ${ten}.map(b, ${ten}.map(c, 1))))`, /cost/],
    ["a pattern that backtracks", 'instance_type.matches("(.*)*x") ? 1 : 2', /cost/],
  ])("%s gives a reason", (_, expression, reason) => {
    expect(onLarge("AL2023", expression)).toMatch(reason);
  });
});
