import type { V1Pod } from "@kubernetes/client-node";
import { expect } from "vitest";
import { installKarpenterCrds, nodeClass, nodePool } from "../support/cluster/karpenter.ts";
import { awsNode, pod } from "../support/cluster/manifests.ts";
import { C6A_LARGE, inPool } from "../support/cluster/node-types.ts";
import { test } from "../support/cluster/vitest.ts";
import { installOnLoopback, serveAsInstalled } from "../support/set-ups/chart.ts";

const POOL = "karpenter.sh/nodepool";

test("under a nodeSelector, only what can meet a selected node is patched or denied", async ({ cluster }) => {
  const { api, plane } = cluster;
  await api.create(awsNode());
  await Promise.all([installKarpenterCrds(plane), cluster.addBuckets(["data"]), cluster.startMountpoint()]);
  await api.create(nodeClass("crowded", 58));
  await Promise.all(["canary", "main"].map((pool) => cluster.addNodes(inPool(C6A_LARGE, pool))));
  await installOnLoopback(cluster, { nodeSelector: { [POOL]: "canary" } });
  await serveAsInstalled(cluster);

  const isPatched = async (name: string, nodeSelector: object) =>
    (await api.create<V1Pod>(pod(name, { claims: ["data"], spec: { nodeSelector } }))).spec?.affinity !== undefined;
  expect([await isPatched("anywhere", {}), await isPatched("elsewhere", { [POOL]: "main" })]).toEqual([true, false]);

  const create = (name: string) =>
    plane.kubectl(["create", "-f", "-"], JSON.stringify(nodePool(name, "crowded", ["m7a.medium"])));
  expect(await create("canary")).toMatchObject({ code: 1, stderr: expect.stringContaining("denied the request") });
  expect(await create("main")).toMatchObject({ code: 0, stderr: expect.stringContaining("Would deny") });
});
