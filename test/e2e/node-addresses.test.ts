import { describe, expect } from "vitest";
import { keyOf } from "../support/cluster/caches.ts";
import { installKarpenterCrds, nodePool } from "../support/cluster/karpenter.ts";
import { PRIORITY_CLASSES, pod } from "../support/cluster/manifests.ts";
import { isRunning, isUnschedulable } from "../support/cluster/pods.ts";
import { eventMessage, skipping, slotkeeperEvents } from "../support/cluster/traces.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";
import {
  barePods,
  expectUntouchedOverflow,
  isTainted,
  OVERSTATED,
  prepare,
  running,
  withAddress,
} from "../support/set-ups/node-addresses.ts";

describe("an m7a.medium that advertises 58 pods", () => {
  test("loses its taint when an address is freed, and keeps its other taints", async ({ cluster }) => {
    const team = { key: "example.com/team", value: "web", effect: "PreferNoSchedule" };
    const { node } = await prepare(cluster, {}, 1, { ...OVERSTATED, taints: [team] });
    const current = () => cluster.nodes.get(node) ?? {};
    await cluster.api.createAll(barePods(6));
    await waitFor("the taint", () => isTainted(current()) && running(cluster).length === 6);
    const later = { key: "example.com/later", effect: "PreferNoSchedule", timeAdded: "2025-01-01T00:00:00Z" };
    await cluster.api.patch(current(), { spec: { taints: [...(current().spec?.taints ?? []), later] } });

    await cluster.api.delete(pod("web-0"));
    await waitFor("the taint to go", () => !isTainted(current()));
    expect(current().spec?.taints).toEqual([team, later]);

    await cluster.api.create(pod("next"));
    await waitFor("a new pod to take the address", () => isRunning(cluster.pod("next")) && isTainted(current()));
    await cluster.api.create(pod("extra"));
    await waitFor("one more to turn Unschedulable", () => isUnschedulable(cluster.pod("extra")));
  });

  test("waits for its taint while maxTaintedNodes others have one", async ({ cluster }) => {
    const { node, others } = await prepare(cluster, { nodeAddresses: { maxTaintedNodes: 1 } }, 2);
    const tainted = () => cluster.nodes.all().filter(isTainted).map(keyOf);
    let most = 0;
    cluster.nodes.listen(() => {
      most = Math.max(most, tainted().length);
    });
    await cluster.api.createAll(barePods(12));
    await waitFor("both nodes to fill", () => running(cluster).length === 12);
    const first = await waitFor("a taint", () => tainted()[0]);
    const second = [node, ...others].find((name) => name !== first) ?? "";
    expect(await eventMessage(cluster, "TooManyTaintedNodes", second)).toContain("nodeAddresses.maxTaintedNodes");

    await cluster.api.delete(withAddress(cluster, first)[0] ?? {});
    await waitFor("the taint to pass to the other node", () => tainted().join() === second);
    expect(most).toBe(1);
  });

  test.for(["enforce", "off"])(
    "takes an urgent pod that needs the CPU of one batch pod, with the rule set to %s",
    async (mode, { cluster }) => {
      const { node } = await prepare(cluster, { rules: { "node-addresses": mode } });
      const requests = { cpu: "150m" };
      await cluster.api.createAll([
        ...PRIORITY_CLASSES,
        ...Array.from({ length: 6 }, (_, index) => pod(`batch-${index}`, { requests })),
      ]);
      await waitFor("the node to fill", () => running(cluster).length === 6);
      if (mode === "enforce") await waitFor("the taint", () => isTainted(cluster.nodes.get(node)));

      await cluster.api.create(pod("urgent", { requests, spec: { priorityClassName: "urgent" } }));
      await waitFor("the urgent pod to run", () => isRunning(cluster.pod("urgent")), 15_000);
      expect([...cluster.lostPods.values()]).toEqual([expect.stringContaining("batch")]);
    },
  );

  test("in warn mode, gets only Events", async ({ cluster }) => {
    const node = await expectUntouchedOverflow(cluster, { rules: { "node-addresses": "warn" } });
    expect(await eventMessage(cluster, "FewerAddressesThanSlots", node)).toMatch(/\b58 pods.*\b6 /);
    const wouldRefuse = async () => (await slotkeeperEvents(cluster)).filter(({ reason }) => reason === "WouldRefuse");
    await waitFor("an Event for each pod too many", async () => (await wouldRefuse()).length === 3);
  });

  test("is left alone if its NodePool skips the rule", async ({ cluster }) => {
    await installKarpenterCrds(cluster.plane);
    await cluster.api.create(skipping("node-addresses", nodePool("web", "default", [OVERSTATED.name])));
    await expectUntouchedOverflow(cluster, {});
  });
});
