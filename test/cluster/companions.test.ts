import { describe, expect } from "vitest";
import type { Cluster } from "../support/cluster/cluster.ts";
import { deployment, pod } from "../support/cluster/manifests.ts";
import { isCompanion, strandedPods } from "../support/cluster/mountpoint.ts";
import { C6A_LARGE } from "../support/cluster/node-types.ts";
import { isRunning, nodeOf, whyUnscheduled } from "../support/cluster/pods.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";

/** The driver's controller is held back until the scheduler has tried every pod: the order that strands pods. */
async function prepare(cluster: Cluster, mode: string, nodeCount: number, attributes = {}) {
  await cluster.addDaemons(5);
  const nodes = await cluster.addNodes(C6A_LARGE, nodeCount);
  await cluster.addBuckets(["data"], attributes);
  const mountpoint = await cluster.startMountpoint();
  mountpoint.paused = true;
  await cluster.startSlotkeeper({ config: { rules: { "companion-slots": mode } } });

  async function resumeOnceTried(count: number) {
    const tried = () => cluster.workloads().filter((each) => nodeOf(each) || whyUnscheduled(each));
    await waitFor("the scheduler to try every pod", () => tried().length === count);
    mountpoint.paused = false;
  }
  return { nodes, resumeOnceTried };
}

describe("44 replicas that share a bucket, on two nodes with 22 free slots each", () => {
  async function start(cluster: Cluster, mode: string) {
    const { nodes, resumeOnceTried } = await prepare(cluster, mode, 2);
    await cluster.api.create(deployment("web", 44, { claims: ["data"] }));
    await resumeOnceTried(44);
    return nodes;
  }

  test("pay for one companion per node, and fill each node to its last slot", async ({ cluster }) => {
    const nodes = await start(cluster, "enforce");
    await waitFor("42 replicas to run", () => cluster.workloads().filter(isRunning).length === 42);
    const autoscaler = await cluster.startAutoscaler({ types: [C6A_LARGE] });
    await waitFor("the other two to run", () => cluster.workloads().every(isRunning));

    for (const node of nodes) {
      expect(cluster.podsOn(node).filter(isRunning)).toHaveLength(27);
      expect(cluster.podsOn(node).filter(isCompanion)).toHaveLength(1);
    }
    expect(autoscaler.launches).toHaveLength(1);
    expect(cluster.lostPods.size).toBe(0);
  });

  test("with the rule off, leave no slot for the companion, and none starts", async ({ cluster }) => {
    await start(cluster, "off");
    await waitFor("every replica to strand", () => strandedPods(cluster).length === 44);
    expect(cluster.workloads().filter(isRunning)).toEqual([]);
  });
});

// In each case the node holds the companion or the rival, but not both.
describe.for([
  { resource: "cpu", attribute: "mountpointContainerResourcesRequestsCpu", amount: "1" },
  { resource: "memory", attribute: "mountpointContainerResourcesRequestsMemory", amount: "2Gi" },
])("a companion that requests $amount of $resource", ({ resource, attribute, amount }) => {
  async function start(cluster: Cluster, mode: string) {
    const { resumeOnceTried } = await prepare(cluster, mode, 1, { [attribute]: amount });
    await cluster.api.create(pod("reader", { claims: ["data"] }));
    await waitFor("the workload to be placed", () => nodeOf(cluster.pod("reader")));
    await cluster.api.create(pod("rival", { requests: { [resource]: amount } }));
    await resumeOnceTried(2);
  }

  test("keeps its room from a plain pod, which gets another node", async ({ cluster }) => {
    await start(cluster, "enforce");
    await cluster.startAutoscaler({ types: [C6A_LARGE] });
    await waitFor("both pods to run", () => cluster.workloads().every(isRunning));

    expect(nodeOf(cluster.pod("rival"))).not.toBe(nodeOf(cluster.pod("reader")));
    expect(cluster.lostPods.size).toBe(0);
  });

  test("with the rule off, loses its room, and its workload strands", async ({ cluster }) => {
    await start(cluster, "off");
    const stranded = await waitFor("a pod to strand", () => strandedPods(cluster)[0]);
    expect(stranded.metadata?.name).toBe("reader");
    expect(nodeOf(cluster.pod("rival"))).toBe(nodeOf(stranded));
  });
});
