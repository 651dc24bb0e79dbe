import { spawnSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { TABLE } from "../../data/instance-types.js";
import { catalogOf } from "../../src/ec2/catalog.ts";

const SOURCE = "data/instance-types.js";

function refresh(input) {
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-table-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const table = join(folder, "table.ts");
  copyFileSync(SOURCE, table);
  const command = ["scripts/refresh-instance-types.mjs", "--table", table, "-"];
  const { status, stderr } = spawnSync(process.execPath, command, { input, encoding: "utf8" });
  return { status, stderr, text: readFileSync(table, "utf8") };
}

const described = (InstanceType, enis) => ({
  InstanceType,
  Hypervisor: "nitro",
  ProcessorInfo: { SupportedArchitectures: ["i386", "x86_64"] },
  VCpuInfo: { DefaultVCpus: 2 },
  NetworkInfo: {
    MaximumNetworkInterfaces: 64,
    DefaultNetworkCardIndex: 0,
    NetworkCards: [{ NetworkCardIndex: 0, MaximumNetworkInterfaces: enis }],
    Ipv4AddressesPerInterface: 10,
  },
});

test("a refresh adds and updates types, and keeps the figures and types that the output lacks", () => {
  const { status, text } = refresh(
    JSON.stringify({ InstanceTypes: [described("c6a.large", 5), described("zz9.large", 4)] }),
  );
  const expected = readFileSync(SOURCE, "utf8")
    .replace("\nc6a.large,3,", "\nc6a.large,5,")
    .replace("`;", "\nzz9.large,4,10,nitro,,amd64,2`;");
  expect(status).toBe(0);
  expect(text).toBe(expected);
});

test.each([
  ["text that is not JSON", "TABLE", /not a JSON object/],
  ["another command's output", "{}", /InstanceTypes/],
  ["a type without ENI figures", '{"InstanceTypes":[{"InstanceType":"zz9.large"}]}', /ENI/],
  ["a name that would end the table", JSON.stringify({ InstanceTypes: [described("a`b", 1)] }), /odd value/],
])("%s is refused, and the table stays", (_, input, reason) => {
  expect(refresh(input)).toEqual({
    status: 2,
    stderr: expect.stringMatching(reason),
    text: readFileSync(SOURCE, "utf8"),
  });
});

test("the catalog reads the columns in the order of the table's header", () => {
  expect(Object.keys(catalogOf().get("c6a.large")).join()).toBe(TABLE.split("\n")[0]);
});
