import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { InputError, messageOf } from "../plumbing/errors.ts";
import type { Credentials } from "./api.ts";

const MOUNTED_AT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** A pod's own credentials; undefined outside a pod. */
export function serviceAccount(env: NodeJS.ProcessEnv): Credentials | undefined {
  const file = (name: string): string => join(env.SLOTKEEPER_SERVICE_ACCOUNT || MOUNTED_AT, name);
  if (!existsSync(file("token"))) {
    if (!env.SLOTKEEPER_SERVICE_ACCOUNT) return undefined;
    throw new InputError(`SLOTKEEPER_SERVICE_ACCOUNT is set, but there is no ${JSON.stringify(file("token"))}`);
  }
  const { KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port = "443" } = env;
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  if (!URL.canParse(server)) {
    throw new InputError(`KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT make no URL: ${JSON.stringify(server)}`);
  }
  const namespace = existsSync(file("namespace")) ? readFileSync(file("namespace"), "utf8").trim() : "";
  return {
    server: new URL(server),
    namespace: namespace || undefined,
    inCluster: true,
    // The kubelet replaces both files while the pod runs.
    async options() {
      const [ca, token] = await Promise.all([readFile(file("ca.crt")), readFile(file("token"), "utf8")]);
      return { ca, headers: { authorization: `Bearer ${token.trim()}` } };
    },
  };
}

/** What the library falls back to when it finds no configuration. Whatever listens there is not ours to call. */
const FALLBACK_SERVER = "http://localhost:8080";

export async function loadCredentials(kubeconfig: string | undefined, context?: string): Promise<Credentials> {
  const own = kubeconfig || context || process.env.KUBECONFIG ? undefined : serviceAccount(process.env);
  if (own) return own;
  // The library takes a second and 70 MiB to import, so only a kubeconfig is worth it.
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const config = new KubeConfig();
  const source = kubeconfig ?? process.env.KUBECONFIG ?? "~/.kube/config";
  try {
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else config.loadFromDefault();
  } catch (error) {
    // The YAML parser quotes the lines around a fault, and those may hold a key.
    throw new InputError(`cannot read the kubeconfig ${JSON.stringify(source)}: ${messageOf(error).split("\n")[0]}`);
  }
  if (context !== undefined) {
    if (!config.getContextObject(context)) {
      const names = config.getContexts().map(({ name }) => JSON.stringify(name));
      throw new InputError(
        `no context ${JSON.stringify(context)} in ${JSON.stringify(source)}. It has: ${names.join(", ")}`,
      );
    }
    config.setCurrentContext(context);
  }
  const cluster = config.getCurrentCluster();
  if (!cluster || (!kubeconfig && cluster.name === "cluster" && cluster.server === FALLBACK_SERVER)) {
    throw new InputError(`no cluster is selected in ${JSON.stringify(source)}. Pass --kubeconfig FILE.`);
  }
  if (!URL.canParse(cluster.server)) {
    throw new InputError(`the server in ${JSON.stringify(source)} is not a URL: ${JSON.stringify(cluster.server)}`);
  }
  return {
    server: new URL(cluster.server),
    namespace: config.getContextObject(config.getCurrentContext())?.namespace?.trim() || undefined,
    inCluster: false,
    async options() {
      const options: RequestOptions = {};
      await config.applyToHTTPSOptions(options).catch((error: unknown) => {
        // A file that the kubeconfig names is missing, or its plugin has failed.
        throw new InputError(messageOf(error));
      });
      // The library's agent is new for each call and keeps no connection. Only its proxy agents are worth having.
      if (!cluster.proxyUrl) delete options.agent;
      return options;
    },
  };
}
