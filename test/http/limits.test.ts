import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { pino } from "pino";
import supertest from "supertest";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { MOST_BYTES, ReviewSize } from "../../src/engine/bounds.ts";
import { BoundedCache } from "../../src/plumbing/cache.ts";
import { buildApp } from "../../src/server/app.ts";
import { Metrics } from "../../src/server/metrics.ts";
import { Snapshot } from "../../src/store/store.ts";
import { runCli } from "../support/cli.ts";
import {
  binding,
  bucket,
  creation,
  NOW,
  node,
  nodeClass,
  nodePool,
  pod,
  S3,
  validation,
  world,
} from "../support/world.ts";

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const times = (length, item) => Array.from({ length }, (_, at) => item(at));
const map = (length, value = "1") => Object.fromEntries(times(length, (at) => [`k${at}`, value]));
const zones = (count) => ({
  key: "topology.kubernetes.io/zone",
  operator: "NotIn",
  values: times(count, (at) => `z${at}`),
});
const within = (nodeSelectorTerms) => ({ affinity: { nodeAffinity: { [REQUIRED]: { nodeSelectorTerms } } } });
const inline = (name, volumeAttributes) => ({ name, csi: { driver: S3, volumeAttributes } });
const workload = (more = {}) => pod("w", { claims: ["a"], ...more });
const cluster = (...more) =>
  world([
    node("large", { pods: 300 }),
    node("n"),
    bucket("a"),
    nodeClass(),
    nodePool(["m5.large", "m5.8xlarge"]),
    more,
  ]);

const textOf = ({ phase, group, kind, ...rest }) =>
  JSON.stringify({
    kind: "AdmissionReview",
    apiVersion: "admission.k8s.io/v1",
    request: { uid: "42", kind: { group, version: "v1", kind }, ...rest },
  });
const padded = (bytes) => textOf(creation(workload({ metadata: { annotations: { a: "x".repeat(bytes) } } })));
const unchecked = (text) => ({ uid: "42", allowed: true, warnings: [`slotkeeper: allowed unchecked: ${text}`] });

async function serving(review = (...args) => cluster().engine.review(...args)) {
  const app = buildApp({ review, unready: () => undefined, log: pino({ level: "silent" }) });
  onTestFinished(() => app.close());
  const url = await app.listen({ host: "127.0.0.1", port: 0 });
  const post = (body) => supertest(url).post("/mutate").type("json").send(body);
  return { url, post, send: async (body) => (await post(body).expect(200)).body.response };
}

const POD_LIMITS = [
  ["containers", 1000, (count) => ({ containers: times(count, () => ({})) })],
  ["requests and limits", 5000, (count) => ({ requests: map(count) })],
  ["claims and CSI volumes", 256, (count) => ({ volumes: times(count, (at) => inline(`v${at}`)) })],
  ["labels", 1000, (count) => ({ metadata: { labels: map(count) } })],
  ["annotations", 1000, (count) => ({ metadata: { annotations: map(count) } })],
  ["tolerations", 256, (count) => ({ tolerations: times(count, () => ({ operator: "Exists" })) })],
  ["node affinity terms", 256, (count) => within(times(count, () => ({ matchExpressions: [zones(1)] })))],
  ["node selector keys and node affinity expressions", 1000, (count) => ({ nodeSelector: map(count) })],
  ["node affinity values", 4000, (count) => within([{ matchExpressions: [zones(count)] }])],
  [
    "pod affinity and anti-affinity terms",
    256,
    (count) => ({ affinity: { podAntiAffinity: { [REQUIRED]: times(count, () => ({})) } } }),
  ],
  ["characters in a name or a slotkeeper.io annotation", 4096, (count) => ({ serviceAccountName: "a".repeat(count) })],
];

