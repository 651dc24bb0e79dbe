import { describe, expect, test } from "vitest";
import { controlled } from "../support/controllers.ts";
import * as w from "../support/world.ts";

const MEDIUM = { "node.kubernetes.io/instance-type": "m7a.medium" };
const PREEMPTED = { conditions: [{ type: "DisruptionTarget", status: "True", reason: "PreemptionByScheduler" }] };
const batch = (count, more = {}) =>
  Array.from({ length: count }, (_, each) => w.pod(`batch-${each}`, { on: "n", requests: { cpu: "600m" }, ...more }));
const countOn = (cluster) => cluster.get("CSINode", "n").spec.drivers[0].allocatable?.count;
const storage = [w.csiNode("n", w.S3), w.carrier("n"), w.bucket("a"), w.bucket("b")];

/** For each mark that keeps pods off, a node that it closes. Six batch pods hold 3.6 of its 4 CPUs. */
const MARKS = {
  limit: {
    config: { volumeLimits: true },
    manifests: [w.node("n", { pods: 8 }), storage],
    claims: ["a"],
    keepsOff: (cluster) => countOn(cluster) === 0,
  },
  marker: {
    config: { volumeLimits: false },
    manifests: [w.node("n", { pods: 8 }), storage],
    claims: ["a"],
    keepsOff: (cluster, pod) => w.repels(pod, cluster.get("Pod", "proxy-n", "kube-system").metadata.labels ?? {}),
  },
  taint: {
    config: {},
    manifests: [w.node("n", { pods: 58, labels: MEDIUM }), w.daemonSet("aws-node"), w.carrier("n")],
    claims: [],
    keepsOff: (cluster, { metadata: { name } }) =>
      cluster.marksOn("n").taints.length > 0 && !cluster.get("Pod", name, "default").spec.tolerations,
  },
};

describe.each(Object.entries(MARKS))("a %s", (_kind, { config, manifests, claims, keepsOff }) => {
  async function waiting(spec, more = batch(6)) {
    const cluster = controlled([manifests, more], config);
    const raw = w.pod("urgent", { claims, priority: 1000, requests: { cpu: "1" }, status: w.UNSCHEDULABLE, ...spec });
    const { pod } = await w.world([manifests, more], config).create(raw);
    await cluster.pass(1);
    cluster.add(pod);
    await cluster.pass(2);
    return { cluster, pod, isKeptOff: () => keepsOff(cluster, pod) };
  }
  const containers = (container) => ({ containers: [{ name: "app", ...container }] });

  test.each([
    ["needs the CPU of a pod of lower priority", {}],
    ["is system-critical", { priority: 2_000_000_000 }],
    ["has no priority, beside placeholders", { priority: 0 }, batch(6, { priority: -10 })],
    ["may need another pod's GPU", containers({ resources: { limits: { "nvidia.com/gpu": 1 } } })],
    ["may need another pod's host port", containers({ ports: [{ hostPort: 80 }] })],
  ])("yields to a pod that %s, and comes back when that has gone", async (_what, spec, more) => {
    const { cluster, pod, isKeptOff } = await waiting(spec, more);
    expect(isKeptOff()).toBe(false);
    const { pod: next } = await w.world(manifests, config).create(w.pod("next", { claims, priority: -10 }));
    cluster.remove(pod);
    cluster.add(next);
    await cluster.pass(2);
    expect(keepsOff(cluster, next)).toBe(true);
  });

  test.each([
    ["would be placed without preempting, and then lack room", { requests: { cpu: "100m" } }],
    ["has no higher priority", { priority: 0 }],
    ["never preempts", { preemptionPolicy: "Never" }],
    ["is too large even without those pods", { requests: { cpu: "5" } }],
    ["may not run there", { nodeSelector: { pool: "other" } }],
    ["is nominated for another node", { status: { ...w.UNSCHEDULABLE, nominatedNodeName: "m" } }],
  ])("stands against a pod that %s", async (_what, spec) => {
    expect((await waiting(spec)).isKeptOff()).toBe(true);
  });

  test("closes for half a minute after a refusal, so that the other pods are still steered", async () => {
    const { cluster, isKeptOff } = await waiting({});
    const other = w.pod("other", { claims: claims.map(() => "b") });
    cluster.add(other);
    expect((await cluster.engine.review(w.binding(other, "n"))).findings).toMatchObject([{ level: "refused" }]);
    await cluster.pass(2);
    expect(isKeptOff()).toBe(true);
    await cluster.pass(30);
    expect(isKeptOff()).toBe(false);
  });

  test("opens at once for a pod that is told to skip the rules just after a refusal", async () => {
    const { cluster, pod, isKeptOff } = await waiting({ priority: 0, requests: { cpu: "100m" } });
    await cluster.pass(2);
    expect((await cluster.engine.review(w.binding(pod, "n"))).findings).toMatchObject([{ level: "refused" }]);
    await cluster.pass(2);
    expect(isKeptOff()).toBe(true);
    const annotations = { ...pod.metadata.annotations, "slotkeeper.io/skip": "all" };
    cluster.add({ ...pod, metadata: { ...pod.metadata, annotations } });
    await cluster.pass(2);
    expect(isKeptOff()).toBe(false);
  });

  test("lets in a pod that has preempted there, although it still lacks room", async () => {
    const { cluster, pod, isKeptOff } = await waiting({ requests: { cpu: "100m" } });
    const victim = w.pod("victim", { on: "n", status: PREEMPTED });
    cluster.add({ ...pod, status: { ...pod.status, nominatedNodeName: "n" } }, victim);
    cluster.remove(victim);
    await cluster.pass(2);
    expect(isKeptOff()).toBe(false);
  });
});

