import type { V1Pod, V1ResourceQuota } from "@kubernetes/client-node";
import { describe, expect } from "vitest";
import { objectPath } from "../support/cluster/api.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { claim, pod } from "../support/cluster/manifests.ts";
import { strandedPods } from "../support/cluster/mountpoint.ts";
import { HOSTNAME } from "../support/cluster/node-types.ts";
import { isUnschedulable, nodeOf } from "../support/cluster/pods.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";
import {
  database,
  expectEveryDiskUsed,
  expectWaitWithRuleOff,
  MIXED,
  ONE_DISK,
  placements,
  prepare,
  running,
  sum,
} from "../support/set-ups/local-disks.ts";

describe("with mixed numbers of disks", () => {
  const demand = { layout: MIXED, replicas: 4, launches: 2 };

  test("StatefulSets in two namespaces get nodes, use every disk, and return to theirs", async ({ cluster }) => {
    await expectEveryDiskUsed(cluster, demand);
  });

  test("with the rule off, pods past the last disk wait and nothing is launched", async ({ cluster }) => {
    await expectWaitWithRuleOff(cluster, demand);
  });
});

describe.for([
  { name: "one disk per node", layout: ONE_DISK },
  { name: "mixed numbers of disks", layout: MIXED },
])("with $name", ({ layout }) => {
  const disks = sum(layout.existing);

  async function retainEveryDisk(cluster: Cluster) {
    await cluster.api.create(database("red", disks));
    await running(cluster, disks);
    const before = placements(cluster);
    await cluster.api.patch(database("red", disks), { spec: { replicas: 0 } });
    await waitFor("the pods to go", () => cluster.workloads().length === 0);
    return before;
  }

  test("a pod gets a node when retained claims hold every disk, and their owners return", async ({ cluster }) => {
    const autoscaler = await prepare(cluster, layout);
    const before = await retainEveryDisk(cluster);
    await cluster.api.create(database("blue", 1));
    await running(cluster, 1);
    await cluster.api.patch(database("red", disks), { spec: { replicas: disks } });
    await running(cluster, disks + 1);

    expect(autoscaler.launches).toHaveLength(1);
    expect(placements(cluster)).toEqual(before.set("blue/db-0", autoscaler.launches[0]?.name));
  });

  test("with the rule off, retained claims leave a pod waiting", async ({ cluster }) => {
    const autoscaler = await prepare(cluster, layout, "off");
    await retainEveryDisk(cluster);
    await cluster.api.create(database("blue", 1));
    await waitFor("the autoscaler to see room for the pod", () => autoscaler.expected.has("blue/db-0"));
    expect(isUnschedulable(cluster.pod("db-0", "blue"))).toBe(true);
    expect(autoscaler.launches).toEqual([]);
  });
});

test("pods share a claim, whether they come before it is bound or after", async ({ cluster }) => {
  const autoscaler = await prepare(cluster, ONE_DISK);
  await cluster.api.create(claim("shared", "local"));
  await cluster.api.createAll([pod("first", { claims: ["shared"] }), pod("second", { claims: ["shared"] })]);
  await running(cluster, 2);
  await cluster.api.create(pod("backup", { claims: ["shared"] }));
  await running(cluster, 3);

  expect(new Set(placements(cluster).values()).size).toBe(1);
  expect(autoscaler.launches).toEqual([]);
});

test("under a CrossNamespacePodAffinity quota, a pod is admitted as it is, with a warning", async ({ cluster }) => {
  const { api, plane } = cluster;
  await prepare(cluster, ONE_DISK);
  const scopeSelector = { matchExpressions: [{ scopeName: "CrossNamespacePodAffinity", operator: "Exists" }] };
  const quota = {
    apiVersion: "v1",
    kind: "ResourceQuota",
    metadata: { name: "no-cross-namespace", namespace: "red" },
    spec: { hard: { pods: "0" }, scopeSelector },
  };
  await api.createAll([quota, claim("data", "local", "red"), claim("data", "local", "blue")]);
  await waitFor("the quota to count", async () => (await api.get<V1ResourceQuota>(objectPath(quota))).status?.used);

  const term = { topologyKey: HOSTNAME, namespaceSelector: {}, labelSelector: { matchLabels: { app: "other" } } };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  await expect(api.create(pod("own-term", { namespace: "red", spec: { affinity } }))).rejects.toThrow(/quota/);

  const limited = pod("db", { namespace: "red", claims: ["data"] });
  const created = await plane.kubectl(["create", "-f", "-"], JSON.stringify(limited));
  expect(created).toMatchObject({ code: 0, stderr: expect.stringMatching(/Warning: .*quota/i) });
  await running(cluster, 1);
  expect(cluster.pod("db", "red")?.spec?.affinity).toBeUndefined();

  const free = await api.create<V1Pod>(pod("db", { namespace: "blue", claims: ["data"] }));
  expect(free.spec?.affinity?.podAntiAffinity).toBeDefined();
});

describe("a second pod whose companion caches on a disk, where the first one's has taken the only disk,", () => {
  async function start(cluster: Cluster, mode: string) {
    const attributes = {
      cache: "ephemeral",
      cacheEphemeralStorageClassName: "local",
      cacheEphemeralStorageResourceRequest: "10Gi",
    };
    const autoscaler = await prepare(cluster, ONE_DISK, mode);
    await Promise.all([cluster.addBuckets(["first", "second"], attributes), cluster.startMountpoint()]);
    await cluster.api.create(pod("first", { claims: ["first"] }));
    await running(cluster, 1);
    await cluster.api.create(pod("second", { claims: ["second"] }));
    return autoscaler;
  }

  test("gets another node", async ({ cluster }) => {
    const { launches } = await start(cluster, "enforce");
    await running(cluster, 2);
    expect(launches.map(({ name }) => name)).toEqual([nodeOf(cluster.pod("second"))]);
  });

  test("with the rule off, strands", async ({ cluster }) => {
    await start(cluster, "off");
    await waitFor("the pod to be placed", () => nodeOf(cluster.pod("second")));
    await waitFor(
      "its companion to find no disk",
      () =>
        strandedPods(cluster).length === 1 &&
        JSON.stringify(cluster.pods.all().filter(isUnschedulable)).includes("didn't find available persistent volumes"),
    );
  });
});
