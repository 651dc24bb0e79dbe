import { describe, expect, test } from "vitest";
import {
  aimedAt,
  avoiding,
  claim,
  companion,
  disk,
  node,
  pod,
  repels,
  storageClass,
  termsOf,
  volume,
  world,
} from "../support/world.ts";

const NO_DISK = "slotkeeper.io/no-disk.local";
const unbound = (...names) => names.map((name) => claim(name, { storageClassName: "local" }));
const local = (more = [], settings = {}, config = {}) =>
  world([storageClass("local", settings), node("n"), unbound("a", "b"), more], config);
const perNode = (value, rest = {}) => ({ annotations: { "slotkeeper.io/volumes-per-node": value }, ...rest });
const created = async (cluster, name, rest) => (await cluster.create(pod(name, rest))).pod;
const ephemeral = [{ name: "scratch", ephemeral: { volumeClaimTemplate: { spec: { storageClassName: "local" } } } }];

describe("a new pod", () => {
  test("repels another that wants the single disk, but not one with the same claim", async () => {
    const cluster = local();
    const [a, b, backup] = await Promise.all(["a", "b", "a"].map((name) => created(cluster, "p", { claims: [name] })));
    expect(repels(a, b.metadata.labels)).toBe(true);
    expect(repels(a, backup.metadata.labels)).toBe(false);
  });

  test("with acrossNamespaces looks for such pods in the namespaces that wait for a disk, and in no other", async () => {
    const inNamespace = (namespace, storageClassName) => claim("c", { storageClassName }, { namespace });
    const cluster = local(
      [inNamespace("team-b", "local"), inNamespace("team-c", "ebs")],
      {},
      { localDisks: { acrossNamespaces: true } },
    );
    const [term] = termsOf(await created(cluster, "p", { claims: ["a"] }));
    expect([term.namespaces, term.namespaceSelector]).toEqual([["kube-system", "default", "team-b"], undefined]);
  });

  test("with an ephemeral volume and no name yet repels its own siblings", async () => {
    const sibling = await created(local(), undefined, { volumes: ephemeral, metadata: { generateName: "web-" } });
    expect(repels(sibling, sibling.metadata.labels)).toBe(true);
  });

  test.each([
    ["two volumes on some node", local([disk("d1", "n"), disk("d2", "n")])],
    ["the annotation", local([], perNode("2"))],
  ])("gets only the marker's term where %s says that a node has several disks", async (_what, cluster) => {
    const stored = await created(cluster, "p", { claims: ["a"] });
    expect(termsOf(stored).map(({ labelSelector }) => labelSelector.matchExpressions[0].key)).toEqual([NO_DISK]);
    expect(stored.metadata.labels).toBeUndefined();
  });

  test.each([
    ["its claim is bound", local(disk("d", "n", { takenBy: "a" })), {}],
    ["it is aimed at a node", local(), { affinity: aimedAt("n") }],
    ["another of its claims ties it to a node", local(disk("d", "n", { takenBy: "b" })), { claims: ["a", "b"] }],
    ["its claim does not exist", local(), { claims: ["missing"] }],
    ["the class binds at once", local([], { volumeBindingMode: "Immediate" }), {}],
    ["the class has a provisioner", local([], { provisioner: "ebs.csi.aws.com" }), {}],
    ["the class's volumes span a zone", local(disk("d", "us-east-1a", { key: "topology.kubernetes.io/zone" })), {}],
    ["the class has a volume that any node can use", local([volume("nfs", { storageClassName: "local" })]), {}],
  ])("is left alone if %s", async (_why, cluster, spec) => {
    expect(await cluster.create(pod("p", { claims: ["a"], ...spec }))).toMatchObject({ findings: [], patch: [] });
  });

  test.each([
    ["is bound on a node that has vanished", local(disk("d", "gone", { takenBy: "a" }))],
    [
      "names no class, and the default is local",
      local([claim("a")], { annotations: { "storageclass.kubernetes.io/is-default-class": "true" } }),
    ],
  ])("is steered if its claim %s", async (_why, cluster) => {
    expect(repels(await created(cluster, "p", { claims: ["a"] }), { [NO_DISK]: "true" })).toBe(true);
  });

  test("that was copied from an older one loses the terms that would keep it from its disk", async () => {
    const cluster = local();
    const original = await created(cluster, "p", { claims: ["a"] });
    cluster.add(disk("d", "n", { takenBy: "a" }));
    const { pod: restored } = await cluster.create(original);
    expect([termsOf(restored), restored.metadata.labels]).toEqual([[], {}]);
  });

  test("under a CrossNamespacePodAffinity quota gets a warning and no patch", async () => {
    const spec = {
      scopeSelector: { matchExpressions: [{ scopeName: "CrossNamespacePodAffinity", operator: "Exists" }] },
    };
    const quota = { apiVersion: "v1", kind: "ResourceQuota", metadata: { name: "no-affinity" }, spec };
    const { findings, patch } = await local([quota]).create(pod("p", { claims: ["a"] }));
    expect(findings).toMatchObject([{ level: "warned", message: expect.stringContaining('"no-affinity"') }]);
    expect(patch).toEqual([]);
  });

  test("is told of an annotation that is not a count", async () => {
    const { findings } = await local([], perNode("two")).create(pod("p", { claims: ["a"] }));
    expect(findings[0].message).toContain('slotkeeper.io/volumes-per-node is "two"');
  });

  test("gets valid label keys whatever the length of the class's name", async () => {
    const name = `${"very-long.".repeat(20)}class`;
    const stored = await created(world([storageClass(name), claim("a", { storageClassName: name })]), "p", {
      claims: ["a"],
    });
    const keys = termsOf(stored).map(({ labelSelector }) => labelSelector.matchExpressions[0].key);
    expect([...keys, ...Object.keys(stored.metadata.labels)]).toEqual(
      Array(3).fill(expect.stringMatching(/^slotkeeper\.io\/[a-z][a-z0-9.-]{0,61}[a-z0-9]$/)),
    );
  });
});

