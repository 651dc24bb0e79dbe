import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { ControlPlane } from "../test/support/cluster/control-plane.ts";
import { bucket, createNamespace, pod } from "../test/support/cluster/manifests.ts";
import { companionFor, NAMESPACE } from "../test/support/cluster/mountpoint.ts";
import type { Service } from "../test/support/cluster/processes.ts";
import { Slotkeeper } from "../test/support/cluster/slotkeeper.ts";
import { webhookCalls } from "../test/support/cluster/webhook-calls.ts";
import * as make from "./fixtures.ts";
import { serviceOf, times, withTwoPlanes } from "./planes.ts";
import { atMost, inTurns, medianRatio } from "./reviews.ts";
import { CLI, cpuMsOf, median, type Result, ratios, spread, until } from "./rig.ts";

const NODES = 500;
const RESIDENTS = 2000;
const BUCKETS = 50;
const BATCH = 500;
const PODS = "/api/v1/namespaces/default/pods";

const claims = (number: number) => [`bucket-${number % BUCKETS}`];

async function addNodes({ api }: ControlPlane): Promise<void> {
  await times(BUCKETS, (number) => api.createAll(bucket(claims(number)[0])));
  await times(NODES, async (number) => {
    const { metadata, status } = make.node(number);
    const node = await api.create({
      apiVersion: "v1",
      kind: "Node",
      metadata: { name: metadata.name, labels: metadata.labels },
      status,
    });
    await api.patch(node, { spec: { taints: null } });
    await api.create({ ...make.csiNode(number), metadata: { name: metadata.name } });
  });
}

/** Running pods with a bucket, each beside its companion. No two on a node have the same bucket. */
async function addResidents({ api }: ControlPlane, affinity?: object): Promise<void> {
  await createNamespace(api, NAMESPACE);
  await times(RESIDENTS, async (number) => {
    const [nodeName, buckets] = [make.nodeName(number % NODES), claims(number + Math.floor(number / NODES))];
    const [volume] = bucket(buckets[0]);
    const companion = companionFor(nodeName, volume);
    const manifests = [
      pod(`resident-${number}`, { claims: buckets, spec: { affinity, nodeName } }),
      { ...companion, spec: { ...companion.spec, priorityClassName: undefined, nodeName } },
    ];
    for (const each of manifests) await api.patch(await api.create(each), { status: { phase: "Running" } }, "status");
  });
}

async function areAllLimited({ api }: ControlPlane): Promise<boolean> {
  const { items } = await api.get("/apis/storage.k8s.io/v1/csinodes");
  return items.every(({ spec }) => spec.drivers.some(({ allocatable }) => allocatable));
}

/** A busy API server ends a watch that falls behind, so this goes on from the last event. */
async function batchBound({ api }: ControlPlane, since: string): Promise<void> {
  const end = Date.now() + 120_000;
  for (let bound = 0, version = since; bound < BATCH; ) {
    assert.ok(Date.now() < end, `only ${bound} of ${BATCH} pods were bound in two minutes`);
    const query = `watch=true&timeoutSeconds=30&resourceVersion=${version}&labelSelector=batch&fieldSelector=spec.nodeName!=`;
    const watch = await api.open("GET", `${PODS}?${query}`);
    for await (const line of createInterface({ input: watch })) {
      const { type, object } = JSON.parse(line);
      assert.notEqual(type, "ERROR", object.message);
      version = object.metadata.resourceVersion;
      if (type === "ADDED" && ++bound === BATCH) break;
    }
    watch.on("error", () => {}).destroy();
  }
}

/** One batch: its rate, and by process the milliseconds of CPU for each pod. */
interface Round {
  readonly perSecond: number;
  readonly cpu: Readonly<Record<string, number>>;
}

/** Creates a batch while the scheduler is stopped, so that only scheduling and binding are timed. */
async function bindBatch(plane: ControlPlane, withBucket: boolean, webhook?: Service): Promise<Round> {
  const { api } = plane;
  const scheduler = serviceOf(plane, "kube-scheduler");
  const processes = { scheduler, "API server": serviceOf(plane, "kube-apiserver"), slotkeeper: webhook };
  const cpuNow = () => Object.values(processes).map((each) => (each?.running ? cpuMsOf(each.pid) : 0));
  scheduler.signal("SIGSTOP");
  let version = "";
  await times(BATCH, async (number) => {
    const manifest = pod(`batch-${number}`, { claims: withBucket ? claims(number) : [] });
    const created = await api.create({ ...manifest, metadata: { ...manifest.metadata, labels: { batch: "true" } } });
    version = created.metadata.resourceVersion;
  });
  const [began, before] = [performance.now(), cpuNow()];
  scheduler.signal("SIGCONT");
  await batchBound(plane, version);
  const perSecond = BATCH / ((performance.now() - began) / 1000);
  // What the batch sets off counts too: the scheduler's Events, and slotkeeper's marks, which it may put off.
  await sleep(2500);
  const after = cpuNow();
  await api.send("DELETE", `${PODS}?labelSelector=batch`, { gracePeriodSeconds: 0 });
  await sleep(1000);
  const cpu = Object.keys(processes).map((name, which) => [name, (after[which] - before[which]) / BATCH]);
  return { perSecond, cpu: Object.fromEntries(cpu) };
}

