import fc from "fast-check";
import { expect, test } from "vitest";
import { progressOn } from "../../src/commands/doctor/command.ts";
import { BAR_CELLS, barOf } from "../../src/commands/doctor/page.ts";
import { causes, creating, event, old, palette, reportOn, text, unschedulable } from "../support/doctor.ts";
import * as w from "../support/world.ts";

const host = (name, options = {}) => [w.node(name, options), w.csiNode(name, w.S3), w.carrier(name)];
const reader = (on, metadata) => w.pod(`reader-${on}`, { on, phase: "Pending", claims: ["data"], metadata });
const waiting = (claims, spec = {}) => [
  w.storageClass("local"),
  claims.map((name) => w.claim(name, { storageClassName: "local" })),
  w.pod("db", { claims, metadata: old, ...spec }),
];

test("a pod without room for its companion is stuck only once it has waited a minute", () => {
  const young = reportOn([host("a", { pods: 2 }), w.bucket("data"), reader("a", {})]);
  expect(young).toMatchObject({ healthy: true, stuckPods: [] });
  expect(text(young)).toMatch(/Not stuck yet.*\n.*No room for a companion: default\/reader-a/);
  const later = reportOn([host("a", { pods: 2 }), w.bucket("data"), reader("a", old)]);
  expect(causes(later.stuckPods)).toEqual(["reader-a no-companion-room"]);
});

test("a pod that is slow for another cause is listed, and is a problem only if strict", () => {
  const manifests = [host("a"), w.bucket("data"), reader("a", old)];
  const report = reportOn(manifests);
  expect(report).toMatchObject({ healthy: true, stuckPods: [], otherPods: [{ pod: { name: "reader-a" } }] });
  expect(text(report)).toMatch(/^Found 1 pod waiting for another reason.*No condition or Event says why/s);
  expect(reportOn(manifests, {}, { strict: true }).healthy).toBe(false);
  expect(reportOn([host("a"), w.pod("new")], {}, { strict: true }).healthy).toBe(true);
});

test("other pods are grouped by workload and reason, with what was said", () => {
  const metadata = { labels: { "pod-template-hash": "7d9" }, ...w.ownedBy("ReplicaSet", "web-7d9") };
  const pulling = {
    containerStatuses: [{ state: { waiting: { reason: "ImagePullBackOff", message: "no such tag" } } }],
  };
  const page = text(
    reportOn([
      host("a"),
      ["web-1", "web-2"].map((name) =>
        unschedulable(name, "0/1 nodes are available: 1 Insufficient cpu.", { metadata }),
      ),
      event("web-1", "FailedScheduling", "all instance types exceed limits", { by: "karpenter" }),
      event("web-2", "FailedScheduling", "all instance types exceed limits", { by: "karpenter" }),
      w.pod("web-3", { on: "a", phase: "Pending", metadata, status: pulling }),
    ]),
  );
  expect(page).toMatch(
    /Deployment\/web: default\/web-1, default\/web-2 .*\n.*Insufficient cpu.\n.*\[karpenter\].*limits/,
  );
  expect(page).toMatch(/Deployment\/web: default\/web-3 .*\n.*\[kubelet\] ImagePullBackOff: no such tag/);
});

test("only the newest Event of each reason counts, and none of an earlier pod or an earlier stage", () => {
  const { otherPods } = reportOn([
    host("a"),
    creating("p", "a"),
    event("p", "FailedMount", "older", { secondsAgo: 60 }),
    event("p", "FailedMount", "newer"),
    event("p", "FailedScheduling", "before its binding", { by: "default-scheduler" }),
    event("p", "FailedAttachVolume", "of a namesake", { uid: "another" }),
  ]);
  expect(otherPods[0].said).toEqual([{ by: "kubelet", reason: "FailedMount", message: "newer" }]);
});

test("a pod that waits for a launch shows why its NodeClaim is unfinished", () => {
  const conditions = [
    { type: "Launched", status: "False", reason: "InsufficientCapacityError", message: "none in 1a" },
  ];
  const { stuckPods } = reportOn([
    host("a"),
    unschedulable("p", "0/1 nodes are available"),
    event("p", "Nominated", "Pod should schedule on: nodeclaim/web-x", { by: "karpenter" }),
    { apiVersion: "karpenter.sh/v1", kind: "NodeClaim", metadata: { name: "web-x" }, spec: {}, status: { conditions } },
  ]);
  expect(causes(stuckPods)).toEqual(["p launch-fails"]);
  expect(stuckPods[0].said.at(-1)).toMatchObject({ by: "NodeClaim web-x", message: "none in 1a" });
});

