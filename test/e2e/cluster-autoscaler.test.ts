import type { V1Pod } from "@kubernetes/client-node";
import { describe, expect } from "vitest";
import { keyOf } from "../support/cluster/caches.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { NodeGroup, STATUS_TAINT } from "../support/cluster/cluster-autoscaler.ts";
import { awsNode, deployment, pod } from "../support/cluster/manifests.ts";
import { isCompanion } from "../support/cluster/mountpoint.ts";
import { C6A_LARGE, HOSTNAME, inPool, M7A_MEDIUM, withSlots } from "../support/cluster/node-types.ts";
import { daemonSetOf, isRunning } from "../support/cluster/pods.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";
import { TAINT } from "../support/set-ups/node-addresses.ts";

const SIX_SLOTS = withSlots(C6A_LARGE, 6);
const SIX_ADDRESSES = withSlots(M7A_MEDIUM, 58);
const FULL = "slotkeeper.io/full.slots-2";

const isCarrier = ({ metadata }: V1Pod) => Object.keys(metadata?.labels ?? {}).some((key) => key.startsWith(FULL));
const carriersOn = (cluster: Cluster, node: string) => cluster.podsOn(node).filter(isCarrier);
/** Ours only: the real Cluster Autoscaler taints a node that it finds idle. */
const taintsOn = (cluster: Cluster, node: string) =>
  (cluster.nodes.get(node)?.spec?.taints ?? []).map(({ key }) => key).filter((key) => key.includes("slotkeeper"));
const hasStatusTaint = (cluster: Cluster, node: string) =>
  taintsOn(cluster, node).some((key) => key.startsWith(STATUS_TAINT));

const running = (cluster: Cluster, count: number) =>
  waitFor(`${count} pods to run`, () => cluster.workloads().filter(isRunning).length === count);

const fillers = (nodeName: string, count: number) =>
  Array.from({ length: count }, (_, index) => pod(`filler-${nodeName}-${index}`, { spec: { nodeName } }));

/** The daemons and companions that carry a marker from now on, however briefly. A planned node would have it too. */
function watchMarkedDaemons(cluster: Cluster) {
  const marked = new Set<string>();
  cluster.pods.listen((each) => (daemonSetOf(each) || isCompanion(each)) && isCarrier(each) && marked.add(keyOf(each)));
  return marked;
}

async function groupWithBuckets(cluster: Cluster, size: number, buckets: string[]) {
  await cluster.addDaemons(2);
  const group = new NodeGroup(cluster, SIX_SLOTS);
  const [nodes] = await Promise.all([group.addNodes(size), cluster.addBuckets(buckets), cluster.startMountpoint()]);
  return { group, nodes };
}

async function groupWithAddresses(cluster: Cluster) {
  await cluster.api.create(awsNode());
  await waitFor("aws-node", () => cluster.daemonSets.all().length);
  const group = new NodeGroup(cluster, SIX_ADDRESSES);
  const [node = ""] = await group.addNodes(1);
  return { group, node };
}

