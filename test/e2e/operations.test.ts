import type { V1CSINode } from "@kubernetes/client-node";
import { describe, expect, inject } from "vitest";
import { keyOf } from "../support/cluster/caches.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { markersOn } from "../support/cluster/diagnosis.ts";
import { daemonSet, deployment, pod, S3_DRIVER, statefulSet } from "../support/cluster/manifests.ts";
import { isCompanion, outdate, strandedPods } from "../support/cluster/mountpoint.ts";
import { C6A_LARGE, inPool, withSlots } from "../support/cluster/node-types.ts";
import { MINUTE_MS } from "../support/cluster/peers.ts";
import { isRunning, nodeOf, uidOf } from "../support/cluster/pods.ts";
import { succeeded } from "../support/cluster/processes.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";
import { webhookCalls } from "../support/cluster/webhook-calls.ts";

const PATIENCE_MS = 300_000;

/** With two daemons it holds three pairs, and has an odd slot. */
const SMALL = inPool(withSlots(C6A_LARGE, 9), "web");

const numbered = (length: number) => Array.from({ length }, (_, index) => `s3-${index}`);
const started = (cluster: Cluster) => cluster.workloads().filter(isRunning).length;

async function install(cluster: Cluster, mode: string, buckets: string[], { rule = "companion-slots" } = {}) {
  await Promise.all([cluster.addBuckets(buckets), cluster.startMountpoint()]);
  await cluster.startSlotkeeper({ config: { rules: { [rule]: mode } } });
}

/** Waits until each pod runs or is stranded, and expects that some strand exactly when the rule is off. */
async function expectOutcome(cluster: Cluster, mode: string, count: number) {
  const isSettled = () => started(cluster) + strandedPods(cluster).length === count;
  await waitFor("each pod to run or strand", isSettled, PATIENCE_MS);
  expect(strandedPods(cluster).length > 0).toBe(mode === "off");
}

