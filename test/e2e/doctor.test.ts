import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { ROOT } from "../support/build.ts";
import { runCli } from "../support/cli.ts";
import { ApiProxy } from "../support/cluster/api-proxy.ts";
import { keyOf } from "../support/cluster/caches.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { installKarpenterCrds, nodeClass, nodePool } from "../support/cluster/karpenter.ts";
import { provisionLocalVolumes } from "../support/cluster/local-volumes.ts";
import { awsNode, bucket, claim, daemonSet, IMAGE, pod, S3_DRIVER, statefulSet } from "../support/cluster/manifests.ts";
import { isCompanion } from "../support/cluster/mountpoint.ts";
import { loseNode } from "../support/cluster/node-loss.ts";
import { C6A_LARGE, HOSTNAME, M7A_MEDIUM, withSlots } from "../support/cluster/node-types.ts";
import { isRunning, isUnschedulable, nodeOf } from "../support/cluster/pods.ts";
import { succeeded } from "../support/cluster/processes.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";

const on = (node: string) => ({ nodeSelector: { [HOSTNAME]: node } });

async function doctor(...source: string[]) {
  const { code, stdout } = await runCli(["doctor", ...source, "--stuck-after", "0", "--format", "json"]);
  const report = JSON.parse(stdout);
  return { code, ...report, causes: Object.fromEntries(report.stuckPods.map(({ name, cause }) => [name, cause])) };
}

/** A kubeconfig with only the rights that the manual lists. */
async function withDocumentedRole({ plane }: Cluster) {
  const [, role] = /```yaml\n(.*?)```/s.exec(readFileSync(join(ROOT, "docs", "doctor.md"), "utf8")) ?? [];
  succeeded("kubectl apply", await plane.kubectl(["apply", "-f", "-"], role));
  const binding = [
    "clusterrolebinding",
    "doctor",
    "--clusterrole=slotkeeper-doctor",
    "--serviceaccount=default:default",
  ];
  succeeded("kubectl create", await plane.kubectl(["create", ...binding]));
  return plane.kubeconfigFor("default", "default");
}

