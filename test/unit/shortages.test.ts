import { expect, test } from "vitest";
import { controlled } from "../support/controllers.ts";
import { event, reportOn } from "../support/doctor.ts";
import { failing, served, unstarted, ZONE, zoned } from "../support/set-ups/subnets.ts";
import * as w from "../support/world.ts";

const RECORD = "slotkeeper.io/out-of-addresses";
const TAINT = "slotkeeper.io/no-addresses";
const NODES = [
  w.daemonSet("aws-node", { hostNetwork: true, tolerations: [{ operator: "Exists" }] }),
  ["a1", "a2", "b1"].map((name) => zoned(name)),
];
const NO_MOVES = { stranded: { evict: false } };

const recordOn = (cluster, name) => cluster.get("Node", name).metadata.annotations?.[RECORD];
const isClosed = (cluster, name) => cluster.marksOn(name).taints.includes(TAINT);

async function after(seconds, objects, config = NO_MOVES) {
  const cluster = controlled([NODES, objects], config);
  await cluster.pass(seconds);
  return cluster;
}

test("a node whose pod has failed for half a minute has the addresses that are in use", async () => {
  const cluster = await after(29, [served("old", "a1"), failing("web", "a1")]);
  expect(recordOn(cluster, "a1")).toBeUndefined();
  await cluster.pass(2);
  expect([recordOn(cluster, "a1"), isClosed(cluster, "a1")]).toEqual(["1/120/2026-06-01T12:02:30.000Z", true]);
  expect(cluster.events.map(({ reason }) => reason)).toContain("OutOfAddresses");
});

test("Events are read only for a pod that is stuck, and by its uid", async () => {
  const cluster = await after(60, [served("old", "a1"), failing("web", "a1"), w.pod("waiting")]);
  const reads = cluster.calls.filter(({ method, path }) => method === "GET" && path.includes("/events"));
  expect(new Set(reads.map(({ path }) => /uid%3D([^%]+)/.exec(path)[1]))).toEqual(new Set(["uid-web"]));
  expect(reads.length).toBeLessThan(8);
});

test("the node reopens as soon as it gives out one more address", async () => {
  const cluster = await after(31, failing("web", "a1"));
  cluster.add(served("web", "a1", 0));
  await cluster.pass(1);
  expect([recordOn(cluster, "a1"), isClosed(cluster, "a1")]).toEqual([undefined, false]);
});

