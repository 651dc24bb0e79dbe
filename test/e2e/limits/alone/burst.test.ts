import { expect } from "vitest";
import { describeBurst, runBurst } from "../../../support/cluster/burst.ts";
import { installKarpenterCrds, nodeClass, nodePool } from "../../../support/cluster/karpenter.ts";
import { PRIORITY_CLASSES } from "../../../support/cluster/manifests.ts";
import { C6A_LARGE, inPool } from "../../../support/cluster/node-types.ts";
import { isKarpenterReal } from "../../../support/cluster/peers.ts";
import { watchFullHolds, watchTraces } from "../../../support/cluster/traces.ts";
import { test } from "../../../support/cluster/vitest.ts";
import { countCallsFromNow } from "../../../support/cluster/webhook-calls.ts";
import { installOnLoopback, serveAsInstalled } from "../../../support/set-ups/chart.ts";

test("as installed by default, a burst with a priority and an fsGroup runs in two waves, with no term, no marker and no full node held", async ({
  cluster,
}) => {
  // The dry run needs a node that has a driver.
  await cluster.kubelets.register({ ...C6A_LARGE, allocatable: { ...C6A_LARGE.allocatable, pods: "0" } });
  await cluster.api.createAll(PRIORITY_CLASSES);
  // The real Karpenter comes with a pool of its own.
  await installKarpenterCrds(cluster.plane);
  if (!isKarpenterReal)
    await cluster.api.createAll([nodeClass("default", 27), nodePool("web", "default", [C6A_LARGE.name])]);
  await installOnLoopback(cluster);
  const { forbidden } = await serveAsInstalled(cluster);
  await countCallsFromNow(cluster.api);
  const [traces, held] = [watchTraces(cluster), watchFullHolds(cluster)];
  const spec = { priorityClassName: "service", securityContext: { fsGroup: 1000 } };
  const figures = await runBurst(cluster, {
    spec,
    plainPods: 0,
    daemons: 4,
    type: inPool(C6A_LARGE, "web"),
    bootMs: 15_000,
  });
  console.log(`Burst with limits: ${describeBurst(figures)}`);

  expect(figures).toMatchObject({ started: 100, stranded: 0, evicted: 0, nodes: 10 });
  expect(figures.waves).toBeLessThanOrEqual(2);
  expect([...traces].filter((trace) => trace !== "refusal" && trace !== "hold")).toEqual(["limit"]);
  expect([...held]).toEqual([]);
  expect(forbidden()).toEqual([]);
});