function report(what: string, ours: readonly Round[], base: readonly Round[], hasTarget: boolean): Result[] {
  const [rates, baseRates] = [ours, base].map((rounds) => rounds.map(({ perSecond }) => perSecond));
  const cpuOf = (name: string) => [ours, base].map((rounds) => rounds.map(({ cpu }) => cpu[name]));
  const both = (name: string) =>
    `${name} ${cpuOf(name)
      .map((each) => median(each).toFixed(2))
      .join(" ms against ")} ms`;
  const [cpu, baseCpu] = cpuOf("scheduler");
  return [
    {
      measure: `${what}: bound per second, to no slotkeeper`,
      figure: spread(ratios(rates, baseRates), (ratio) => `${(ratio * 100).toFixed(0)}%`),
      detail: `${median(rates).toFixed(0)} against ${median(baseRates).toFixed(0)} a second`,
      ...(hasTarget && { target: "80%", met: medianRatio(rates, baseRates) >= 0.8 }),
    },
    {
      ...atMost(
        1.05,
        `${what}: the scheduler's CPU per pod`,
        cpu,
        baseCpu,
        Object.keys(ours[0].cpu).map(both).join(", "),
      ),
      ...(!hasTarget && { target: undefined }),
    },
  ];
}

/** The seconds for which the API server has waited for reviews of bindings, and their number. */
async function bindingReviews({ api }: ControlPlane): Promise<number[]> {
  const metrics = await api.text("/metrics");
  const series = (part: string) =>
    new RegExp(`^apiserver_admission_webhook_admission_duration_seconds_${part}\\{name="bindings\\..* (\\S+)$`, "gm");
  return ["sum", "count"].map((part) =>
    [...metrics.matchAll(series(part))].reduce((sum, [, value]) => sum + Number(value), 0),
  );
}

async function atDefaultRate(withUs: ControlPlane, without: ControlPlane): Promise<Result> {
  const restart = (flags?: object) => Promise.all([withUs, without].map((plane) => plane.restartScheduler(flags)));
  await restart({ "kube-api-qps": 50, "kube-api-burst": 100 });
  const before = await bindingReviews(withUs);
  const sides = [withUs, without].map((plane) => async () => (await bindBatch(plane, false)).perSecond);
  const [rates, baseRates] = await inTurns(sides, 3);
  const [seconds, count] = (await bindingReviews(withUs)).map((total, which) => total - before[which]);
  await restart();
  return {
    measure: "Plain pods at the scheduler's default rate limit: bound per second, to no slotkeeper",
    figure: spread(ratios(rates, baseRates), (ratio) => `${(ratio * 100).toFixed(1)}%`),
    target: "98%",
    met: medianRatio(rates, baseRates) >= 0.98,
    detail: `${median(rates).toFixed(1)} against ${median(baseRates).toFixed(1)} a second; a binding waits ${((1000 * seconds) / count).toFixed(1)} ms for its review, as a mean`,
  };
}

function schedulerCost(volumeLimits: boolean): Promise<Result[]> {
  const marks = volumeLimits ? "volume limits" : "terms";
  return withTwoPlanes(async ([without, withUs]) => {
    await Promise.all([without, withUs].map(addNodes));
    const slotkeeper = new Slotkeeper(withUs, CLI, { config: { volumeLimits } });
    try {
      await slotkeeper.install();
      const { affinity } = (await withUs.api.send("POST", `${PODS}?dryRun=All`, pod("sample", { claims: claims(0) })))
        .spec;
      assert.equal(affinity === undefined, volumeLimits, "pods should get a term unless limits steer them");
      await Promise.all([addResidents(without), addResidents(withUs, affinity)]);
      if (volumeLimits) await until("a limit on every node", () => areAllLimited(withUs));

      async function compare(what: string, withBucket: boolean, hasTarget = false): Promise<Result[]> {
        const sides = [
          () => bindBatch(withUs, withBucket, slotkeeper.replicas[0].service),
          () => bindBatch(without, withBucket),
        ];
        const [ours, base] = await inTurns(sides, undefined, 2);
        return report(what, ours, base, hasTarget);
      }
      const running = [
        ...(await compare(`Plain pods on ${NODES} nodes with ${RESIDENTS} S3 pods and ${marks}`, false, volumeLimits)),
        ...(await compare("S3 pods there", true)),
        ...(volumeLimits ? [await atDefaultRate(withUs, without)] : []),
      ];
      const { failedOpen, mutating, validating } = await webhookCalls(withUs.api);
      const figure = `${failedOpen} of ${mutating + validating}`;
      running.push({ measure: "Calls that failed open, the set-up included", figure, target: "0", met: !failedOpen });
      await withUs.kubectl(["delete", "validatingwebhookconfiguration", "slotkeeper"]);
      await slotkeeper.stop();
      return [...running, ...(await compare(`Plain pods with the ${marks} alone, and no slotkeeper running`, false))];
    } finally {
      await slotkeeper.stop();
    }
  }, volumeLimits);
}

export const schedulerWithLimits = () => schedulerCost(true);
export const schedulerWithTerms = () => schedulerCost(false);
