import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { expect } from "vitest";
import { runCli } from "../../../support/cli.ts";
import { writeCertificate } from "../../../support/cluster/certificate.ts";
import { helm } from "../../../support/cluster/chart.ts";
import { installKarpenterCrds, nodeClass, nodePool } from "../../../support/cluster/karpenter.ts";
import { awsNode, pod, S3_DRIVER } from "../../../support/cluster/manifests.ts";
import { C6A_LARGE, inPool } from "../../../support/cluster/node-types.ts";
import { isRunning, isUnschedulable, nodeOf, uidOf } from "../../../support/cluster/pods.ts";
import { succeeded } from "../../../support/cluster/processes.ts";
import { test } from "../../../support/cluster/vitest.ts";
import { waitFor } from "../../../support/cluster/wait.ts";
import { runbookCommands } from "../../../support/runbook.ts";
import { installOnLoopback, serveAsInstalled } from "../../../support/set-ups/chart.ts";
import { buckets, limitIs, nodeWith, reader } from "../../../support/set-ups/limits.ts";

const status = ({ plane }, ...args: string[]) => runCli(["status", "--kubeconfig", plane.kubeconfig, ...args]);

/** The first report that meets `isAwaited`, with its exit code. */
const reportWhen = (cluster, what: string, isAwaited, ...args: string[]) =>
  waitFor(what, async () => {
    const { code, stdout, stderr } = await status(cluster, "-o", "json", ...args);
    expect(stderr).toBe("");
    const report = { code, ...JSON.parse(stdout) };
    return isAwaited(report) && report;
  });

test("warn-only previews the mechanism that enforcing would use, and what it would do", async ({ cluster }) => {
  const { api, plane } = cluster;
  const node = await nodeWith(cluster, 1, buckets(1));
  await api.create(reader("s3-0"));
  await waitFor("the pod to take the last slot", () => nodeOf(cluster.pod("s3-0")));
  await installKarpenterCrds(plane);
  const { spec } = awsNode();
  const parked = {
    ...spec.template,
    spec: { ...spec.template.spec, nodeSelector: { "node.kubernetes.io/instance-type": "m7a.medium" } },
  };
  await api.createAll([
    { ...awsNode(), spec: { ...spec, template: parked } },
    nodePool("small", "small", ["m7a.medium"]),
    nodeClass("small", 58),
  ]);
  await installOnLoopback(cluster, { mode: "warn", stranded: { afterSeconds: 1 } });
  const { server } = await serveAsInstalled(cluster);

  const isReady = ({ preview, version }) => version && preview.spared.length > 0;
  const { mechanism, marks, preview } = await reportWhen(cluster, "a stuck pod", isReady);
  expect([mechanism.name, marks]).toEqual(["volume-limits", []]);
  expect(preview).toMatchObject({
    patched: [],
    denied: [{ object: "EC2NodeClass/small", rule: "max-pods" }],
    spared: [{ object: "default/s3-0", rule: "companion-slots" }],
  });
  expect(preview.marked).toContainEqual(expect.objectContaining({ node, kind: "limit" }));
  const warnings = async () =>
    succeeded(
      "kubectl",
      await plane.kubectl(["create", "--dry-run=server", "-f", "-"], JSON.stringify(pod("new", { claims: ["s3-0"] }))),
    ).stderr;
  expect(await warnings()).not.toContain("Would patch");

  // With markers, the same pod would be patched.
  await server.stop("SIGTERM");
  const data = { "config.yaml": "mode: warn\nvolumeLimits: false" };
  await api.send("PATCH", "/api/v1/namespaces/ops/configmaps/slotkeeper", { data });
  const { stdout } = await status(cluster);
  expect(stdout).toContain("enforcing everywhere would steer by markers");
  expect(stdout).toMatch(/would be patched when recreated: 1\n {2}default\/s3-0 {2}companion-slots/);
});

