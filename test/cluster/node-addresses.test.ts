import type { V1Node } from "@kubernetes/client-node";
import { describe, expect } from "vitest";
import { keyOf } from "../support/cluster/caches.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { installKarpenterCrds, nodePool } from "../support/cluster/karpenter.ts";
import { awsNode, deployment, pod } from "../support/cluster/manifests.ts";
import { inPool, M7A_MEDIUM, withSlots } from "../support/cluster/node-types.ts";
import { isRunning, isUnschedulable, nodeOf } from "../support/cluster/pods.ts";
import { eventMessage, skipping, slotkeeperEvents, watchTraces } from "../support/cluster/traces.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";

const OVERSTATED = inPool(withSlots(M7A_MEDIUM, 58), "web");
const TAINT = "slotkeeper.io/no-addresses";

const isTainted = (node?: V1Node) => node?.spec?.taints?.some(({ key }) => key === TAINT) ?? false;
const running = (cluster: Cluster) => cluster.workloads().filter(isRunning);
const withAddress = (cluster: Cluster, node: string) => cluster.podsOn(node).filter(({ status }) => status?.podIP);
const barePods = (count: number) => Array.from({ length: count }, (_, index) => pod(`web-${index}`));

async function prepare(cluster: Cluster, config: object, count = 1, type = OVERSTATED) {
  await cluster.api.create(awsNode());
  await waitFor("aws-node", () => cluster.daemonSets.all().length);
  const [[node = "", ...others]] = await Promise.all([
    cluster.addNodes(type, count),
    cluster.startSlotkeeper({ config }),
  ]);
  return { node, others };
}

describe("an m7a.medium that advertises 58 pods", () => {
  test("gets 6 that need an address, beside host-network pods, and the rest run on a new node", async ({ cluster }) => {
    const { node } = await prepare(cluster, {});
    const traces = watchTraces(cluster);
    await cluster.api.create(deployment("agent", 3, { spec: { hostNetwork: true } }));
    await waitFor("the host-network pods to run", () => running(cluster).length === 3);
    const autoscaler = await cluster.startAutoscaler({ types: [OVERSTATED] });
    await cluster.api.create(deployment("web", 9));
    await waitFor("every pod to run", () => running(cluster).length === 12);

    expect(withAddress(cluster, node)).toHaveLength(6);
    expect(autoscaler.launches.map(({ name }) => withAddress(cluster, name).length)).toEqual([3]);
    expect(cluster.lostPods.size).toBe(0);
    expect(traces).toContain("taint");
    expect(await eventMessage(cluster, "FewerAddressesThanSlots", node)).toMatch(/\b58 pods.*\b6 /);

    const nodeSelector = { "kubernetes.io/hostname": node };
    const tolerations = [{ key: TAINT, operator: "Exists" }];
    await cluster.api.create(pod("late", { spec: { hostNetwork: true, nodeSelector, tolerations } }));
    await waitFor("a host-network pod to run on the node that has no address left", () =>
      isRunning(cluster.pod("late")),
    );
  });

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

  async function expectUntouchedOverflow(cluster: Cluster, config: object) {
    const traces = watchTraces(cluster);
    const { node } = await prepare(cluster, config);
    await cluster.api.create(deployment("web", 9));
    await waitFor("all 9 to be bound", () => cluster.workloads().filter((each) => nodeOf(each) === node).length === 9);
    await waitFor("the addresses to run out", () => running(cluster).length >= 6);
    // A pod that starts after them shows that the kubelet has had its turn at the other three.
    await cluster.api.create(pod("agent", { spec: { hostNetwork: true } }));
    await waitFor("a host-network pod to run", () => isRunning(cluster.pod("agent")));
    expect(cluster.workloads().filter((each) => !isRunning(each))).toHaveLength(3);
    expect([...traces]).toEqual([]);
    return node;
  }

  test("with the rule off, takes 9, and 3 never start", async ({ cluster }) => {
    await expectUntouchedOverflow(cluster, { rules: { "node-addresses": "off" } });
    expect(await slotkeeperEvents(cluster)).toEqual([]);
  });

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
