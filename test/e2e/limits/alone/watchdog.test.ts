import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { POLICY_KEYS } from "../../../../scripts/manifests/policy-keys.ts";
import { digest } from "../../../../src/plumbing/digest.ts";
import { startCli } from "../../../support/cli.ts";
import { ApiProxy } from "../../../support/cluster/api-proxy.ts";
import { CHART, helm, helmInstall, installedCommand } from "../../../support/cluster/chart.ts";
import type { Cluster } from "../../../support/cluster/cluster.ts";
import { createNamespace, pod } from "../../../support/cluster/manifests.ts";
import { isForecast, isRunning, isUnschedulable } from "../../../support/cluster/pods.ts";
import { freePort, succeeded } from "../../../support/cluster/processes.ts";
import { test } from "../../../support/cluster/vitest.ts";
import { waitFor } from "../../../support/cluster/wait.ts";
import { marksIn } from "../../../support/differential/marks.ts";
import { installOnLoopback, serveAsInstalled } from "../../../support/set-ups/chart.ts";
import { buckets, limitIs, nodeWith, reader, running } from "../../../support/set-ups/limits.ts";

const LEASE = "/apis/coordination.k8s.io/v1/namespaces/ops/leases/slotkeeper";
const MARKER = { "slotkeeper.io/full.slots-2": "true" };

function start(cluster: Cluster, args: readonly string[]) {
  const service = startCli(args);
  cluster.signal.addEventListener("abort", () => void service.stop());
  return service;
}

/** What the watchdog's Deployment would run, as its account, through a proxy that notes each call. */
async function watchAsInstalled(cluster: Cluster) {
  const { spec } = (await cluster.api.get("/apis/apps/v1/namespaces/ops/deployments/slotkeeper-watchdog")).spec
    .template;
  const proxy = await ApiProxy.start(cluster, await cluster.plane.kubeconfigFor("ops", spec.serviceAccountName));
  const watchdog = start(cluster, [...spec.containers[0].args, "--kubeconfig", proxy.kubeconfig]);
  await waitFor("the watchdog to read the Lease", () => proxy.calls.some(({ status }) => status === 200));
  return { watchdog, calls: proxy.calls };
}

/** A marker on a daemon and on a workload, a taint, a hold and a forecast, as a server would have left them. */
async function leaveMarks(cluster: Cluster, node: string) {
  const { api } = cluster;
  const { hold, doNotDisrupt, taints, forecast, noScheduler } = POLICY_KEYS;
  const withLabels = (made, labels: object) => ({ ...made, metadata: { ...made.metadata, labels } });
  const ahead = withLabels(
    pod(`slotkeeper-forecast-${digest("default/gone")}`, { namespace: "ops", spec: { schedulerName: noScheduler } }),
    { [forecast]: "true" },
  );
  await api.createAll([
    { ...ahead, metadata: { ...ahead.metadata, annotations: { [forecast]: "default/gone" } } },
    withLabels(pod("holder", { spec: { nodeName: node } }), MARKER),
  ]);
  const daemon = cluster.podsOn(node).find(({ metadata }) => metadata.namespace === "kube-system");
  await api.send("PATCH", `/api/v1/namespaces/kube-system/pods/${daemon.metadata.name}`, {
    metadata: { labels: MARKER },
  });
  await api.send("PATCH", `/api/v1/nodes/${node}`, {
    metadata: { annotations: { [hold]: "true", [doNotDisrupt]: "true" } },
    spec: { taints: [{ key: taints[0], value: "a", effect: "NoSchedule" }] },
  });
  await waitFor("the marks to show", () =>
    [taints[0], hold, forecast].every((key) => String(marksIn(cluster)).includes(key)),
  );
}

const isClean = (cluster: Cluster) => marksIn(cluster).length === 0 && !cluster.pods.all().some(isForecast);

test("after the server is killed nobody is preempted, every mark goes within a minute, and the waiting pods run", async ({
  cluster,
}) => {
  const { api, plane } = cluster;
  await installOnLoopback(cluster);
  await plane.kubectl(["label", "namespace", "ops", "pod-security.kubernetes.io/enforce-"]);
  await api.create({
    apiVersion: "scheduling.k8s.io/v1",
    kind: "PriorityClass",
    metadata: { name: "urgent" },
    value: 1000,
  });
  const node = await nodeWith(cluster, 12, buckets(4));
  const { server } = await serveAsInstalled(cluster);
  const plain = Array.from({ length: 8 }, (_, index) => pod(`plain-${index}`));
  await api.createAll([reader("s3-0"), reader("s3-1")]);
  await running(cluster, 2);
  await api.createAll(plain);
  await Promise.all([running(cluster, 10), limitIs(cluster, node, 0)]);
  const { watchdog, calls } = await watchAsInstalled(cluster);

  await server.stop("SIGKILL");
  const deadline = Date.now() + 60_000;
  await Promise.all(plain.map((each) => api.delete(each)));
  await running(cluster, 2);
  const urgent = ["s3-2", "s3-3"];
  await api.createAll(urgent.map((name) => reader(name, { priorityClassName: "urgent" })));
  await waitFor("the limit to keep both off", () => urgent.every((name) => isUnschedulable(cluster.pod(name))));
  await leaveMarks(cluster, node);

  const isOver = () => isClean(cluster) && urgent.every((name) => isRunning(cluster.pod(name)));
  await waitFor("the marks to go, and both pods to run", isOver, deadline - Date.now());
  expect([...cluster.lostPods.values()].filter((name) => name.includes("s3-"))).toEqual([]);
  await waitFor("the watchdog to rest", () => watchdog.tail().includes("no mark stands"));
  expect(calls.filter(({ status }) => status === 403)).toEqual([]);
  const written = calls.filter(({ method }) => method !== "GET").map(({ resource }) => resource);
  expect(written.slice(0, 2)).toEqual(["csinodes", "nodes"]);
  expect(new Set(written)).toEqual(new Set(["csinodes", "nodes", "pods"]));
  expect(await watchdog.stop("SIGTERM")).toBe(0);
});

