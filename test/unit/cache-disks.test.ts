import { expect, test } from "vitest";
import * as w from "../support/world.ts";

const cached = (name, size = "10Gi", cache = "ephemeral") =>
  w.bucket(name, { cache, cacheEphemeralStorageClassName: "local", cacheEphemeralStorageResourceRequest: size });
const host = (more, metadata) => [w.node("n", { pods: 20, ...metadata }), w.csiNode("n", w.S3), w.carrier("n"), more];
const serving = [w.pod("old", { on: "n", claims: ["a"] }), w.companion("mp", "pv-a", { on: "n" })];
const taken = w.disk("d", "n", { takenBy: "cache" });
const carved = w.storageClass("local", {
  provisioner: "disks.example.com",
  annotations: { "slotkeeper.io/size-per-node": "100Gi" },
});

async function judged(manifests, config) {
  const cluster = w.world([w.storageClass("local"), cached("a"), cached("b"), manifests], config);
  const { pod } = await cluster.create(w.pod("w", { claims: ["b"] }));
  cluster.add(pod);
  return [w.repels(pod, cluster.markers("n")), !(await cluster.bind(pod, "n")).allowed];
}

test.each(
  [
    ["has its one disk taken", true, host([serving, taken])],
    ["has no disk of the class", true, host([])],
    [
      "lacks the bytes",
      true,
      host([carved, { ...taken[0], spec: { ...taken[0].spec, capacity: { storage: "95Gi" } } }]),
    ],
    ["has a free disk", false, host([serving, taken, w.disk("e", "n")])],
    ["has the bytes", false, host(carved)],
    ["is too new to show its disks", false, host([], { creationTimestamp: w.ago(5) })],
    [
      "runs the companion that the pod would share",
      false,
      host([taken, w.pod("old", { on: "n", claims: ["b"] }), w.companion("mp", "pv-b", { on: "n" })]),
    ],
    ["needs no disk for a cache in an emptyDir", false, host([taken, cached("b", "10Gi", "emptyDir")])],
  ].flatMap((row) => [true, false].map((volumeLimits) => [...row, volumeLimits])),
)(
  "a node that %s keeps off a pod whose companion claims a cache: %s",
  async (_what, isKeptOff, manifests, volumeLimits) => {
    expect(await judged(manifests, { volumeLimits })).toEqual([isKeptOff, isKeptOff]);
  },
);

test("two pods are not given one disk for their companions' caches", async () => {
  const cluster = w.world([w.storageClass("local"), cached("a"), cached("b"), host(w.disk("d", "n"))]);
  expect((await cluster.bind(w.pod("first", { claims: ["a"] }), "n")).allowed).toBe(true);
  expect((await cluster.bind(w.pod("second", { claims: ["b"] }), "n")).message).toBe(
    'Node "n" has 1 free disk of StorageClass "local", and with this pod, the caches of companions to come need 2.',
  );
});
