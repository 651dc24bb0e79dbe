import { describe, expect, test } from "vitest";
import { ApiError } from "../../src/kube/api.ts";
import { LimitProbe } from "../../src/steering/limit-probe.ts";
import { manualClock } from "../support/clock.ts";
import { controlled } from "../support/controllers.ts";
import {
  ago,
  asking,
  bucket,
  carrier,
  companion,
  csiNode,
  NOW,
  node,
  ownedBy,
  plainPods,
  pod,
  S3,
  termsOf,
  UNSCHEDULABLE,
  world,
} from "../support/world.ts";

const ON = { volumeLimits: true };
const POOL = { "karpenter.sh/nodepool": "web" };
const RECORD = `volume-limit.slotkeeper.io/${S3}`;

const withCount = (name, count, metadata = {}) => {
  const plain = csiNode(name, S3);
  const drivers = [{ name: S3, allocatable: count === undefined ? undefined : { count } }];
  return { ...plain, metadata: { ...plain.metadata, ...metadata }, spec: { drivers } };
};
const host = (freeSlots, labels = POOL, own = undefined) => [
  node("a", { pods: freeSlots + 1, labels }),
  withCount("a", own),
  carrier("a"),
  bucket("one"),
  bucket("two"),
];
const pair = (name, rest = {}) => [
  pod(name, { on: "a", claims: [name], ...rest }),
  companion(`mp-${name}`, `pv-${name}`, { on: "a" }),
];
const countOn = (cluster) => cluster.get("CSINode", "a").spec.drivers[0].allocatable?.count;

async function settled(manifests, config = ON) {
  const cluster = controlled(manifests, config);
  await cluster.pass(2);
  return cluster;
}

describe("a node's volume limit", () => {
  test.for([
    ["half of its free slots", [host(7)], 3],
    ["that, and the volumes in use", [host(7), pair("one")], 3],
    ["0, once plain pods have filled it", [host(4), pair("one"), plainPods("a", 2)], 0],
    ["0 if it is overfull", [host(2), pair("one"), pod("two", { on: "a", claims: ["two"] })], 0],
    ["at most the driver's own count", [host(20, POOL, 4)], 4],
  ])("is %s", async ([, manifests, count]) => {
    expect(countOn(await settled(manifests))).toBe(count);
  });

  const priorityClass = (name, more = {}) => ({
    apiVersion: "scheduling.k8s.io/v1",
    kind: "PriorityClass",
    metadata: { name },
    value: 9,
    ...more,
  });
  test.for([
    ["a PriorityClass could preempt its pod with a volume", [pair("one"), priorityClass("urgent")], 5],
    ["any pod could", pair("one", { priority: -1 }), 5],
    ["no class is above that pod", [pair("one", { priority: 9 }), priorityClass("urgent")], 2],
    ["the class never preempts", [pair("one"), priorityClass("urgent", { preemptionPolicy: "Never" })], 2],
    ["the class is the driver's own", [pair("one"), priorityClass("mount-s3-preempting-critical")], 2],
    ["it is closed", [pair("one"), priorityClass("urgent"), pod("last", { on: "a" })], 0],
  ])(
    "leaves plain pods out of an open node's count only where it could go stale and evict: %s",
    async ([, more, count]) => {
      expect(countOn(await settled([host(10), plainPods("a", 6), more]))).toBe(count);
    },
  );

  test("stands in for the marker and the hold, which a cluster without limits gets", async () => {
    const full = [host(4), pair("one"), pair("two")];
    const [limited, marked] = [await settled(full), await settled([full, asking()], { volumeLimits: false })];
    expect([countOn(limited), limited.marksOn("a")]).toEqual([0, { markers: [], taints: [], held: false }]);
    expect([countOn(marked), marked.marksOn("a")]).toEqual([
      undefined,
      { markers: ["slotkeeper.io/full.slots-2"], taints: [], held: true },
    ]);
  });

  test("goes to 0 only once the forecasts of its pods have gone", async () => {
    let isStuck = true;
    const waiting = pod("one", { claims: ["one"], status: UNSCHEDULABLE });
    const cluster = controlled(
      [host(2), waiting],
      { ...ON, launchAhead: true },
      ({ method }) => isStuck && method === "DELETE",
    );
    await cluster.pass(2);
    cluster.add(pod("one", { on: "a", phase: "Pending", claims: ["one"] }));
    await cluster.pass(2);
    expect(countOn(cluster)).toBe(1);
    isStuck = false;
    await cluster.pass(10);
    expect(countOn(cluster)).toBe(0);
  });

  test("is not written for each pod while the node has plenty of room", async () => {
    const cluster = await settled(host(100));
    const writes = () => cluster.calls.filter(({ path }) => path.includes("/csinodes/")).length;
    cluster.add(plainPods("a", 6));
    await cluster.pass(2);
    expect([countOn(cluster), writes()]).toEqual([50, 1]);
    cluster.add(plainPods("a", 80));
    await cluster.pass(2);
    expect([countOn(cluster), writes()]).toEqual([10, 2]);
  });

  test("is written again after the kubelet, within the count that the driver now gives", async () => {
    const cluster = await settled(host(8, POOL, 9));
    cluster.add(withCount("a", 3, cluster.get("CSINode", "a").metadata));
    await cluster.pass(2);
    expect([countOn(cluster), cluster.get("CSINode", "a").metadata.annotations]).toEqual([3, { [RECORD]: "3/3" }]);
  });

  test.for([
    ["the driver's own count", "1/9", 9],
    ["a driver's count that is above any of ours", "1/2147483647", 2147483647],
    ["no count", "1", undefined],
  ])("gives way to %s when limits are turned off", async ([, record, own]) => {
    const left = withCount("a", 1, { annotations: { [RECORD]: record } });
    const cluster = await settled([host(2), left], { volumeLimits: false });
    expect([countOn(cluster), cluster.get("CSINode", "a").metadata.annotations]).toEqual([own, {}]);
    expect(cluster.get("Node", "a").metadata.annotations ?? {}).toEqual({});
  });
});

