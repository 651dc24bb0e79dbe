import { describe, expect, test } from "vitest";
import { controlled } from "../support/controllers.ts";
import * as w from "../support/world.ts";

const FULL = "slotkeeper.io/full.slots-2";
const NO_DISK = "slotkeeper.io/no-disk.local";
const MEDIUM = { "node.kubernetes.io/instance-type": "m7a.medium" };
const status = {
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: "cluster-autoscaler-status", namespace: "kube-system" },
};
const deployment = (image) => ({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { name: "scaler", namespace: "kube-system" },
  spec: { template: { spec: { containers: [{ image }] } } },
});
const bearers = (cluster, marker) =>
  cluster.all("Pod").flatMap(({ metadata }) => (metadata.labels?.[marker] ? metadata.name : []));

/** A node with no address left, on which a pod and its companion run. */
const full = (labels = {}) => [
  [w.daemonSet("aws-node"), w.node("n", { pods: 58, labels: { ...MEDIUM, ...labels } }), w.carrier("n"), w.bucket("a")],
  w.asking(),
  [
    w.pod("reader", { on: "n", claims: ["a"] }),
    w.companion("mp", "pv-a", { on: "n", priority: 1e9 }),
    w.plainPods("n", 4),
  ],
];

async function settled(...args) {
  const cluster = controlled(...args);
  await cluster.pass();
  return cluster;
}

describe("with Cluster Autoscaler", () => {
  test.each([
    ["its status ConfigMap", status, {}],
    ["its Deployment", deployment("mirror/autoscaling/cluster-autoscaler:v1.34.1"), {}],
    ["the config", [], { clusterAutoscaler: true }],
  ])("as %s shows, a node bears nothing that it would copy", async (_how, sign, config) => {
    const cluster = await settled([full(), sign], config);
    expect(bearers(cluster, FULL)).toEqual(["mp"]);
    expect(cluster.marksOn("n").taints).toEqual([
      "status-taint.cluster-autoscaler.kubernetes.io/slotkeeper-no-addresses",
    ]);
  });

  test.each([
    ["a node is Karpenter's", [full({ "karpenter.sh/nodepool": "web" }), status], {}],
    ["a Deployment only sounds like it", [full(), deployment("cluster-proportional-autoscaler:v1.9.0")], {}],
    ["the config says that there is none", [full(), status], { clusterAutoscaler: false }],
  ])("the usual marks stand where %s", async (_why, manifests, config) => {
    const cluster = await settled(manifests, config);
    expect([bearers(cluster, FULL), cluster.marksOn("n").taints]).toEqual([
      ["proxy-n"],
      ["slotkeeper.io/no-addresses"],
    ]);
  });

  test("a companion that it would copy is no carrier", async () => {
    const annotations = { "cluster-autoscaler.kubernetes.io/daemonset-pod": "true" };
    const cluster = await settled([full(), status, w.companion("mp", "pv-a", { on: "n", priority: 1e9, annotations })]);
    expect(bearers(cluster, FULL)).toEqual([]);
  });

  test("the marks move when it is installed", async () => {
    const cluster = await settled(full());
    cluster.add(status);
    await cluster.pass();
    expect([bearers(cluster, FULL), cluster.marksOn("n").taints]).toEqual([
      ["mp"],
      [expect.stringContaining("status-taint")],
    ]);
  });

  test("a pod whose term is too old to look there is refused for one minute, and not for five", async () => {
    const manifests = [w.node("n", { pods: 4 }), w.csiNode("n", w.S3), w.carrier("n"), w.bucket("a"), w.bucket("b")];
    const { pod } = await w.world(manifests).create(w.pod("w", { claims: ["b"] }));
    const there = [w.pod("reader", { on: "n", claims: ["a"] }), w.companion("mp", "pv-a", { on: "n", priority: 1e9 })];
    const deadline = async (sign) => (await w.world([manifests, there, sign]).bind(pod, "n")).findings[0].deadlineMs;
    expect([await deadline([]), await deadline(status)]).toEqual([300_000, 60_000]);
  });

  test("a term looks for markers on companions too", async () => {
    const { pod } = await w.world([full(), status]).create(w.pod("w", { claims: ["a"] }));
    expect(w.termsOf(pod)[0].namespaces).toEqual(["kube-system", "mount-s3"]);
  });
});

describe("on Auto Mode", () => {
  const labels = { "eks.amazonaws.com/compute-type": "auto", "karpenter.sh/nodepool": "general" };
  const taken = (name) => [
    w.node(name, { labels }),
    ["x", "y"].map((each) => w.disk(name + each, name, { takenBy: name + each })),
  ];
  const storage = [
    w.storageClass("local"),
    w.claim("data", { storageClassName: "local" }),
    w.avoiding(NO_DISK, "data"),
  ];
  const provisioner = [
    w.daemonSet("provisioner", { volumes: [{ name: "disks", hostPath: { path: "/mnt" } }] }, { namespace: "storage" }),
    w.pod("provisioner-n", { on: "n", metadata: { namespace: "storage", ...w.ownedBy("DaemonSet", "provisioner") } }),
  ];

  test("an administrator's daemon carries a marker, which pods that could preempt it do not see", async () => {
    const manifests = [storage, taken("n"), provisioner];
    const shown = (await settled(manifests)).get("Pod", "provisioner-n", "storage").metadata.labels;
    const created = async (priority) =>
      (await w.world(manifests).create(w.pod("db", { claims: ["data"], priority }))).pod;
    const [plain, urgent] = [await created(0), await created(1000)];
    expect(w.termsOf(plain)[0].namespaces).toEqual(["kube-system", "storage"]);
    expect([NO_DISK in shown, w.repels(plain, shown), w.repels(urgent, shown)]).toEqual([true, true, false]);
  });

  const restricted = { "pod-security.kubernetes.io/enforce": "restricted" };
  test.each([
    ["mounts nothing of the node", w.daemonSet("provisioner", {}, { namespace: "storage" })],
    [
      "only says that it does",
      { apiVersion: "v1", kind: "Namespace", metadata: { name: "storage", labels: restricted } },
    ],
  ])("a daemon that %s carries none, and no term looks in its namespace", async (_what, tenants) => {
    const manifests = [storage, taken("n"), provisioner, tenants];
    const { pod } = await w.world(manifests).create(w.pod("db", { claims: ["data"] }));
    expect([bearers(await settled(manifests), NO_DISK), w.termsOf(pod)[0].namespaces]).toEqual([[], ["kube-system"]]);
  });

  test("a pool without any carrier gets one Event, whatever its size", async () => {
    const { events } = await settled([storage, ["a", "b", "c"].map(taken)]);
    expect(events).toMatchObject([
      { reason: "NoMarkerCarrier", message: expect.stringContaining("Auto Mode runs none") },
    ]);
  });
});

