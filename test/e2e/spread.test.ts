import { expect } from "vitest";
import { deployment } from "../support/cluster/manifests.ts";
import { strandedPods } from "../support/cluster/mountpoint.ts";
import { C6A_LARGE, inZone, withSlots, ZONE } from "../support/cluster/node-types.ts";
import { isRunning, isUnschedulable } from "../support/cluster/pods.ts";
import { eventsOf } from "../support/cluster/reports.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";

test("where no node comes, a required spread runs as many replicas as without slotkeeper", async ({ cluster }) => {
  const spread = { maxSkew: 1, topologyKey: ZONE, whenUnsatisfiable: "DoNotSchedule" };
  const spec = { topologySpreadConstraints: [{ ...spread, labelSelector: { matchLabels: { app: "web" } } }] };
  await cluster.addDaemons(1);
  await Promise.all([cluster.addBuckets(["data"]), cluster.startMountpoint()]);
  await cluster.addNodes(inZone(C6A_LARGE, "a"));
  await cluster.addNodes(inZone(withSlots(C6A_LARGE, 2), "b"));
  await cluster.startSlotkeeper();
  await cluster.api.create(deployment("web", 3, { claims: ["data"], spec }));
  const count = (is) => cluster.workloads().filter(is).length;
  await waitFor("two replicas to be held back", () => count(isRunning) === 1 && count(isUnschedulable) === 2);

  await waitFor("a second replica to run", () => count(isRunning) === 2, 120_000);
  await waitFor("the third to strand", () => strandedPods(cluster).length === 1);
  expect(count(isRunning)).toBe(2);
  await waitFor("the Event", async () => (await eventsOf(cluster.api, "BoundForSpread")).size === 1);
});