describe("beside Cluster Autoscaler", () => {
  const autoscaler = (version, ...args) => ({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "cluster-autoscaler", namespace: "kube-system" },
    spec: { template: { spec: { containers: [{ name: "main", image: `cluster-autoscaler:${version}`, args }] } } },
  });

  test.for([
    ["a node group gets limits", autoscaler("v1.34.1"), {}, 2],
    ["but not if it would copy them", autoscaler("v1.35.0", "--enable-csi-node-aware-scheduling"), {}, undefined],
    ["nor if its defaults are unknown", autoscaler("v1.37.0"), {}, undefined],
    ["unless it is told not to", autoscaler("v1.37.0", "--enable-csi-node-aware-scheduling=false"), {}, 2],
    ["Karpenter's nodes get them anyway", autoscaler("v1.37.0"), POOL, 2],
  ])("%s", async ([, deployment, labels, count]) => {
    const cluster = await settled([host(4, labels), deployment]);
    expect(countOn(cluster)).toBe(count);
    const { pod: created } = await world([host(4, labels), deployment], ON).create(pod("new", { claims: ["one"] }));
    expect(termsOf(created)).toHaveLength(count === undefined || labels === POOL ? 1 : 0);
  });
});

describe("with limits, a new pod", () => {
  const termsFor = async (raw, ...more) => termsOf((await world([host(8), more], ON).create(raw)).pod);
  const fsGroup = { securityContext: { fsGroup: 7 } };

  test.for([
    ["one bucket", pod("new", { claims: ["one"] })],
    ["two buckets", pod("new", { claims: ["one", "two"] })],
    ["a bucket that another pod mounts as it does", pod("new", { claims: ["one"] }), pair("one")],
    ["a priority that preempts", pod("new", { claims: ["one"], priority: 9 })],
    ["an fsGroup", pod("new", { claims: ["one"], ...fsGroup })],
    [
      "its own identity",
      pod("new", { claims: ["own"], serviceAccountName: "x" }),
      bucket("own", { authenticationSource: "pod" }),
    ],
    [
      "another tenant's pod of a low priority",
      pod("new", { claims: ["one"] }),
      pod("low", { on: "a", claims: ["ebs"], priority: -1 }),
    ],
  ])("gets no term for %s", async ([, raw, more = []]) => {
    expect(await termsFor(raw, more)).toEqual([]);
  });

  test.for([
    ["an inline bucket", pod("new", { volumes: [{ name: "data", csi: { driver: S3 } }] })],
    ["a bucket that another pod mounts under an fsGroup", pod("new", { claims: ["one"] }), pair("one", fsGroup)],
    [
      "a companion that requests memory",
      pod("new", { claims: ["big"] }),
      bucket("big", { mountpointContainerResourcesRequestsMemory: "1Gi" }),
    ],
    ["volumes of two drivers", pod("new", { claims: ["one", "oss"] }), bucket("oss", {}, "csi.juicefs.com")],
  ])("gets a term for %s", async ([, raw, more = []]) => {
    expect(await termsFor(raw, more)).toHaveLength(1);
  });
});

