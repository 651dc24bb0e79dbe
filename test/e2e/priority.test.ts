import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, inject } from "vitest";
import { ApiProxy } from "../support/cluster/api-proxy.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { markersOn } from "../support/cluster/diagnosis.ts";
import { PRIORITY_CLASSES, pod } from "../support/cluster/manifests.ts";
import { strandedPods } from "../support/cluster/mountpoint.ts";
import { C6A_LARGE, withSlots } from "../support/cluster/node-types.ts";
import { isRunning, isUnschedulable, nodeOf } from "../support/cluster/pods.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";
import { limitIs, reader, running } from "../support/set-ups/limits.ts";

const batch = (name: string, nodeName: string, cpu = "10m") =>
  pod(name, { requests: { cpu }, spec: { nodeName, priorityClassName: "batch" } });

/** It has the CPU that it needs once one large batch pod has gone. */
const hungry = (priorityClassName: string) =>
  pod("urgent", { claims: ["urgent"], requests: { cpu: "500m" }, spec: { priorityClassName } });

/** Three nodes with one slot left, whose CPU is held by four batch pods each. One of them also runs a reader. */
async function closedNodes(cluster: Cluster, mode: string, { kubeconfig, ...config } = {}) {
  const { api } = cluster;
  await Promise.all([cluster.addDaemons(1), api.createAll(PRIORITY_CLASSES)]);
  const [nodes] = await Promise.all([
    cluster.addNodes(withSlots(C6A_LARGE, 8), 3),
    cluster.addBuckets(["resident", "urgent"]),
    cluster.startMountpoint(),
    cluster.startSlotkeeper({ kubeconfig, config: { ...config, rules: { "companion-slots": mode } } }),
  ]);
  await api.create(reader("resident"));
  await running(cluster, 1);
  const others = nodes.filter((node) => node !== nodeOf(cluster.pod("resident")));
  await api.createAll([
    ...nodes.flatMap((node) => [0, 1, 2, 3].map((index) => batch(`large-${node}-${index}`, node, "450m"))),
    ...others.flatMap((node) => [0, 1].map((index) => batch(`small-${node}-${index}`, node))),
  ]);
  await running(cluster, 17);
  for (const node of mode === "off" ? [] : nodes) {
    await (inject("volumeLimits")
      ? limitIs(cluster, node, 0)
      : waitFor("a marker", () => markersOn(cluster, node).length));
  }
  return nodes;
}

const victims = (cluster: Cluster) => [...cluster.lostPods.values()];
const ONE_LARGE = [expect.stringContaining("large")];

describe("on nodes that are closed to pods with a bucket", () => {
  test.for([
    ["urgent", "enforce"],
    ["system-cluster-critical", "enforce"],
    ["urgent", "off"],
  ] as const)(
    "one of class %s preempts one pod for its CPU and runs, with the rule set to %s",
    async ([priority, mode], { cluster }) => {
      await closedNodes(cluster, mode);
      await cluster.api.create(hungry(priority));
      await waitFor("the pod to run", () => isRunning(cluster.pod("urgent")), 15_000);
      expect(victims(cluster)).toEqual(ONE_LARGE);
    },
  );

  describe("one that was turned away before a node could be opened", () => {
    async function missOpening(cluster: Cluster, config: object) {
      const proxy = await ApiProxy.start(cluster);
      await closedNodes(cluster, "enforce", { kubeconfig: proxy.kubeconfig, ...config });
      const relent = proxy.answer(500, ({ method }) => method === "PATCH");
      await cluster.api.create(hungry("urgent"));
      await waitFor("the pod to be turned away", () => isUnschedulable(cluster.pod("urgent")));
      relent();
    }

    test("runs once the scheduler is woken, by a pod that does not stay", async ({ cluster }) => {
      await missOpening(cluster, {});
      await waitFor("the pod to run", () => isRunning(cluster.pod("urgent")));
      expect(victims(cluster)).toEqual(ONE_LARGE);
      const { items } = await cluster.api.get("/api/v1/pods?labelSelector=slotkeeper.io/forecast");
      expect(items).toEqual([]);
    });

    test("goes on waiting if slotkeeper may make no pod", async ({ cluster }) => {
      await missOpening(cluster, { launchAhead: false });
      await sleep(15_000);
      expect(victims(cluster)).toEqual([]);
      expect(isUnschedulable(cluster.pod("urgent"))).toBe(true);
    });
  });

  test("one that has preempted, and then loses its companion's slot, does not go on to the next node", async ({
    cluster,
  }) => {
    await closedNodes(cluster, "enforce");
    let mayStop = false;
    cluster.kubelets.stopGates.push(() => mayStop);
    await cluster.api.create(hungry("urgent"));
    const node = await waitFor("a nomination", () => cluster.pod("urgent")?.status?.nominatedNodeName);
    await cluster.api.create(pod("intruder", { spec: { nodeName: node, priorityClassName: "urgent" } }));
    await waitFor("the slot to be taken", () => isRunning(cluster.pod("intruder")));
    mayStop = true;

    expect(await waitFor("the pod to be bound", () => nodeOf(cluster.pod("urgent")))).toBe(node);
    expect(victims(cluster)).toEqual(ONE_LARGE);
  });

  describe("and have no slot left, so that a preemption would free none for a companion, an urgent one", () => {
    async function start(cluster: Cluster, mode: string) {
      const nodes = await closedNodes(cluster, mode);
      await cluster.api.createAll(nodes.map((node) => batch(`last-${node}`, node)));
      await running(cluster, 20);
      await cluster.api.create(reader("urgent", { priorityClassName: "urgent" }));
    }

    test("preempts nobody, and gets a new node", async ({ cluster }) => {
      await start(cluster, "enforce");
      await waitFor("the pod to wait", () => isUnschedulable(cluster.pod("urgent")));
      await cluster.startAutoscaler({ types: [C6A_LARGE] });
      await waitFor("the pod to run", () => isRunning(cluster.pod("urgent")));
      expect(victims(cluster)).toEqual([]);
    });

    test("with the rule off, preempts a pod and strands", async ({ cluster }) => {
      await start(cluster, "off");
      await waitFor("the pod to strand", () => strandedPods(cluster).length === 1);
      expect(victims(cluster)).toHaveLength(1);
    });
  });
});