describe("the taint", () => {
  const tolerated = (pod, taint) =>
    pod.spec.tolerations?.some(
      ({ key, operator, value }) => key === taint.key && (operator === "Exists" || value === taint.value),
    ) ?? false;

  test("comes after the node's pods tolerate it, and they tolerate no other node's", async () => {
    const cluster = await settled([full(), w.node("m", { pods: 58, labels: MEDIUM }), w.plainPods("m", 6)]);
    const [own, others] = ["n", "m"].map((name) => cluster.get("Node", name).spec.taints[0]);
    const workloads = cluster
      .all("Pod")
      .filter(({ spec, metadata }) => spec.nodeName === "n" && metadata.name !== "proxy-n");
    expect(workloads.map((pod) => [tolerated(pod, own), tolerated(pod, others)])).toEqual(Array(6).fill([true, false]));
    const calls = cluster.calls.filter(({ path }) => !path.includes("/m"));
    expect(calls.findLastIndex(({ body }) => Array.isArray(body))).toBeLessThan(
      calls.findIndex(({ body }) => body.spec?.taints),
    );
  });

  test("is not set while a pod cannot be made to tolerate it", async () => {
    const cluster = await settled(full(), {}, ({ path, body }) => Array.isArray(body) && path.endsWith("/reader"));
    expect(cluster.marksOn("n")).toMatchObject({ markers: [FULL], taints: [] });
  });

  test("does not keep out a pod that needs no address", async () => {
    const cluster = await settled(full());
    const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }];
    cluster.add(
      [true, false].map((hostNetwork) => w.pod(`host-${hostNetwork}`, { hostNetwork, status: { conditions } })),
    );
    await cluster.pass();
    const [taint] = cluster.get("Node", "n").spec.taints;
    expect(["host-true", "host-false"].map((name) => tolerated(cluster.get("Pod", name, "default"), taint))).toEqual([
      true,
      false,
    ]);
  });

  test("is lifted for a daemon on the host network whose pod is to be made again", async () => {
    const agent = w.pod("agent-n", {
      on: "n",
      hostNetwork: true,
      metadata: { namespace: "kube-system", ...w.ownedBy("DaemonSet", "agent") },
    });
    const cluster = await settled([full(), w.daemonSet("agent", { hostNetwork: true }), agent]);
    expect(cluster.marksOn("n").taints).toHaveLength(1);
    cluster.remove(agent);
    await cluster.pass();
    expect(cluster.marksOn("n").taints).toEqual([]);
  });

  test.each([true, false])(
    "waits half a minute in ten for a DaemonSet that never gets a pod (hostNetwork: %s)",
    async (hostNetwork) => {
      const daemonSet = w.daemonSet("agent", { hostNetwork }, { namespace: "team-a", creationTimestamp: w.ago(0) });
      const cluster = await settled([full(), daemonSet]);
      const taints = [];
      for (const seconds of [29, 2, 560, 10, 30]) {
        await cluster.pass(seconds);
        taints.push(cluster.marksOn("n").taints.length);
      }
      // One that needs an address could not start there, once no room is kept for it.
      expect(taints).toEqual([0, 1, 1, hostNetwork ? 0 : 1, 1]);
    },
  );
});

test.each([
  ["every rule is off", { mode: "off" }],
  ["only max-pods is on", { mode: "off", rules: { "max-pods": "enforce" } }],
  ["the rules that made them are off", { rules: { "companion-slots": "off", "node-addresses": "off" } }],
  ["every rule warns", { mode: "warn" }],
])("a server removes the marks and forecasts that it finds when %s", async (_when, config) => {
  const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }];
  const { pod } = await w.world(w.bucket("b")).create(w.pod("p", { claims: ["b"], status: { conditions } }));
  const before = await settled([full({ "karpenter.sh/nodepool": "web" }), w.bucket("b"), pod], { launchAhead: true });
  const forecasts = (cluster) => bearers(cluster, "slotkeeper.io/forecast").length;
  expect([before.marksOn("n"), forecasts(before)]).toEqual([
    { markers: [FULL], taints: [expect.any(String)], held: true },
    1,
  ]);
  const after = await settled(
    ["Node", "Pod", "DaemonSet", "PersistentVolume", "PersistentVolumeClaim"].map(before.all),
    config,
  );
  await after.pass(1);
  await expect
    .poll(() => [after.marksOn("n"), forecasts(after)])
    .toEqual([{ markers: [], taints: [], held: false }, 0]);
});
