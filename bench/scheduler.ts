import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { ControlPlane } from "../test/support/cluster/control-plane.ts";
import { bucket, pod } from "../test/support/cluster/manifests.ts";
import { Slotkeeper } from "../test/support/cluster/slotkeeper.ts";
import { webhookCalls } from "../test/support/cluster/webhook-calls.ts";
import * as make from "./fixtures.ts";
import { serviceOf, times, withTwoPlanes } from "./planes.ts";
import { inTurns, medianRatio } from "./reviews.ts";
import { CLI, median, type Result } from "./rig.ts";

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

function addResidents({ api }: ControlPlane, affinity?: object): Promise<void> {
  return times(RESIDENTS, (number) =>
    api.create(
      pod(`resident-${number}`, {
        claims: claims(number),
        spec: { affinity, nodeName: make.nodeName(number % NODES) },
      }),
    ),
  );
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

/** Creates a batch while the scheduler is stopped, so that only scheduling and binding are timed. */
async function podsPerSecond(plane: ControlPlane, withBucket: boolean): Promise<number> {
  const { api } = plane;
  const scheduler = serviceOf(plane, "kube-scheduler");
  scheduler.signal("SIGSTOP");
  let version = "";
  await times(BATCH, async (number) => {
    const manifest = pod(`batch-${number}`, { claims: withBucket ? claims(number) : [] });
    const created = await api.create({ ...manifest, metadata: { ...manifest.metadata, labels: { batch: "true" } } });
    version = created.metadata.resourceVersion;
  });
  const began = performance.now();
  scheduler.signal("SIGCONT");
  await batchBound(plane, version);
  const seconds = (performance.now() - began) / 1000;
  await api.send("DELETE", `${PODS}?labelSelector=batch`, { gracePeriodSeconds: 0 });
  await sleep(1000);
  return BATCH / seconds;
}

export function scheduler(): Promise<Result[]> {
  return withTwoPlanes(async ([without, withUs]) => {
    await Promise.all([without, withUs].map(addNodes));
    const slotkeeper = new Slotkeeper(withUs, CLI);
    try {
      await slotkeeper.install();
      const { affinity } = (await withUs.api.send("POST", `${PODS}?dryRun=All`, pod("sample", { claims: claims(0) })))
        .spec;
      assert.ok(affinity?.podAntiAffinity, "slotkeeper added no term");
      await Promise.all([addResidents(without), addResidents(withUs, affinity)]);

      const results: Result[] = [];
      async function compare(measure: string, withBucket: boolean, target?: number): Promise<void> {
        const [ours, base] = await inTurns(
          [withUs, without].map((plane) => () => podsPerSecond(plane, withBucket)),
          5,
        );
        const ratio = medianRatio(ours, base);
        const detail = `${median(ours).toFixed(0)} against ${median(base).toFixed(0)} a second`;
        results.push({
          measure,
          figure: `${(ratio * 100).toFixed(0)}%`,
          detail,
          ...(target && { target: `${target * 100}%`, met: ratio >= target }),
        });
      }
      await compare(
        `Plain pods bound per second on ${NODES} nodes with ${RESIDENTS} terms, to no webhook and no terms`,
        false,
        0.85,
      );
      await compare("The same for pods with a bucket, which get a term", true);
      assert.equal((await webhookCalls(withUs.api)).failedOpen, 0, "some calls failed open");
      await withUs.kubectl(["delete", "validatingwebhookconfiguration", "slotkeeper"]);
      await slotkeeper.stop();
      await compare("Plain pods with the terms alone, and no slotkeeper running", false);
      return results;
    } finally {
      await slotkeeper.stop();
    }
  });
}
