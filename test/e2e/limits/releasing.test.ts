import { expect } from "vitest";
import { runCli } from "../../support/cli.ts";
import type { Cluster } from "../../support/cluster/cluster.ts";
import { createNamespace, pod, S3_DRIVER } from "../../support/cluster/manifests.ts";
import { C6A_LARGE, withSlots } from "../../support/cluster/node-types.ts";
import { isUnschedulable, nodeOf } from "../../support/cluster/pods.ts";
import { succeeded } from "../../support/cluster/processes.ts";
import { eventMessage } from "../../support/cluster/traces.ts";
import { test } from "../../support/cluster/vitest.ts";
import { waitFor } from "../../support/cluster/wait.ts";
import { callOnce, metricOf } from "../../support/https.ts";
import { installOnLoopback, serveAsInstalled } from "../../support/set-ups/chart.ts";
import { buckets, limitIs, nodeWith, reader } from "../../support/set-ups/limits.ts";

const SKIP = "slotkeeper.io/skip";

const kubectl = async ({ plane }: Cluster, ...args: string[]) => succeeded("kubectl", await plane.kubectl(args));

/** A node with one free slot, which the installed server has closed. Its driver allows 9 volumes. */
async function closedNode(cluster: Cluster) {
  const node = await nodeWith(cluster, 1, buckets(1));
  await cluster.kubelets.registerDriver(node, S3_DRIVER, 9);
  const { port } = await installOnLoopback(cluster);
  const { server } = await serveAsInstalled(cluster);
  await limitIs(cluster, node, 0);
  return { node, server, port };
}

test("doctor names the limit that keeps a pod off, and the pod is bound once it skips the rule", async ({
  cluster,
}) => {
  const { node, server } = await closedNode(cluster);
  await cluster.api.create(reader("s3-0"));
  await waitFor("the pod to wait", () => isUnschedulable(cluster.pod("s3-0")));

  const source = ["--kubeconfig", cluster.plane.kubeconfig];
  const { code, stdout } = await runCli(["doctor", ...source, "--stuck-after", "0", "--format", "json"]);
  expect(JSON.parse(stdout).stuckPods.find(({ name }) => name === "s3-0")).toMatchObject({
    cause: "kept-off-by-mark",
    message: expect.stringMatching(
      /limit "s3.csi.aws.com=0" .* could not start. The node has 1 slot free \(2 - 1 placed\)/,
    ),
  });
  expect([code, await metricOf(server, 'slotkeeper_marks{kind="limit"}')]).toEqual([1, 1]);

  await kubectl(cluster, "annotate", "pod", "s3-0", `${SKIP}=companion-slots`);
  await waitFor("the pod to be bound", () => nodeOf(cluster.pod("s3-0")) === node);
});

test("a pod that a limit keeps off for a minute gets an Event and is counted, and doctor needs no replica", async ({
  cluster,
}) => {
  const { node, server } = await closedNode(cluster);
  await cluster.api.create(reader("s3-0"));
  const keptOff = () => metricOf(server, 'slotkeeper_pods_kept_off{kind="limit"}');
  await waitFor("the pod to wait", () => isUnschedulable(cluster.pod("s3-0")));
  expect(await keptOff()).toBe(0);
  await waitFor("the pod to be counted", async () => (await keptOff()) === 1, 120_000);
  const message = await eventMessage(cluster, "KeptOffByMark", "default/s3-0");
  expect(message).toContain(`limit "${S3_DRIVER}=0" keeps the pod off node "${node}"`);

  await server.stop();
  const { code, stdout } = await runCli(["doctor", "s3-0", "--kubeconfig", cluster.plane.kubeconfig]);
  expect([code, stdout.replace(/\s+/g, " ")]).toEqual([1, expect.stringContaining(`limit "${S3_DRIVER}=0"`)]);
});

