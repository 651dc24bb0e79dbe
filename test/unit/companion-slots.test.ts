import { describe, expect, test } from "vitest";
import { textOf } from "../../src/cluster/finding.ts";
import { needOf } from "../../src/ledger/needs.ts";
import { podSchema } from "../../src/objects/pod.ts";
import {
  ago,
  aimedAt,
  asking,
  bucket,
  carrier,
  claim,
  companion,
  csiNode,
  daemonSet,
  disk,
  node,
  nodeClass,
  nodePool,
  ownedBy,
  plainPods,
  pod,
  repels,
  S3,
  storageClass,
  termsOf,
  UNSCHEDULABLE,
  volume,
  world,
} from "../support/world.ts";

const FULL = "slotkeeper.io/full.slots-2";
const user = (name, claimName, rest = {}) => pod(name, { claims: [claimName], ...rest });

/** One node with a carrier and this many free slots, before `more` is placed. */
const withFree = (slots, more = [], config = {}) =>
  world(
    [node("n", { pods: slots + 2 }), csiNode("n", S3), carrier("n"), plainPods("n", 1), bucket("a"), bucket("b"), more],
    config,
  );

describe("binding", () => {
  test("a pod is refused the last slot, with the arithmetic", async () => {
    expect((await withFree(1).bind(user("w", "a"), "n")).message).toBe(
      'Node "n" has 1 slot free (3 - 2 placed), and with its 1 companion (s3.csi.aws.com) the pod needs 2.',
    );
  });

  test("a plain pod cannot take the slot of a companion that the watch has not shown yet", async () => {
    const cluster = withFree(2);
    expect((await cluster.bind(user("w", "a"), "n")).allowed).toBe(true);
    expect((await cluster.bind(pod("plain"), "n")).message).toContain("(4 - 3 placed - 1 owed to companions)");
  });

  test("bindings that arrive together never share room", async () => {
    const cluster = withFree(3);
    const verdicts = await Promise.all([cluster.bind(user("w1", "a"), "n"), cluster.bind(user("w2", "b"), "n")]);
    expect(verdicts.map(({ allowed }) => allowed)).toEqual([true, false]);
  });

  test.each([
    ["is a dry run", (cluster) => cluster.bind(user("w", "a"), "n", { dryRun: true })],
    ["never shows up", async (cluster) => cluster.bind(user("w", "a"), "n").then(() => cluster.pass(31))],
    ["is deleted", (cluster) => cluster.bind(user("w", "a"), "n").then(() => cluster.remove("Pod", "default/w"))],
    [
      "lands elsewhere",
      (cluster) => cluster.bind(user("w", "a"), "n").then(() => cluster.add(user("w", "a", { on: "m" }))),
    ],
    [
      "is for a pod that is bound already",
      (cluster) => cluster.bind(user("w", "a", { on: "m", phase: "Pending" }), "n"),
    ],
  ])("a binding that %s holds no room", async (_what, first) => {
    const cluster = withFree(2);
    await first(cluster);
    expect((await cluster.bind(user("next", "b"), "n")).allowed).toBe(true);
  });

  test("bindings that never land keep room for a minute in all, however often they are sent", async () => {
    const cluster = withFree(2);
    const allowed = [];
    for (let round = 0; round < 5; round++) {
      await cluster.bind(user("w", "a"), "n");
      allowed.push((await cluster.bind(user("next", "b"), "n", { dryRun: true })).allowed);
      cluster.pass(20);
    }
    expect(allowed).toEqual([false, false, false, true, true]);
  });

  const running = [user("old", "a", { on: "n" }), companion("mp", "pv-a", { on: "n" })];
  const mp = (annotation) => companion("mp", "pv-a", { on: "n", annotations: { [`${S3}/${annotation}`]: "true" } });
  const perPod = bucket("a", { authenticationSource: "pod" });
  test.each([
    ["with the same claim", true, running, {}],
    ["with another service account, on the driver's credentials", true, running, { serviceAccountName: "x" }],
    ["with another service account, on its own credentials", false, [running, perPod], { serviceAccountName: "x" }],
    ["with another fsGroup", false, running, { securityContext: { fsGroup: 7 } }],
    ["whose companion takes no new workload", false, [running, mp("no-new-workload")], {}],
    ["whose companion is unmounting", false, [running, mp("needs-unmount")], {}],
    [
      "that is terminating",
      false,
      [running, user("old", "a", { on: "n", metadata: { deletionTimestamp: ago(0) } })],
      {},
    ],
    ["whose companion was deleted", false, [user("old", "a", { on: "n" }), pod("other", { on: "n" })], {}],
  ])("beside a workload %s, the last slot is enough: %s", async (_what, allowed, present, spec) => {
    expect((await withFree(3, present).bind(user("w", "a", spec), "n")).allowed).toBe(allowed);
  });

  const starting = user("old", "a", { on: "n", phase: "Pending" });
  test.each([
    ["not created yet", [], false],
    ["waiting for the node", [companion("mp", "pv-a", { affinity: aimedAt("n") })], false],
    ["failed", [companion("mp", "pv-a", { on: "n", phase: "Failed" })], false],
    ["not needed by a workload that runs", [user("old", "a", { on: "n" })], true],
  ])("a companion that is %s decides whether a plain pod gets the last slot", async (_what, present, allowed) => {
    expect((await withFree(2, [starting, present]).bind(pod("plain"), "n")).allowed).toBe(allowed);
  });

  test("a companion that exists is not also owed", async () => {
    const cluster = withFree(3, [starting, companion("mp", "pv-a", { affinity: aimedAt("n") })]);
    expect((await cluster.bind(pod("plain"), "n")).allowed).toBe(true);
  });

  test.each([
    [
      "mountpointContainerResourcesRequestsCpu",
      "3",
      { cpu: "1500m" },
      "4000m CPU free (4000m), and with its 1 companion (s3.csi.aws.com) the pod needs 4500m",
    ],
    ["mountpointContainerResourcesLimitsMemory", "6Gi", { memory: "3Gi" }, "the pod needs 9216Mi"],
  ])("%s counts", async (attribute, value, requests, expected) => {
    const cluster = withFree(9, bucket("a", { [attribute]: value }));
    expect((await cluster.bind(user("w", "a", { requests }), "n")).message).toContain(expected);
  });

  test("room is kept for a new node's daemons, but not for one that never comes", async () => {
    const fresh = node("n", { pods: 4, creationTimestamp: ago(60) });
    const cluster = withFree(2, [fresh, daemonSet("logs"), daemonSet("gpu", { nodeSelector: { gpu: "yes" } })]);
    expect((await cluster.bind(user("w", "a"), "n")).message).toContain("- 1 for daemons to come");
    cluster.pass(241);
    expect((await cluster.bind(user("w", "a"), "n")).findings).toEqual([]);
  });

  test.each([
    ["a companion", companion("mp", "pv-b")],
    ["a placeholder", pod("hr", { metadata: { namespace: "mount-s3", labels: { [`${S3}/headroom-for-pod`]: "x" } } })],
    ["a daemon", pod("logs", { metadata: { namespace: "kube-system", ...ownedBy("DaemonSet", "logs") } })],
    ["a system-critical pod", pod("dns", { priority: 2_000_000_000 })],
    [
      "a pod that skips the rule",
      pod("x", { metadata: { annotations: { "slotkeeper.io/skip": "max-pods, companion-slots" } } }),
    ],
  ])("%s is never refused", async (_what, exempt) => {
    expect((await withFree(2, [starting]).bind(exempt, "n")).allowed).toBe(true);
  });

  test("where nothing is hidden, the scheduler's choice stands even if the cache shows the node full", async () => {
    expect((await withFree(0).bind(pod("plain"), "n")).allowed).toBe(true);
  });

  test("in warn mode the pod is bound, and a warning and an Event say what would have happened", async () => {
    const cluster = withFree(1, [], { mode: "warn" });
    const verdict = await cluster.bind(user("w", "a"), "n");
    expect(verdict).toMatchObject({ allowed: true, reasons: ["WouldRefuse"] });
    expect(textOf(verdict.findings[0])).toMatch(/^Would refuse: Node "n" has 1 slot free/);
    expect(cluster.markers("n")).toEqual({});
  });
});

