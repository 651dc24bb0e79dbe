import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { InputError } from "../plumbing/errors.ts";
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
