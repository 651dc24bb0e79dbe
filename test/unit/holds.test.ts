import { describe, expect, test } from "vitest";
import { asking, bucket, carrier, companion, node, nodePool, plainPods, pod, world } from "../support/world.ts";

const labels = { "karpenter.sh/nodepool": "web", "node.kubernetes.io/instance-type": "m7a.medium" };
const pair = [bucket("a"), pod("reader", { on: "n", claims: ["a"] }), companion("mp", "pv-a", { on: "n" })];
const nodeClaim = (nodeName, status, type = "Drifted") => ({
  apiVersion: "karpenter.sh/v1",
  kind: "NodeClaim",
  metadata: { name: "claim" },
  status: { nodeName, conditions: [{ type, status }] },
});

describe.each([
  // One slot is free, which is too few for a pod with a bucket of its own.
  { rule: "companion-slots", pods: 6, config: {}, tenants: [pair, plainPods("n", 2)] },
  { rule: "node-addresses", pods: 58, config: { cni: { mode: "vpc-cni" } }, tenants: plainPods("n", 6) },
])("a node that $rule finds full", ({ rule, pods, config, tenants }) => {
  const cluster = (more = [], settings = {}, own = labels) =>
    world([node("n", { pods, labels: own }), carrier("n"), tenants, more], { ...config, ...settings });

  test("is held until pods leave", () => {
    const full = cluster();
    expect(full.marks("n").held).toBe(true);
    for (const name of ["n-plain-0", "n-plain-1"]) full.remove("Pod", `default/${name}`);
    expect(full.marks("n").held).toBe(false);
  });

  test("is let go only when its own NodeClaim has drifted or expired", () => {
    const claims = [
      nodeClaim("n", "True"),
      nodeClaim("n", "False"),
      nodeClaim("other", "True"),
      nodeClaim("n", "True", "Expired"),
    ];
    expect(claims.map((claim) => cluster([claim]).marks("n").held)).toEqual([false, true, true, false]);
  });

  test.each([
    ["with holdFullNodes off", () => cluster([], { holdFullNodes: false })],
    ["in warn mode", () => cluster([], { rules: { [rule]: "warn" } })],
    ["if its pool skips the rule", () => cluster(nodePool([], { annotations: { "slotkeeper.io/skip": rule } }))],
    ["if it is not Karpenter's", () => cluster([], {}, { "node.kubernetes.io/instance-type": "m7a.medium" })],
  ])("is not held %s", (_when, made) => {
    expect(made().marks("n").held).toBe(false);
  });
});

test("a node that plain pods fill is marked, and not held: Karpenter counts those rightly", () => {
  const marks = world([node("n", { labels }), carrier("n"), plainPods("n", 3), asking()]).marks("n");
  expect(marks).toMatchObject({ markers: { "slotkeeper.io/full.slots-2": "true" }, held: false });
});

describe("a node of 8Gi whose companion requests memory", () => {
  function isHeld(count, memory) {
    const readers = Array.from({ length: count }, (_, each) =>
      pod(`r-${each}`, { on: "n", claims: ["a"], requests: { memory } }),
    );
    const mount = companion("mp", "pv-a", { on: "n", requests: { memory: "2Gi" } });
    const volume = bucket("a", { mountpointContainerResourcesRequestsMemory: "2Gi" });
    return world([node("n", { pods: 58, labels }), carrier("n"), volume, readers, mount]).marks("n").held;
  }

  test("is not held for one large pod", () => expect(isHeld(1, "5Gi")).toBe(false));
  test("is not held while another replica could share the companion", () => expect(isHeld(2, "2Gi")).toBe(false));
  test("is held once none could", () => expect(isHeld(3, "2Gi")).toBe(true));
});
