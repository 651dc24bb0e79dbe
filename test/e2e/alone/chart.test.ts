import { join } from "node:path";
import type { V1MutatingWebhookConfiguration } from "@kubernetes/client-node";
import { expect } from "vitest";
import { runCli } from "../../support/cli.ts";
import { tolerate } from "../../support/cluster/api.ts";
import { runBurst } from "../../support/cluster/burst.ts";
import { writeCertificate } from "../../support/cluster/certificate.ts";
import {
  CHART,
  clientOf,
  helm,
  helmInstall,
  IMAGE,
  metricsQueried,
  render,
  restrictedNamespace,
} from "../../support/cluster/chart.ts";
import type { Cluster } from "../../support/cluster/cluster.ts";
import { markersOf } from "../../support/cluster/diagnosis.ts";
import { installKarpenterCrds, nodeClass, nodePool } from "../../support/cluster/karpenter.ts";
import { provisionLocalVolumes } from "../../support/cluster/local-volumes.ts";
import { awsNode, deployment, pod, statefulSet } from "../../support/cluster/manifests.ts";
import { isCompanion } from "../../support/cluster/mountpoint.ts";
import { loseNode } from "../../support/cluster/node-loss.ts";
import { C6A_LARGE, inPool, M7A_MEDIUM, withSlots } from "../../support/cluster/node-types.ts";
import { isForecast, isRunning, isUnschedulable, nodeOf } from "../../support/cluster/pods.ts";
import { succeeded } from "../../support/cluster/processes.ts";
import { DO_NOT_DISRUPT, eventMessage, slotkeeperEvents } from "../../support/cluster/traces.ts";
import { test } from "../../support/cluster/vitest.ts";
import { waitFor } from "../../support/cluster/wait.ts";
import { installOnLoopback, serveAsInstalled } from "../../support/set-ups/chart.ts";

const MUTATING = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/slotkeeper";

const podsIn = ({ pods }: Cluster, namespace: string, component: string) =>
  pods
    .all()
    .filter(({ metadata }) => metadata?.namespace === namespace)
    .filter(({ metadata }) => metadata?.labels?.["app.kubernetes.io/component"] === component);

function crd(group: string, kind: string) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema }];
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions },
  };
}

// Pods are created only in the namespace that the webhooks skip, so the API server never dials the Service's address.
test("the plain YAML and the chart with each option apply, and their pods pass as restricted", async ({ cluster }) => {
  const { plane, api } = cluster;
  const kubectl = async (...args: string[]) => succeeded("kubectl", await plane.kubectl(args)).stdout;
  for (const folder of ["plain", "cleanup"]) await kubectl("apply", "-k", join(CHART, "..", folder));
  await waitFor("two replicas", () => podsIn(cluster, "slotkeeper", "server").length === 2);
  await waitFor("the cleanup pod", () => podsIn(cluster, "slotkeeper", "cleanup").length === 1);
  await expect(api.create(pod("lax", { namespace: "slotkeeper" }))).rejects.toThrow(/PodSecurity/);
  await kubectl("delete", "-k", join(CHART, "..", "plain"), "--wait=false");

  await restrictedNamespace(plane, "ops");
  await helmInstall(plane, "ops", {});
  await waitFor("two replicas", () => podsIn(cluster, "ops", "server").length === 2);

  const { pem } = writeCertificate(plane.folder, "authority");
  const caBundle = Buffer.from(pem).toString("base64");
  const webhooks = async () => (await api.get<V1MutatingWebhookConfiguration>(MUTATING)).webhooks ?? [];
  const published = (await webhooks()).map((each) => ({ ...each, clientConfig: { ...each.clientConfig, caBundle } }));
  await api.send("PATCH", MUTATING, { webhooks: published });
  await helmInstall(plane, "ops", { warnOnly: true });
  expect((await webhooks())[0]?.clientConfig.caBundle).toBe(caBundle);

  await api.createAll([
    ...["ServiceMonitor", "PrometheusRule"].map((kind) => crd("monitoring.coreos.com", kind)),
    ...["Issuer", "Certificate"].map((kind) => crd("cert-manager.io", kind)),
  ]);
  await kubectl("wait", "--for=condition=Established", "crd", "--all");
  const on = { enabled: true, labels: { release: "prometheus" } };
  const from = [{ ipBlock: { cidr: "10.0.0.0/16" } }];
  await helmInstall(plane, "ops", {
    image: { ...IMAGE, digest: `sha256:${"0".repeat(64)}`, pullSecrets: ["registry"] },
    tolerations: [{ key: "CriticalAddonsOnly", operator: "Exists" }],
    podLabels: { team: "platform" },
    podAnnotations: { owner: "platform" },
    tls: { source: "cert-manager", clientCa: pem },
    networkPolicy: { enabled: true, webhookFrom: from, metricsFrom: from },
    serviceMonitor: on,
    prometheusRule: on,
    dashboard: on,
  });
  const kinds = "networkpolicy,servicemonitor,prometheusrule,issuer,certificate";
  expect((await kubectl("get", kinds, "-n", "ops", "-o", "name")).trim().split("\n")).toHaveLength(8);
  const dashboard = await kubectl("get", "cm/slotkeeper-dashboard", "-n", "ops", "-o", "jsonpath={.data.*}");
  expect(JSON.parse(dashboard).uid).toBe("slotkeeper");
  await waitFor("a pod with the options", () => podsIn(cluster, "ops", "server").some((p) => p.metadata?.labels?.team));

  await helmInstall(plane, "ops", {
    tls: { source: "cert-manager", issuerRef: { kind: "ClusterIssuer", name: "ca" } },
  });
  expect(await kubectl("get", "issuer", "-n", "ops", "-o", "name")).toBe("");
  await kubectl("label", "namespace", "ops", "pod-security.kubernetes.io/enforce=privileged", "--overwrite");
  await helmInstall(plane, "ops", { hostNetwork: true, tls: { source: "secret", secretName: "mine", caBundle: pem } });
  await waitFor("a pod on the host's network", () => podsIn(cluster, "ops", "server").some((p) => p.spec?.hostNetwork));
});

