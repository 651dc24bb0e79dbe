import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";

export interface Manifest {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: { readonly name?: string; readonly namespace?: string; readonly [key: string]: unknown };
  readonly [key: string]: unknown;
}

/** Enough of an object to find its URL. */
export interface Ref {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: { readonly name?: string; readonly namespace?: string };
}

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** For `.catch`: lets these statuses pass. */
export function tolerate(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiError && statuses.includes(error.status)) return undefined;
    throw error;
  };
}

export function collectionPath({ apiVersion = "v1", kind = "", metadata }: Ref): string {
  const root = apiVersion.includes("/") ? "apis" : "api";
  const scope = metadata?.namespace ? `/namespaces/${metadata.namespace}` : "";
  const plural = `${kind.toLowerCase()}s`.replace(/ss$/, "ses").replace(/(?<=[^aeiou])ys$/, "ies");
  return `/${root}/${apiVersion}${scope}/${plural}`;
}

export function objectPath(object: Ref): string {
  return `${collectionPath(object)}/${object.metadata?.name}`;
}

/** JSON over HTTPS. It shares no code with the product's client, so that a fault there cannot hide itself. */
export class Api {
  readonly url: string;
  readonly #token: string | undefined;
  readonly #agent: Agent;
  #closed = false;

  constructor(url: string, ca: string, token?: string) {
    this.url = url;
    this.#token = token;
    // The API server closes an idle connection after 90 s, perhaps just as it is used again.
    this.#agent = new Agent({ ca, keepAlive: true, timeout: 60_000, maxSockets: 32 });
  }

  async open(method: string, path: string, body?: unknown, signal?: AbortSignal): Promise<IncomingMessage> {
    if (this.#closed) throw new Error(`${method} ${path}: the client is closed`);
    const headers = {
      ...(this.#token && { authorization: `Bearer ${this.#token}` }),
      "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
      ...(body !== undefined && { "content-length": Buffer.byteLength(JSON.stringify(body)) }),
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(this.url + path, { method, headers, agent: this.#agent, signal }, resolve)
        .on("error", reject)
        .end(body === undefined ? undefined : JSON.stringify(body));
    });
    const status = response.statusCode ?? 0;
    if (status >= 400) throw new ApiError(status, `${method} ${path}: ${status} ${await text(response)}`);
    return response;
  }

  async text(path: string): Promise<string> {
    return text(await this.open("GET", path));
  }

  async send<T>(method: string, path: string, body?: unknown): Promise<T> {
    return JSON.parse(await text(await this.open(method, path, body))) as T;
  }

  get<T>(path: string): Promise<T> {
    return this.send("GET", path);
  }

  create<T>(object: Manifest): Promise<T> {
    return this.send("POST", collectionPath(object), object);
  }

  async createAll(objects: readonly Manifest[]): Promise<void> {
    await Promise.all(objects.map((object) => this.create(object)));
  }

  /** A JSON merge patch. */
  patch<T>(object: Ref, patch: object, subresource?: string): Promise<T> {
    return this.send("PATCH", objectPath(object) + (subresource ? `/${subresource}` : ""), patch);
  }

  async delete(object: Ref, options: object = {}): Promise<void> {
    await this.send("DELETE", objectPath(object), options);
  }

  /** Later calls fail, so that a stand-in in the midst of a pass cannot write into the next scenario. */
  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }
}
