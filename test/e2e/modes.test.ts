import type { V1Pod } from "@kubernetes/client-node";
import { expect } from "vitest";
import type { Manifest } from "../support/cluster/api.ts";
import { ApiProxy } from "../support/cluster/api-proxy.ts";
import { keyOf } from "../support/cluster/caches.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { installKarpenterCrds, nodeClass, nodePool } from "../support/cluster/karpenter.ts";
import { provisionLocalVolumes } from "../support/cluster/local-volumes.ts";
import { awsNode, claim, deployment, pod } from "../support/cluster/manifests.ts";
import { strandedPods } from "../support/cluster/mountpoint.ts";
import { loseNode } from "../support/cluster/node-loss.ts";
import { C6A_LARGE, withSlots } from "../support/cluster/node-types.ts";
import { isRunning, nodeOf, uidOf, whyUnscheduled } from "../support/cluster/pods.ts";
import { eventsOf } from "../support/cluster/reports.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";
import { witnessPast } from "../support/cluster/witness.ts";

const RULES = ["companion-slots", "local-disks", "max-pods", "lost-disks"];
const SKIP = { "slotkeeper.io/skip": RULES.join(",") };
const NOTHING = { patched: [], refused: false, denied: false, evicted: false, released: false };

/** The writes of a marker and of a forecast. */
const FOR_STEERED = /^PATCH \/api\/v1\/namespaces\/kube-system\/pods\/|^POST \S+\/pods$|\/pods\/slotkeeper-forecast-/;

const IN_MAIN = { "karpenter.sh/nodepool": "main" };

/** Three times the grace time and `stranded.afterSeconds`. */
const pastEveryDeadline = (cluster: Cluster) => witnessPast(cluster, 3000, IN_MAIN);

const annotated = (object: Manifest, annotations: object) => ({
  ...object,
  metadata: { ...object.metadata, annotations },
});
// Not by hostname: a pod that names its node is neither steered nor evicted.
const on = (node: string) => ({ nodeSelector: { group: node } });

/** Gives every rule a cause to act. `annotations` go on the pods and the EC2NodeClass. */
async function provoke(cluster: Cluster, mode: string, annotations = {}) {
  const { api, plane } = cluster;
  await api.create(awsNode());
  await Promise.all([installKarpenterCrds(plane), cluster.addBuckets(["data"]), cluster.startMountpoint()]);
  const pool = nodePool("small", "crowded", ["m7a.medium"]);
  const main = nodePool("main", "other", [C6A_LARGE.name]);
  // A stranded pod is moved only if a node could come for it.
  main.spec.template.spec.requirements.push({ key: "group", operator: "Exists" });
  await api.createAll([pool, main]);
  const type = { ...withSlots(C6A_LARGE, 3), labels: IN_MAIN };
  const [full = "", tight = "", doomed = ""] = await cluster.addNodes(type, 3);
  for (const name of [full, tight]) {
    await api.patch({ kind: "Node", metadata: { name } }, { metadata: { labels: { group: name } } });
  }
  await provisionLocalVolumes(cluster, {
    storageClass: "local",
    annotations: { "slotkeeper.io/release-after-node-loss": "1s" },
    disksOn: (node) => Number(keyOf(node) === doomed),
    delayMs: 0,
  });
  await api.createAll([full, tight].map((nodeName) => pod(`filler-${nodeName}`, { spec: { nodeName } })));
  await api.createAll([claim("lost", "local"), claim("new", "local"), pod("writer", { claims: ["lost"] })]);
  await waitFor("three pods to run", () => cluster.workloads().filter(isRunning).length === 3);
  await api.create(deployment("old", 1, { claims: ["data"], spec: on(full) }));
  const old = await waitFor("a pod to strand", () => strandedPods(cluster)[0]);
  await api.patch(old, { metadata: { annotations } });
  await loseNode(cluster, doomed);
  await api.create(annotated(pod("orphan", { claims: ["lost"] }), annotations));

  const proxy = await ApiProxy.start(cluster);
  const rules = { ...Object.fromEntries(RULES.map((rule) => [rule, mode])), "node-readiness": "warn" };
  const config = { mode: "off", rules, stranded: { afterSeconds: 1, evict: true } };
  const install = () => cluster.startSlotkeeper({ kubeconfig: proxy.kubeconfig, config });

  async function act() {
    const newcomers = [pod("reader", { claims: ["data"], spec: on(tight) }), pod("db", { claims: ["new"] })];
    const created = await Promise.all(newcomers.map((each) => api.create<V1Pod>(annotated(each, annotations))));
    const crowded = JSON.stringify(annotated(nodeClass("crowded", 58), annotations));
    const { code, stderr } = await plane.kubectl(["create", "-f", "-"], crowded);
    await waitFor("the pod to be tried", () => nodeOf(cluster.pod("reader")) || whyUnscheduled(cluster.pod("reader")));
    const lost = () => cluster.claims.get("default/lost")?.metadata;
    const effects = () => ({
      patched: created.filter(({ spec, metadata }) => spec?.affinity || metadata?.labels).map(keyOf),
      refused: !nodeOf(cluster.pod("reader")),
      denied: code !== 0,
      evicted: cluster.lostPods.has(uidOf(old)),
      released: !lost() || lost()?.deletionTimestamp !== undefined,
    });
    return { effects, stderr };
  }

  const writes = () =>
    proxy.calls
      .filter(({ method, resource, query }) => method !== "GET" && resource !== "events" && !query.has("dryRun"))
      .map(({ method, path }) => `${method} ${path}`);
  return { install, act, writes, full };
}

test("enforced, the rules patch, refuse, deny, evict and release", async ({ cluster }) => {
  const { install, act, writes } = await provoke(cluster, "enforce");
  await install();
  const { effects } = await act();
  await expect.poll(effects, { timeout: 30_000 }).toEqual({
    patched: ["default/reader", "default/db"],
    refused: true,
    denied: true,
    evicted: true,
    released: true,
  });
  expect(writes()).toContain("DELETE /api/v1/namespaces/default/persistentvolumeclaims/lost");
});

test("in warn mode, they write nothing but Events", async ({ cluster }) => {
  const { install, act, writes } = await provoke(cluster, "warn");
  await install();
  const { effects, stderr } = await act();
  await waitFor("the lost disk's Event", async () => (await eventsOf(cluster.api, "DiskLost")).has("orphan"));
  await waitFor("the stranding's Event", async () => (await eventsOf(cluster.api, "NoRoomForCompanion")).has("reader"));
  await pastEveryDeadline(cluster);

  expect(effects()).toEqual(NOTHING);
  expect(writes()).toEqual([]);
  expect(stderr).toMatch(/Warning: .*m7a\.medium/s);
});

test("they leave alone what skips them, and mark no node whose pool does", async ({ cluster }) => {
  const { install, act, writes, full } = await provoke(cluster, "enforce", SKIP);
  const pool = nodePool("main", "other", []);
  await cluster.api.patch(pool, { metadata: { annotations: SKIP } });
  await install();
  await pastEveryDeadline(cluster);
  expect(writes()).toEqual([]);

  // From here on only the objects' own annotations protect them. Markers are for the pods that do not skip.
  await cluster.api.patch(pool, { metadata: { annotations: null } });
  await cluster.api.create(pod("steered", { claims: ["data"], spec: on(full) }));
  await waitFor("a marker", () => writes().length > 0);
  const { effects } = await act();
  await pastEveryDeadline(cluster);
  expect(effects()).toEqual(NOTHING);
  expect(writes().filter((write) => !FOR_STEERED.test(write))).toEqual([]);
});
