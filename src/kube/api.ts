import type { Agent, IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { RemoteError } from "../plumbing/errors.ts";

/** An import would read every export, which on Node 24 loads a whole WebSocket client and takes 5 MiB. */
const http = process.getBuiltinModule("node:http");

/** How to reach an API server, and as whom. */
export interface Credentials {
  readonly server: URL;
  /** The service account's, else the kubeconfig's. */
  readonly namespace: string | undefined;
  /** Whether these are a pod's own. */
  readonly inCluster: boolean;
  /** For how long an answer of `options` is used, unless the API server turns it down. */
  readonly lastsMs?: number;
  /** TLS material and the current token. It may run a plugin such as `aws eks get-token`. */
  options(): Promise<RequestOptions>;
}

export class TooLargeError extends RemoteError {}

export class ApiError extends RemoteError {
  readonly status: number;
  readonly retryAfterMs: number;

  constructor(status: number, message: string, retryAfterMs = 0) {
    super(`${status} ${message}`);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

export function hasStatus(error: unknown, ...statuses: readonly number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For `catch`: these statuses give undefined, and any other error goes on. */
export function ignoring(...statuses: readonly number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
  };
}

/** Where a kind of object is served. */
export interface Endpoint {
  readonly group: string;
  readonly version: string;
  readonly plural: string;
}

export function pathOf({ group, version, plural }: Endpoint, namespace = "", name = ""): string {
  const scope = namespace && `/namespaces/${encodeURIComponent(namespace)}`;
  return `${group ? `/apis/${group}` : "/api"}/${version}${scope}/${plural}${name && `/${encodeURIComponent(name)}`}`;
}

export interface Call {
  readonly body?: unknown;
  readonly signal?: AbortSignal;
  /** The media types that the answer may have. Plain JSON if absent. */
  readonly accept?: string;
}

/** Tokens rotate, so credentials are asked for again this often, and after a 401. */
const CREDENTIALS_MS = 30_000;

const CALL_TIMEOUT_MS = 10_000;

function statusMessage(body: string): string {
  try {
    const { message } = JSON.parse(body) as { message?: unknown };
    if (typeof message === "string") return message;
  } catch {
    // Proxies answer in plain text or HTML.
  }
  return JSON.stringify(body.trim().slice(0, 200));
}

/** JSON calls to an API server, over connections that are kept. */
export class Api {
  readonly credentials: Credentials;
  readonly #transport: typeof http | typeof https;
  readonly #agent: Agent;
  #options: { readonly value: Promise<RequestOptions>; readonly until: number } | undefined;

  constructor(credentials: Credentials) {
    this.credentials = credentials;
    this.#transport = credentials.server.protocol === "http:" ? http : https;
    // An idle connection is dropped early, before a load balancer drops it without telling us.
    this.#agent = new this.#transport.Agent({ keepAlive: true, timeout: 30_000 });
  }

  /** A PATCH is a merge patch, or if it is a list a JSON Patch. A uid or a resourceVersion in it is a precondition. */
  async call(method: string, path: string, call: Call = {}): Promise<unknown> {
    return JSON.parse((await this.bytes(method, path, call)).toString());
  }

  async bytes(method: string, path: string, { signal, ...call }: Call, mostBytes = Infinity): Promise<Buffer> {
    const response = await this.open(method, path, { ...call, signal: signal ?? AbortSignal.timeout(CALL_TIMEOUT_MS) });
    const chunks: Buffer[] = [];
    let length = 0;
    for await (const chunk of response) {
      length += chunk.length;
      if (length > mostBytes) throw new TooLargeError(`the answer is larger than ${mostBytes} bytes`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  /** Undefined if there is no such object. */
  get(path: string, signal?: AbortSignal): Promise<unknown> {
    return this.call("GET", path, { signal }).catch(ignoring(404));
  }

  /** Resolves once a successful answer has begun. */
  async open(
    method: string,
    path: string,
    { body, signal, accept = "application/json" }: Call,
  ): Promise<IncomingMessage> {
    const options = await this.#currentOptions();
    const headers = { ...options.headers, accept, "user-agent": "slotkeeper" };
    const patchType = Array.isArray(body) ? "application/json-patch+json" : "application/merge-patch+json";
    const contentType = method === "PATCH" ? patchType : "application/json";
    const payload = body === undefined ? undefined : JSON.stringify(body);
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const url = this.credentials.server.href.replace(/\/$/, "") + path;
      const sent = payload
        ? { ...headers, "content-type": contentType, "content-length": Buffer.byteLength(payload) }
        : headers;
      this.#transport
        .request(url, { agent: this.#agent, ...options, method, signal, headers: sent }, resolve)
        .on("error", reject)
        .end(payload);
    });
    const status = response.statusCode ?? 0;
    if (status >= 200 && status < 300) return response;
    if (status === 401) this.#options = undefined;
    const retryAfterMs = Math.min(Number(response.headers["retry-after"]) || 0, 60) * 1000;
    throw new ApiError(status, statusMessage(await text(response)), retryAfterMs);
  }

  close(): void {
    this.#agent.destroy();
  }

  #currentOptions(): Promise<RequestOptions> {
    if (!this.#options || this.#options.until < Date.now()) {
      const value = this.credentials.options();
      this.#options = { value, until: Date.now() + (this.credentials.lastsMs ?? CREDENTIALS_MS) };
      value.catch(() => {
        this.#options = undefined;
      });
    }
    return this.#options.value;
  }
}

const MOST_TRIES = 6;

/** For a command that runs once. It waits as long as a 429 asks, where the server's loops back off by themselves. */
export class PatientApi extends Api {
  override async open(method: string, path: string, call: Call): Promise<IncomingMessage> {
    for (let tries = 1; ; tries++) {
      try {
        return await super.open(method, path, call);
      } catch (error) {
        if (!(error instanceof ApiError) || error.status !== 429 || tries === MOST_TRIES) throw error;
        // The caller's deadline ends the wait, and the 429 is then the better message.
        await sleep(error.retryAfterMs || 1000, undefined, { signal: call.signal }).catch(() => Promise.reject(error));
      }
    }
  }
}
