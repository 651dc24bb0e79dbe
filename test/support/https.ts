import { type RequestOptions, request } from "node:https";
import { text } from "node:stream/consumers";
import type { TLSSocket } from "node:tls";
import type { Service } from "./cluster/processes.ts";

export interface Reply {
  readonly status: number;
  readonly body: string;
  /** Of the server's certificate. */
  readonly fingerprint: string;
}

/** One call to a loopback port, with a handshake of its own unless `options` has an agent. A body makes it a POST. */
export function callOnce(port: number, path: string, options: RequestOptions, body?: object): Promise<Reply> {
  const method = body ? "POST" : "GET";
  const headers = { "content-type": "application/json" };
  return new Promise((resolve, reject) => {
    request({ host: "127.0.0.1", port, path, method, headers, agent: false, ...options }, (response) => {
      const fingerprint = (response.socket as TLSSocket).getPeerCertificate().fingerprint256;
      text(response).then((body) => resolve({ status: response.statusCode ?? 0, body, fingerprint }), reject);
    })
      .on("error", reject)
      .end(body && JSON.stringify(body));
  });
}

export function bindingReview(name: string, node: string, { uid = "", dryRun = false } = {}): object {
  return {
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    request: {
      uid: "42",
      kind: { group: "", version: "v1", kind: "Binding" },
      operation: "CREATE",
      subResource: "binding",
      namespace: "default",
      name,
      dryRun,
      object: { metadata: { name, namespace: "default", uid }, target: { kind: "Node", name: node } },
    },
  };
}

/** A server's log lines with this message. */
export function logged({ lines }: Service, message: string): Record<string, string>[] {
  const entries = lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  return entries.filter(({ msg }) => msg === message);
}

/** One series of a server that has `metrics.port` set. */
export async function metricOf(service: Service, series: string): Promise<number> {
  const response = await fetch(`${logged(service, "listening")[0]?.metricsUrl}/metrics`);
  const line = (await response.text()).split("\n").find((each) => each.startsWith(`${series} `));
  return Number(line?.slice(series.length));
}
