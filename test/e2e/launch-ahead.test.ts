import { describe, expect } from "vitest";
import { runCli } from "../support/cli.ts";
import { describeBurst, runBurst } from "../support/cluster/burst.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { installKarpenterCrds, nodePool } from "../support/cluster/karpenter.ts";
import { deployment, pod } from "../support/cluster/manifests.ts";
import { C6A_LARGE, withSlots } from "../support/cluster/node-types.ts";
import { isKarpenterReal } from "../support/cluster/peers.ts";
import { isForecast, isUnschedulable } from "../support/cluster/pods.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";

const forecasts = (cluster: Cluster) => cluster.pods.all().filter(isForecast);

describe("14 pods with a bucket each, on nodes that hold four", () => {
  const burst = {
    statefulSets: 14,
    plainPods: 0,
    daemons: 2,
    type: withSlots(C6A_LARGE, 10),
    bootMs: 4000,
    inOneBatch: true,
  };

  test.for([true, false])("with launchAhead %s get four nodes", async (launchAhead, { cluster }) => {
    await cluster.startSlotkeeper({ config: { launchAhead } });
    const figures = await runBurst(cluster, burst);
    console.log(`launchAhead ${launchAhead}: ${describeBurst(figures)}`);

    expect(figures).toMatchObject({ started: 14, evicted: 0, nodes: 4 });
    expect(figures.waves).toBe(launchAhead ? 1 : 3);
    await waitFor("no forecast to be left", () => forecasts(cluster).length === 0);
  });
});

test("a claim gets one forecast, placed like its pods; it goes with them, in warn mode, and by cleanup", async ({
  cluster,
}) => {
  const { api, plane } = cluster;
  await cluster.addBuckets(["shared", "other"], { mountpointContainerResourcesRequestsCpu: "250m" });
  const spec = { nodeSelector: { team: "red" }, tolerations: [{ key: "team", operator: "Exists" }] };
  const shown = (count: number) =>
    waitFor(
      `${count} forecasts`,
      () => forecasts(cluster).length === count && forecasts(cluster).every(isUnschedulable),
    );
  const enforcing = await cluster.startSlotkeeper({ config: { launchAhead: true } });

  await api.createAll([deployment("web", 5, { claims: ["shared"], spec }), pod("plain")]);
  await waitFor("the pods", () => cluster.workloads().filter(isUnschedulable).length === 6);
  await shown(1);
  const [forecast] = forecasts(cluster);
  expect(forecast?.spec).toMatchObject({ nodeSelector: spec.nodeSelector });
  expect(forecast?.spec?.tolerations).toContainEqual(spec.tolerations[0]);
  expect(forecast?.spec?.containers[0]?.resources?.requests?.cpu).toBe("250m");

  await api.create(pod("reader", { claims: ["other"] }));
  await shown(2);
  await api.delete(pod("reader"));
  await shown(1);

  await enforcing.stop();
  const warning = await cluster.startSlotkeeper({ config: { launchAhead: true, mode: "warn" } });
  await shown(0);
  await warning.stop();
  const again = await cluster.startSlotkeeper({ config: { launchAhead: true } });
  await shown(1);
  await again.stop();
  expect((await runCli(["cleanup", "--kubeconfig", plane.kubeconfig])).stdout).toContain("forecast Pod default/");
  await shown(0);
  expect(cluster.workloads()).toHaveLength(6);
});

test("a pod for which no node can be launched gets none by its forecast", async ({ cluster }) => {
  await Promise.all([cluster.addDaemons(1), cluster.addBuckets(["data"]), installKarpenterCrds(cluster.plane)]);
  const autoscaler = await cluster.startAutoscaler({ types: [C6A_LARGE] });
  // Its class is missing, so slotkeeper cannot tell what this pool launches.
  if (!isKarpenterReal) await cluster.api.create(nodePool("web", "missing", [C6A_LARGE.name]));
  await cluster.startSlotkeeper({ config: { launchAhead: true } });
  await cluster.api.create(pod("huge", { claims: ["data"], requests: { cpu: "64" } }));
  await waitFor("its forecast", () => forecasts(cluster).some(isUnschedulable));
  await autoscaler.reconsidered(1);
  expect(autoscaler.launches).toEqual([]);
});
