import { describe, expect } from "vitest";
import type { Cluster } from "../../support/cluster/cluster.ts";
import { PRIORITY_CLASSES, pod, S3_DRIVER } from "../../support/cluster/manifests.ts";
import { C6A_LARGE, withSlots } from "../../support/cluster/node-types.ts";
import { isRunning, isUnschedulable } from "../../support/cluster/pods.ts";
import { test } from "../../support/cluster/vitest.ts";
import { waitFor } from "../../support/cluster/wait.ts";
import { buckets, limitIs, reader, running } from "../../support/set-ups/limits.ts";

const [RESIDENTS, URGENT] = [buckets(4).slice(0, 2), buckets(4).slice(2)];
const urgentReaders = URGENT.map((name) => reader(name, { priorityClassName: "urgent" }));

/** Fills a node of 14 slots, kills the server, and frees eight of the slots behind the limit that it left. */
async function staleLimit(cluster: Cluster) {
  const { api } = cluster;
  await Promise.all([cluster.addDaemons(2), api.createAll(PRIORITY_CLASSES)]);
  const [[node = ""]] = await Promise.all([
    cluster.addNodes(withSlots(C6A_LARGE, 14)),
    cluster.addBuckets(buckets(4)),
    cluster.startMountpoint(),
  ]);
  const slotkeeper = await cluster.startSlotkeeper();
  const plain = Array.from({ length: 8 }, (_, index) => pod(`plain-${index}`));
  await api.createAll([...RESIDENTS.map((name) => reader(name)), ...plain]);
  await running(cluster, 10);
  await limitIs(cluster, node, 0);
  await slotkeeper.replicas[0]?.service.stop("SIGKILL");
  await Promise.all(plain.map((each) => api.delete(each)));
  await waitFor("the plain pods to go", () => cluster.workloads().length === 2);
  return node;
}

const preempted = ({ lostPods }: Cluster) => [...lostPods.values()].filter((key) => !key.includes("plain"));

describe("under the limit that a killed server left on a node", () => {
  test("urgent pods with a bucket preempt nobody, and a plain pod and one that shares a bucket run", async ({
    cluster,
  }) => {
    await staleLimit(cluster);
    await cluster.api.createAll(urgentReaders);
    await waitFor("both to be tried", () => URGENT.every((name) => isUnschedulable(cluster.pod(name))));
    await cluster.api.createAll([pod("web"), pod("sharer", { claims: RESIDENTS.slice(0, 1) })]);
    await waitFor("the others to run", () => ["web", "sharer"].every((name) => isRunning(cluster.pod(name))));

    expect(URGENT.flatMap((name) => cluster.pod(name)?.status?.nominatedNodeName ?? [])).toEqual([]);
    expect(preempted(cluster)).toEqual([]);
  });

  test("they would preempt both running readers if it were the number of volumes in use", async ({ cluster }) => {
    const node = await staleLimit(cluster);
    await cluster.kubelets.registerDriver(node, S3_DRIVER, 2);
    await limitIs(cluster, node, 2);
    await cluster.api.createAll(urgentReaders);
    await waitFor("two victims", () => preempted(cluster).length === 2);
    expect(preempted(cluster).sort()).toEqual(RESIDENTS.map((name) => `default/${name}`));
  });
});