describe("a new pod", () => {
  test.each(POD_LIMITS)("is judged up to its limit of %s, and no further", async (what, most, shape) => {
    const { send } = await serving();
    expect(await send(textOf(creation(workload(shape(most)))))).toHaveProperty("patch");
    expect(await send(textOf(creation(workload(shape(most + 1)))))).toEqual(
      unchecked(`the pod has ${most + 1} ${what}, and the limit is ${most}`),
    );
  });

  test.each([false, true])("that refuses 10,000 zones is admitted unjudged (dry run: %s)", async (dryRun) => {
    const raw = workload(within([{ matchExpressions: [zones(10_000)] }]));
    expect(await (await serving()).send(textOf({ ...creation(raw), dryRun }))).toEqual(
      unchecked("the pod has 10000 node affinity values, and the limit is 4000"),
    );
  });

  test("with 5,000 terms and a large companion gets a warning and no patch", async () => {
    const volumes = [inline("v", { mountpointContainerResourcesRequestsMemory: "64Gi" })];
    const raw = workload({ volumes, ...within(times(5000, () => ({ matchExpressions: [zones(1)] }))) });
    expect(await (await serving()).send(textOf(creation(raw)))).toEqual(
      unchecked("the review has more JSON values than the limit of 15000"),
    );
    expect((await cluster().create(raw)).failOpen.message).toContain("5000 node affinity terms");
  });

  test.each([
    [64, 64, undefined],
    [65, 0, "the pod has 65 claims that are not known yet, and the limit is 64"],
  ])("with %i unknown claims causes %i reads, four at a time", async (count, expected, message) => {
    let [reads, open, mostOpen] = [0, 0, 0];
    const read = async () => {
      reads++;
      mostOpen = Math.max(mostOpen, ++open);
      for (let turn = 0; turn < 8; turn++) await setImmediate();
      open--;
    };
    const { create } = world([], {}, Object.assign(new Snapshot(), { read }));
    const { failOpen } = await create(pod("w", { claims: times(count, (at) => `c${at}`) }));
    expect([reads, mostOpen, failOpen?.message]).toEqual([expected, Math.min(4, expected), message]);
  });
});

describe("a pod in the cluster that is past a limit", () => {
  const heavy = [
    "bytes of placement, storage and owners",
    2 ** 18,
    (count) => ({ volumes: [inline("v", { a: "x".repeat(count) })] }),
  ];
  const containers = [{ resources: { requests: { cpu: "3", memory: "1Gi" } } }];

  test.each([...POD_LIMITS, heavy])("of %s takes its slot and its requests, and little memory", (what, most, shape) => {
    const raw = workload({ on: "n", phase: "Pending", ...shape(most + 1) });
    raw.spec.containers.push(...containers);
    const { engine } = cluster(raw);
    const kept = engine.cluster.view.get("Pod", "default/w");
    expect(kept.excess).toContain(what);
    expect(JSON.stringify(kept).length).toBeLessThan(1000);
    expect(engine.ledgerOf(engine.cluster.view.get("Node", "n")).placed).toMatchObject({
      slots: 1,
      cpu: 3000,
      memory: 2 ** 30,
    });
  });

  test("is bound unjudged, and its room is reserved", async () => {
    const raw = workload({ containers, metadata: { labels: map(1001) } });
    const { engine } = cluster(raw);
    expect(await engine.review(binding(raw, "n"))).toMatchObject({ findings: [], failOpen: { cause: "limit" } });
    expect(engine.reservations.all(NOW)).toMatchObject([{ node: "n", need: { footprint: { slots: 1, cpu: 3000 } } }]);
  });
});

test.each([
  ["requirements and labels", 500, (count) => nodePool([], { requirements: times(count, () => zones(1)) })],
  ["requirement values", 10_000, (count) => nodePool([], { requirements: [zones(count)] })],
  ["taints", 256, (count) => nodePool([], { taints: times(count, () => ({ key: "a", effect: "NoSchedule" })) })],
  ["kubelet settings", 256, (count) => nodePool([], { kubelet: map(count) })],
  ["kubelet settings", 256, (count) => nodeClass({ kubelet: map(count) })],
])("a pool or a class is judged up to its limit of %s, and no further", async (what, most, shape) => {
  const { engine } = cluster();
  expect((await engine.review(validation(shape(most)))).failOpen).toBeUndefined();
  const { failOpen } = await engine.review(validation(shape(most + 1)));
  expect(failOpen).toMatchObject({ cause: "limit", message: expect.stringContaining(`${most + 1} ${what}`) });
});