test("after a pause one pod may try, and if that fails the next pause is twice as long", async () => {
  const cluster = await after(149, failing("web", "a1"));
  expect(isClosed(cluster, "a1")).toBe(true);
  await cluster.pass(2);
  expect(isClosed(cluster, "a1")).toBe(false);
  cluster.add(failing("next", "a1", { seconds: -151 }));
  await cluster.pass(1);
  expect(isClosed(cluster, "a1")).toBe(true);
  await cluster.pass(31);
  expect(recordOn(cluster, "a1")).toMatch(/^0\/240\//);
});

test("a shortage that no pod bears out any more is forgotten after its trial", async () => {
  const [pod, said] = failing("web", "a1");
  const cluster = await after(31, [pod, said]);
  cluster.remove(pod);
  await cluster.pass(178);
  expect(recordOn(cluster, "a1")).toBeDefined();
  await cluster.pass(2);
  expect([recordOn(cluster, "a1"), cluster.marksOn("a1")]).toEqual([
    undefined,
    { markers: [], taints: [], held: false },
  ]);
});

const secret = { volumes: [{ name: "key", secret: { secretName: "key" } }] };
const [, SAID] = failing("web", "a1");

test.for([
  ["runs", [served("web", "a1"), SAID]],
  [
    "has no word from its kubelet",
    [{ ...unstarted("web", "a1"), status: { conditions: [unstarted("web", "a1").status.conditions[0]] } }, SAID],
  ],
  ["fails for another reason", failing("web", "a1", {}, "invalid sysctl")],
  [
    "has since failed to mount",
    [failing("web", "a1"), event("web", "FailedMount", "timeout", { uid: "uid-web", secondsAgo: -5 })],
  ],
  [
    "asks for a network of its own",
    failing("web", "a1", { metadata: { annotations: { "k8s.v1.cni.cncf.io/networks": "x" } } }),
  ],
  ["has its own security group", failing("web", "a1", { requests: { "vpc.amazonaws.com/pod-eni": "1" } })],
  ["could hang on a claim that is not bound", failing("web", "a1", { claims: ["missing"] })],
  [
    "has failed to mount before",
    [failing("web", "a1"), event("web", "FailedMount", "timeout", { uid: "uid-web", secondsAgo: 5 })],
  ],
  ["could hang on a Secret", [failing("web", "a1", secret), failing("twin", "a1", secret)]],
  ["is belied by a later pod that got an address", [failing("web", "a1", { seconds: 20 }), served("later", "a1", 5)]],
])("a pod that %s closes nothing", async ([_what, objects]) => {
  const cluster = await after(90, objects);
  expect([recordOn(cluster, "a1"), isClosed(cluster, "a1")]).toEqual([undefined, false]);
});

test("pods that could hang by themselves are believed when two namespaces agree", async () => {
  const theirs = { ...secret, metadata: { namespace: "other" } };
  expect(isClosed(await after(31, [failing("web", "a1", secret), failing("api", "a1", theirs)]), "a1")).toBe(true);
});

test("a node that has given out all that its ENIs hold says nothing of its subnet", async () => {
  const all = Array.from({ length: 27 }, (_, each) => served(`old-${each}`, "a1"));
  expect(recordOn(await after(60, [all, failing("web", "a1")]), "a1")).toBeUndefined();
});

test("where the last zone fails too, the marks of the others go and no pod is moved", async () => {
  const cluster = await after(
    31,
    [failing("one", "a1"), failing("two", "a2"), failing("three", "b1", { seconds: -25 })],
    {},
  );
  expect(isClosed(cluster, "a1")).toBe(true);
  await cluster.pass(100);
  expect(["a1", "a2", "b1"].filter((name) => isClosed(cluster, name))).toEqual([]);
  expect(cluster.all("Pod")).toHaveLength(3);
  expect(cluster.events.map(({ reason }) => reason)).toContain("EveryZoneOutOfAddresses");
});

const annotations = { [RECORD]: `0/120/${w.ago(-60)}` };

test.for(["warn", "off"])("with the rule set to %s, a record is removed", async (mode) => {
  const cluster = await after(1, zoned("a1", { annotations }), { rules: { "node-addresses": mode } });
  expect(recordOn(cluster, "a1")).toBeUndefined();
});

const recorded = (name, rest) => zoned(name, { annotations, ...rest });
const preferencesOf = ({ pod }) => pod.spec.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution;
const AWAY = [{ weight: 100, preference: { matchExpressions: [{ key: ZONE, operator: "NotIn", values: ["a"] }] } }];

function withoutNetwork(name, seconds, annotations = {}) {
  const conditions = [{ type: "Ready", status: "False", message: "NetworkReady=false reason:NetworkPluginNotReady" }];
  const node = zoned(name, { creationTimestamp: w.ago(seconds), annotations });
  return { ...node, status: { ...node.status, conditions } };
}

test.for([
  ["two of its nodes are out of addresses", [recorded("a1"), recorded("a2")], AWAY],
  ["one of two is", [recorded("a1")], undefined],
  ["two new nodes never get their network", [withoutNetwork("a3", 200), withoutNetwork("a4", 200)], AWAY],
  [
    "a later node has got its network there",
    [withoutNetwork("a3", 200), withoutNetwork("a4", 200), zoned("a5", { creationTimestamp: w.ago(100) })],
    undefined,
  ],
  [
    "they skip the rule",
    ["a3", "a4"].map((name) => withoutNetwork(name, 200, { "slotkeeper.io/skip": "all" })),
    undefined,
  ],
  ["two new nodes are still starting", [withoutNetwork("a3", 30), withoutNetwork("a4", 30)], undefined],
  ["every other zone fails too", ["a1", "a2", "b1"].map((name) => recorded(name)), undefined],
])("if %s, a new pod's preferences are as expected", async ([_what, nodes, expected]) => {
  expect(preferencesOf(await w.world([NODES, nodes]).create(w.pod("new")))).toEqual(expected);
});

test("a pod is given the preference once, and a pod on the host network never", async () => {
  const world = w.world([NODES, recorded("a1"), recorded("a2")]);
  const { pod } = await world.create(w.pod("new"));
  expect((await world.create(pod)).patch).toEqual([]);
  expect((await world.create(w.pod("agent", { hostNetwork: true }))).patch).toEqual([]);
});

test("a pod whose volume ties it to the zone may pass the taint, so that no node is launched there for it", async () => {
  const nodeSelectorTerms = [
    { matchExpressions: [{ key: "topology.ebs.csi.aws.com/zone", operator: "In", values: ["a"] }] },
  ];
  const ebs = [
    w.claim("data", { volumeName: "pv" }),
    w.volume("pv", { nodeAffinity: { required: { nodeSelectorTerms } } }),
  ];
  const taints = [{ key: TAINT, value: "x", effect: "NoSchedule" }];
  const created = await w
    .world([NODES, ebs, recorded("a1", { taints }), recorded("a2")])
    .create(w.pod("db", { claims: ["data"] }));
  expect([preferencesOf(created), created.pod.spec.tolerations]).toEqual([
    undefined,
    [{ key: TAINT, operator: "Exists" }],
  ]);
});

test("a binding to a new node that has shown a shortage is refused with the numbers", async () => {
  const world = w.world([NODES, recorded("a1", { creationTimestamp: w.ago(5) })]);
  expect((await world.bind(w.pod("web"), "a1")).message).toMatch(/0 addresses free.*after 0 were in use/);
});

test("doctor finds the cause in the record, after the Events have expired", () => {
  const { stuckPods } = reportOn([NODES, recorded("a1"), unstarted("web", "a1", { seconds: 90 })]);
  expect(stuckPods.map(({ finding }) => finding.code)).toEqual(["subnet-exhausted"]);
});
