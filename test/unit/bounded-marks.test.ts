import { describe, expect, test } from "vitest";
import { anyOf, podPassPrefix } from "../../src/objects/terms.ts";
import { controlled } from "../support/controllers.ts";
import * as w from "../support/world.ts";

const FULL = "slotkeeper.io/full.slots-2";
const NO_DISK = "slotkeeper.io/no-disk.local";
const local = (name, namespace = "default") => w.claim(name, { storageClassName: "local" }, { namespace });
const placed = (pod) => ({ ...pod, spec: { ...pod.spec, nodeName: "n" }, status: { phase: "Running" } });
const created = async (manifests, pod, config) => (await w.world(manifests, config).create(pod)).pod;
const exists = (key) => ({ key, operator: "Exists" });
const against = (...terms) => ({
  podAntiAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: terms.map((matchExpressions) => ({
      labelSelector: { matchExpressions },
    })),
  },
});
const sees = (pod, other) =>
  w.termsOf(pod).some(({ namespaces }) => namespaces.includes(other.metadata.namespace)) &&
  w.repels(pod, other.metadata.labels ?? {});
const times = (count, make) => Array.from({ length: count }, (_, each) => make(each));
const roomy = () => [w.node("n", { pods: 20 }), w.carrier("n"), w.storageClass("local")];
const full = (name) => [
  [w.node(name, { pods: 4 }), w.carrier(name), w.bucket(`b-${name}`)],
  [w.pod(`w-${name}`, { on: name, claims: [`b-${name}`] }), w.companion(`mp-${name}`, `pv-b-${name}`, { on: name })],
];
const patches = ({ calls }) => calls.filter(({ method }) => method === "PATCH").length;

describe("a pod that takes a disk", () => {
  const base = () => [roomy(), local("bait", "team-a")];
  const database = (config) =>
    created([base(), w.disk("d", "n"), local("data")], w.pod("db", { claims: ["data"] }), config);

  test("keeps its marker, and a neighbour that only copied it loses it", async () => {
    const copy = w.pod("copy", { on: "n", metadata: { namespace: "team-a", labels: { [NO_DISK]: "x" } } });
    const db = placed(await database({ localDisks: { acrossNamespaces: true } }));
    const cluster = controlled([base(), w.disk("d", "n", { takenBy: "data" }), db, copy]);
    expect(sees(db, copy)).toBe(true);
    await cluster.pass(60);
    expect(sees(db, cluster.get("Pod", "copy", "team-a"))).toBe(false);
    expect(cluster.get("Pod", "db", "default").metadata.labels).toHaveProperty([NO_DISK]);
  });

  test("looks in no other tenant's namespace by default", async () => {
    const db = await database();
    expect(w.termsOf(db)[0].namespaces).toEqual(["kube-system", "default"]);
  });

  test("cannot clear its term by preempting the holder, where a node may have no carrier", async () => {
    const annotations = { "slotkeeper.io/volumes-per-node": "1" };
    const manifests = [
      w.storageClass("local", { provisioner: "disks.example.com", annotations }),
      local("a"),
      local("b"),
    ];
    const make = (name, priority) =>
      created(manifests, w.pod(name, { claims: [name], priority }), { clusterAutoscaler: true });
    const [holder, equal, higher] = [await make("a", 0), await make("b", 0), await make("b", 1000)];
    expect([sees(equal, holder), sees(higher, holder), sees(holder, higher)]).toEqual([true, false, false]);
  });

  test("is not kept from a pod that lists the same claims in another order", async () => {
    const manifests = ["local", "slow"].map((name) => [
      w.storageClass(name),
      w.claim(name, { storageClassName: name }),
    ]);
    const one = await created(manifests, w.pod("one", { claims: ["local", "slow"] }));
    const other = await created(manifests, w.pod("other", { claims: ["slow", "local"] }));
    expect([sees(one, other), sees(other, one)]).toEqual([false, false]);
  });

  test("does not pass for a carrier, since pods of other namespaces do not see it", async () => {
    const node = [
      w.node("n", { pods: 20, labels: { "eks.amazonaws.com/compute-type": "auto" } }),
      w.storageClass("local"),
    ];
    const db = placed(await created([node, local("data")], w.pod("db", { claims: ["data"] })));
    const cluster = controlled([node, w.disk("d", "n", { takenBy: "data" }), db]);
    await cluster.pass(60);
    expect(cluster.events.map(({ reason }) => reason)).toEqual(["NoMarkerCarrier"]);
  });
});

describe("a term with no pass, on a pod that waits for its own disk", () => {
  const world = async (metadata) => {
    const cluster = w.world([roomy(), w.disk("d", "n", { takenBy: "mine" }), local("theirs", "team-a")]);
    cluster.add(w.pod("old", { claims: ["mine"], affinity: against([exists(NO_DISK)]), metadata }));
    const other = await cluster.create(w.pod("other", { claims: ["theirs"], metadata: { namespace: "team-a" } }));
    return { cluster, other: other.pod };
  };

  test("lifts the marker for five minutes, and then only while no other namespace waits", async () => {
    const { cluster, other } = await world({ creationTimestamp: w.ago(1) });
    cluster.add(other);
    expect(cluster.markers("n")).toEqual({});
    cluster.pass(301);
    expect(cluster.markers("n")).toHaveProperty([NO_DISK]);
    cluster.remove("Pod", "team-a/other");
    expect(cluster.markers("n")).toEqual({});
  });

  test("lifts nothing for others if the pod skips the rule", async () => {
    const { cluster, other } = await world({
      creationTimestamp: w.ago(1),
      annotations: { "slotkeeper.io/skip": "local-disks" },
    });
    cluster.add(other);
    expect(cluster.markers("n")).toHaveProperty([NO_DISK]);
  });
});

