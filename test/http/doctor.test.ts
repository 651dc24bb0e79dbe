import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/build.ts";
import { runCli } from "../support/cli.ts";

const doctor = (...args) => runCli(["doctor", ...args], { cwd: join(ROOT, "examples") });

test("the example incident shows all five failures, and exits 1", async () => {
  const { code, stdout } = await doctor("--snapshot", "incident", "-o", "json");
  const { stuckPods, conflicts, nodes } = JSON.parse(stdout);
  expect(Object.fromEntries(stuckPods.map(({ name, cause }) => [name, cause]))).toMatchObject({
    "reports-0": "no-companion-room",
    "db-1": "no-free-disk",
    "web-7": "no-address",
    "queue-0": "lost-disk",
    "api-0": "node-not-ready",
  });
  expect(conflicts).toHaveLength(1);
  expect(nodes[1]).toMatchObject({ name: "node-c", addresses: 6, slots: { used: 10, free: 0, withoutAddress: 48 } });
  expect(code).toBe(1);
});

test("the text has a command to paste, and no colour in a pipe", async () => {
  const { stdout } = await doctor("--snapshot", "incident");
  expect(stdout).toMatch(/^ +kubectl delete pvc -n default data-queue-0$/m);
  expect(stdout).not.toContain("\x1b");
});

test("a healthy snapshot exits 0", async () => {
  expect(await doctor("--snapshot", "cluster/nodes.yaml")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^No problems found/),
  });
});

test.for([
  [["--snapshot", "missing"], "missing"],
  [["--snapshot", "incident/4-lost-disk.yaml"], "holds no Node"],
  [["--snapshot", "incident", "--at", "noon"], '"noon" is not a time'],
  [["--kubeconfig", "missing"], "cannot read the kubeconfig"],
])("%j exits 2 with the cause", async ([args, cause]) => {
  expect(await doctor(...args)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
});
