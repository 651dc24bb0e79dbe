import { startCli } from "../cli.ts";
import { ApiProxy } from "../cluster/api-proxy.ts";
import { helmInstall, installedCommand, restrictedNamespace, waitForPolicies } from "../cluster/chart.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { freePort } from "../cluster/processes.ts";
import { waitForWebhooks } from "../cluster/webhook-calls.ts";

/** Installs the chart with free ports, and pods that no node takes. Resolves to the values that it used. */
export async function installOnLoopback(cluster: Cluster, config: object = {}) {
  const { api, plane } = cluster;
  const [port, metricsPort] = [await freePort(), await freePort()];
  const metrics = { port: metricsPort };
  const values = {
    port,
    service: { port },
    nodeSelector: { role: "nowhere" },
    config: { ...cluster.baseConfig, ...config, metrics },
  };
  await restrictedNamespace(plane, "ops");
  await helmInstall(plane, "ops", values);
  // No Service routes here. The API server follows an ExternalName, and still checks the Service's name and caBundle.
  await api.send("PATCH", "/api/v1/namespaces/ops/services/slotkeeper", {
    spec: { type: "ExternalName", externalName: "127.0.0.1" },
  });
  await waitForPolicies(cluster, "ops");
  return values;
}

/** Runs what the Deployment would, as its service account, through a proxy that notes each answer. */
export async function serveAsInstalled(cluster: Cluster) {
  const { args, serviceAccount } = await installedCommand(cluster.plane, "ops");
  const proxy = await ApiProxy.start(cluster, await cluster.plane.kubeconfigFor("ops", serviceAccount));
  const server = startCli([...args, "--kubeconfig", proxy.kubeconfig]);
  cluster.signal.addEventListener("abort", () => void server.stop());
  await server.until("be called", () => waitForWebhooks(cluster.api).then(() => true));
  return { server, forbidden: () => proxy.calls.filter(({ status }) => status === 403) };
}
