import { describe, expect } from "vitest";
import type { Autoscaler } from "../support/cluster/autoscaler.ts";
import { keyOf } from "../support/cluster/caches.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { installKarpenterCrds } from "../support/cluster/karpenter.ts";
import { awsNode, deployment, statefulSet } from "../support/cluster/manifests.ts";
import { C6A_LARGE, inPool, M7A_LARGE, M7A_MEDIUM, withSlots } from "../support/cluster/node-types.ts";
import { isRunning } from "../support/cluster/pods.ts";
import { DO_NOT_DISRUPT } from "../support/cluster/traces.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";

const PATIENCE_MS = 300_000;
const nodeNames = (cluster: Cluster) => cluster.nodes.all().map(keyOf).sort();
const held = (cluster: Cluster) =>
  cluster.nodes.all().filter(({ metadata }) => metadata?.annotations?.[DO_NOT_DISRUPT]);
const running = (cluster: Cluster, count: number) => cluster.workloads().filter(isRunning).length === count;

/** Seven pairs on nodes that hold three and have an odd slot: the third node and one odd slot seem to hold six pods. */
const COMPANIONS = {
  lack: "companions",
  nodes: 3,
  types: [inPool(withSlots(C6A_LARGE, 9), "web")],
  async install(cluster: Cluster) {
    const names = Array.from({ length: 7 }, (_, index) => `s3-${index}`);
    await Promise.all([cluster.addDaemons(2), cluster.addBuckets(names), cluster.startMountpoint()]);
    return names.map((name) => statefulSet(name, 1, { claims: [name] }));
  },
};

/** Seven pods on nodes that have six addresses and advertise 58 pods. */
const ADDRESSES = {
  lack: "addresses",
  nodes: 2,
  types: [inPool(withSlots(M7A_MEDIUM, 58), "web")],
  async install(cluster: Cluster) {
    await cluster.api.create(awsNode());
    return Array.from({ length: 7 }, (_, index) => deployment(`web-${index}`, 1));
  },
};

async function start(cluster: Cluster, { install, types }: typeof ADDRESSES, config = {}) {
  await installKarpenterCrds(cluster.plane);
  const workloads = await install(cluster);
  await cluster.startSlotkeeper({ config });
  const autoscaler = await cluster.startAutoscaler({ types, consolidates: true });
  await cluster.api.createAll(workloads);
  await waitFor("every pod to run", () => running(cluster, workloads.length), PATIENCE_MS);
  return { autoscaler, workloads };
}

async function expectStill(cluster: Cluster, autoscaler: Autoscaler) {
  const [nodes, lost] = [nodeNames(cluster), cluster.lostPods.size];
  await autoscaler.reconsidered(3);
  expect([nodeNames(cluster), cluster.lostPods.size]).toEqual([nodes, lost]);
}

describe.for([COMPANIONS, ADDRESSES])("where consolidation cannot see $lack", (scenario) => {
  test("without holds, it replaces one full node after another", async ({ cluster }) => {
    const { autoscaler } = await start(cluster, scenario, { holdFullNodes: false });
    await waitFor("two needless launches", () => autoscaler.launches.length >= scenario.nodes + 2, PATIENCE_MS);
    expect(cluster.lostPods.size).toBeGreaterThanOrEqual(6);
  });

  test("with holds the nodes stay, and they go when their pods do", async ({ cluster }) => {
    const { autoscaler, workloads } = await start(cluster, scenario);
    await expectStill(cluster, autoscaler);
    expect(autoscaler.launches).toHaveLength(scenario.nodes);
    expect(cluster.lostPods.size).toBe(0);
    expect(held(cluster)).toHaveLength(scenario.nodes - 1);

    await Promise.all(workloads.slice(1).map((each) => cluster.api.delete(each)));
    await waitFor("one node to be left", () => nodeNames(cluster).length === 1 && running(cluster, 1), PATIENCE_MS);
    expect(held(cluster)).toEqual([]);
  });
});

test("held nodes are replaced when they drift, but for one whose hold the user has taken over", async ({ cluster }) => {
  const { autoscaler } = await start(cluster, COMPANIONS);
  await waitFor("the holds", () => held(cluster).length === 2);
  const [kept = {}] = held(cluster);
  const annotate = (annotations: object) => cluster.api.patch(kept, { metadata: { annotations } });
  await annotate({ "slotkeeper.io/holds-node": null });
  const old = nodeNames(cluster);
  const left = () => old.filter((name) => cluster.nodes.get(name));

  await autoscaler.drift();
  await waitFor("two nodes to be replaced", () => left().length === 1 && running(cluster, 7), PATIENCE_MS);
  await autoscaler.reconsidered(2);
  expect(left()).toEqual([keyOf(kept)]);

  await annotate({ [DO_NOT_DISRUPT]: null });
  await waitFor("the last to be replaced", () => left().length === 0 && running(cluster, 7), PATIENCE_MS);
  expect(autoscaler.launches.length).toBeGreaterThanOrEqual(6);
});

describe("a node that is replaced by a cheaper type with too few addresses", () => {
  async function shrink(cluster: Cluster, config = {}) {
    const ballast = deployment("ballast", 1, { requests: { cpu: "1" } });
    const types = [M7A_MEDIUM, M7A_LARGE].map((type) => inPool(withSlots(type, 58), "web"));
    const install = async () => [ballast, ...(await ADDRESSES.install(cluster))];
    const { autoscaler } = await start(cluster, { ...ADDRESSES, types, install }, config);
    const launched = () => autoscaler.launches.map(({ type }) => type.name);
    expect(launched()).toEqual(["m7a.large"]);

    await cluster.api.delete(ballast);
    const hasMoved = () => !cluster.nodes.get(autoscaler.launches[0]?.name ?? "") && running(cluster, 7);
    await waitFor("the pods to move", hasMoved, PATIENCE_MS);
    return { autoscaler, launched };
  }

  test("is replaced only once", async ({ cluster }) => {
    const { autoscaler, launched } = await shrink(cluster);
    await expectStill(cluster, autoscaler);
    expect(launched()).toEqual(["m7a.large", "m7a.medium", "m7a.medium"]);
  });

  test("without holds, is replaced again and again", async ({ cluster }) => {
    const { launched } = await shrink(cluster, { holdFullNodes: false });
    await waitFor("two needless launches", () => launched().length >= 5, PATIENCE_MS);
    expect(cluster.lostPods.size).toBeGreaterThanOrEqual(14);
  });
});