test("a pod that skips the rules does not get the slot that is owed to another namespace's companion", async ({
  cluster,
}) => {
  const { api } = cluster;
  await cluster.addDaemons(1);
  // No driver runs, so the companion's slot stays owed.
  const [[node]] = await Promise.all([cluster.addNodes(withSlots(C6A_LARGE, 3)), cluster.addBuckets(buckets(1))]);
  await Promise.all([installOnLoopback(cluster), createNamespace(api, "tenant")]);
  await serveAsInstalled(cluster);
  await api.create(reader("s3-0"));
  await waitFor("the reader to be bound", () => nodeOf(cluster.pod("s3-0")));

  const skipping = (namespace: string) => {
    const { metadata, ...rest } = pod("skips", { namespace });
    return { ...rest, metadata: { ...metadata, annotations: { [SKIP]: "all" } } };
  };
  await api.create(skipping("tenant"));
  const refusal = await waitFor("a refusal", () => cluster.pod("skips", "tenant")?.status?.conditions?.[0]?.message);
  expect(refusal).toContain("1 owed to companions");
  await api.create(skipping("default"));
  await waitFor("a pod of the reader's own namespace to take it", () => nodeOf(cluster.pod("skips")) === node);
});

test("a count that is edited by hand is not taken for the driver's own, by the server or by cleanup", async ({
  cluster,
}) => {
  const { node, server } = await closedNode(cluster);
  const edit = (value: number) => {
    const patch = [{ op: "replace", path: "/spec/drivers/0/allocatable/count", value }];
    return kubectl(cluster, "patch", "csinode", node, "--type=json", "-p", JSON.stringify(patch));
  };
  const stored = async () => JSON.parse((await cluster.plane.kubectl(["get", "csinode", node, "-o", "json"])).stdout);
  await edit(5);
  await waitFor("the limit again", async () => (await stored()).spec.drivers[0].allocatable.count === 0);
  expect((await stored()).metadata.annotations).toEqual({ [`volume-limit.slotkeeper.io/${S3_DRIVER}`]: "0/9" });

  await server.stop();
  await edit(50);
  const kubeconfig = await cluster.plane.kubeconfigFor("ops", "slotkeeper-watchdog");
  await runCli(["cleanup", "--namespace", "ops", "--kubeconfig", kubeconfig]);
  await limitIs(cluster, node, 9);
});

test("a node that skips the rules loses its limit, and a replica that may not lift it says so", async ({ cluster }) => {
  const { node, server, port } = await closedNode(cluster);
  const ask = (path: string) => callOnce(port, path, { rejectUnauthorized: false });
  await cluster.api.create(reader("s3-0"));
  await waitFor("the pod to wait", () => isUnschedulable(cluster.pod("s3-0")));
  expect((await ask("/healthz/marks")).status).toBe(200);

  const { items } = JSON.parse((await cluster.plane.kubectl(["get", "clusterroles", "-o", "json"])).stdout);
  const roles = items.filter(({ metadata }) => metadata.name.startsWith("slotkeeper"));
  const unwritable = (rule) =>
    rule.resources?.includes("csinodes")
      ? { ...rule, verbs: rule.verbs.map((verb) => verb.replace("patch", "get")) }
      : rule;
  for (const role of roles) await cluster.api.patch(role, { rules: role.rules.map(unwritable) });
  const canPatch = ["auth", "can-i", "patch", "csinodes", "--as=system:serviceaccount:ops:slotkeeper"];
  await waitFor("the right to go", async () => (await cluster.plane.kubectl(canPatch)).stdout.startsWith("no"));
  await kubectl(cluster, "annotate", "node", node, `${SKIP}=all`);
  await waitFor("the replica to say so", async () => (await ask("/healthz/marks")).status === 503);
  expect(JSON.stringify(await ask("/healthz/marks"))).toMatch(/could not update a volume limit: .*cannot patch/);
  expect([(await ask("/readyz")).status, (await ask("/healthz")).status]).toEqual([200, 200]);
  expect(await metricOf(server, 'slotkeeper_writes_forbidden{kind="limit"}')).toBe(1);
  expect(await metricOf(server, 'slotkeeper_failed_writes_total{kind="limit"}')).toBeGreaterThan(0);

  for (const role of roles) await cluster.api.patch(role, { rules: role.rules });
  await limitIs(cluster, node, 9);
  await waitFor("the pod to be bound", () => nodeOf(cluster.pod("s3-0")) === node);
  await waitFor("the replica to be healthy", async () => (await ask("/healthz/marks")).status === 200);
});
