import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseAllDocuments } from "yaml";
import { cliPath, runCli } from "../support/cli.ts";

/** A folder that looks like a built checkout. */
function checkout() {
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-example-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  symlinkSync(dirname(dirname(cliPath)), join(folder, "dist"));
  symlinkSync(resolve("examples"), join(folder, "examples"));
  return folder;
}

test("the example prints curl commands that show patches, a denial and a refused binding", async () => {
  const cwd = checkout();
  const example = spawn(process.execPath, [resolve("scripts/example.mjs"), "--port", "0"], { cwd });
  onTestFinished(() => example.kill());
  let output = "";
  example.stdout.on("data", (chunk) => {
    output += chunk;
  });
  await vi.waitUntil(() => output.includes("Ctrl-C"), 30_000);

  const env = { ...process.env, no_proxy: "127.0.0.1" };
  const answers = output
    .match(/^curl .*/gm)
    .map((line) => JSON.parse(execFileSync("sh", ["-c", line], { cwd, env })).response);
  expect(answers.map(({ patch, status }) => status?.message ?? atob(patch))).toEqual([
    expect.stringContaining("slotkeeper.io/no-disk.nvme"),
    expect.stringContaining("slotkeeper.io/full.slots-2"),
    expect.stringContaining("Tightest: m7a.medium holds 8"),
    expect.stringContaining('Node "node-a" has 1 slot free'),
  ]);
  expect(statSync(join(cwd, "certs/tls.key")).mode & 0o077).toBe(0);

  const args = ["webhook-config", "--url", "https://127.0.0.1:9443/", "--ca-file", join(cwd, "certs/ca.crt")];
  const all = parseAllDocuments((await runCli(args)).stdout).flatMap((document) => document.toJS().webhooks);
  const isCheck = ({ name }) => name === "reach.slotkeeper.io";
  const dryRunsOnly = { matchConditions: [{ name: "is-a-dry-run" }] };
  expect(all.filter(isCheck)).toMatchObject([dryRunsOnly, dryRunsOnly]);
  const webhooks = all.filter((each) => !isCheck(each));
  expect(webhooks.map(({ clientConfig }) => clientConfig.url.split("9443")[1])).toEqual([
    "/mutate",
    "/validate",
    "/validate",
    "/validate",
    "/validate",
  ]);
  for (const webhook of webhooks) {
    expect(webhook).toMatchObject({ failurePolicy: "Ignore", timeoutSeconds: 2 });
    expect(webhook.namespaceSelector).toBeUndefined();
  }

  example.kill();
  expect(await once(example, "exit")).toEqual([0, null]);
});

test.each([
  ["serve --snapshot nowhere", "nowhere: no such file or folder"],
  ["serve --snapshot examples/cluster --config bad.yaml", 'bad.yaml:1: unknown key rulse. Did you mean "rules"?'],
  ["serve --snapshot examples/cluster --kubeconfig k", "cannot be used with"],
  ["serve --snapshot examples/cluster --port http", "Not a port"],
  ["serve --snapshot examples/cluster --tls-cert bad.yaml", "--tls-cert and --tls-key go together"],
  ["serve --kubeconfig nowhere", 'cannot read the kubeconfig "nowhere"'],
  ["webhook-config --url http://localhost --ca-file bad.yaml", "is not of the form https://HOST:PORT"],
  ["webhook-config --url https://localhost --ca-file bad.yaml", "bad.yaml: not a certificate in PEM"],
])("%s exits 2 with the cause and no stack trace", async (command, cause) => {
  const cwd = checkout();
  writeFileSync(join(cwd, "bad.yaml"), "rulse: {}\n");
  const { code, stderr } = await runCli(command.split(" "), { cwd });
  expect([code, stderr]).toEqual([2, expect.stringContaining(cause)]);
  expect(stderr).not.toMatch(/^\s+at /m);
});