test("a namespace that pins many pods to a node gets a bounded share of its passes", () => {
  const passOf = (namespace, name) => podPassPrefix(namespace) + name;
  const pinned = (namespace, name) => {
    const terms = times(12, (each) => [
      exists(FULL),
      { key: passOf(namespace, `${name}-${each}`), operator: "DoesNotExist" },
    ]);
    return w.pod(name, { metadata: { namespace }, affinity: { ...w.aimedAt("n"), ...against(...terms) } });
  };
  const markers = w
    .world([full("n"), w.asking(), times(400, (each) => pinned("team-a", `p${each}`)), pinned("team-b", "last")])
    .markers("n");
  expect(Object.keys(markers).filter((key) => key.startsWith("slotkeeper.io/pod."))).toHaveLength(256);
  expect(markers).toHaveProperty([passOf("team-b", "last-0")]);
});

test("a pod with a bucket and a disk causes a write only on the node whose companion it would share", async () => {
  const base = [times(10, (each) => full(`n${each}`)), w.storageClass("local"), local("data")];
  const first = await created([base, w.bucket("own"), local("more")], w.pod("first", { claims: ["own", "more"] }));
  const cluster = controlled([base, w.bucket("own"), local("more"), first]);
  await cluster.pass(60);
  const before = patches(cluster);
  cluster.add(await created(base, w.pod("both", { claims: ["b-n3", "data"] })));
  await cluster.pass(60);
  expect(patches(cluster) - before).toBe(1);
  expect(sees(cluster.get("Pod", "both", "default"), cluster.get("Pod", "proxy-n3", "kube-system"))).toBe(false);
});

test("no carrier shows a joint marker or a count of disks that a pod made up", () => {
  const parts = [FULL, "slotkeeper.io/full.made-up"];
  const joint = [exists(anyOf(parts)), ...parts.map((key) => ({ key, operator: "NotIn", values: ["none"] }))];
  const cluster = w.world([full("n"), w.asking(), w.storageClass("local"), w.disk("d", "n")]);
  const before = cluster.markers("n");
  cluster.add(w.pod("x", { claims: ["b-n"], affinity: against(joint, [exists("slotkeeper.io/no-disks-9.local")]) }));
  expect(cluster.markers("n")).toEqual(before);
});

test("a pod whose claim is gone does not take the marker from the others that need it", async () => {
  const cluster = w.world([
    w.node("n", { pods: 3, creationTimestamp: w.ago(9000) }),
    w.carrier("n"),
    ["a", "b", "c"].map((name) => w.bucket(name)),
  ]);
  for (const name of ["b", "c"]) cluster.add((await cluster.create(w.pod(name, { claims: ["a", name] }))).pod);
  cluster.remove("PersistentVolumeClaim", "default/b");
  cluster.remove("PersistentVolume", "pv-b");
  expect(cluster.markers("n")).toHaveProperty(["slotkeeper.io/full.slots-3"]);
});

test("a companion that could never fit holds no node", () => {
  const [claim, volume] = w.bucket("j", {}, "csi.juicefs.com");
  claim.metadata.annotations = { "juicefs/mount-cpu-request": "1000" };
  const node = w.node("n", { pods: 20, labels: { "karpenter.sh/nodepool": "web" } });
  const cluster = w.world([
    node,
    w.carrier("n"),
    claim,
    volume,
    w.pod("r", { on: "n", claims: ["j"] }),
    w.plainPods("n", 1),
  ]);
  expect(cluster.marks("n").held).toBe(false);
});

test("a carrier that has ended loses its markers", async () => {
  const job = w.pod("job", { on: "n", metadata: { namespace: "kube-system", labels: { [FULL]: "true" } } });
  const cluster = controlled([w.node("n", { pods: 20 })]);
  await cluster.pass();
  cluster.add({ ...job, status: { phase: "Succeeded" } });
  await cluster.pass(1);
  expect(cluster.get("Pod", "job", "kube-system").metadata.labels).toEqual({});
});

test("a pod that could preempt and needs no address tolerates the taint from its creation", async () => {
  const key = "slotkeeper.io/no-addresses";
  const tainted = w.node("n", { taints: [{ key, value: "x", effect: "NoSchedule" }] });
  const tolerations = async (node, spec) => {
    const pod = w.pod("p");
    return (await created([node], { ...pod, spec: { ...pod.spec, ...spec } })).spec.tolerations;
  };
  expect(await tolerations(tainted, { hostNetwork: true, priority: 1000 })).toEqual([exists(key)]);
  const placeholder = w.pod("placeholder", { on: "m", priority: -10 });
  expect(await tolerations([tainted, placeholder], { hostNetwork: true, priority: 0 })).toEqual([exists(key)]);
  expect(await tolerations(tainted, { hostNetwork: true, priority: 0 })).toBeUndefined();
  expect(await tolerations(tainted, { priority: 1000 })).toBeUndefined();
  expect(await tolerations(w.node("n"), { hostNetwork: true, priority: 1000 })).toBeUndefined();
});