test("with no webhook, doctor passes a healthy cluster, names the five failures, and only lists", async ({
  cluster,
}) => {
  const { api, kubelets, plane } = cluster;
  const proxy = await ApiProxy.start(cluster, await withDocumentedRole(cluster));
  await api.create(awsNode());
  await kubelets.register(withSlots(C6A_LARGE, 2), "tight");
  for (const name of ["roomy", "doomed"]) await kubelets.register(C6A_LARGE, name);
  for (const [storageClass, node] of Object.entries({ db: "roomy", queue: "doomed" })) {
    await provisionLocalVolumes(cluster, { storageClass, disksOn: (each) => Number(keyOf(each) === node) });
    await api.create(statefulSet(storageClass, 1, { storageClass }));
  }
  await cluster.addBuckets(["data"]);
  await cluster.startMountpoint();
  await api.create(pod("served", { claims: ["data"], spec: on("roomy") }));
  await waitFor("all to run", () => ["db-0", "queue-0", "served"].every((name) => isRunning(cluster.pod(name))));
  await waitFor("the daemon", () => cluster.podsOn("tight").some(isRunning));

  const healthy = await doctor("--kubeconfig", proxy.kubeconfig);
  expect(healthy).toMatchObject({ code: 0, stuckPods: [], startingPods: [], conflicts: [], warnings: [], notes: [] });

  await installKarpenterCrds(plane);
  await kubelets.register(withSlots(M7A_MEDIUM, 58), "overstated");
  await api.createAll([nodeClass("default", 58), nodePool("web", "default", ["m7a.medium"])]);
  const web = Array.from({ length: 7 }, (_, index) => `web-${index}`);
  await api.createAll([
    pod("reader", { claims: ["data"], spec: on("tight") }),
    pod("api", { spec: { ...on("roomy"), volumes: [{ name: "keys", csi: { driver: "secrets-store.csi.k8s.io" } }] } }),
    ...web.map((name) => pod(name, { spec: on("overstated") })),
  ]);
  await api.patch(statefulSet("db", 2, {}), { spec: { replicas: 2 } });
  await loseNode(cluster, "doomed");
  const addressless = () => web.filter((name) => !isRunning(cluster.pod(name)));
  await waitFor(
    "the five failures",
    () =>
      cluster.pods.all().some((each) => isCompanion(each) && isUnschedulable(each)) &&
      ["db-1", "queue-0"].every((name) => isUnschedulable(cluster.pod(name))) &&
      ["api", ...web].every((name) => nodeOf(cluster.pod(name))) &&
      addressless().length === 1,
  );

  const incident = await doctor("--kubeconfig", proxy.kubeconfig);
  expect(incident.causes).toEqual({
    reader: "no-companion-room",
    "db-1": "no-free-disk",
    [String(addressless())]: "no-address",
    "queue-0": "lost-disk",
    api: "node-not-ready",
  });
  expect(incident.code).toBe(1);
  expect(incident.conflicts).toMatchObject([{ message: expect.stringContaining("m7a.medium holds 8") }]);
  expect(incident.nodes[0]).toMatchObject({ name: "overstated", problems: [{ cause: "overstated-addresses" }] });
  expect(new Set(proxy.calls.map(({ method, watch }) => (watch ? "WATCH" : method)))).toEqual(new Set(["GET"]));

  const file = join(plane.folder, "cluster.json");
  const kinds = "pods,pvc,pv,nodes,csinodes,sc,ns,ds,nodepools,ec2nodeclasses";
  writeFileSync(file, (await plane.kubectl(["get", "-A", "-o", "json", kinds])).stdout);
  expect(await doctor("--snapshot", file)).toMatchObject({ causes: incident.causes, conflicts: incident.conflicts });

  const saved = join(plane.folder, "saved.json");
  await doctor("--kubeconfig", proxy.kubeconfig, "--save", saved);
  expect(await doctor("--snapshot", saved)).toMatchObject({ causes: incident.causes, conflicts: incident.conflicts });

  proxy.answer(403, ({ resource }) => resource === "persistentvolumes");
  const partial = await doctor("--kubeconfig", proxy.kubeconfig);
  expect(partial).toMatchObject({ code: 1, complete: false, causes: { [String(addressless())]: "no-address" } });
  expect(partial.otherPods.map(({ name }) => name)).toEqual(expect.arrayContaining(["db-1", "queue-0", "reader"]));
  expect(partial.notes).toContain("This account may not list: persistentvolumes.");

  proxy.answer(403, () => true);
  expect(await runCli(["doctor", "--kubeconfig", proxy.kubeconfig])).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringMatching(/cannot list pods at .*403/),
  });
});

