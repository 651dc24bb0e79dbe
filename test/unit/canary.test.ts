import { expect, test } from "vitest";
import * as w from "../support/world.ts";

test.for([
  ["a pool that makes selected nodes", [w.nodeClass(), w.nodePool(["m5.large"], { name: "canary" })], true],
  ["a pool that makes none", [w.nodeClass(), w.nodePool(["m5.large"])], false],
  ["no selected node", [], false],
  ["a selected node", [w.node("b", { labels: { "karpenter.sh/nodepool": "canary" } })], true],
  [
    "a selected node that it does not tolerate",
    [w.node("b", { labels: { "karpenter.sh/nodepool": "canary" }, taints: [{ key: "gpu", effect: "NoSchedule" }] })],
    false,
  ],
])("with %s, whether a pod is patched follows from where it can run", async ([, nodes, isPatched]) => {
  const world = w.world([w.node("a"), w.bucket("data"), nodes], {
    nodeSelector: { "karpenter.sh/nodepool": "canary" },
  });
  const { patch } = await world.create(w.pod("new", { claims: ["data"] }));
  expect(patch.length > 0).toBe(isPatched);
});
