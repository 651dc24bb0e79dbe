import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ownInstanceType, scriptAnswer } from "../../src/commands/max-pods/script.ts";
import { paletteFor } from "../../src/commands/terminal.ts";
import { catalogOf } from "../../src/ec2/catalog.ts";
import { compileExpression } from "../../src/ec2/expression.ts";
import { printable } from "../../src/plumbing/text.ts";
import { runCli } from "../support/cli.ts";
import { folderWith } from "../support/manifest-folder.ts";
import * as w from "../support/world.ts";

const run = (line) => runCli(["max-pods", ...line.split(" ").filter(Boolean)]);

test("types are listed tightest first, with the arithmetic and the ceiling", async () => {
  const { stdout } = await run("c6a.large m7a.medium --custom-networking");
  expect(
    stdout
      .split("\n")
      .slice(1, 6)
      .map((line) => line.replace(/ +/g, " ")),
  ).toEqual([
    "m7a.medium 3 5 8 (2 ENIs - 1 for custom networking) x 3 addresses + 2 host-network pods (over)",
    "c6a.large 18 20 29 (3 ENIs - 1 for custom networking) x 9 addresses + 2 host-network pods (over)",
    "",
    "Address ceiling: 5 (m7a.medium)",
    "Over their limit: 2 of 2 types",
  ]);
});

test.each([
  ["m7a", 8],
  ["m7a.medium --prefix-delegation", 98],
  ["m7a.medium --ipv6", null],
  ["m7a.medium --cni cilium-eni --host-network-pods 1", 5],
  ["m7a.medium --cni overlay --mask-size 26", 64],
  ["examples/cluster --node-pool web", 8],
])("for %s the address ceiling is %s", async (line, safe) => {
  expect(JSON.parse((await run(`${line} -o json`)).stdout).tables[0].highestSafeMaxPods).toBe(safe);
});

test.each([
  ["t3.small --prefix-delegation", { limit: 146, recommendedMaxPods: 23, limitedBy: "reservation" }],
  ["t3.small --prefix-delegation --ami-family al2023", { recommendedMaxPods: 110, reservedMemoryMiB: 376 }],
  ["m5.large", { fits: 27, limitedBy: "addresses", subnetAddresses: 30, branchEnis: 9, windowsAddresses: 9 }],
  ["m5.large --cpu 250m", { fits: 7, limitedBy: "cpu", recommendedMaxPods: 9 }],
  ["m5.large --memory 1Gi --ami-family al2023", { fits: 6, limitedBy: "memory" }],
  ["m5.large --companions 1", { fits: 13, limitedBy: "companions", recommendedMaxPods: 28 }],
  ["m5.large --branch-eni", { fits: 9, limitedBy: "branchEnis" }],
  ["m5.large --ami-family windows", { fits: 9, limitedBy: "addresses" }],
])("the plan for %s is %j", async (line, row) => {
  expect(JSON.parse((await run(`${line} -o json`)).stdout).tables[0].types[0]).toMatchObject(row);
});

test("the DaemonSets of a file take their share", async () => {
  const logs = w.daemonSet("logs", { containers: [{ resources: { requests: { cpu: "500m" } } }] });
  const cwd = folderWith({ "daemons.json": JSON.stringify(logs) });
  const { stdout } = await runCli(["max-pods", "m5.large", "daemons.json", "--cpu", "250m", "-o", "json"], { cwd });
  expect(JSON.parse(stdout).tables).toMatchObject([{ recommendedMaxPods: 8, types: [{ fits: 5 }] }]);
});

test.each([
  "",
  "--prefix-delegation",
  "--custom-networking --max-eni 3",
  "--cni cilium-eni",
  "--cni overlay --mask-size 26",
])("with %j, the expression gives each type of a mixed pool its recommended value", async (flags) => {
  const [{ types, expression, notes }] = JSON.parse((await run(`t3 m4 m7g ${flags} -o json`)).stdout).tables;
  expect(notes[0]).toContain("NodeClassCEL=true");
  const { formula } = compileExpression(expression);
  const planned = types.filter(({ fits }) => fits > 0);
  expect(planned.map(({ instanceType }) => formula(catalogOf().get(instanceType), 0))).toEqual(
    planned.map(({ recommendedMaxPods }) => recommendedMaxPods),
  );
});

test("the script's flags print its one number", async () => {
  expect((await run("--instance-type m5.large --cni-version 1.9.0-eksbuild.1")).stdout).toBe("29\n");
});

const prefixes = { cniPrefixDelegationEnabled: true };
test.each([
  ["m5.large", prefixes, 110],
  ["m5.8xlarge", prefixes, 250],
  ["m5.large", { ...prefixes, showMaxAllowed: true }, 434],
  ["m5.large", { ...prefixes, cniVersion: "1.8.0" }, 29],
  ["m4.large", prefixes, 20],
  ["m5.metal", { ...prefixes, showMaxAllowed: true }, 737],
  ["m5.large", { cniCustomNetworkingEnabled: true, cniMaxEni: 2 }, 11],
])("as the script, %s with %j gives %i", (instanceType, flags, expected) => {
  expect(scriptAnswer({ instanceType, ...flags }, catalogOf())).toBe(expected);
});

test("the machine's own type comes from its firmware, and is never guessed", () => {
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-dmi-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "nitro"), "m7a.medium\n");
  expect(ownInstanceType(catalogOf(), join(folder, "nitro"))).toBe("m7a.medium");
  expect(() => ownInstanceType(catalogOf(), join(folder, "absent"))).toThrow("Pass --instance-type");
});

test.each([
  ["", "name an instance type"],
  ["m7a.medum", 'Did you mean "m7a.medium"?'],
  ["examples/cluster --node-pool wb", 'Did you mean "web"?'],
  ["m5.large --cpu lots", '--cpu "lots" is not a quantity'],
  ["m5.large --memory 512", "is under 1Mi"],
  ["m5.large --ami-family rocket", "is none of"],
  ["nowhere.yaml", "no such file"],
  ["m5.large --cni overlay --pod-eni", "--pod-eni does not apply to --cni overlay"],
  ["--instance-type m5.large --prefix-delegation", "go with no others"],
])("max-pods %s exits 2 with the cause", async (line, cause) => {
  expect(await run(line)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
});

test("colour needs a terminal and no NO_COLOR, and users' text brings none of its own", () => {
  const red = (isTTY, env) => paletteFor({ isTTY }, env).red("x");
  expect([red(true, {}), red(false, {}), red(true, { NO_COLOR: "1" })]).toEqual(["\x1b[31mx\x1b[39m", "x", "x"]);
  expect(printable("a\x1b[2J\nb")).toBe("a\\u001b[2J\\u000ab");
});