describe("where refusing cannot help", () => {
  async function secondsRefused(cluster, raw) {
    for (let seconds = 0; seconds < 1000; seconds += 10) {
      const { allowed, reasons } = await cluster.bind(raw, "n");
      if (allowed) return { seconds, reasons };
      cluster.pass(10);
    }
  }

  test("a pod with no term is allowed after a minute", async () => {
    expect(await secondsRefused(withFree(1), user("w", "a"))).toEqual({ seconds: 60, reasons: ["RefusalExpired"] });
  });

  test("a pod with a term is allowed after five minutes, or after one on a node with no carrier", async () => {
    const { pod: steered } = await withFree(1).create(user("w", "a"));
    expect((await secondsRefused(withFree(1), steered)).seconds).toBe(300);
    expect(
      (await secondsRefused(world([node("n", { pods: 2 }), plainPods("n", 1), bucket("a")]), steered)).seconds,
    ).toBe(60);
  });

  test("time spent waiting for a new node does not count as refused", async () => {
    const cluster = withFree(1);
    await cluster.bind(user("w", "a"), "n");
    cluster.pass(600);
    expect((await cluster.bind(user("w", "a"), "n")).allowed).toBe(false);
  });

  const PREEMPTED = { conditions: [{ type: "DisruptionTarget", status: "True", reason: "PreemptionByScheduler" }] };
  test.each([
    ["has preempted there", { priority: 9, status: UNSCHEDULABLE }, 0, true],
    ["has had no victim there", { priority: 9, status: UNSCHEDULABLE }, undefined, false],
    ["only waits for its volumes, beside another pod's victim", { priority: 9 }, 0, false],
    ["could not have preempted the victim there", { priority: 9, status: UNSCHEDULABLE }, 9, false],
  ])("a nominated pod that %s", async (_what, { priority, status }, victim, isAllowed) => {
    const cluster = withFree(1);
    if (victim !== undefined) cluster.add(pod("victim", { on: "n", priority: victim, status: PREEMPTED }));
    cluster.remove("Pod", "default/victim");
    const verdict = await cluster.bind(
      user("w", "a", { priority, status: { ...status, nominatedNodeName: "n" } }),
      "n",
    );
    expect([verdict.allowed, verdict.reasons]).toEqual([isAllowed, isAllowed ? ["BoundAfterPreemption"] : []]);
  });

  test.each([
    [5, ["NodeTooSmall"], {}],
    [60, [], { [FULL]: "true" }],
  ])("a too-small node with only daemons, launched %i s ago for a pod 10 s old", async (age, reasons, markers) => {
    const cluster = world([
      node("n", { pods: 2, creationTimestamp: ago(age) }),
      csiNode("n", S3),
      carrier("n"),
      bucket("a"),
    ]);
    const { pod: steered } = await cluster.create(user("w", "a"));
    cluster.add(steered);
    expect(cluster.markers("n")).toEqual(markers);
    expect((await cluster.bind(steered, "n")).reasons).toEqual(reasons);
  });

  test.each([
    [true, {}],
    [false, { [FULL]: "true" }],
  ])("with a binding whose pod is not seen yet (a daemon's: %s), such a node gets %j", async (isOfDaemon, markers) => {
    const cluster = world([
      node("n", { pods: 3, creationTimestamp: ago(5) }),
      csiNode("n", S3),
      carrier("n"),
      bucket("a"),
    ]);
    cluster.add((await cluster.create(user("w", "a"))).pod);
    const context = cluster.engine.context();
    const unseen = podSchema.parse(pod("unseen"));
    const need = needOf(unseen, context);
    context.reservations.add("default/unseen", "n", need, context.now, isOfDaemon ? unseen : undefined);
    expect(cluster.markers("n")).toEqual(markers);
  });

  test.each([
    ["node.kubernetes.io/not-ready", {}],
    ["example.com/warming", {}],
    ["example.com/team", { [FULL]: "true" }],
  ])("such a new node with the taint %s gets the markers %j", async (key, markers) => {
    const taint = (key) => [{ key, effect: "NoSchedule" }];
    const labels = { "karpenter.sh/nodepool": "web" };
    const cluster = world([
      node("n", { pods: 2, creationTimestamp: ago(5), taints: taint(key), labels }),
      nodePool(["m5.large"], { startupTaints: taint("example.com/warming") }),
      csiNode("n", S3),
      carrier("n"),
      bucket("a"),
    ]);
    cluster.add((await cluster.create(user("w", "a"))).pod);
    expect(cluster.markers("n")).toEqual(markers);
  });
});