describe("the probe", () => {
  async function answer(manifests, { patch = 200, minor = "34", metrics = "", allowed = true }) {
    const [{ engine }, clock, stop] = [world(manifests), manualClock(NOW), new AbortController()];
    const api = {
      async call(method, path) {
        if (method === "GET") return { minor };
        if (method === "POST") return { status: { allowed } };
        expect(path).toContain("dryRun=All");
        if (patch !== 200) throw new ApiError(patch, "no");
      },
      bytes: async () => Buffer.from(metrics),
    };
    const probe = new LimitProbe(engine, api, { info() {}, warn() {} });
    const running = probe.run(clock, stop.signal);
    await clock.pass(1000);
    stop.abort();
    await running;
    expect(probe.hasAsked).toBe(true);
    return engine.config.volumeLimits;
  }
  const gate = (value) => `kubernetes_feature_enabled{name="MutableCSINodeAllocatableCount",stage="BETA"} ${value}\n`;

  test.for([
    ["the dry run passes", host(2), {}, true],
    ["the field is immutable", host(2), { patch: 422, minor: "36" }, false],
    ["the account may not patch", host(2), { patch: 403, minor: "36" }, false],
    ["the API server fails", host(2), { patch: 500 }, undefined],
    ["there is no node, on 1.35", [], { patch: 404, minor: "35+" }, true],
    ["there is no node, and the gate is on", [], { patch: 404, metrics: gate(1) }, true],
    ["there is no node, and no right to ask of the gate", [], { patch: 404, metrics: gate(1), allowed: false }, false],
    ["there is no node, and the gate is off", [], { patch: 404, metrics: gate(0) }, false],
  ])("knows what to do when %s", async ([, manifests, server, expected]) => {
    expect(await answer(manifests, server)).toBe(expected);
  });
});

describe("a full node that limits count", () => {
  const young = node("a", { pods: 5, labels: POOL, creationTimestamp: ago(60) });
  const leaving = node("b", { labels: POOL, taints: [{ key: "karpenter.sh/disrupted", effect: "NoSchedule" }] });
  const replica = (turn, on) =>
    pod("one", { on, claims: ["one"], metadata: { uid: `${turn}`, ...ownedBy("Job", "j") } });

  async function looping() {
    const cluster = await settled([host(4), young, pair("two")]);
    const held = [];
    cluster.add(leaving, companion("mp-one", "pv-one", { on: "a" }), replica(0, "b"));
    for (const turn of [1, 2, 3]) {
      cluster.remove(replica(turn - 1, "b"));
      cluster.add(replica(turn, "a"));
      await cluster.pass(2);
      held.push(cluster.marksOn("a").held);
      if (turn < 3) cluster.add(replica(turn, "b"));
    }
    return { cluster, held };
  }

  test("is held only once Karpenter has moved its pods three times in a row", async () => {
    expect((await looping()).held).toEqual([false, false, true]);
  });

  test("does not keep a hold that had another cause, such as a late driver", async () => {
    const { cluster } = await looping();
    const objects = ["Node", "CSINode", "Pod", "PersistentVolume", "PersistentVolumeClaim"].map(cluster.all);
    const successor = await settled(
      JSON.parse(JSON.stringify(objects).replace('holds-node":"loop"', 'holds-node":"true"')),
    );
    expect(successor.marksOn("a").held).toBe(false);
  });

  test("is let go when it is an hour old, by a new leader as by the old one", async () => {
    const { cluster } = await looping();
    const successor = await settled(
      ["Node", "CSINode", "Pod", "PersistentVolume", "PersistentVolumeClaim"].map(cluster.all),
    );
    for (const leader of [cluster, successor]) {
      await leader.pass(3500);
      expect(leader.marksOn("a").held).toBe(true);
      await leader.pass(60);
      expect(leader.marksOn("a").held).toBe(false);
    }
  });
});
