import { readdirSync, readFileSync } from "node:fs";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { configSchema } from "../../src/engine/config.ts";
import { Engine } from "../../src/engine/engine.ts";
import { loadSnapshot } from "../../src/input/load.ts";
import { buildApp } from "../../src/server/app.ts";
import { STEERING } from "../../src/steering/new-pod.ts";
import { runCli } from "../support/cli.ts";
import { folderWith } from "../support/manifest-folder.ts";

const DENIED = readFileSync("examples/manifests/karpenter.yaml", "utf8");

test.each(readdirSync("examples/reviews"))("check and the server agree on %s", async (name) => {
  const file = `examples/reviews/${name}`;
  const engine = new Engine({
    steering: STEERING,
    cluster: loadSnapshot(["examples/cluster"]),
    config: configSchema.parse({}),
  });
  const log = pino({ level: "silent" });
  const app = buildApp({ review: (request) => engine.review(request), unready: () => undefined, log });
  onTestFinished(() => app.close());
  const body = JSON.parse(readFileSync(file, "utf8"));
  const url = body.request.kind.kind === "Pod" ? "/mutate" : "/validate";
  const { allowed, patch, status } = (await app.inject({ method: "POST", url, body })).json().response;

  const { code, stdout } = await runCli(["check", "--snapshot", "examples/cluster", file, "-o", "json"]);
  const [result] = JSON.parse(stdout).results;
  expect([code, result.allowed, result.patch]).toEqual([
    allowed ? 0 : 1,
    allowed,
    patch ? JSON.parse(atob(patch)) : [],
  ]);
  expect(result.findings.find(({ level }) => level === "denied")?.message).toBe(status?.message);
});

test("the example manifests show a denial, a warning and a patch, whatever KUBECONFIG says", async () => {
  const { code, stdout, stderr } = await runCli(["check", "examples/manifests"], { env: { KUBECONFIG: "nowhere" } });
  expect([code, stderr]).toEqual([1, ""]);
  expect(stdout).toContain("karpenter.yaml:12: denied");
  expect(stdout).toMatch(/karpenter.yaml:29: warning.*\n.*Did you mean "m7a.2xlarge"/);
  expect(stdout).toMatch(/database.yaml:22 spec.template.spec @@\n {2}\+ affinity:/);
});

test("standard input is judged in the CNI mode of the flags", async () => {
  const codeWith = async (...flags) => (await runCli(["check", "-", ...flags], { input: DENIED })).code;
  expect(await codeWith()).toBe(1);
  expect(await codeWith("--prefix-delegation")).toBe(0);
  expect(await codeWith("--prefix-delegation", "--strict")).toBe(1);
});

test("unreadable files exit 2 while the others are still reported, unless they are excluded", async () => {
  const cwd = folderWith({ "d/good.yaml": DENIED, "d/old/tab.yaml": "apiVersion: v1\nkind:\n\ta: b\n" });
  const { code, stdout, stderr } = await runCli(["check", "d", "missing.yaml"], { cwd });
  expect([code, stdout]).toEqual([2, expect.stringContaining("good.yaml:12: denied")]);
  expect(stderr).toMatch(/^d.old.tab.yaml:3: error: a tab.*\nmissing.yaml: error: no such file or folder\n$/);
  expect((await runCli(["check", "--exclude", "old", "d"], { cwd })).code).toBe(1);
});

test("SARIF places each finding in a file under a declared rule", async () => {
  const cwd = folderWith({ "a b.yaml": DENIED });
  const { version, runs } = JSON.parse((await runCli(["check", cwd, "--format", "sarif"], { cwd })).stdout);
  const [{ tool, results }] = runs;
  const physicalLocation = { artifactLocation: { uri: "a%20b.yaml" }, region: { startLine: 12 } };
  expect([version, results[0]]).toMatchObject(["2.1.0", { level: "error", locations: [{ physicalLocation }] }]);
  for (const { ruleId, ruleIndex } of results) expect(tool.driver.rules[ruleIndex].id).toBe(ruleId);
});

test.each(["text", "github", "json", "sarif"])("names stay text in the %s format", async (format) => {
  const name = JSON.stringify("x\n::notice::odd\u001b[2J\u009b##[group]%0A");
  const cwd = folderWith({ "::a,b\n::notice::odd.yaml": DENIED.replace("m7a.2xlrage", name) });
  const { code, stdout } = await runCli(["check", ".", "--format", format], { cwd });
  expect(code).toBe(1);
  expect(stdout.replaceAll("\n", "")).not.toMatch(/\p{Cc}|##\[/u);
  const commands = stdout.split("\n").filter((line) => line.trimStart().startsWith("::"));
  expect(commands).toHaveLength(format === "github" ? 3 : 0);
  for (const line of commands) expect(line).toMatch(/^::(error|warning) file=[^:,]+,line=\d+,title=[^:,]+::/);
});
