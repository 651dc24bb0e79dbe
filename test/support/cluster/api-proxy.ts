import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { Agent, createServer, request, type Server } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { writeCertificate } from "./certificate.ts";
import type { Cluster } from "./cluster.ts";

export interface Call {
  readonly method: string;
  readonly path: string;
  readonly query: URLSearchParams;
  /** The plural in the path, such as `pods`. */
  readonly resource: string;
  readonly watch: boolean;
  /** The status that the client got, once it has one. */
  status?: number;
}

export type Match = (call: Call) => boolean;

/** Ends a fault. */
export type Undo = () => void;

interface Watch {
  readonly call: Call;
  readonly response: ServerResponse;
  /** What has been held back. Null is the stream's end. */
  readonly backlog: (Buffer | null)[];
}

interface Kubeconfig {
  readonly clusters: [{ cluster: { server: string; "certificate-authority": string } }];
}

const EVERY: Match = () => true;

function callOf({ method = "", url = "" }: IncomingMessage): Call {
  const { pathname: path, searchParams: query } = new URL(url, "https://127.0.0.1");
  const [, resource = ""] = /^\/(?:api|apis\/[^/]+)\/[^/]+\/(?:namespaces\/[^/]+\/)?([^/]+)/.exec(path) ?? [];
  return { method, path, query, resource, watch: query.get("watch") === "true" };
}

function refuse(call: Call, response: ServerResponse, code: number): void {
  const object = { apiVersion: "v1", kind: "Status", status: "Failure", code, message: `The proxy answers ${code}` };
  // The API server accepts a watch whose version is too old, and says so in the stream.
  const inStream = call.watch && code === 410;
  call.status = code;
  response.writeHead(inStream ? 200 : code, {
    "content-type": "application/json",
    ...(code === 429 && { "retry-after": "1" }),
  });
  response.end(`${JSON.stringify(inStream ? { type: "ERROR", object } : object)}\n`);
}

/** Stands on loopback between slotkeeper and the test's API server, notes every call, and plays faults. */
export class ApiProxy {
  readonly calls: Call[] = [];
  /** For `startSlotkeeper`. */
  readonly kubeconfig: string;
  readonly #upstream: string;
  readonly #agent: Agent;
  readonly #answers = new Set<{ readonly match: Match; readonly status: number }>();
  readonly #holds = new Set<{ readonly match: Match }>();
  readonly #watches = new Set<Watch>();

  /** It ends with the cluster. `kubeconfig` is one of the control plane's, and gives the client its identity. */
  static async start({ plane, signal }: Cluster, kubeconfig = plane.kubeconfig): Promise<ApiProxy> {
    const folder = mkdtempSync(join(plane.folder, "proxy-"));
    const { pem, certFile, keyFile } = writeCertificate(folder, "proxy");
    const server = createServer({ cert: pem, key: readFileSync(keyFile), keepAliveTimeout: 0 });
    await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));

    const config = JSON.parse(readFileSync(kubeconfig, "utf8")) as Kubeconfig;
    const [entry] = config.clusters;
    const agent = new Agent({ ca: readFileSync(entry.cluster["certificate-authority"]), keepAlive: true });
    const { port } = server.address() as AddressInfo;
    entry.cluster = { server: `https://127.0.0.1:${port}`, "certificate-authority": certFile };
    const file = join(folder, "kubeconfig");
    writeFileSync(file, JSON.stringify(config), { mode: 0o600 });

    signal.addEventListener("abort", () => {
      server.close();
      server.closeAllConnections();
      agent.destroy();
    });
    return new ApiProxy(server, plane.api.url, agent, file);
  }

  private constructor(server: Server, upstream: string, agent: Agent, kubeconfig: string) {
    this.#upstream = upstream;
    this.#agent = agent;
    this.kubeconfig = kubeconfig;
    server.on("request", (incoming, response) => this.#serve(incoming, response));
  }

  /** Answers new calls in the API server's place. Open watches go on until `resetWatches`. */
  answer(status: number, match = EVERY): Undo {
    const answer = { match, status };
    this.#answers.add(answer);
    return () => this.#answers.delete(answer);
  }

  /** Cuts the connections of open watches, and returns how many. */
  resetWatches(match = EVERY): number {
    const watches = [...this.#watches].filter(({ call }) => match(call));
    for (const { response } of watches) response.destroy();
    return watches.length;
  }

  /** Open and new watches stay connected and say nothing, not even their end. Undoing it delivers what they missed. */
  holdWatches(match = EVERY): Undo {
    const hold = { match };
    this.#holds.add(hold);
    return () => {
      this.#holds.delete(hold);
      for (const watch of this.#watches) this.#deliver(watch);
    };
  }

  /** The watches that are open now never speak again, like connections that died unnoticed. New ones work. */
  silenceWatches(match = EVERY): number {
    const calls = new Set([...this.#watches].map(({ call }) => call).filter(match));
    this.holdWatches((call) => calls.has(call));
    return calls.size;
  }

  #serve(incoming: IncomingMessage, response: ServerResponse): void {
    const call = callOf(incoming);
    this.calls.push(call);
    const answer = [...this.#answers].find(({ match }) => match(call));
    if (answer) refuse(call, response, answer.status);
    else this.#forward(call, incoming, response);
  }

  #forward(call: Call, incoming: IncomingMessage, response: ServerResponse): void {
    const options = { method: call.method, path: incoming.url, headers: incoming.headers, agent: this.#agent };
    const outgoing = request(this.#upstream, options, (reply) => {
      call.status = reply.statusCode ?? 502;
      response.writeHead(call.status, reply.headers).flushHeaders();
      reply.on("error", () => response.destroy());
      if (call.watch) this.#relay({ call, response, backlog: [] }, reply);
      else reply.pipe(response);
    });
    outgoing.on("error", () => response.destroy());
    response.on("close", () => outgoing.destroy());
    incoming.pipe(outgoing);
  }

  #relay(watch: Watch, reply: IncomingMessage): void {
    const take = (chunk: Buffer | null): void => {
      watch.backlog.push(chunk);
      this.#deliver(watch);
    };
    this.#watches.add(watch);
    watch.response.on("close", () => this.#watches.delete(watch));
    reply.on("data", take).on("end", () => take(null));
  }

  #deliver({ call, response, backlog }: Watch): void {
    if ([...this.#holds].some(({ match }) => match(call))) return;
    for (const chunk of backlog.splice(0)) {
      if (chunk) response.write(chunk);
      else response.end();
    }
  }
}