test("status lists each mark with the pods that it keeps off, also with no replica alive", async ({ cluster }) => {
  const node = await nodeWith(cluster, 3, buckets(2));
  await installOnLoopback(cluster);
  // The Deployments' pods turn ready here, while the process below does their work.
  await cluster.addNodes(inPool(C6A_LARGE, "own", { role: "nowhere" }), 2);
  const { server } = await serveAsInstalled(cluster);
  const spec = { nodeSelector: { "karpenter.sh/nodepool": "web" } };
  await cluster.api.create(reader("s3-0", spec));
  await waitFor("the pod to run", () => isRunning(cluster.pod("s3-0")));
  await limitIs(cluster, node, 0);
  await cluster.api.create(reader("s3-1", spec));
  await waitFor("the next to wait", () => isUnschedulable(cluster.pod("s3-1")));

  const limit = { node, kind: "limit", value: `${S3_DRIVER}=0`, isWanted: true, keepsOff: ["default/s3-1"] };
  expect(await reportWhen(cluster, "health", ({ healthy }) => healthy, node)).toMatchObject({
    code: 0,
    namespace: "ops",
    version: (await runCli(["--version"])).stdout.trim(),
    replicas: { ready: 2, wanted: 2 },
    watchdog: { ready: 1, wanted: 1 },
    leader: expect.stringContaining("@127.0.0.1:"),
    marks: [limit],
    preview: null,
  });
  expect(await status(cluster, "missing")).toMatchObject({ code: 2, stderr: expect.stringContaining("no node") });

  await server.stop("SIGTERM");
  const { code, stdout } = await status(cluster);
  expect(stdout).toMatch(
    /is not healthy.*No replica holds the Lease.*Certificate +expires.*volume limits.*no endpoints/s,
  );
  expect(stdout).toMatch(new RegExp(`${node} +limit ${S3_DRIVER}=0.*\\n.*\\d.*\\n +Keeps off 1 pod: default/s3-1`));
  expect(code).toBe(1);
});

test("the reach check names each failure: in status, in helm test, and in the server's log and metric", async ({
  cluster,
}) => {
  const { api, plane, signal } = cluster;
  const values = await installOnLoopback(cluster);
  const { server } = await serveAsInstalled(cluster);
  const outcomes = (...expected: string[]) =>
    reportWhen(
      cluster,
      expected.join(),
      ({ reach }) => reach.every(({ outcome }, at) => outcome === expected[at]),
      "--reach",
      "-n",
      "ops",
    );
  /** Sends the mutating configuration's calls to this server. */
  async function divertTo(other): Promise<void> {
    await once(other.listen(0, "127.0.0.1"), "listening");
    signal.addEventListener("abort", () => other.close());
    const webhooks = ["pods", "reach"].map((name) => ({
      name: `${name}.slotkeeper.io`,
      clientConfig: { service: { port: other.address().port } },
    }));
    const patch = ["patch", "mutatingwebhookconfiguration", "slotkeeper", "-p", JSON.stringify({ webhooks })];
    succeeded("kubectl patch", await plane.kubectl(patch));
  }
  /** Plays the kubelet of the hook's pod. */
  async function helmTest() {
    const earlier = uidOf(cluster.pod("slotkeeper-test", "ops") ?? {});
    const tested = helm(plane.binaries.helm, ["test", "release", "-n", "ops"], undefined, plane.kubeconfig);
    const hook = await waitFor("the hook's pod", () =>
      [cluster.pod("slotkeeper-test", "ops")].find((each) => each && uidOf(each) !== earlier),
    );
    const account = await plane.kubeconfigFor("ops", hook.spec.serviceAccountName);
    const { code, stdout } = await runCli([...hook.spec.containers[0].args, "--kubeconfig", account]);
    await api.patch(hook, { status: { phase: code === 0 ? "Succeeded" : "Failed" } }, "status");
    return { code: (await tested).code, stdout };
  }
  expect(await outcomes("reached", "reached")).toMatchObject({ code: 0 });
  expect(await helmTest()).toMatchObject({ code: 0 });
  const stranger = await plane.kubeconfigFor("ops", "slotkeeper-watchdog");
  expect(await runCli(["status", "--reach", "-n", "ops", "--kubeconfig", stranger])).toMatchObject({ code: 2 });

  const { pem, keyFile } = writeCertificate(plane.folder, "other");
  await divertTo(createTlsServer({ cert: pem, key: readFileSync(keyFile) }));
  expect(await outcomes("untrusted", "reached")).toMatchObject({ code: 1 });

  // As behind a security group, nothing comes back.
  await divertTo(createServer((socket) => socket.on("error", () => {}).resume()));
  await outcomes("timed-out", "reached");
  expect(await helmTest()).toEqual({
    code: 1,
    stdout: expect.stringContaining(`port ${values.port} in the nodes' security group`),
  });

  const isLogged = (line: string) => line.includes("does not reach the webhook") && line.includes('"timed-out"');
  await waitFor("the server's own check", () => server.lines.some(isLogged), 90_000);
  const metrics = await (await fetch(`http://127.0.0.1:${values.config.metrics.port}/metrics`)).text();
  expect(metrics).toContain('slotkeeper_unreached_webhooks{cause="timed-out"} 1');

  await server.stop();
  await outcomes("timed-out", "no-endpoints");
  await runbookCommands(plane, "With kubectl alone", "ops");
  expect(await outcomes("not-registered", "not-registered")).toMatchObject({ code: 1 });
  await waitFor("only the watchdog to be left", () =>
    cluster.pods.all().every(({ metadata }) => metadata.labels?.["app.kubernetes.io/component"] !== "server"),
  );
});