describe("markers and terms", () => {
  test("a node is marked once a pod and its companion no longer fit, if some pod has a term against that", () => {
    expect([withFree(2, asking()), withFree(1)].map((cluster) => cluster.markers("n"))).toEqual([{}, {}]);
    expect(withFree(1, asking()).markers("n")).toEqual({ [FULL]: "true" });
  });

  test("a cluster without such volumes gets no marker", () => {
    expect(world([node("n", { pods: 1 }), carrier("n")]).markers("n")).toEqual({});
  });

  test.each([
    ["kube-system", {}],
    ["daemons", { markers: { namespace: "daemons" } }],
  ])("a term lists the carriers' namespace, %s", async (name, config) => {
    const [term] = termsOf((await withFree(1, [], config).create(user("w", "a"))).pod);
    expect(term.namespaces).toEqual([name]);
  });

  test("a marked node repels a pod with a new mount, and lets one through that would share", async () => {
    const cluster = withFree(3, [asking(), user("old", "a", { on: "n" }), companion("mp", "pv-a", { on: "n" })]);
    expect(repels((await cluster.create(user("w", "b"))).pod, cluster.markers("n"))).toBe(true);
    expect(repels((await cluster.create(user("w", "a"))).pod, cluster.markers("n"))).toBe(false);
  });

  test.each([1, 2, 3].flatMap((free) => [[], ["a"], ["a", "b"]].map((present) => [free, present])))(
    "with %i free and the mounts %j, the terms of a pod with two buckets agree with the binding",
    async (free, present) => {
      const there = present.map((name) => [
        user(`old-${name}`, name, { on: "n" }),
        companion(`mp-${name}`, `pv-${name}`, { on: "n" }),
      ]);
      const cluster = withFree(free + 2 * present.length, there);
      const { pod: steered } = await cluster.create(pod("w", { claims: ["a", "b"] }));
      cluster.add(steered);
      const fits = free >= 3 - present.length;
      expect(repels(steered, cluster.markers("n"))).toBe(!fits);
      expect((await cluster.bind(steered, "n")).allowed).toBe(fits);
    },
  );

  test("a node with CPU for the pod or its companion, but not for both, is marked for that pod", async () => {
    const cluster = withFree(9, bucket("a", { mountpointContainerResourcesRequestsCpu: "2" }));
    const large = (await cluster.create(user("large", "a", { requests: { cpu: "3" } }))).pod;
    const small = (await cluster.create(user("small", "a", { requests: { cpu: "1" } }))).pod;
    cluster.add(large, small);
    expect([large, small].map((each) => repels(each, cluster.markers("n")))).toEqual([true, false]);
  });

  test.each([
    [
      "set aside for it",
      [
        claim("c", { storageClassName: "" }),
        volume("pv", { csi: { driver: S3 }, claimRef: { namespace: "default", name: "c" } }),
      ],
    ],
    [
      "free in its class",
      [claim("c", { storageClassName: "s3" }), volume("pv", { csi: { driver: S3 }, storageClassName: "s3" })],
    ],
  ])("an unbound claim is recognised by the volume that is %s", async (_how, present) => {
    expect(termsOf((await world(present).create(user("w", "c"))).pod)).toHaveLength(1);
  });

  test.each([
    ["has a nodeName", { on: "n" }],
    ["is aimed at a node", { affinity: aimedAt("n") }],
    ["selects a hostname", { nodeSelector: { "kubernetes.io/hostname": "n" } }],
  ])("nothing is injected into a pod that %s", async (_what, spec) => {
    expect((await withFree(1).create(user("w", "a", spec))).patch).toEqual([]);
  });

  test("a pod that its disk ties to a full node is let through the marker, and gets the next room", async () => {
    const cluster = withFree(1, [storageClass("local"), claim("data", { storageClassName: "local" })]);
    const { pod: pinned } = await cluster.create(pod("w", { claims: ["a", "data"] }));
    const { pod: other } = await cluster.create(user("other", "b"));
    cluster.add(pinned, disk("d", "n", { takenBy: "data" }));
    expect([pinned, other].map((each) => repels(each, cluster.markers("n")))).toEqual([false, true]);
    expect((await cluster.bind(pinned, "n")).allowed).toBe(false);
    cluster.remove("Pod", "default/n-plain-0");
    expect((await cluster.bind(pod("plain"), "n")).message).toContain("2 held for pods whose disk is here");
    expect((await cluster.bind(pinned, "n")).allowed).toBe(true);
  });
});

test.each([
  ["gets no term, which would have a node launched in vain", "1", 0],
  ["gets one if a node that exists could hold it", "4", 1],
])("a pod whose companion fits no type that can be launched %s", async (_what, cpu, terms) => {
  const heavy = bucket("a", { mountpointContainerResourcesRequestsCpu: "2" });
  const { pod: created, findings } = await world([
    node("n", { cpu }),
    nodeClass(),
    nodePool(["m7a.medium"]),
    heavy,
  ]).create(user("w", "a"));
  expect([termsOf(created).length, findings.at(-1).code]).toEqual([terms, "no-type-fits"]);
});
