import { describe, expect, test } from "vitest";
import { MARK_KINDS } from "../../src/steering/index.ts";
import { sweep } from "../../src/steering/sweep.ts";
import { controlled } from "../support/controllers.ts";
import * as w from "../support/world.ts";

const CONFIG = { volumeLimits: true, launchAhead: true };
const labels = { "karpenter.sh/nodepool": "web", "node.kubernetes.io/instance-type": "m7a.medium" };
const batch = Array.from({ length: 6 }, (_, each) => w.pod(`batch-${each}`, { on: "n", requests: { cpu: "600m" } }));

/** A node with no address left, and a pod that waits for each kind of volume. Every kind of mark stands. */
const full = [
  [w.node("n", { pods: 58, labels }), w.csiNode("n", w.S3), w.daemonSet("aws-node"), w.carrier("n"), batch],
  [w.bucket("a"), w.bucket("heavy", { mountpointContainerResourcesRequestsMemory: "1Gi" })],
  w.pod("waiting", { claims: ["a"], status: w.UNSCHEDULABLE }),
  w.avoiding("slotkeeper.io/full.slots-2.mem-1024mi", "heavy"),
];
const carrierLabels = (cluster) => cluster.get("Pod", "proxy-n", "kube-system").metadata.labels ?? {};
const countOn = (cluster) => cluster.get("CSINode", "n").spec.drivers[0].allocatable?.count;

/** `against` is the claim of a pod that the mark keeps off the node. A hold and a forecast keep off none. */
const KINDS = {
  limit: {
    stands: (cluster) => countOn(cluster) !== undefined,
    against: ["a"],
    keepsOff: (cluster) => countOn(cluster) === 0,
  },
  marker: {
    stands: (cluster) => cluster.marksOn("n").markers.length > 0,
    against: ["heavy"],
    keepsOff: (cluster, pod) => w.repels(pod, carrierLabels(cluster)),
  },
  taint: {
    stands: (cluster) => cluster.marksOn("n").taints.length > 0,
    against: [],
    keepsOff: (cluster) => cluster.marksOn("n").taints.length > 0,
  },
  hold: { stands: (cluster) => cluster.marksOn("n").held },
  forecast: {
    stands: (cluster) => cluster.all("Pod").some(({ metadata }) => metadata.labels?.["slotkeeper.io/forecast"]),
  },
};

async function settled(...more) {
  const cluster = controlled([full, more], CONFIG);
  await cluster.pass(2);
  return cluster;
}

test("every kind of mark is held to the laws", () => {
  expect(Object.keys(KINDS).sort()).toEqual(MARK_KINDS.map(({ name }) => name).sort());
});

describe.each(Object.entries(KINDS))("a %s", (_name, { stands, against, keepsOff }) => {
  test("dies with the server", async () => {
    const cluster = await settled();
    await cluster.controllers.stop();
    expect(stands(cluster)).toBe(true);
    await sweep({
      api: cluster.api,
      namespace: "slotkeeper",
      report: (_what, failure) => expect(failure).toBeUndefined(),
    });
    expect(stands(cluster)).toBe(false);
  });

  if (against)
    test("yields to priority", async () => {
      const keptOff = async (priority) => {
        const raw = w.pod("new", { claims: against, priority, requests: { cpu: "1500m" }, status: w.UNSCHEDULABLE });
        const { pod } = await w.world(full, CONFIG).create(raw);
        return keepsOff(await settled(pod), pod);
      };
      expect([await keptOff(0), await keptOff(1000)]).toEqual([true, false]);
    });

  test("is chosen whatever another tenant does", async () => {
    const theirs = { namespace: "team-a" };
    const tenant = [
      { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "cluster-autoscaler-status", ...theirs } },
      w.pod("low", { on: "elsewhere", claims: ["ebs"], priority: -1, metadata: theirs }),
      w.daemonSet("s3-csi-mounter", { nodeSelector: { never: "true" } }, theirs),
    ];
    const patchIn = async (...more) =>
      (await w.world([full, more], CONFIG).create(w.pod("new", { claims: against, priority: 5 }))).patch;
    expect([stands(await settled(tenant)), await patchIn(tenant)]).toEqual([true, await patchIn()]);
  });
});