test("a rolling update, a killed leader and two minutes without the API server make the watchdog lift nothing", async ({
  cluster,
}) => {
  const { api, plane } = cluster;
  await installOnLoopback(cluster);
  const node = await nodeWith(cluster, 1, buckets(1));
  const first = await serveAsInstalled(cluster);
  await limitIs(cluster, node, 0);
  const { calls } = await watchAsInstalled(cluster);
  const spec = async () => (await api.get(LEASE)).spec;
  async function replace({ server }, signal: NodeJS.Signals) {
    const { holderIdentity } = await spec();
    await server.stop(signal);
    const next = await serveAsInstalled(cluster);
    await waitFor("a new leader", async () => ![holderIdentity, undefined].includes((await spec()).holderIdentity));
    return next;
  }
  await replace(await replace(first, "SIGTERM"), "SIGKILL");

  await plane.restartApiServer(() => sleep(120_000));
  const since = calls.length;
  await waitFor(
    "ten more readings of the Lease",
    () => calls.slice(since).filter(({ status }) => status === 200).length >= 10,
  );
  expect(calls.filter(({ resource }) => resource !== "leases")).toEqual([]);
});

test("a server that crashes soon after each start keeps no mark standing", async ({ cluster }) => {
  await installOnLoopback(cluster);
  const node = await nodeWith(cluster, 1, buckets(1));
  const { server } = await serveAsInstalled(cluster);
  await limitIs(cluster, node, 0);
  await watchAsInstalled(cluster);
  await server.stop("SIGKILL");
  const crashes = (async () => {
    const { args, serviceAccount } = await installedCommand(cluster.plane, "ops");
    const kubeconfig = await cluster.plane.kubeconfigFor("ops", serviceAccount);
    // The kubelet restarts a container at once, and then after a pause that doubles from 10 s.
    for (const pauseMs of [0, 10_000, 20_000]) {
      await sleep(pauseMs);
      const again = start(cluster, [...args, "--kubeconfig", kubeconfig]);
      await again.until("listen", async () => again.tail().includes("listening"));
      await again.stop("SIGKILL");
    }
  })();
  await waitFor("the marks to go", () => isClean(cluster), 60_000);
  await crashes;
});

test("after a rollback to a warn-only revision, even of a chart without the rights to remove, no mark stands", async ({
  cluster,
}) => {
  const { plane } = cluster;
  const earlier = join(plane.folder, "chart");
  cpSync(CHART, earlier, { recursive: true });
  for (const name of ["removal", "watchdog"]) rmSync(join(earlier, "templates", `${name}.yaml`));
  const run = async (args: string[], values?: object) =>
    succeeded("helm", await helm(plane.binaries.helm, [...args, "--namespace", "ops"], values, plane.kubeconfig));
  async function serve() {
    const { args, serviceAccount } = await installedCommand(plane, "ops");
    return start(cluster, [...args, "--kubeconfig", await plane.kubeconfigFor("ops", serviceAccount)]);
  }
  // The webhooks match no namespace, so the API server never dials their Service.
  const values = {
    port: await freePort(),
    config: { metrics: { port: await freePort() } },
    nodeSelector: { role: "nowhere" },
    webhooks: { namespaceSelector: { matchLabels: { no: "namespace" } } },
  };
  await createNamespace(cluster.api, "ops");
  await run(["install", "release", earlier], { ...values, warnOnly: true });
  await helmInstall(plane, "ops", values);
  const node = await nodeWith(cluster, 2, buckets(1));
  await cluster.api.create(pod("filler", { spec: { nodeName: node } }));
  const enforcing = await serve();
  await limitIs(cluster, node, 0);
  await enforcing.stop("SIGTERM");
  await leaveMarks(cluster, node);

  await run(["rollback", "release", "1"]);
  await serve();
  await waitFor("the marks to go", () => isClean(cluster));
});
