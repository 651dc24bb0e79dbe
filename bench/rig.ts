import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Pool } from "undici";
import { writeCertificate } from "../test/support/cluster/certificate.ts";

export const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
export const CLI = here("../dist/cli/main.js");

/** Each server under test runs with the image's settings, a baseline too. */
export const IMAGE_ENV = Object.fromEntries(
  Array.from(readFileSync(here("../Dockerfile"), "utf8").matchAll(/^ENV (\w+)=(.*)$/gm), (line) => line.slice(1)),
);

/** One line of the report. */
export interface Result {
  readonly measure: string;
  readonly figure: string;
  readonly target?: string;
  readonly met?: boolean;
  readonly detail?: string;
}

export interface Peer {
  readonly child: ChildProcess;
  ask(message?: object);
}

export interface Server extends Peer {
  readonly url: string;
  readonly pool: Pool;
  /** Rejects on any status but 200. */
  post(path: string, body: string): Promise<string>;
}

export const percentile = (values: readonly number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share)];
export const median = (values: readonly number[]) => percentile(values, 0.5);

export async function until(what: string, holds: () => unknown, timeoutMs = 300_000): Promise<void> {
  for (const end = Date.now() + timeoutMs; !(await holds()); await sleep(100)) {
    if (Date.now() > end) throw new Error(`gave up waiting for ${what}`);
  }
}

function answerOf(child: ChildProcess) {
  return new Promise((resolve, reject) => {
    const died = (code) => reject(new Error(`${child.spawnargs.join(" ")} exited with ${code}`));
    child.once("exit", died).once("message", (message) => {
      child.off("exit", died);
      resolve(message);
    });
  });
}

/** The processes and files of one benchmark. Every process listens on loopback, and exits when this one does. */
export class Rig {
  readonly folder = mkdtempSync(join(tmpdir(), "slotkeeper-bench-"));
  readonly certificate = writeCertificate(this.folder, "bench");
  readonly #children: ChildProcess[] = [];
  readonly #pools: Pool[] = [];

  write(name: string, content: unknown): string {
    const path = join(this.folder, name);
    writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
    return path;
  }

  fork(script: string, args: string[], execArgv: string[], env = {}): Peer {
    const child = fork(script, args, {
      execArgv,
      env: { ...process.env, ...env },
      stdio: ["ignore", "pipe", "inherit", "ipc"],
    });
    this.#children.push(child);
    const ask = (message = {}) => {
      child.send(message);
      return answerOf(child);
    };
    return { child, ask };
  }

  /** The environment of a pod whose API server is at this URL. */
  podEnvironment(url: string, ca: string, token = "none"): Record<string, string> {
    const { hostname, port } = new URL(url);
    const folder = mkdtempSync(join(this.folder, "service-account-"));
    writeFileSync(join(folder, "ca.crt"), ca);
    writeFileSync(join(folder, "token"), token);
    const server = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port };
    return { ...server, SLOTKEEPER_SERVICE_ACCOUNT: folder, KUBECONFIG: "" };
  }

  async standInApi(nodes: number, pools = 1): Promise<Peer & { env: Record<string, string> }> {
    const { certFile, keyFile, pem } = this.certificate;
    const peer = this.fork(here("stand-in-api.ts"), [String(nodes), certFile, keyFile], ["--import", "tsx"], {
      BENCH_POOLS: String(pools),
    });
    const { port } = await answerOf(peer.child);
    return { ...peer, env: this.podEnvironment(`https://127.0.0.1:${port}`, pem) };
  }

  connect(peer: Peer, url: string, connections = 16): Server {
    const pool = new Pool(url, { connections, connect: { ca: this.certificate.pem } });
    this.#pools.push(pool);
    async function post(path: string, body: string): Promise<string> {
      const response = await pool.request({
        method: "POST",
        path,
        body,
        headers: { "content-type": "application/json" },
      });
      const text = await response.body.text();
      if (response.statusCode !== 200) throw new Error(`${path} answered ${response.statusCode}: ${text}`);
      return text;
    }
    return { ...peer, url, pool, post };
  }

  /** Starts a server with the probe in it, and waits until it is ready. */
  async server(script: string, args: string[], { env = {}, readiness = "/readyz" } = {}): Promise<Server> {
    const profiling =
      process.env.BENCH_PROFILE && script === CLI ? ["--cpu-prof", `--cpu-prof-dir=${process.env.BENCH_PROFILE}`] : [];
    const peer = this.fork(script, args, [...profiling, "--import", here("probe.mjs")], { ...IMAGE_ENV, ...env });
    const [line] = await once(createInterface({ input: peer.child.stdout }), "line");
    const server = this.connect(peer, JSON.parse(line).url);
    await until("the server to be ready", async () => {
      const { statusCode, body } = await server.pool.request({ method: "GET", path: readiness });
      await body.dump();
      return statusCode === 200;
    });
    return server;
  }

  slotkeeper(env: Record<string, string>, ...args: string[]): Promise<Server> {
    const { certFile, keyFile } = this.certificate;
    const flags = ["--host", "127.0.0.1", "--port", "0", "--tls-cert", certFile, "--tls-key", keyFile];
    return this.server(CLI, ["serve", ...flags, ...args], { env });
  }

  async close(): Promise<void> {
    await Promise.all(this.#pools.map((pool) => pool.destroy()));
    const alive = this.#children.filter(({ connected }) => connected);
    for (const child of alive) child.disconnect();
    await Promise.all(alive.map((child) => once(child, "exit")));
    rmSync(this.folder, { recursive: true });
  }
}

/** Sends `count` requests, 16 at a time. Resolves to the server's CPU for each and to the rate. */
export async function load(server: Server, path: string, bodies: readonly string[], count: number) {
  const before = await server.ask();
  const began = performance.now();
  let sent = 0;
  const sender = async () => {
    while (sent < count) await server.post(path, bodies[sent++ % bodies.length]);
  };
  await Promise.all(Array.from({ length: 16 }, sender));
  const perSecond = count / ((performance.now() - began) / 1000);
  return { cpuUs: (((await server.ask()).cpuMs - before.cpuMs) * 1000) / count, perSecond };
}

/** The ratio of two sides in each round. */
export const ratios = (a: readonly number[], b: readonly number[]) => a.map((value, round) => value / b[round]);

/** The median, and the range of the middle half: `1.21x (1.18x to 1.25x)`. */
export function spread(values: readonly number[], format = (value: number) => `${value.toFixed(2)}x`): string {
  const sorted = values.toSorted((a, b) => a - b);
  const quarter = Math.floor(sorted.length / 4);
  return `${format(median(values))} (${format(sorted[quarter])} to ${format(sorted.at(-1 - quarter))})`;
}

/** The CPU time of a process's threads so far. Linux only. */
export function cpuMsOf(pid: number): number {
  const nanoseconds = (thread: string) =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"), 10);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + nanoseconds(thread), 0) / 1e6;
}