describe("a body", () => {
  test("is judged up to 3 MiB, and a larger one is allowed under its uid and counted", async () => {
    const readings = { counts: () => undefined, isLeader: () => true, isStale: () => false, cacheAges: () => [] };
    const metrics = new Metrics({ ...readings, certificateExpiry: () => 0 });
    const { send } = await serving(metrics.measure((...args) => cluster().engine.review(...args)));
    const room = MOST_BYTES - padded(0).length;
    expect(await send(padded(room))).toHaveProperty("patch");
    for (const bytes of [room + 1, 3 * room])
      expect(await send(padded(bytes))).toEqual(unchecked("the review is larger than the limit of 3145728 bytes"));
    expect(await metrics.registry.metrics()).toContain('slotkeeper_fail_opens_total{cause="limit"} 2\n');
  });

  test("that is too large and shows no uid gets 413", async () => {
    const { body } = await (await serving()).post(JSON.stringify(["x".repeat(MOST_BYTES)])).expect(413);
    expect(body.message).toContain("larger than the limit of 3145728 bytes");
  });

  test("that is nested 100,000 deep is allowed unparsed", async () => {
    const body = padded(1).replace('"x"', "[".repeat(100_000) + "]".repeat(100_000));
    expect(await (await serving()).send(body)).toEqual(
      unchecked("the review is nested deeper than the limit of 64 levels"),
    );
  });

  test("that is large is shed while others fill the room, which an aborted one gives back", async () => {
    const { url, send } = await serving();
    const headers = { "content-type": "application/json", "content-length": MOST_BYTES };
    const stalled = times(16, () => request(`${url}/mutate`, { method: "POST", headers }).on("error", () => {}));
    for (const call of stalled) call.write(padded(100_000));
    const large = padded(MOST_BYTES / 2);
    const shed = unchecked("24 MiB of large reviews are under way");
    await vi.waitFor(async () => expect(await send(large)).toEqual(shed), 10_000);
    expect(await send(padded(0))).toHaveProperty("patch");
    for (const call of stalled) call.destroy();
    await vi.waitFor(async () => expect(await send(large)).toHaveProperty("patch"), 10_000);
  });

  test("has its values counted alike wherever it is cut into chunks, and none inside a string", () => {
    const count = (value) =>
      typeof value === "object" && value !== null
        ? Object.values(value).reduce((sum, inner) => sum + count(inner), Math.max(1, Object.keys(value).length))
        : 0;
    const text = fc.string({ unit: fc.constantFrom(...'"\\,[{é') });
    const property = fc.property(
      fc.array(fc.oneof(fc.jsonValue(), text)),
      fc.integer({ min: 1, max: 7 }),
      (value, step) => {
        const [bytes, size] = [Buffer.from(JSON.stringify(value)), new ReviewSize()];
        for (let at = 0; at < bytes.length; at += step) size.add(bytes.subarray(at, at + step));
        expect(size.values).toBe(count(value));
      },
    );
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

test("a cache forgets long keys before it is full", () => {
  const cache = new BoundedCache(1000);
  const ask = (at, value) => cache.get(`${at}`.padEnd(2 ** 18), () => value);
  for (let at = 0; at < 12; at++) ask(at, "first");
  expect([ask(11, "second"), ask(0, "second")]).toEqual(["first", "second"]);
});

test("check and doctor say which pods they did not judge", async () => {
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-limits-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const wide = pod("wide", { tolerations: times(257, () => ({})) });
  const long = pod("long", { containers: [{ args: times(15_000, () => "a") }] });
  writeFileSync(
    join(folder, "all.json"),
    JSON.stringify({ apiVersion: "v1", kind: "List", items: [node("n"), wide, long] }),
  );
  const { stdout, stderr, code } = await runCli(["check", folder, "--strict"]);
  expect(stderr).toMatch(/wide" was not judged.*257 tolerations, and the limit is 256/);
  expect(stderr).toMatch(/long" was not judged.*JSON values/);
  expect([code, stdout]).toEqual([1, expect.stringMatching(/^0 objects judged.*2 warnings/)]);
  const { notes } = JSON.parse((await runCli(["doctor", "--snapshot", folder, "-o", "json"])).stdout);
  expect(notes[0]).toMatch(/counted by requests alone: 1 pod.*default\/wide.*257 tolerations/);
});
