import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Api, tolerate } from "./api.ts";
import { type ApiServer, startApiServer } from "./api-server.ts";
import type { Binaries } from "./binaries.ts";
import { flags, type Outcome, run, Service } from "./processes.ts";
import { countCallsFromNow, countCallsFromStart } from "./webhook-calls.ts";

// Without the node lifecycle controller, nodes that send no heartbeats stay Ready.
const CONTROLLERS = [
  "statefulset",
  "daemonset",
  "deployment",
  "replicaset",
  "job",
  "persistentvolume-binder",
  "ephemeral-volume",
  "garbagecollector",
  "podgc",
  "resourcequota",
  "namespace",
  "serviceaccount",
  "serviceaccount-token",
  "pvc-protection",
  "pv-protection",
  "disruption",
];

export interface ControlPlane {
  readonly binaries: Binaries;
  /** Scratch space, removed by `stop`. */
  readonly folder: string;
  /** The API server, as a cluster administrator. */
  readonly api: Api;
  readonly kubeconfig: string;
  readonly credentials: { readonly ca: string; readonly token: string };
  readonly services: readonly Service[];
  /** Starts a controller that finds the cluster through KUBECONFIG, and ends with it. */
  startPeer(name: string, command: string, args: readonly string[]): Service;
  kubectl(args: readonly string[], input?: string): Promise<Outcome>;
  /** Writes a kubeconfig that holds a token of this service account, and returns its path. */
  kubeconfigFor(namespace: string, serviceAccount: string): Promise<string>;
  /** Kills the API server, awaits `whileDown`, and starts it again on the same port, with `moreFlags`. */
  restartApiServer(whileDown?: () => Promise<void>, moreFlags?: Record<string, string>): Promise<void>;
  /** A new scheduler tries every waiting pod. */
  restartScheduler(moreFlags?: Record<string, string>): Promise<void>;
  stop(): Promise<void>;
}

/**
 * Starts a scheduler and a controller manager, which remember nothing of an earlier scenario. A `shared` API server
 * outlives the control plane; without one it has its own.
 */
export async function startControlPlane(binaries: Binaries, shared?: ApiServer): Promise<ControlPlane> {
  const server = shared ?? (await startApiServer(binaries));
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-cluster-"));
  const { pem, certFile, keyFile } = server.certificate;
  const api = new Api(server.url, pem, server.adminToken);
  const clients: Service[] = [];

  function writeKubeconfig(name: string, token: string, namespace: string): string {
    const config = {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "test", cluster: { server: api.url, "certificate-authority": certFile } }],
      users: [{ name, user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: name, namespace } }],
      "current-context": "test",
    };
    const file = join(folder, `${name}.kubeconfig`);
    writeFileSync(file, JSON.stringify(config), { mode: 0o600 });
    return file;
  }

  const kubeconfig = writeKubeconfig("admin", server.adminToken, "default");

  function startPeer(name: string, command: string, args: readonly string[]): Service {
    const service = new Service(name, command, args, { cwd: folder, env: { KUBECONFIG: kubeconfig } });
    clients.push(service);
    return service;
  }

  async function stop(): Promise<void> {
    api.close();
    await Promise.all(clients.map((service) => service.stop()));
    if (!shared) await server.stop();
    rmSync(folder, { recursive: true, force: true });
  }

  const client = { kubeconfig, "leader-elect": false, "secure-port": 0, "kube-api-qps": 500, "kube-api-burst": 1000 };
  const startScheduler = (moreFlags = {}): Service =>
    startPeer("kube-scheduler", binaries["kube-scheduler"], flags({ ...client, ...moreFlags }));
  let scheduler: Service;
  async function restartScheduler(moreFlags = {}): Promise<void> {
    await scheduler.stop();
    scheduler = startScheduler(moreFlags);
  }
  try {
    scheduler = startScheduler();
    const controllers = startPeer(
      "kube-controller-manager",
      binaries["kube-controller-manager"],
      flags({
        ...client,
        controllers: CONTROLLERS.join(","),
        "service-account-private-key-file": keyFile,
        "root-ca-file": certFile,
        // A claim that the binder sees before its volume otherwise waits 15 s.
        "pvclaimbinder-sync-period": "1s",
      }),
    );
    await countCallsFromNow(api);
    await controllers.until("create service accounts", () =>
      api.get("/api/v1/namespaces/default/serviceaccounts/default").catch(tolerate(404)),
    );
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    binaries,
    folder,
    api,
    kubeconfig,
    credentials: { ca: pem, token: server.adminToken },
    get services() {
      return [...server.services, ...clients];
    },
    stop,
    startPeer,
    kubectl: (args, input) =>
      run(binaries.kubectl, [...flags({ kubeconfig, "cache-dir": join(folder, "kubectl") }), ...args], { input }),
    async kubeconfigFor(namespace, serviceAccount) {
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${serviceAccount}/token`;
      const { status } = await api.send<{ status: { token: string } }>("POST", path, { spec: {} });
      return writeKubeconfig(`${namespace}.${serviceAccount}`, status.token, namespace);
    },
    restartScheduler,
    async restartApiServer(whileDown, moreFlags) {
      countCallsFromStart(api);
      await server.restart(whileDown, moreFlags);
    },
  };
}