describe.each(["limit", "marker"])("before a new pod is stored, a %s", (kind) => {
  const { config, manifests, keepsOff } = MARKS[kind];

  async function reviewed(spec, more = batch(6)) {
    const cluster = controlled([manifests, more], config);
    await cluster.pass(1);
    const raw = w.pod("new", { claims: ["a"], priority: 1000, ...spec });
    const { patch, expected } = await cluster.engine.review(w.creation(raw));
    const prepared = expected && cluster.controllers.expected.prepareFor(expected);
    await cluster.pass(0.6);
    await prepared;
    return { cluster, expected, isKeptOff: () => keepsOff(cluster, w.applied(raw, patch)) };
  }
  const asking = kind === "marker" ? w.asking() : [];

  test("opens if it could preempt there, and closes again if it never comes", async () => {
    const { cluster, isKeptOff } = await reviewed({ requests: { cpu: "1" } }, [batch(6), asking]);
    expect(isKeptOff()).toBe(false);
    await cluster.pass(4);
    expect(isKeptOff()).toBe(true);
  });

  test("stands already if it could not, even for the first such pod", async () => {
    expect((await reviewed({})).isKeptOff()).toBe(true);
  });

  test.each([
    ["another node has room", [batch(6), w.node("m", { pods: 8 })]],
    ["its victim would free too few slots for its companion", [batch(6), w.plainPods("n", 1)]],
  ])("is left alone if %s", async (_why, more) => {
    const { expected, isKeptOff } = await reviewed({ requests: { cpu: "1" } }, [more, asking]);
    expect([expected, isKeptOff()]).toEqual([undefined, true]);
  });

  test("opens if its victim's companion would go too", async () => {
    const reader = [w.pod("reader", { on: "n", claims: ["b"] }), w.companion("mp", "pv-b", { on: "n", priority: 1e9 })];
    expect((await reviewed({}, [batch(5, { priority: 1000 }), reader, asking])).isKeptOff()).toBe(false);
  });
});

describe("a pod with two volumes", () => {
  const { config, manifests } = MARKS.limit;
  const both = (more) => w.pod("both", { claims: ["a", "b"], ...more });

  test.each([
    ["raises the limit of a node that has room for it", 4, {}, 2],
    ["leaves that of a node that has none", 5, {}, 1],
    ["leaves that of a node that it may not run on", 4, { nodeSelector: { pool: "other" } }, 1],
  ])("%s", async (_what, pods, spec, count) => {
    const cluster = controlled([manifests, batch(pods)], config);
    await cluster.pass(1);
    cluster.add(both(spec));
    await cluster.pass(2);
    expect(countOn(cluster)).toBe(count);
  });

  test("that could preempt has it raised before the scheduler would preempt to get under it", async () => {
    const cluster = controlled([manifests, batch(4)], config);
    await cluster.pass(1);
    const { expected } = await cluster.engine.review(w.creation(both({ priority: 1000 })));
    expect(expected.opens).toEqual(["n"]);
  });
});
