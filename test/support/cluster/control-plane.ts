import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Api, tolerate } from "./api.ts";
import type { Binaries } from "./binaries.ts";
import { writeCertificate } from "./certificate.ts";
import { freePort, type Outcome, run, Service } from "./processes.ts";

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
  stop(): Promise<void>;
}

function flags(values: Record<string, string | number | boolean>): string[] {
  return Object.entries(values).map(([name, value]) => `--${name}=${value}`);
}

export async function startControlPlane(binaries: Binaries): Promise<ControlPlane> {
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-cluster-"));
  const etcdUrl = `http://127.0.0.1:${await freePort()}`;
  const peerUrl = `http://127.0.0.1:${await freePort()}`;
  const port = await freePort();
  const { pem, certFile, keyFile } = writeCertificate(folder, "kube-apiserver");
  const adminToken = randomUUID();
  const api = new Api(`https://127.0.0.1:${port}`, pem, adminToken);
  const services: Service[] = [];

  function write(name: string, content: string): string {
    writeFileSync(join(folder, name), content, { mode: 0o600 });
    return join(folder, name);
  }

  function writeKubeconfig(name: string, token: string, namespace: string): string {
    const config = {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "test", cluster: { server: api.url, "certificate-authority": certFile } }],
      users: [{ name, user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: name, namespace } }],
      "current-context": "test",
    };
    return write(`${name}.kubeconfig`, JSON.stringify(config));
  }

  function start(name: Exclude<keyof Binaries, "helm" | "kustomize">, args: readonly string[]): Service {
    const service = new Service(name, binaries[name], args, { cwd: folder });
    services.push(service);
    return service;
  }

  async function startApiServer(moreFlags: Record<string, string> = {}): Promise<Service> {
    const service = start(
      "kube-apiserver",
      flags({
        "etcd-servers": etcdUrl,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.96.0.0/16",
        "tls-cert-file": certFile,
        "tls-private-key-file": keyFile,
        "token-auth-file": write("tokens.csv", `${adminToken},admin,admin,system:masters\n`),
        "authorization-mode": "RBAC",
        "service-account-issuer": api.url,
        "service-account-key-file": keyFile,
        "service-account-signing-key-file": keyFile,
        "allow-privileged": true,
        ...moreFlags,
      }),
    );
    await service.until("become ready", () => api.text("/readyz"));
    return service;
  }

  async function stop(): Promise<void> {
    api.close();
    await Promise.all(services.map((service) => service.stop()));
    rmSync(folder, { recursive: true, force: true });
  }

  const kubeconfig = writeKubeconfig("admin", adminToken, "default");
  const client = { kubeconfig, "leader-elect": false, "secure-port": 0, "kube-api-qps": 500, "kube-api-burst": 1000 };
  let apiServer: Service;
  try {
    const etcd = start(
      "etcd",
      flags({
        "data-dir": join(folder, "etcd"),
        "listen-client-urls": etcdUrl,
        "advertise-client-urls": etcdUrl,
        "listen-peer-urls": peerUrl,
        "initial-advertise-peer-urls": peerUrl,
        "initial-cluster": `default=${peerUrl}`,
        "unsafe-no-fsync": true,
        "log-level": "warn",
      }),
    );
    await etcd.until("become healthy", async () => (await fetch(`${etcdUrl}/health`)).ok);
    apiServer = await startApiServer();
    start("kube-scheduler", flags(client));
    const controllers = start(
      "kube-controller-manager",
      flags({
        ...client,
        controllers: CONTROLLERS.join(","),
        "service-account-private-key-file": keyFile,
        "root-ca-file": certFile,
        // A claim that the binder sees before its volume otherwise waits 15 s.
        "pvclaimbinder-sync-period": "2s",
      }),
    );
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
    credentials: { ca: pem, token: adminToken },
    services,
    stop,
    startPeer(name, command, args) {
      const service = new Service(name, command, args, { cwd: folder, env: { KUBECONFIG: kubeconfig } });
      services.push(service);
      return service;
    },
    kubectl: (args, input) =>
      run(binaries.kubectl, [...flags({ kubeconfig, "cache-dir": join(folder, "kubectl") }), ...args], { input }),
    async kubeconfigFor(namespace, serviceAccount) {
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${serviceAccount}/token`;
      const { status } = await api.send<{ status: { token: string } }>("POST", path, { spec: {} });
      return writeKubeconfig(`${namespace}.${serviceAccount}`, status.token, namespace);
    },
    async restartApiServer(whileDown, moreFlags) {
      await apiServer.stop();
      await whileDown?.();
      apiServer = await startApiServer(moreFlags);
    },
  };
}
