import { describe, expect, test } from "vitest";
import { MARK_KINDS } from "../../src/steering/index.ts";
import { standingMarks } from "../../src/steering/standing.ts";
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

describe.each(Object.entries(KINDS))("a %s", (name, { stands, against, keepsOff }) => {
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

  test("is counted, and can be released", async () => {
    const cluster = await settled();
    const count = () => cluster.controllers.marks().find(({ kind }) => kind === name).standing;
    expect(count()).toBeGreaterThan(0);
    // A forecast is on no node.
    const waiting = cluster.all("Pod").filter(({ spec }) => !spec.nodeName && spec.volumes?.length);
    for (const { metadata, ...rest } of name === "forecast" ? waiting : cluster.all("Node")) {
      const annotations = { ...metadata.annotations, "slotkeeper.io/skip": "all" };
      cluster.add({ ...rest, metadata: { ...metadata, annotations } });
    }
    await cluster.pass(2);
    expect([stands(cluster), count()]).toEqual([false, 0]);
  });

  if (name !== "forecast")
    test("can be seen, with its reason in numbers", async () => {
      const { engine } = await settled();
      const marks = standingMarks(engine.cluster.view.get("Node", "n"), engine);
      expect(marks.find(({ kind }) => kind === name)).toMatchObject({
        isWanted: true,
        reason: expect.stringMatching(/^The node has \d+.* free \(\d+.* - \d+.* placed/),
      });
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

test("a pod that a mark keeps off gets an Event after a minute, and is counted while it waits", async () => {
  const cluster = await settled();
  const events = () => cluster.events.filter(({ reason }) => reason === "KeptOffByMark");
  const keptOff = () => cluster.controllers.marks().find(({ kind }) => kind === "limit").keptOff;
  await cluster.pass(55);
  expect([events(), keptOff()]).toEqual([[], 0]);
  await cluster.pass(5);
  expect(events().find(({ involvedObject }) => involvedObject.name === "waiting").message).toContain(
    'limit "s3.csi.aws.com=0" keeps the pod off node "n", where it could not start. The node has 0 addresses free',
  );
  const before = keptOff();
  cluster.remove(cluster.get("Pod", "waiting", "default"));
  await cluster.pass(1);
  expect(keptOff()).toBe(before - 1);
});

test("a waiting pod that skips node-addresses gets a toleration, and the taint stays for the others", async () => {
  const metadata = { annotations: { "slotkeeper.io/skip": "node-addresses" } };
  const cluster = await settled(w.pod("released", { metadata, status: w.UNSCHEDULABLE }));
  const tolerated = (name) => cluster.get("Pod", name, "default").spec.tolerations?.map(({ key }) => key) ?? [];
  expect([tolerated("released"), tolerated("waiting")]).toEqual([cluster.marksOn("n").taints, []]);
  expect(cluster.marksOn("n").taints).toHaveLength(1);
});
