import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { controlled } from "../support/controllers.ts";
import * as w from "../support/world.ts";

const FULL = "slotkeeper.io/full.slots-2";
const NO_DISK = "slotkeeper.io/no-disk.local";
const JUICEFS = { "app.kubernetes.io/name": "juicefs-mount" };
const HUGE = { cpu: "1000" };
const labels = { "karpenter.sh/nodepool": "web", "node.kubernetes.io/instance-type": "m5.large" };
const host = (pods = 29) => [
  w.daemonSet("aws-node"),
  w.node("n", { pods, cpu: "2", labels }),
  w.csiNode("n", w.S3),
  w.carrier("n"),
];
const stranger = ({ metadata = {}, ...rest } = {}, name = "stranger") =>
  w.pod(name, { ...rest, metadata: { namespace: "team-a", ...metadata } });
const inline = (count, volumeAttributes = {}, driver = w.S3) =>
  Array.from({ length: count }, (_, each) => ({ name: `v${each}`, csi: { driver, volumeAttributes } }));
const csiDriver = (name, ...volumeLifecycleModes) => ({
  apiVersion: "storage.k8s.io/v1",
  kind: "CSIDriver",
  metadata: { name },
  spec: { volumeLifecycleModes },
});
const against = (...terms) => ({
  podAntiAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: terms.map(([key, ...passes]) => ({
      labelSelector: {
        matchExpressions: [
          { key, operator: "Exists" },
          ...passes.map((pass) => ({ key: pass, operator: "DoesNotExist" })),
        ],
      },
    })),
  },
});
/** A bucket whose claim is the stranger's. */
const theirBucket = (name, attributes) => {
  const [claim, volume] = w.bucket(name, attributes);
  claim.metadata.namespace = volume.spec.claimRef.namespace = "team-a";
  return [claim, volume];
};
const pinned = { nodeSelector: { [w.HOSTNAME]: "n" } };
const gated = { schedulingGates: [{ name: "never" }] };
const pending = { on: "n", phase: "Pending" };
const web = w.pod("web", { requests: { cpu: "100m" } });
const UNMARKED = { markers: {}, tainted: false, held: false };

test.each([
  [
    "gated, and labelled as a mount pod",
    stranger({ ...pinned, ...gated, requests: HUGE, metadata: { labels: JUICEFS } }),
  ],
  [
    "labelled as a mount pod, of a size that would fit",
    stranger({ ...pinned, requests: { cpu: "2" }, metadata: { labels: JUICEFS } }),
  ],
  [
    "owned by a DaemonSet of its own invention",
    stranger({ ...pinned, requests: { cpu: "2" }, metadata: w.ownedBy("DaemonSet", "x") }),
  ],
  ["owned by the node", stranger({ ...pinned, requests: { cpu: "2" }, metadata: w.ownedBy("Node", "n") })],
  [
    "owned by a DaemonSet that exists, and too large for the node",
    [
      w.daemonSet("x", {}, { namespace: "team-a" }),
      stranger({ ...pinned, requests: HUGE, metadata: w.ownedBy("DaemonSet", "x") }),
    ],
  ],
  ["with 60 inline volumes", stranger({ ...pending, volumes: inline(60) })],
  [
    "with 27 inline volumes that the driver cannot mount",
    [csiDriver(w.S3, "Persistent"), stranger({ ...pending, volumes: inline(27) })],
  ],
  [
    "with an inline volume that asks for 1000 CPUs",
    stranger({ ...pending, volumes: inline(1, { mountpointContainerResourcesRequestsCpu: "1000" }) }),
  ],
  [
    "whose real companion asks for 1000 CPUs",
    [
      theirBucket("big", { mountpointContainerResourcesRequestsCpu: "1000" }),
      stranger({ ...pending, claims: ["big"] }),
      w.companion("mp", "pv-big", { affinity: w.aimedAt("n"), requests: HUGE }),
    ],
  ],
  [
    "with 27 claims that are bound to nothing",
    [
      w.storageClass("s3", { provisioner: w.S3 }),
      Array.from({ length: 27 }, (_, each) => w.claim(`c${each}`, { storageClassName: "s3" }, { namespace: "team-a" })),
      stranger({ ...pending, claims: Array.from({ length: 27 }, (_, each) => `c${each}`) }),
    ],
  ],
])("a pod that is %s closes no node", async (_what, manifests) => {
  const cluster = w.world([host(), w.bucket("a"), w.plainPods("n", 1), manifests]);
  expect(cluster.marks("n")).toEqual(UNMARKED);
  expect((await cluster.bind(web, "n")).findings).toEqual([]);
});

