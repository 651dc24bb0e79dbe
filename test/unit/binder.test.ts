import { expect, test } from "vitest";
import { Compactor } from "../../src/kube/compact.ts";
import { mountsOf } from "../../src/ledger/needs.ts";
import { KINDS } from "../../src/objects/kinds.ts";
import { claim, disk, pod, S3, storageClass, volume, world } from "../support/world.ts";

const sized = (storage) => ({ resources: { requests: { storage } } });
const asked = { accessModes: ["ReadWriteMany"], ...sized("10Gi") };

function free(name, { metadata, phase = "Available", ...spec } = {}) {
  const offered = { accessModes: ["ReadWriteMany", "ReadOnlyMany"], capacity: { storage: "10Gi" } };
  const made = volume(name, { ...offered, csi: { driver: S3, volumeHandle: name }, ...spec });
  return { ...made, metadata: { ...made.metadata, labels: { team: "a" }, ...metadata }, status: { phase } };
}

function companions({ engine, cluster }, spec = { claims: ["data"] }) {
  const workload = KINDS.Pod.schema.parse(pod("db", spec));
  return mountsOf(workload, { view: cluster.view, config: engine.config }).length;
}

const expression = (operator, values) => ({ selector: { matchExpressions: [{ key: "team", operator, values }] } });
const setAside = { claimRef: { namespace: "default", name: "data" } };

test.for([
  ["fits it", 1, {}, {}],
  ["is too small", 0, sized("11G"), {}],
  ["lacks an access mode", 0, { accessModes: ["ReadWriteMany", "ReadWriteOnce"] }, {}],
  ["is not the block device that it asks for", 0, { volumeMode: "Block" }, {}],
  ["spells out the default volume mode", 1, {}, { volumeMode: "Filesystem" }],
  ["is of another class", 0, {}, { storageClassName: "other" }],
  [
    "is of another class by annotation",
    0,
    {},
    { metadata: { annotations: { "volume.beta.kubernetes.io/storage-class": "x" } } },
  ],
  ["is of another attributes class", 0, { volumeAttributesClassName: "gold" }, {}],
  ["has the selected label", 1, { selector: { matchLabels: { team: "a" } } }, {}],
  [
    "has the selected label and another class",
    0,
    { selector: { matchLabels: { team: "a" } } },
    { storageClassName: "x" },
  ],
  ["lacks the selected label", 0, { selector: { matchLabels: { team: "b" } } }, {}],
  ["meets an empty selector", 1, { selector: {} }, {}],
  ["meets an expression", 1, expression("Exists", null), {}],
  ["fails an expression", 0, expression("NotIn", ["a"]), {}],
  ["has failed", 0, {}, { phase: "Failed" }],
  ["was only just created", 1, {}, { phase: "Pending" }],
  ["is being deleted", 0, {}, { metadata: { deletionTimestamp: "2026-06-01T11:00:00Z" } }],
  ["states no size and no access mode", 1, {}, { capacity: null, accessModes: null }],
  ["has a size where the claim has none", 1, { resources: null }, {}],
])("with a free bucket that %s, a claim or an ephemeral volume needs %i companions", ([, count, ask, offer]) => {
  const spec = { ...asked, ...ask };
  const cluster = world([free("bucket", offer), claim("data", spec)]);
  expect(companions(cluster)).toBe(count);
  expect(companions(cluster, { volumes: [{ name: "v", ephemeral: { volumeClaimTemplate: { spec } } }] })).toBe(count);
});

test("a volume that is set aside for a claim must still hold it", () => {
  const bucket = free("bucket", { ...setAside, storageClassName: "other" });
  expect(companions(world([bucket, claim("data", asked)]))).toBe(1);
  expect(companions(world([bucket, claim("data", sized("1Ti"))]))).toBe(0);
});

test("the smallest volume that fits wins, as volumes come and go", () => {
  const cluster = world([free("bucket", { capacity: { storage: "1Ti" } }), claim("data", asked)]);
  expect(companions(cluster)).toBe(1);
  cluster.add(free("nfs", { csi: null }));
  expect(companions(cluster)).toBe(0);
  cluster.remove("PersistentVolume", "nfs");
  expect(companions(cluster)).toBe(1);
});

test("two claims of a pod do not get the same volume", () => {
  const cluster = world([free("bucket"), claim("a", asked), claim("b", asked)]);
  expect(companions(cluster, { claims: ["a", "b"] })).toBe(1);
});

test("a claim that nothing fits is provisioned, unless it has a selector", () => {
  const small = free("small", { storageClassName: "s3", capacity: { storage: "1Gi" }, csi: null });
  const needed = (more) =>
    companions(
      world([
        storageClass("s3", { provisioner: S3 }),
        small,
        claim("data", { ...asked, storageClassName: "s3", ...more }),
      ]),
    );
  expect([needed({}), needed({ selector: { matchLabels: { team: "b" } } })]).toEqual([1, 0]);
});

test("a claim that the scheduler left to the provisioner takes no free volume", () => {
  const annotations = { "volume.kubernetes.io/selected-node": "n" };
  expect(companions(world([free("bucket"), claim("data", asked, { annotations })]))).toBe(0);
});

test("a selector finds its bucket in the server's cache, among local disks", () => {
  const disks = Array.from({ length: 50 }, (_, each) => disk(`d${each}`, `n${each}`, { storageClassName: "" }));
  const cluster = world([disks, claim("data", { ...asked, selector: { matchLabels: { team: "a" } } })]);
  const parsed = KINDS.PersistentVolume.schema.parse(free("bucket", { capacity: null }));
  cluster.cluster.view.set("PersistentVolume", new Compactor(() => false).compact("PersistentVolume", parsed));
  expect(companions(cluster)).toBe(1);
});