describe("Cluster Autoscaler grows a group", () => {
  test("whose nodes are full of pods and their companions", async ({ cluster }) => {
    const buckets = Array.from({ length: 5 }, (_, index) => `data-${index}`);
    const readers = buckets.map((name) => pod(name, { claims: [name] }));
    const { group } = await groupWithBuckets(cluster, 1, buckets);
    const markedDaemons = watchMarkedDaemons(cluster);
    await group.autoscale();
    await cluster.startSlotkeeper();
    await cluster.api.createAll(readers.slice(0, 2));
    await running(cluster, 2);

    // A planned node has copies of both companions, and so two free slots.
    await cluster.api.createAll(readers.slice(2));
    await running(cluster, 5);
    expect(group.nodes()).toHaveLength(3);
    expect([...markedDaemons]).toEqual([]);
    expect(cluster.lostPods.size).toBe(0);
  });

  test("for a pod with a bucket, when plain pods leave no slot on one node and one on the other", async ({
    cluster,
  }) => {
    const { group, nodes } = await groupWithBuckets(cluster, 2, ["data"]);
    const markedDaemons = watchMarkedDaemons(cluster);
    const [full = "", nearlyFull = ""] = nodes;
    // With no companion on the node, only such a pod can carry the marker that keeps the reader from the last slot.
    const dns = pod("dns", { namespace: "kube-system", spec: { nodeName: nearlyFull } });
    await cluster.api.createAll([...fillers(full, 4), ...fillers(nearlyFull, 2), dns]);
    await group.autoscale();
    await Promise.all([cluster.startSlotkeeper(), running(cluster, 7)]);

    await cluster.api.create(pod("reader", { claims: ["data"] }));
    await running(cluster, 8);
    expect(group.nodes()).toHaveLength(3);
    expect(carriersOn(cluster, nearlyFull).map(keyOf)).toEqual(["kube-system/dns"]);
    expect([...markedDaemons]).toEqual([]);
    expect(cluster.lostPods.size).toBe(0);
  });

  test("whose nodes are out of addresses", async ({ cluster }) => {
    const { group, node } = await groupWithAddresses(cluster);
    await group.autoscale();
    await cluster.startSlotkeeper();
    await cluster.api.create(deployment("web", 6));
    await waitFor("the taint", () => taintsOn(cluster, node).length);

    await cluster.api.create(deployment("more", 3));
    await running(cluster, 9);
    expect(group.nodes()).toHaveLength(2);
    expect(hasStatusTaint(cluster, node)).toBe(true);
    expect(cluster.lostPods.size).toBe(0);
  });
});

test("once Cluster Autoscaler's Deployment comes, only Karpenter's nodes keep their usual marks", async ({
  cluster,
}) => {
  const { node: copied } = await groupWithAddresses(cluster);
  const [karpenters = ""] = await cluster.addNodes(inPool(SIX_ADDRESSES, "web"));
  const nodes = [copied, karpenters];
  const hasMarkedDaemon = (node: string) => carriersOn(cluster, node).some(daemonSetOf);
  const hasUsualMarks = (node: string) => hasMarkedDaemon(node) && taintsOn(cluster, node).join() === TAINT;
  await cluster.api.createAll(nodes.flatMap((node) => fillers(node, 6)));
  await Promise.all([cluster.addBuckets(["data"]), cluster.startMountpoint(), running(cluster, 12)]);
  await cluster.startSlotkeeper();
  await cluster.api.create(pod("reader", { claims: ["data"] }));
  await waitFor("the usual marks on both nodes", () => nodes.every(hasUsualMarks));

  await cluster.api.create(deployment("cluster-autoscaler", 0, { namespace: "kube-system" }));
  await waitFor(
    "the marks of the group's node to change",
    () => !hasMarkedDaemon(copied) && hasStatusTaint(cluster, copied) && !taintsOn(cluster, copied).includes(TAINT),
  );
  expect(hasUsualMarks(karpenters)).toBe(true);
  expect(cluster.lostPods.size).toBe(0);
});

test("a group that an earlier release's marks keep from growing grows when the server starts", async ({ cluster }) => {
  const { api } = cluster;
  const { group, node } = await groupWithAddresses(cluster);
  const [daemon = {}] = cluster.podsOn(node);
  await api.createAll(fillers(node, 6));
  await Promise.all([cluster.addBuckets(["data"]), cluster.startMountpoint(), running(cluster, 6)]);
  await api.patch(daemon, { metadata: { labels: { [FULL]: "true" } } });
  await api.patch(cluster.nodes.get(node) ?? {}, { spec: { taints: [{ key: TAINT, effect: "NoSchedule" }] } });
  const labelSelector = { matchExpressions: [{ key: FULL, operator: "Exists" }] };
  const term = { labelSelector, namespaces: ["kube-system"], topologyKey: HOSTNAME };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  await api.createAll([pod("reader", { claims: ["data"], spec: { affinity } }), pod("plain")]);
  await group.autoscale();
  await waitFor("Cluster Autoscaler to decline both", async () => (await group.declined()).length === 2);

  await cluster.startSlotkeeper();
  await running(cluster, 8);
  await waitFor(
    "the old marks to go",
    () => !carriersOn(cluster, node).some(daemonSetOf) && !taintsOn(cluster, node).includes(TAINT),
  );
  expect(hasStatusTaint(cluster, node)).toBe(true);
  expect(group.nodes()).toHaveLength(2);
  expect(cluster.lostPods.size).toBe(0);
});