describe("where the last slot is owed to another namespace's companion", () => {
  const owing = (more = [], config = {}) =>
    w.world([host(3), w.bucket("a"), w.pod("reader", { ...pending, claims: ["a"] }), more], config);
  const daemonSet = w.daemonSet("x", {}, { namespace: "team-a" });

  test.each([
    ["a mount pod's label", { labels: JUICEFS }],
    ["Mountpoint's label", { labels: { [`${w.S3}/mountpoint-version`]: "1" } }],
    ["an owner of its own invention", w.ownedBy("DaemonSet", "x")],
    ["the annotation that skips the rule", { annotations: { "slotkeeper.io/skip": "companion-slots" } }],
  ])("%s does not get a pod into it", async (_what, metadata) => {
    expect((await owing().bind(stranger({ metadata }), "n")).allowed).toBe(false);
  });

  test("a daemon whose DaemonSet exists is let in, and a second of it is not", async () => {
    const daemon = (name, rest = {}) => stranger({ metadata: w.ownedBy("DaemonSet", "x"), ...rest }, name);
    expect((await owing(daemonSet).bind(daemon("first"), "n")).allowed).toBe(true);
    const served = owing([daemonSet, host(4), daemon("first", { on: "n" })]);
    expect((await served.bind(daemon("second"), "n")).allowed).toBe(false);
  });

  test("the label of a driver that the config gives no namespace does not either", async () => {
    const drivers = { "fuse.example.com": { labels: { app: "fuse" } } };
    expect((await owing([], { drivers }).bind(stranger({ metadata: { labels: { app: "fuse" } } }), "n")).allowed).toBe(
      false,
    );
  });

  test("it is kept for five minutes, and doctor's ledger shows the debt after that", async () => {
    const cluster = owing();
    cluster.pass(289);
    expect((await cluster.bind(web, "n", { dryRun: true })).allowed).toBe(false);
    cluster.pass(1);
    expect((await cluster.bind(web, "n", { dryRun: true })).allowed).toBe(true);
    expect(cluster.engine.ledgerOf(cluster.cluster.view.get("Node", "n")).due.slots).toBe(1);
  });
});

test("the marks for a companion that never comes end by themselves", async () => {
  const waiting = stranger({ ...pending, volumes: inline(25) });
  const cluster = controlled([host(58), csiDriver(w.S3, "Ephemeral"), w.asking(), w.plainPods("n", 1), waiting]);
  await cluster.pass(289);
  expect(cluster.marksOn("n")).toEqual({ markers: [FULL], taints: ["slotkeeper.io/no-addresses"], held: true });
  await cluster.pass(2);
  expect(cluster.marksOn("n")).toEqual({ markers: [], taints: [], held: false });
});

describe("real markers", () => {
  const full = [
    host(3),
    w.bucket("a"),
    w.plainPods("n", 1),
    w.storageClass("local"),
    w.disk("d", "n", { takenBy: "old" }),
  ];
  const claims = [
    w.claim("data", { storageClassName: "local" }),
    w.bucket("big", { mountpointContainerResourcesRequestsCpu: "3" }),
  ];
  const victims = (cluster) =>
    Promise.all(
      ["a", "data", "big"].map(async (name) => (await cluster.create(w.pod(`v-${name}`, { claims: [name] }))).pod),
    );
  const passesOf = (pod) =>
    w
      .termsOf(pod)[0]
      .labelSelector.matchExpressions.filter(({ operator }) => operator === "DoesNotExist")
      .map(({ key }) => key);

  test.each([
    ["waits for the node", pinned],
    ["is on the node", { on: "n" }],
  ])("stand though a pod that %s has terms against them, with or without others' passes", async (_where, spec) => {
    const cluster = w.world([full, claims]);
    const pods = await victims(cluster);
    const stolen = pods.flatMap((pod) =>
      passesOf(pod).map((pass) => [w.termsOf(pod)[0].labelSelector.matchExpressions[0].key, pass]),
    );
    cluster.add(pods, stranger({ ...spec, volumes: inline(1), affinity: against([FULL], [NO_DISK], ...stolen) }));
    expect(pods.map((pod) => w.repels(pod, cluster.markers("n")))).toEqual([true, true, true]);
  });

  test("stand though pods have hundreds of terms against made-up ones", async () => {
    const cluster = w.world([full, claims]);
    const madeUp = (pod) => Array.from({ length: 128 }, (_, each) => [`${FULL}.cpu-${5000 + 128 * pod + each}m`]);
    cluster.add(
      Array.from({ length: 20 }, (_, each) =>
        stranger({ volumes: inline(1), affinity: against(...madeUp(each)) }, `s${each}`),
      ),
    );
    const pods = await victims(cluster);
    cluster.add(pods);
    expect(pods.map((pod) => w.repels(pod, cluster.markers("n")))).toEqual([true, true, true]);
    expect(Object.keys(cluster.markers("n")).length).toBeLessThan(140);
  });

  test("are the only ones left: a pod that labels itself with one loses the label", async () => {
    const forged = stranger({ on: "n", metadata: { labels: { [NO_DISK]: "mine", [FULL]: "true", app: "x" } } });
    const cluster = controlled([host(), forged]);
    await cluster.pass();
    expect(cluster.get("Pod", "stranger", "team-a").metadata.labels).toEqual({ app: "x" });
  });
});

