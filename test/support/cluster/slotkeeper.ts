import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { Api, tolerate } from "./api.ts";
import { type Balancer, startBalancer } from "./balancer.ts";
import { type Certificate, writeCertificate } from "./certificate.ts";
import type { ControlPlane } from "./control-plane.ts";
import { freePort, run, Service, succeeded } from "./processes.ts";
import { waitFor } from "./wait.ts";
import { waitForWebhooks } from "./webhook-calls.ts";

export interface SlotkeeperOptions {
  /** The config file's content. */
  readonly config?: object;
  /** More arguments for `serve`. */
  readonly args?: readonly string[];
  /** The administrator's by default. */
  readonly kubeconfig?: string;
  /** Several are put behind one port. */
  readonly replicas?: number;
  /** Gives each replica a metrics port of its own. */
  readonly metrics?: boolean;
  /** Passes this `--namespace` and no certificate, so that the replicas keep their own in a Secret. */
  readonly secretIn?: string;
}

export interface Replica {
  readonly port: number;
  readonly metricsPort: number | undefined;
  readonly service: Service;
  /** Whether it gets new connections. Clear it to play an endpoint's removal. */
  serving: boolean;
}

export function logsOf({ service }: Replica): Record<string, unknown>[] {
  return service.lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
}

/** `series` is a name with its labels, as they are printed. */
export async function metricOf({ metricsPort }: Replica, series: string): Promise<number> {
  const text = await (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text();
  const line = text.split("\n").find((each) => each.startsWith(`${series} `));
  if (!line) throw new Error(`There is no metric ${series}`);
  return Number(line.slice(series.length));
}

/** The built CLI, serving a control plane. */
export class Slotkeeper {
  readonly replicas: Replica[] = [];
  readonly certificate: Certificate;
  readonly #plane: ControlPlane;
  readonly #cli: string;
  readonly #options: SlotkeeperOptions;
  readonly #folder: string;
  #balancer: Balancer | undefined;

  constructor(plane: ControlPlane, cli: string, options: SlotkeeperOptions = {}) {
    this.#plane = plane;
    this.#cli = cli;
    this.#options = options;
    this.#folder = mkdtempSync(join(plane.folder, "slotkeeper-"));
    this.certificate = writeCertificate(this.#folder, "slotkeeper");
  }

  /** Starts the replicas, registers the webhooks, and waits until the API server calls them. */
  async install(): Promise<void> {
    const count = this.#options.replicas ?? 1;
    const [first] = await Promise.all(Array.from({ length: count }, () => this.startReplica()));
    if (count > 1) {
      this.#balancer = await startBalancer(() =>
        this.replicas.filter(({ serving, service }) => serving && service.running).map(({ port }) => port),
      );
    }
    const url = `https://127.0.0.1:${(this.#balancer ?? first)?.port}`;
    const caFile = join(this.#folder, "authority.crt");
    writeFileSync(caFile, await this.#authority());
    const args = [this.#cli, "webhook-config", "--url", url, "--ca-file", caFile];
    const { stdout } = succeeded("webhook-config", await run(process.execPath, args));
    succeeded("kubectl apply", await this.#plane.kubectl(["apply", "-f", "-"], stdout));
    await waitForWebhooks(this.#plane.api);
  }

  /** Starts one more replica and waits until it is ready. Pass a stopped replica's port to take its place. */
  async startReplica(onPort?: number): Promise<Replica> {
    const { config = {}, args = [], kubeconfig = this.#plane.kubeconfig, metrics, secretIn } = this.#options;
    const port = onPort ?? (await freePort());
    const configFile = join(this.#folder, `config-${port}.yaml`);
    const metricsPort = metrics ? await freePort() : undefined;
    writeFileSync(configFile, stringify(metrics ? { ...config, metrics: { port: metricsPort } } : config));
    const { certFile, keyFile } = this.certificate;
    const tls = secretIn ? ["--namespace", secretIn] : ["--tls-cert", certFile, "--tls-key", keyFile];
    const serve = [
      ...[this.#cli, "serve", "--kubeconfig", kubeconfig, "--config", configFile],
      ...["--host", "127.0.0.1", "--port", String(port), ...tls, ...args],
    ];
    const service = new Service(`slotkeeper:${port}`, process.execPath, serve, { cwd: this.#folder });
    const replica = { port, metricsPort, service, serving: false };
    this.replicas.push(replica);

    const client = new Api(`https://127.0.0.1:${port}`, await this.#authority());
    await service.until("become ready", () => client.text("/readyz").then(() => true)).finally(() => client.close());
    replica.serving = true;
    return replica;
  }

  /** Every replica's JSON log lines. */
  logs(): Record<string, unknown>[] {
    return this.replicas.flatMap(logsOf);
  }

  /** Sends all of the API server's calls to one replica from now on. */
  async routeTo(chosen: Replica): Promise<void> {
    for (const replica of this.replicas) replica.serving = replica === chosen;
    this.#balancer?.cut();
    await waitForWebhooks(this.#plane.api);
  }

  /** Waits until a running replica other than `except` is named in the Lease and says that it holds it. */
  holder(except?: Replica): Promise<Replica> {
    const path = `/apis/coordination.k8s.io/v1/namespaces/${this.#options.secretIn ?? "default"}/leases/slotkeeper`;
    return waitFor("a replica to hold the Lease", async () => {
      const lease = await this.#plane.api.get<{ spec: { holderIdentity?: string } }>(path).catch(tolerate(404));
      const isNamed = ({ msg, identity }: Record<string, unknown>): boolean =>
        msg === "holding the Lease" && identity === lease?.spec.holderIdentity;
      return this.replicas.find((each) => each !== except && each.service.running && logsOf(each).some(isNamed));
    });
  }

  async #authority(): Promise<string> {
    const { secretIn } = this.#options;
    if (!secretIn) return this.certificate.pem;
    const path = `/api/v1/namespaces/${secretIn}/secrets/slotkeeper-tls`;
    const { data } = await waitFor("the Secret", () =>
      this.#plane.api.get<{ data: Record<string, string> }>(path).catch(tolerate(404)),
    );
    return Buffer.from(data["ca.crt"] ?? "", "base64").toString();
  }

  async stop(): Promise<void> {
    this.#balancer?.close();
    await Promise.all(this.replicas.map(({ service }) => service.stop()));
  }
}
