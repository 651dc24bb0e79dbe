import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { ROOT } from "../support/build.ts";
import { type Manifest, objectPath } from "../support/cluster/api.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { installKarpenterCrds, nodeClass, nodePool } from "../support/cluster/karpenter.ts";
import { awsNode } from "../support/cluster/manifests.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";

const UPSTREAM_CRDS = process.env.SLOTKEEPER_KARPENTER_CRDS || join(ROOT, "..", "shared", "data", "crds");
const CRDS = [
  { crds: "minimal", folder: undefined },
  ...(existsSync(UPSTREAM_CRDS) ? [{ crds: "Karpenter's own", folder: UPSTREAM_CRDS }] : []),
];
const MEDIUM = ["m7a.medium"];

function apply(cluster: Cluster, object: Manifest, ...flags: string[]) {
  return cluster.plane.kubectl(["apply", "-f", "-", ...flags], JSON.stringify(object));
}

async function expectAccepted(cluster: Cluster, object: Manifest) {
  expect(await apply(cluster, object, "--dry-run=server")).toMatchObject({ code: 0 });
  expect(await apply(cluster, object)).toMatchObject({ code: 0 });
}

async function expectDenied(cluster: Cluster, object: Manifest) {
  for (const flags of [["--dry-run=server"], []]) {
    const { code, stderr } = await apply(cluster, object, ...flags);
    expect(stderr).toMatch(/denied the request.*m7a\.medium.*\b8\b/s);
    expect(code).toBe(1);
  }
}

describe.for(CRDS)("with $crds CRDs", ({ folder }) => {
  async function prepare(cluster: Cluster) {
    await cluster.api.create(awsNode());
    await installKarpenterCrds(cluster.plane, folder);
  }

  test("an m7a.medium pool is denied maxPods 58 and given 8, whichever object comes second", async ({ cluster }) => {
    await prepare(cluster);
    await cluster.startSlotkeeper();

    await expectAccepted(cluster, nodePool("first", "second", MEDIUM));
    await expectDenied(cluster, nodeClass("second", 58));
    await expect(cluster.api.get(objectPath(nodeClass("second", 58)))).rejects.toMatchObject({ status: 404 });
    await expectAccepted(cluster, nodeClass("second", 8));

    await expectAccepted(cluster, nodeClass("first", 58));
    await expectDenied(cluster, nodePool("second", "first", MEDIUM));
    await expectAccepted(cluster, nodeClass("first", 8));
    await expectAccepted(cluster, nodePool("second", "first", MEDIUM));
  });

  test("a conflict from before the install can be edited, improved and deleted, but not worsened", async ({
    cluster,
  }) => {
    await prepare(cluster);
    const objects = [nodeClass("old", 58), nodePool("old", "old", MEDIUM)];
    for (const object of objects) {
      expect(await apply(cluster, object)).toMatchObject({ code: 0 });
      await cluster.api.patch(object, { metadata: { finalizers: ["karpenter.k8s.aws/termination"] } });
    }
    await cluster.startSlotkeeper();

    await expectAccepted(cluster, nodeClass("old", 58, { tags: { team: "web" } }));
    await expectAccepted(cluster, nodePool("old", "old", MEDIUM, { weight: 10 }));
    await expectDenied(cluster, nodeClass("old", 110));
    await expectAccepted(cluster, nodeClass("old", 29));
    for (const object of objects) {
      await cluster.api.delete(object);
      await cluster.api.patch(object, { metadata: { finalizers: null } });
      await expect(cluster.api.get(objectPath(object))).rejects.toMatchObject({ status: 404 });
    }
  });

  test("with the rule off, maxPods 58 is accepted for an m7a.medium pool", async ({ cluster }) => {
    await prepare(cluster);
    await cluster.startSlotkeeper({ config: { rules: { "max-pods": "off" } } });
    await expectAccepted(cluster, nodePool("first", "between", MEDIUM));
    await expectAccepted(cluster, nodeClass("between", 58));
    await expectAccepted(cluster, nodePool("last", "between", MEDIUM));
  });
});

test("slotkeeper is ready without Karpenter's CRDs, and notices when they arrive", async ({ cluster }) => {
  await cluster.api.create(awsNode());
  await cluster.startSlotkeeper();

  await installKarpenterCrds(cluster.plane);
  await expectAccepted(cluster, nodePool("web", "default", MEDIUM));
  const tooMany = nodeClass("default", 58);
  await waitFor("a denial", async () => (await apply(cluster, tooMany, "--dry-run=server")).code !== 0, 120_000);
  await expectDenied(cluster, tooMany);
});