test("as the chart's service account, with its default rights, the burst strands nothing", async ({ cluster }) => {
  await installOnLoopback(cluster);
  const { forbidden } = await serveAsInstalled(cluster);
  const figures = await runBurst(cluster);
  expect(figures).toMatchObject({ started: 120, stranded: 0, evicted: 0 });
  expect(figures.nodes).toBeLessThanOrEqual(figures.leastNodes + 1);
  expect(forbidden()).toEqual([]);
});

test("as the chart's service account every rule works, warn removes the marks, and so does the hook", async ({
  cluster,
}) => {
  const { api, plane } = cluster;
  const values = await installOnLoopback(cluster, { stranded: { evict: true, afterSeconds: 2 }, launchAhead: true });
  await installKarpenterCrds(plane);
  await api.create(awsNode());
  await waitFor("aws-node", () => cluster.daemonSets.all().length);
  await cluster.addBuckets(["data"]);
  await cluster.startMountpoint();

  const on = (role: string) => ({ nodeSelector: { role } });
  const add = async (role: string, type = C6A_LARGE) => {
    const [name = ""] = await cluster.addNodes(inPool(type, role, { role }));
    await waitFor("its daemon", () => cluster.podsOn(name).some(isRunning));
    return name;
  };
  const ofApp = (app: string) => cluster.workloads().filter(({ metadata }) => metadata?.labels?.app === app);
  const bucketNode = await add("bucket", withSlots(C6A_LARGE, 3));
  await api.create(pod("filler", { spec: { nodeName: bucketNode } }));
  await api.create(deployment("stranded", 1, { claims: ["data"], spec: on("bucket") }));
  await waitFor("a pod to take the last slot", () => ofApp("stranded").some(nodeOf));
  const enforcing = await serveAsInstalled(cluster);

  await waitFor("its eviction", async () =>
    (await slotkeeperEvents(cluster)).some(({ reason }) => reason === "EvictedStrandedPod"),
  );
  await waitFor("a marker to keep the next away", () => ofApp("stranded").some(isUnschedulable));
  await waitFor("a forecast of its companion", () => cluster.pods.all().filter(isForecast).some(isUnschedulable));
  const roomy = await add("bucket", withSlots(C6A_LARGE, 3));
  await waitFor("it to run", () => ofApp("stranded").some(isRunning) && cluster.podsOn(roomy).some(isCompanion));

  await api.create(nodePool("small", "small", ["m7a.medium"]));
  await expect(api.create(nodeClass("small", 58))).rejects.toThrow(/denied the request/);

  const small = await add("web", withSlots(M7A_MEDIUM, 58));
  await api.create(deployment("web", 7, { spec: on("web") }));
  const isTainted = () =>
    cluster.nodes.get(small)?.spec?.taints?.some(({ key }) => key.includes("slotkeeper")) ?? false;
  await waitFor("a taint and six pods", () => isTainted() && ofApp("web").filter(isRunning).length === 6);

  const fresh = await add("secrets");
  const driver = "secrets-store.csi.k8s.io";
  await api.create(pod("reader", { spec: { ...on("secrets"), volumes: [{ name: "secrets", csi: { driver } }] } }));
  await waitFor("a hold", () => cluster.nodes.get(fresh)?.metadata?.annotations?.[DO_NOT_DISRUPT]);
  await cluster.kubelets.registerDriver(fresh, driver);
  await waitFor("the reader to run", () => isRunning(cluster.pod("reader")));

  const first = await add("db");
  await provisionLocalVolumes(cluster, {
    storageClass: "local",
    annotations: { "slotkeeper.io/release-after-node-loss": "1s" },
    disksOn: (node) => Number(node.metadata?.labels?.role === "db"),
  });
  await waitFor("the disk", () => cluster.volumes.all().length === 2);
  await api.create(statefulSet("db", 1, { storageClass: "local", spec: on("db") }));
  await waitFor("the database to run", () => isRunning(cluster.pod("db-0")));
  expect(cluster.pod("db-0")?.spec?.affinity?.podAntiAffinity).toBeDefined();
  const second = await add("db");
  await loseNode(cluster, first);
  await eventMessage(cluster, "ClaimReleased", "default/data-db-0");
  await waitFor("it to move", () => isRunning(cluster.pod("db-0")) && nodeOf(cluster.pod("db-0")) === second);

  const own = await (await fetch(`http://127.0.0.1:${values.config.metrics.port}/metrics`)).text();
  await enforcing.server.stop("SIGTERM");
  expect(enforcing.forbidden()).toEqual([]);
  await api.send("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod("unjudged", { claims: ["data"] }));
  const exposed = new Set(`${own}\n${await api.text("/metrics")}`.match(/^\w+/gm));
  expect(metricsQueried()).toContain("slotkeeper_decisions_total");
  expect(metricsQueried().filter((name) => !exposed.has(name))).toEqual([]);

  const marked = () => cluster.pods.all().filter((each) => markersOf(each).length > 0);
  /** An upgrade that leaves the Service on loopback. */
  async function switchTo(warnOnly: boolean) {
    const objects = await render(plane.binaries.helm, { ...values, warnOnly });
    const items = objects.filter(({ kind = "" }) => /(ConfigMap|Role|AdmissionPolicy)$/.test(kind));
    const list = JSON.stringify({ apiVersion: "v1", kind: "List", items });
    succeeded("kubectl apply", await plane.kubectl(["apply", "-f", "-"], list));
    const client = await clientOf(cluster, "ops", "slotkeeper");
    const marker = { metadata: { labels: { "slotkeeper.io/full.probe": "true" } } };
    const mayMark = () =>
      client.send("PATCH", "/api/v1/namespaces/default/pods/filler?dryRun=All", marker).catch(tolerate(403));
    await waitFor("the policies to follow", async () => !(await mayMark()) === warnOnly);
    const { server, forbidden } = await serveAsInstalled(cluster);
    await waitFor("the marks to follow", () => isTainted() !== warnOnly && marked().length > 0 !== warnOnly);
    await server.stop("SIGTERM");
    expect(forbidden()).toEqual([]);
  }
  expect([isTainted(), marked().length > 0]).toEqual([true, true]);
  await switchTo(true);
  await switchTo(false);

  const uninstall = helm(plane.binaries.helm, ["uninstall", "release", "-n", "ops"], undefined, plane.kubeconfig);
  const hook = await waitFor("the hook's pod", () => podsIn(cluster, "ops", "cleanup")[0]);
  const kubeconfig = await plane.kubeconfigFor("ops", hook.spec?.serviceAccountName ?? "");
  const cleanup = await runCli([...(hook.spec?.containers[0]?.args ?? []), "--kubeconfig", kubeconfig]);
  expect(cleanup).toMatchObject({ code: 0, stderr: "" });
  await api.patch(hook, { status: { phase: "Succeeded" } }, "status");
  succeeded("helm uninstall", await uninstall);
  await waitFor("the marks to go", () => !isTainted() && marked().length === 0);
  const kinds = "secret,lease,sa,role,rolebinding,clusterrole,clusterrolebinding,deploy,job,validatingadmissionpolicy";
  const left = await plane.kubectl(["get", kinds, "-n", "ops", "-o", "name"]);
  expect(succeeded("kubectl get", left).stdout).not.toContain("slotkeeper");
});