describe.for(["enforce", "off"])("with companion-slots set to %s", (mode) => {
  const outcome = mode === "off" ? "strands pods" : "strands nothing";

  test(`a drain onto a node with three free slots ${outcome}`, async ({ cluster }) => {
    const names = numbered(3);
    await cluster.addDaemons(2);
    const [old = ""] = await cluster.addNodes(SMALL);
    await install(cluster, mode, names);
    await cluster.api.createAll(names.map((name) => statefulSet(name, 1, { claims: [name] })));
    await waitFor("the pods to run", () => started(cluster) === 3);
    await cluster.addNodes(withSlots(SMALL, 5));
    await cluster.startAutoscaler({ types: [SMALL] });

    // The node lifecycle controller, which does not run here, would add this. Karpenter reads nothing else.
    const taints = [{ key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" }];
    await cluster.api.patch(cluster.nodes.get(old) ?? {}, { spec: { taints } });
    // The real controller can miss a pod's end. The companion then stays until its sweep, for up to four minutes.
    const flags = ["--ignore-daemonsets", "--force", "--delete-emptydir-data", "--timeout=300s"];
    succeeded("kubectl drain", await cluster.plane.kubectl(["drain", old, ...flags]));
    await waitFor("the node to empty", () => cluster.podsOn(old).length === 2);
    await expectOutcome(cluster, mode, 3);
  });

  test(`an upgrade, after which the old companion takes no new pod, ${outcome}`, async ({ cluster }) => {
    const plugin = daemonSet("s3-csi-node", true);
    const release = (version: string) => ({
      spec: {
        template: { spec: { containers: [{ name: "main", image: `aws-mountpoint-s3-csi-driver:v${version}` }] } },
      },
    });
    await cluster.api.create(plugin);
    await cluster.api.patch(plugin, release("2.0.0"));
    const [node = ""] = await cluster.addNodes(withSlots(SMALL, 4));
    await install(cluster, mode, ["data"]);
    await cluster.api.create(pod("before", { claims: ["data"] }));
    await waitFor("the first pod to run", () => started(cluster) === 1);
    await outdate(cluster, cluster.podsOn(node).find(isCompanion) ?? {});

    const carrier = () => cluster.podsOn(node).find(({ metadata }) => metadata?.namespace === "kube-system") ?? {};
    const oldCarrier = uidOf(carrier());
    await cluster.api.patch(plugin, release("2.7.0"));
    await waitFor("the node plugin to be replaced", () => isRunning(carrier()) && uidOf(carrier()) !== oldCarrier);
    const autoscaler = await cluster.startAutoscaler({ types: [SMALL] });
    await cluster.api.create(pod("after", { claims: ["data"] }));

    await expectOutcome(cluster, mode, 2);
    expect(autoscaler.launches).toHaveLength(mode === "off" ? 0 : 1);
    const markers = () => String(markersOn(cluster, node).filter((key) => !key.startsWith("slotkeeper.io/pod.")));
    const wanted = mode === "off" ? "" : "slotkeeper.io/full.slots-2";
    await waitFor("the node's markers", () => markers() === wanted);
  });

  test(`pod-level identity, with a companion for each service account, ${outcome}`, async ({ cluster }) => {
    const accounts = ["red", "green", "blue"];
    await cluster.addDaemons(2);
    await cluster.addBuckets(["data"], { authenticationSource: "pod" });
    await cluster.startSlotkeeper({ config: { rules: { "companion-slots": mode } } });
    if (mode !== "off") await cluster.startMountpoint();
    await cluster.api.createAll(
      accounts.map((name) => ({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace: "default" } })),
    );
    await cluster.startAutoscaler({ types: [SMALL] });
    const [first, ...others] = accounts.map((name) =>
      deployment(name, 2, { claims: ["data"], spec: { serviceAccountName: name } }),
    );
    await cluster.api.create(first);
    // With limits, a claim's first identity gets no term. Should it still wait when others come, nothing can steer it.
    if (inject("volumeLimits"))
      await waitFor("its pods to be bound", () => cluster.workloads().filter(nodeOf).length === 2, PATIENCE_MS);
    await cluster.api.createAll(others);
    if (mode === "off") {
      // A companion that came between two bindings could save the pods by chance.
      await waitFor("the pods to be bound", () => cluster.workloads().filter(nodeOf).length === 6, PATIENCE_MS);
      await cluster.startMountpoint();
    }

    await expectOutcome(cluster, mode, 6);
    const mounts = new Set(cluster.workloads().map((each) => `${nodeOf(each)} ${each.spec?.serviceAccountName}`));
    const companions = () => cluster.pods.all().filter(isCompanion).length;
    await waitFor("a companion for each account on each node", () => companions() === mounts.size);
  });

  test(`a burst on nodes that take a minute to arrive ${outcome}`, async ({ cluster }) => {
    const names = numbered(14);
    await cluster.addDaemons(2);
    await install(cluster, mode, names);
    const autoscaler = await cluster.startAutoscaler({ types: [SMALL], bootMs: MINUTE_MS, consolidates: true });
    await cluster.api.createAll(names.map((name) => statefulSet(name, 1, { claims: [name] })));

    await expectOutcome(cluster, mode, names.length);
    if (mode === "off") return;
    expect(autoscaler.launches).toHaveLength(5);
    expect(cluster.lostPods.size).toBe(0);
  });
});

describe("a node whose driver registers a minute late", () => {
  const names = numbered(3);

  async function launch(cluster: Cluster, mode: string) {
    cluster.kubelets.driversAtBoot = [];
    await cluster.addDaemons(2);
    await install(cluster, mode, names, { rule: "node-readiness" });
    const autoscaler = await cluster.startAutoscaler({ types: [SMALL], consolidates: true });
    await cluster.api.createAll(names.map((name) => statefulSet(name, 1, { claims: [name] })));
    return { autoscaler, node: keyOf(await waitFor("a node", () => cluster.nodes.all()[0])) };
  }

  test("is kept for its pods, and no other is launched", async ({ cluster }) => {
    const { autoscaler, node } = await launch(cluster, "enforce");
    await autoscaler.reconsidered(3);
    const refusals = async () => (await webhookCalls(cluster.api)).rejected;
    await waitFor("the pods to be refused again and again", async () => (await refusals()) >= 2 * names.length);
    expect(cluster.workloads().filter(nodeOf)).toEqual([]);

    await cluster.kubelets.registerDriver(node, S3_DRIVER);
    await expectOutcome(cluster, "enforce", names.length);
    expect(autoscaler.launches.map(({ name }) => name)).toEqual([node]);
  });

  test("with node-readiness off, gets pods that it cannot mount for", async ({ cluster }) => {
    const { node } = await launch(cluster, "off");
    await waitFor("the pods to be bound", () => cluster.workloads().filter(nodeOf).length === names.length);
    const { spec } = await cluster.api.get<V1CSINode>(`/apis/storage.k8s.io/v1/csinodes/${node}`);
    expect(spec.drivers ?? []).toEqual([]);
  });
});
