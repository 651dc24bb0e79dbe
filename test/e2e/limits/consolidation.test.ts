import { describe, expect } from "vitest";
import { installKarpenterCrds } from "../../support/cluster/karpenter.ts";
import { pod, statefulSet } from "../../support/cluster/manifests.ts";
import { C6A_LARGE, inPool, M7A_LARGE, withSlots } from "../../support/cluster/node-types.ts";
import { DO_NOT_DISRUPT, watchFullHolds, watchTraces } from "../../support/cluster/traces.ts";
import { test } from "../../support/cluster/vitest.ts";
import { waitFor } from "../../support/cluster/wait.ts";
import { buckets, running, started } from "../../support/set-ups/limits.ts";

const PATIENCE_MS = 340_000;

/** Two nodes, one more for each of three moves, and one for a move that left every bucket behind. */
const MOST_LAUNCHES = 6;

/** With two daemons it holds three pairs, and has an odd slot. */
const SMALL = inPool(withSlots(C6A_LARGE, 9), "web");

async function start(cluster, count, types, { config = {}, before = async () => undefined, others = [] } = {}) {
  const workloads = buckets(count).map((name) => statefulSet(name, 1, { claims: [name] }));
  await installKarpenterCrds(cluster.plane);
  await Promise.all([cluster.addDaemons(2), cluster.addBuckets(buckets(count)), cluster.startMountpoint()]);
  await before();
  const [traces, fullHolds] = [watchTraces(cluster), watchFullHolds(cluster)];
  await cluster.startSlotkeeper({ config });
  const autoscaler = await cluster.startAutoscaler({ types, consolidates: true });
  await cluster.api.createAll([...others, ...workloads]);
  await running(cluster, count + others.length, PATIENCE_MS);
  return { autoscaler, workloads, traces, fullHolds };
}

async function expectStill(cluster, autoscaler) {
  const state = () => [cluster.nodes.all().length, autoscaler.launches.length, cluster.lostPods.size];
  const before = state();
  await autoscaler.reconsidered(3);
  expect(state()).toEqual(before);
}

test("full nodes stay without a hold, and are consolidated once half of their pods have gone", async ({ cluster }) => {
  const { autoscaler, workloads, traces, fullHolds } = await start(cluster, 10, [SMALL]);
  await expectStill(cluster, autoscaler);
  expect([autoscaler.launches.length, cluster.lostPods.size]).toEqual([4, 0]);

  await Promise.all(workloads.filter((_, index) => index % 2).map((each) => cluster.api.delete(each)));
  await waitFor("two nodes to be left", () => cluster.nodes.all().length === 2 && started(cluster) === 5, PATIENCE_MS);
  await expectStill(cluster, autoscaler);
  // An empty node is held for a moment if a pod gets there before its driver.
  expect([...traces].filter((trace) => trace !== "refusal" && trace !== "hold")).toEqual(["limit"]);
  expect([...fullHolds]).toEqual([]);
});

test("a full node is replaced by a cheaper one that holds its pods", async ({ cluster }) => {
  const ballast = statefulSet("ballast", 1, { requests: { memory: "4Gi" } });
  const dear = inPool(withSlots(M7A_LARGE, 9), "web");
  const { autoscaler } = await start(cluster, 3, [dear, SMALL], { others: [ballast] });
  await cluster.api.delete(ballast);
  const hasMoved = () => !cluster.nodes.get(autoscaler.launches[0].name) && started(cluster) === 3;
  await waitFor("the pods to move", hasMoved, PATIENCE_MS);
  await expectStill(cluster, autoscaler);
  expect(autoscaler.launches.map(({ type }) => type.name)).toEqual([dear.name, SMALL.name]);
});

describe("where a node without free CPU seems to have room for any companion", () => {
  /** Four pairs and four plain pods take twelve slots. Without their companions they fit on one node. */
  function crowd(cluster, config = {}) {
    const before = async () => {
      const [nodeName] = await cluster.addNodes(C6A_LARGE);
      await cluster.api.create(
        pod("ballast", { namespace: "mount-s3", requests: { cpu: "1910m" }, spec: { nodeName } }),
      );
    };
    const others = Array.from({ length: 4 }, (_, index) => statefulSet(`plain-${index}`, 1, {}));
    return start(cluster, 4, [withSlots(SMALL, 12)], { config, before, others });
  }

  test("pods that Karpenter keeps moving end on a node that is held", async ({ cluster }) => {
    const { autoscaler } = await crowd(cluster);
    const isHeld = ({ metadata }) => metadata.annotations?.[DO_NOT_DISRUPT];
    await waitFor(
      "a hold",
      () =>
        started(cluster) === 8 &&
        cluster.nodes
          .all()
          .filter((node) => !node.spec.taints)
          .some(isHeld),
      PATIENCE_MS,
    );
    await expectStill(cluster, autoscaler);
    expect(autoscaler.launches.length).toBeLessThanOrEqual(MOST_LAUNCHES);
  });

  test("without holds, they are moved again and again", async ({ cluster }) => {
    const { autoscaler } = await crowd(cluster, { holdFullNodes: false });
    await waitFor("more launches", () => autoscaler.launches.length > MOST_LAUNCHES + 1, PATIENCE_MS);
    expect(cluster.lostPods.size).toBeGreaterThan(20);
  });
});