describe("a node", () => {
  const onDemand = perNode("2", { provisioner: "local.csi.example.com" });
  const taken = (name, rest = {}) => disk(name, "n", { takenBy: `old-${name}`, ...rest });
  const byDriverKey = [
    node("n", { labels: { "openebs.io/nodename": "n" } }),
    taken("d", { key: "openebs.io/nodename" }),
  ];
  test.each([
    ["no volumes yet", false, local()],
    ["a free disk", false, local([taken("d1"), disk("d2", "n")])],
    ["every disk taken, though by no pod", true, local([taken("d1"), taken("d2")])],
    ["its only disk taken, while others have two", true, local([taken("d"), disk("e1", "m"), disk("e2", "m")])],
    ["its disk taken and tied by a driver's key", true, local(byDriverKey)],
    ["one of two on-demand disks taken", false, local([taken("d1")], onDemand)],
    ["both on-demand disks taken", true, local([taken("d1"), taken("d2")], onDemand)],
  ])("with %s is marked: %s", (_what, marked, cluster) => {
    expect(cluster.markers("n")).toEqual({});
    cluster.add(avoiding(NO_DISK, "a"));
    expect(NO_DISK in cluster.markers("n")).toBe(marked);
  });

  test("is open to the pod whose claim is bound on it, before and after its binding, and to no other", async () => {
    const cluster = local();
    const waiting = await created(cluster, "p", { claims: ["a"] });
    cluster.add(waiting, disk("d", "n", { takenBy: "a" }));
    const other = await created(cluster, "other", { claims: ["b"] });
    const repelled = () => [waiting, other].map((each) => repels(each, cluster.markers("n")));
    expect(repelled()).toEqual([false, true]);
    cluster.add({ ...waiting, spec: { ...waiting.spec, nodeName: "n" } });
    expect(repelled()).toEqual([false, true]);
  });

  test("is open to a mount pod that copied its workload's affinity", async () => {
    const cluster = local();
    const { spec } = await created(cluster, "p", { claims: ["a"] });
    cluster.add(disk("d", "n", { takenBy: "a" }), avoiding(NO_DISK, "b"));
    const mount = companion("mount", "pv", {
      affinity: spec.affinity,
      nodeSelector: { "kubernetes.io/hostname": "n" },
    });
    expect(repels(mount, cluster.markers("n"))).toBe(true);
    cluster.add(mount);
    expect(repels(mount, cluster.markers("n"))).toBe(false);
  });

  test("with one free disk repels a pod that needs two, and no other", async () => {
    const cluster = local([taken("d1"), disk("d2", "n")]);
    const pods = [
      await created(cluster, "two", { claims: ["a", "b"] }),
      await created(cluster, "one", { claims: ["a"] }),
    ];
    cluster.add(pods);
    expect(pods.map((each) => repels(each, cluster.markers("n")))).toEqual([true, false]);
  });
});