test("doctor explains what a real scheduler has turned away, and quotes it", async ({ cluster }) => {
  const { api, kubelets, plane } = cluster;
  const [EBS, ENI, WINDOWS] = ["ebs.csi.aws.com", "vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address"];
  const tainted = (key: string) => ({ ...C6A_LARGE, taints: [{ key, effect: "NoSchedule" }] });
  await kubelets.register({ ...C6A_LARGE, allocatable: { ...C6A_LARGE.allocatable, [ENI]: "1", [WINDOWS]: "1" } }, "a");
  await kubelets.register(withSlots(C6A_LARGE, 1), "full");
  await kubelets.register(tainted("node.cilium.io/agent-not-ready"), "starting");
  await kubelets.register(tainted("slotkeeper.io/no-addresses"), "marked");
  await kubelets.registerDriver("a", EBS, 1);
  for (const [volume, volumeClaim] of [bucket("first"), bucket("second")]) {
    volume.spec.csi.driver = EBS;
    await api.createAll([volume, volumeClaim]);
  }
  const running = (container: object) => ({ ...on("a"), containers: [{ name: "main", image: IMAGE, ...container }] });
  const taking = (...names: string[]) => ({
    resources: { limits: Object.fromEntries(names.map((each) => [each, 1])) },
  });
  const ports = [{ containerPort: 80, hostPort: 80 }];
  await api.createAll([
    pod("taker", { claims: ["first"], spec: running({ ...taking(ENI, WINDOWS), ports }) }),
    pod("filler", { spec: on("full") }),
  ]);
  await waitFor("the first pods", () => ["taker", "filler"].every((name) => isRunning(cluster.pod(name))));

  const logs = daemonSet("logs", false);
  Object.assign(logs.spec.template.spec, on("full"));
  const waiting = {
    attaching: { claims: ["second"], spec: on("a") },
    branch: { spec: running(taking(ENI)) },
    windows: { spec: running(taking(WINDOWS)) },
    early: { spec: on("starting") },
    barred: { spec: on("marked") },
    nominated: { spec: running({ ports }) },
    large: { requests: { cpu: "64" } },
  };
  const late = { provisioner: EBS, volumeBindingMode: "WaitForFirstConsumer" };
  await api.createAll([
    logs,
    ...Object.entries(waiting).map(([name, options]) => pod(name, options)),
    { apiVersion: "storage.k8s.io/v1", kind: "StorageClass", metadata: { name: "late" }, ...late },
    claim("scratch", "late"),
    pod("gated", {
      claims: ["scratch"],
      spec: { schedulingGates: [{ name: `${S3_DRIVER}/reserve-headroom-for-mppod` }] },
    }),
    {
      apiVersion: "v1",
      kind: "Event",
      metadata: { name: "nominated.1", namespace: "default" },
      involvedObject: { kind: "Pod", namespace: "default", name: "nominated" },
      ...{ reason: "Nominated", message: "Pod should schedule on: node/a", source: { component: "karpenter" } },
    },
  ]);
  await waitFor("the scheduler", () => cluster.pods.all().filter(isUnschedulable).length === 8);

  const later = ["--at", new Date(Date.now() + 3_600_000).toISOString()];
  const live = await doctor("--kubeconfig", plane.kubeconfig, ...later);
  const told = live.stuckPods.map(({ name, cause, said }) => [name.split("-")[0], `${cause}: ${said[0].message}`]);
  expect(Object.fromEntries(told)).toEqual({
    attaching: expect.stringMatching(/^attachment-limit: .*exceed max volume count/),
    branch: expect.stringMatching(/^no-branch-eni: .*Insufficient .*pod-eni/),
    windows: expect.stringMatching(/^no-windows-address: .*Insufficient .*PrivateIPv4Address/),
    early: expect.stringMatching(/^startup-taint-left-on: .*untolerated taint/),
    barred: expect.stringMatching(/^mark-left-behind: .*untolerated taint/),
    nominated: expect.stringMatching(/^nomination-rejected: .*didn't have free ports/),
    logs: expect.stringMatching(/^daemon-without-room: .*Too many pods/),
    large: expect.stringMatching(/^no-node-fits: .*Insufficient cpu/),
    gated: expect.stringMatching(/^headroom-gate-deadlock: /),
  });
  expect(live.stuckPods.find(({ name }) => name === "nominated").message).toContain("didn't have free ports");
  expect(live.otherPods).toEqual([]);

  // A dump holds no claims, volumes or classes.
  const dump = join(plane.folder, "dump");
  await plane.kubectl(["cluster-info", "dump", "-A", "--output-directory", dump]);
  const { gated, ...inDump } = live.causes;
  expect((await doctor("--snapshot", dump, ...later)).causes).toEqual(inDump);

  const context = (await plane.kubectl(["config", "current-context"])).stdout.trim();
  const one = await doctor("early", "-n", "default", "--context", context, "--kubeconfig", plane.kubeconfig, ...later);
  expect(one.stuckPods).toMatchObject([
    { name: "early", fix: expect.stringContaining(`kubectl --context ${context} `) },
  ]);

  const tenant = ["create", "rolebinding", "tenant", "--role=tenant", "--serviceaccount=default:default"];
  succeeded("kubectl", await plane.kubectl(["create", "role", "tenant", "--verb=list", "--resource=pods,events"]));
  succeeded("kubectl", await plane.kubectl(tenant));
  const own = await doctor("--kubeconfig", await plane.kubeconfigFor("default", "default"), ...later);
  expect(own.complete).toBe(false);
  expect([...own.stuckPods, ...own.otherPods].map(({ name }) => name).sort()).toEqual(
    [...Object.keys(waiting), "gated"].sort(),
  );
});

test("doctor waits as long as a 429 asks, and then goes on", async ({ cluster }) => {
  const proxy = await ApiProxy.start(cluster, cluster.plane.kubeconfig);
  const relent = proxy.answer(429, ({ resource }) => resource === "nodes");
  const report = runCli(["doctor", "--kubeconfig", proxy.kubeconfig]);
  await waitFor("a second try", () => proxy.calls.filter(({ status }) => status === 429).length >= 2);
  relent();
  expect(await report).toMatchObject({ code: 0 });
  expect(proxy.calls.filter(({ status }) => status === 429).length).toBeLessThanOrEqual(3);
});