test("a waiting pod lacks a disk unless one node that it may run on has all that it needs", () => {
  const stuck = (...manifests) => causes(reportOn(manifests).stuckPods);
  const tainted = { taints: [{ key: "team", effect: "NoSchedule" }] };
  const short = ["db no-free-disk"];
  expect(stuck(host("a"), w.disk("d", "a"), waiting(["x"]))).toEqual([]);
  expect(stuck(host("a"), w.disk("d", "a", { takenBy: "y" }), waiting(["x"]))).toEqual(short);
  expect(stuck(host("a"), w.disk("d", "gone"), waiting(["x"]))).toEqual(short);
  expect(stuck(host("a", tainted), w.disk("d", "a"), waiting(["x"]))).toEqual(short);
  expect(stuck(host("a"), host("b"), w.disk("d", "a"), w.disk("e", "b"), waiting(["x", "y"]))).toEqual(short);
  expect(stuck(host("a"), waiting(["x"], { schedulingGates: [{ name: "later" }] }))).toEqual([]);
});

test("a rule that warns still finds its conflict, once, and a rule that is off does not", () => {
  const manifests = [w.daemonSet("aws-node"), w.nodeClass({ kubelet: { maxPods: 58 } }), w.nodePool(["m7a.medium"])];
  expect(reportOn(manifests, { mode: "warn" }).conflicts).toMatchObject([
    { subject: { kind: "EC2NodeClass" }, rule: "max-pods" },
  ]);
  expect(reportOn(manifests, { rules: { "max-pods": "off" } })).toMatchObject({ healthy: true, conflicts: [] });
});

test("a full node is a problem only without a carrier", () => {
  const full = [w.node("a"), w.plainPods("a", 3), w.asking()];
  expect(reportOn(full).nodes[0].problems).toMatchObject([{ code: "no-carrier" }]);
  expect(reportOn([full, w.carrier("a")]).healthy).toBe(true);
});

test("of 5,000 nodes the one in trouble comes first, on a short page", () => {
  const nodes = Array.from({ length: 4999 }, (_, each) => host(`n${each}`));
  const report = reportOn([nodes, host("z", { pods: 2 }), w.bucket("data"), reader("z", old)]);
  expect(text(report)).toMatch(/NODE .*\n {2}z .*\[##!\].*1 stuck/);
  expect(text(report)).toContain("and 4995 more");
  expect(text(report).split("\n").length).toBeLessThan(50);
  expect(text(report, true).match(/^ {2}n\d+ /gm)).toHaveLength(4999);
});

test("a bar keeps its width, and shows every part however small", () => {
  const count = fc.oneof(fc.nat(2), fc.nat(737));
  const parts = fc.record({ used: count, owed: count, kept: count, free: count, withoutAddress: count });
  const property = fc.property(parts, (slots) => {
    const counts = [slots.used, slots.owed, slots.kept, slots.free, slots.withoutAddress];
    const total = counts.reduce((sum, each) => sum + each);
    const bar = barOf({ ...slots, total, over: 0, usedWithoutAddress: 0 }, palette);
    expect(bar).toHaveLength(BAR_CELLS + 2);
    expect([..."#+~.x"].map((glyph) => bar.includes(glyph))).toEqual(counts.map((each) => each > 0));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a name cannot control the terminal", () => {
  const name = "a\x1b[2J\nb";
  const page = text(reportOn([host(name, { pods: 2 }), w.bucket("data"), reader(name, old)]));
  expect(page).toContain("a\\u001b[2J\\u000ab");
  expect(page).not.toContain("\x1b");
});

test("progress is silent until the work has turned out long", () => {
  const written = [];
  let now = 0;
  const progress = progressOn({ write: (line) => written.push(line) }, () => now);
  for (now of [0, 1999, 2000, 2001, 4000]) progress.update(`at ${now}`);
  expect(written).toEqual(["at 2000\n", "at 4000\n"]);
});

test("a forecast pod is not counted among the pods that wait", () => {
  const othersWith = (labels) => reportOn([host("a"), w.pod("p", { metadata: { ...old, labels } })]).otherPods;
  expect(othersWith({})).toHaveLength(1);
  expect(othersWith({ "slotkeeper.io/forecast": "true" })).toEqual([]);
});

test("pods of one workload that the scheduler turns away for different reasons are each quoted", () => {
  const metadata = w.ownedBy("StatefulSet", "db");
  const messages = ["0/1 nodes: 1 Insufficient cpu.", "0/2 nodes: 2 Insufficient cpu.", 'claim "x" not found.'];
  const page = text(reportOn([host("a"), messages.map((each, at) => unschedulable(`db-${at}`, each, { metadata }))]));
  expect(page).toMatch(/db-0, default\/db-1 .*\n.*Insufficient cpu.\n.*db-2 .*\n.*not found/);
});

test("a selection that matches no pod does not say that all is well", () => {
  const report = reportOn([host("a"), creating("p", "a")], {}, { isWanted: () => false });
  expect(text(report)).toMatch(/^No pod matches/);
});
