import { expect } from "vitest";
import { runCli } from "../../support/cli.ts";
import { markersOn } from "../../support/cluster/diagnosis.ts";
import { pod, S3_DRIVER } from "../../support/cluster/manifests.ts";
import { C6A_LARGE, withSlots } from "../../support/cluster/node-types.ts";
import { isRunning, isUnschedulable } from "../../support/cluster/pods.ts";
import { succeeded } from "../../support/cluster/processes.ts";
import { DO_NOT_DISRUPT } from "../../support/cluster/traces.ts";
import { test } from "../../support/cluster/vitest.ts";
import { waitFor } from "../../support/cluster/wait.ts";
import { marksIn } from "../../support/differential/marks.ts";
import { buckets, limitIs, nodeWith, reader, running } from "../../support/set-ups/limits.ts";

test("a limit stays within the driver's own count, and is written again each time the driver registers", async ({
  cluster,
}) => {
  const node = await nodeWith(cluster, 10, buckets(1));
  await cluster.kubelets.registerDriver(node, S3_DRIVER, 3);
  const counts = [];
  cluster.csiNodes.listen(({ spec }) => counts.push(spec.drivers[0].allocatable?.count));
  await cluster.startSlotkeeper();
  await waitFor("the first write", () => cluster.nodes.get(node).metadata.annotations);
  for (const own of [20, undefined]) {
    const touched = cluster.nodes.get(node).metadata.resourceVersion;
    await cluster.kubelets.registerDriver(node, S3_DRIVER, own);
    await waitFor("the Node to change", () => cluster.nodes.get(node).metadata.resourceVersion !== touched);
    await waitFor("its copy", () => cluster.nodes.get(node).metadata.annotations?.["slotkeeper.io/volume-limits"]);
  }
  expect(counts.slice(-5)).toEqual([3, 20, 5, undefined, 5]);
});

const REMOVALS = {
  "a server with volumeLimits off": (cluster) =>
    cluster.startSlotkeeper({ config: { volumeLimits: false, mode: "warn" } }),
  "a server with every rule off": (cluster) => cluster.startSlotkeeper({ config: { mode: "off" } }),
  cleanup: async ({ plane }) => succeeded("cleanup", await runCli(["cleanup", "--kubeconfig", plane.kubeconfig])),
};

test.for(Object.keys(REMOVALS))(
  "after %s, the drivers' own counts are back and a waiting pod is woken",
  async (way, { cluster }) => {
    const node = await nodeWith(cluster, 1, buckets(1));
    const [other] = await cluster.addNodes({
      ...withSlots(C6A_LARGE, 9),
      taints: [{ key: "other", effect: "NoSchedule" }],
    });
    await cluster.kubelets.registerDriver(other, S3_DRIVER, 25);
    const slotkeeper = await cluster.startSlotkeeper();
    await Promise.all([limitIs(cluster, node, 0), limitIs(cluster, other, 4)]);
    await cluster.api.create(reader("s3-0"));
    await waitFor("the pod to wait", () => isUnschedulable(cluster.pod("s3-0")));
    await waitFor("the copies", () => cluster.nodes.all().every(({ metadata }) => metadata.annotations));
    await slotkeeper.stop();

    await REMOVALS[way](cluster);
    await Promise.all([limitIs(cluster, node, undefined), limitIs(cluster, other, 25)]);
    await waitFor("the pod to be bound", () => cluster.pod("s3-0").spec.nodeName === node);
    await waitFor("the last marks to go", () => String(marksIn(cluster)) === `slotkeeper's count on CSINode ${other}`);
  },
);

test("cleanup without the right to CSINodes fails each time, for as long as limits are left", async ({ cluster }) => {
  const { plane } = cluster;
  const node = await nodeWith(cluster, 5, buckets(1));
  const slotkeeper = await cluster.startSlotkeeper();
  await waitFor("the copy", () => cluster.nodes.get(node).metadata.annotations);
  await slotkeeper.stop();
  const resources = "mutatingwebhookconfigurations,validatingwebhookconfigurations,pods,nodes,secrets,leases";
  await plane.kubectl(["create", "clusterrole", "old", "--verb=get,list,patch,delete", `--resource=${resources}`]);
  await plane.kubectl(["create", "clusterrolebinding", "old", "--clusterrole=old", "--serviceaccount=default:default"]);
  const canI = ["auth", "can-i", "list", "nodes", "--as", "system:serviceaccount:default:default"];
  await waitFor("the role to take effect", async () => (await plane.kubectl(canI)).code === 0);

  const kubeconfig = await plane.kubeconfigFor("default", "default");
  for (const run of ["first", "second"]) {
    const { code, stderr } = await runCli(["cleanup", "--kubeconfig", kubeconfig]);
    expect([code, stderr], run).toEqual([1, expect.stringMatching(/^[^\n]*the marks on csinodes.*forbidden.*\n$/)]);
  }
});

test("after an upgrade to limits, a pod that waits with a term is still steered and woken, and the old marks go", async ({
  cluster,
}) => {
  const node = await nodeWith(cluster, 5, buckets(3));
  const isHeld = () => cluster.nodes.get(node).metadata.annotations?.[DO_NOT_DISRUPT];
  const old = await cluster.startSlotkeeper({ config: { volumeLimits: false } });
  await cluster.api.createAll([reader("s3-0"), reader("s3-1")]);
  await running(cluster, 2);
  await cluster.api.create(reader("s3-2"));
  await waitFor("a hold, and the pod to wait", () => isHeld() && isUnschedulable(cluster.pod("s3-2")));
  expect(cluster.pod("s3-2").spec.affinity.podAntiAffinity).toBeDefined();
  await old.stop();

  await cluster.startSlotkeeper();
  await limitIs(cluster, node, 0);
  await waitFor("the hold to go", () => !isHeld());
  expect(cluster.pod("s3-2").spec.nodeName).toBeUndefined();
  await cluster.api.delete(pod("s3-0"));
  await waitFor("the pod to run", () => isRunning(cluster.pod("s3-2")));
  await Promise.all(["s3-1", "s3-2"].map((name) => cluster.api.delete(pod(name))));
  await waitFor("the markers to go", () => markersOn(cluster, node).length === 0);
});

test("when the leader is killed, its successor brings the limits up to date", async ({ cluster }) => {
  const node = await nodeWith(cluster, 5, buckets(3));
  await cluster.api.create(pod("filler", { spec: { nodeName: node } }));
  await cluster.api.create(pod("another", { spec: { nodeName: node } }));
  const args = ["--leader-elect", "--advertise-address", "127.0.0.1", "--namespace", "default"];
  const slotkeeper = await cluster.startSlotkeeper({ replicas: 2, args });
  await cluster.api.create(reader("s3-0"));
  await Promise.all([running(cluster, 3), limitIs(cluster, node, 0)]);

  await (await slotkeeper.holder()).service.stop("SIGKILL");
  await cluster.api.createAll([reader("s3-1"), reader("s3-2")]);
  await waitFor("both to wait", () => cluster.workloads().filter(isUnschedulable).length === 2);
  await cluster.api.delete(pod("filler"));
  await waitFor("a second reader", () => cluster.podsOn(node).filter(isRunning).length === 6);
  await limitIs(cluster, node, 0);
  expect(cluster.workloads().filter(isUnschedulable)).toHaveLength(1);
  expect(cluster.workloads().filter(({ spec }) => spec.affinity)).toEqual([]);
});
