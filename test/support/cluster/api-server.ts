import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Api } from "./api.ts";
import type { Binaries } from "./binaries.ts";
import { type Certificate, writeCertificate } from "./certificate.ts";
import { startEtcd } from "./etcd.ts";
import { flags, freePort, Service } from "./processes.ts";

/** The API server creates these some time after it is ready. */
const LATE_OBJECTS = [
  ...["default", "kube-system", "kube-public", "kube-node-lease"].map((name) => `/api/v1/namespaces/${name}`),
  "/api/v1/namespaces/default/services/kubernetes",
];

/** Scenarios poll /metrics, and these histograms would be most of it. */
const BULKY_METRICS = [
  "apiserver_request_body_size_bytes",
  "apiserver_request_duration_seconds",
  "apiserver_request_sli_duration_seconds",
  "apiserver_response_sizes",
  "apiserver_watch_cache_read_wait_seconds",
  "apiserver_watch_events_sizes",
  "etcd_request_duration_seconds",
];

/** kube-apiserver and its etcd: the part of a control plane that is slow to start, and that scenarios share. */
export interface ApiServer {
  readonly binaries: Binaries;
  readonly url: string;
  readonly certificate: Certificate;
  readonly adminToken: string;
  /** Whether it was started for scenarios of volume limits. From 1.35 it allows them even if not. */
  readonly volumeLimits: boolean;
  readonly services: readonly Service[];
  /** False once it has been restarted, perhaps with other flags, or has ended. */
  isReusable(): boolean;
  /** Leaves only the objects that it started with. Its clients must have ended. */
  wipe(): Promise<void>;
  /** Kills it, awaits `whileDown`, and starts it again on the same port, with `moreFlags`. */
  restart(whileDown?: () => Promise<void>, moreFlags?: Record<string, string>): Promise<void>;
  stop(): Promise<void>;
}

/** With `volumeLimits` a CSINode's count can be changed, which takes Kubernetes 1.33. */
export async function startApiServer(binaries: Binaries, volumeLimits = false): Promise<ApiServer> {
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-api-server-"));
  const etcd = await startEtcd(binaries.etcd, folder);
  const port = await freePort();
  const certificate = writeCertificate(folder, "kube-apiserver");
  const adminToken = randomUUID();
  const api = new Api(`https://127.0.0.1:${port}`, certificate.pem, adminToken);
  const tokenFile = join(folder, "tokens.csv");
  writeFileSync(tokenFile, `${adminToken},admin,admin,system:masters\n`, { mode: 0o600 });
  const services = [etcd.service];

  async function launch(moreFlags: Record<string, string> = {}): Promise<Service> {
    const args = flags({
      "etcd-servers": etcd.url,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "secure-port": port,
      "endpoint-reconciler-type": "none",
      "service-cluster-ip-range": "10.96.0.0/16",
      "tls-cert-file": certificate.certFile,
      "tls-private-key-file": certificate.keyFile,
      "token-auth-file": tokenFile,
      "authorization-mode": "RBAC",
      "service-account-issuer": api.url,
      "service-account-key-file": certificate.keyFile,
      "service-account-signing-key-file": certificate.keyFile,
      "allow-privileged": true,
      "disabled-metrics": BULKY_METRICS.join(","),
      ...(volumeLimits && { "feature-gates": "MutableCSINodeAllocatableCount=true" }),
      ...moreFlags,
    });
    const service = new Service("kube-apiserver", binaries["kube-apiserver"], args, { cwd: folder });
    services.push(service);
    await service.until("become ready", () => api.text("/readyz"));
    return service;
  }

  async function stop(): Promise<void> {
    api.close();
    await Promise.all(services.map((service) => service.stop()));
    rmSync(folder, { recursive: true, force: true });
  }

  try {
    await etcd.service.until("become healthy", async () => (await fetch(`${etcd.url}/health`)).ok);
    let current = await launch();
    await current.until("create its own objects", () => Promise.all(LATE_OBJECTS.map((path) => api.get(path))));
    return {
      binaries,
      url: api.url,
      certificate,
      adminToken,
      volumeLimits,
      services,
      stop,
      wipe: await etcd.checkpoint(),
      isReusable: () => services.every(({ running }) => running),
      async restart(whileDown, moreFlags) {
        await current.stop();
        await whileDown?.();
        current = await launch(moreFlags);
      },
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