test("whatever a pod says of itself, it takes no more from other namespaces than an honest pod of its size", async () => {
  const some = (entries) => fc.subarray(Object.entries(entries)).map(Object.fromEntries);
  const attributes = some({
    mountpointContainerResourcesRequestsCpu: "1500m",
    "juicefs/mount-cpu-request": "1000",
    mountMode: "mountpod",
  });
  const drivers = [w.S3, "csi.juicefs.com", "hf.csi.huggingface.co", "ossplugin.csi.alibabacloud.com"];
  const said = fc.record({
    labels: some({
      ...JUICEFS,
      "volume-id": "handle-a",
      [`${w.S3}/mountpoint-version`]: "1",
      [`${w.S3}/headroom-for-pod`]: "x",
      "hf.csi.huggingface.co/app": "hf-mount",
      "csi.alibabacloud.com/fuse-type": "ossfs",
      [FULL]: "true",
      "slotkeeper.io/forecast": "true",
    }),
    annotations: some({
      "slotkeeper.io/skip": "companion-slots,node-addresses",
      [`${w.S3}/volume-name`]: "pv-a",
      [`${w.S3}/no-new-workload`]: "true",
    }),
    owner: fc.constantFrom(
      {},
      ...["DaemonSet", "Node", "ReplicaSet"].flatMap((kind) => ["n", "aws-node"].map((name) => w.ownedBy(kind, name))),
    ),
    volumes: fc.array(
      fc.oneof(
        fc.record({ csi: fc.record({ driver: fc.constantFrom(...drivers), volumeAttributes: attributes }) }),
        fc.record({ persistentVolumeClaim: fc.record({ claimName: fc.constantFrom("a", "missing") }) }),
        fc.constant({ ephemeral: { volumeClaimTemplate: { spec: { storageClassName: "s3" } } } }),
      ),
      { maxLength: 40 },
    ),
    terms: fc.subarray([[FULL], [NO_DISK], ["slotkeeper.io/full.slots-9"], [FULL, "slotkeeper.io/mount.0"]]),
  });
  const given = fc.record({
    slots: fc.integer({ min: 4, max: 7 }),
    where: fc.constantFrom({ on: "n" }, pending, pinned, { ...pinned, ...gated }, {}),
    requests: fc.constantFrom({}, { cpu: "1" }, HUGE),
  });

  /** All that another namespace can feel of the pod. */
  async function felt({ slots }, pod) {
    const cluster = w.world([
      host(slots),
      drivers.map((name) => csiDriver(name, "Persistent")),
      w.storageClass("s3", { provisioner: w.S3 }),
    ]);
    cluster.add(
      ["a", "b"].map((name) => w.bucket(name)),
      w.pod("reader", { ...pending, claims: ["a"] }),
      w.plainPods("n", 1),
    );
    const { pod: next } = await cluster.create(w.pod("next", { claims: ["b"] }));
    cluster.add(pod, next);
    const isLetIn =
      !pod.spec.nodeName && (await cluster.bind(pod, "n", { dryRun: true })).allowed && !pod.spec.schedulingGates;
    const { markers, tainted, held } = cluster.marks("n");
    const { free } = cluster.engine.ledgerOf(cluster.cluster.view.get("Node", "n"));
    const allowed = [];
    for (const other of [web, next]) allowed.push((await cluster.bind(other, "n", { dryRun: true })).allowed);
    return { isLetIn, others: { free, tainted, held, repelled: w.repels(next, markers), allowed } };
  }

  const property = fc.asyncProperty(given, said, async (facts, { labels, annotations, owner, volumes, terms }) => {
    const size = { ...facts.where, requests: facts.requests };
    const named = volumes.map((volume, position) => ({ name: `v${position}`, ...volume }));
    const liar = await felt(
      facts,
      stranger({ ...size, volumes: named, affinity: against(...terms), metadata: { labels, annotations, ...owner } }),
    );
    const honest = await felt(facts, stranger(size));
    expect(liar.others).toEqual(honest.others);
    // It may be let in where nothing is owed that it could take, which is for the scheduler to judge.
    if (facts.slots === 4 && !honest.isLetIn) expect(liar.isLetIn).toBe(false);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
