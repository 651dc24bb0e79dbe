import { z } from "zod";
import type { Config } from "../../config/schema.ts";
import { loadConfig, parseConfig } from "../../engine/config.ts";
import { type Api, hasStatus, pathOf } from "../../kube/api.ts";
import {
  DEPLOYMENTS,
  LEASES,
  NAME,
  SECRET_NAME,
  SECRETS,
  WATCHDOG_NAME,
  WEBHOOK_PATHS,
} from "../../kube/installation.ts";
import { parseAs } from "../../objects/unreadable.ts";
import { firstMessageOf, InputError } from "../../plumbing/errors.ts";
import { expiryOf } from "../../server/tls/certificates.ts";

export const DEFAULT_PORT = 9443;

export interface Pods {
  readonly ready: number;
  readonly wanted: number;
}

/** What the install's own objects say. Null stands for an object that does not exist. */
export interface Install {
  readonly namespace: string;
  /** Those whose pods the API server does not send. */
  readonly excluded: readonly string[];
  /** The API server's time, since the Lease is too short-lived for a laptop's clock. */
  readonly now: number;
  readonly image: string | null;
  readonly port: number;
  readonly replicas: Pods | null;
  readonly watchdog: Pods | null;
  readonly leader: string | null;
  readonly config: Config;
}

const CONFIG_MAPS = { group: "", version: "v1", plural: "configmaps" };

const withData = z.object({ data: z.record(z.string(), z.string()).default({}) });
const container = z.object({ image: z.string(), ports: z.array(z.object({ containerPort: z.number() })).default([]) });
const deployment = z.object({
  spec: z.object({ replicas: z.number(), template: z.object({ spec: z.object({ containers: z.array(container) }) }) }),
  status: z.object({ readyReplicas: z.number().default(0) }),
});
const lease = z.object({
  spec: z.object({ holderIdentity: z.string(), renewTime: z.string(), leaseDurationSeconds: z.number() }).partial(),
});
const expression = z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).default([]) });
const webhook = z.object({
  clientConfig: z.object({ service: z.object({ namespace: z.string() }).optional() }),
  namespaceSelector: z.object({ matchExpressions: z.array(expression).default([]) }).prefault({}),
});
const configuration = z.object({ webhooks: z.array(webhook).default([]) });

function unread(api: Api, path: string): (error: unknown) => never {
  return (error) => {
    const cause = firstMessageOf(error);
    throw new InputError(`cannot read ${path} at ${api.credentials.server.origin}: ${cause}`, { cause: error });
  };
}

async function read<T>(api: Api, path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  const raw = await api.get(path).catch(unread(api, path));
  return raw === undefined ? undefined : parseAs(path, schema, raw);
}

function podsOf(found: z.output<typeof deployment> | undefined): Pods | null {
  return found ? { ready: found.status.readyReplicas, wanted: found.spec.replicas } : null;
}

export async function readInstall(api: Api, flags: { namespace?: string; config?: string }): Promise<Install> {
  const [pods] = (await read(api, WEBHOOK_PATHS.MutatingWebhookConfiguration, configuration))?.webhooks ?? [];
  const namespace = flags.namespace ?? pods?.clientConfig.service?.namespace ?? NAME;
  const [server, watchdog, held, settings, { headers }] = await Promise.all([
    read(api, pathOf(DEPLOYMENTS, namespace, NAME), deployment),
    read(api, pathOf(DEPLOYMENTS, namespace, WATCHDOG_NAME), deployment),
    read(api, pathOf(LEASES, namespace, NAME), lease),
    read(api, pathOf(CONFIG_MAPS, namespace, NAME), withData),
    api.open("GET", "/version", {}).then((response) => response.resume(), unread(api, "/version")),
  ]);
  const now = Date.parse(headers.date ?? "") || Date.now();
  const { holderIdentity, renewTime = "", leaseDurationSeconds = 0 } = held?.spec ?? {};
  const [own] = server?.spec.template.spec.containers ?? [];
  const text = flags.config === undefined ? settings?.data["config.yaml"] : undefined;
  return {
    namespace,
    excluded: (pods?.namespaceSelector.matchExpressions ?? []).flatMap(({ key, operator, values }) =>
      key === "kubernetes.io/metadata.name" && operator === "NotIn" ? values : [],
    ),
    now,
    image: own?.image ?? null,
    port: own?.ports[0]?.containerPort ?? DEFAULT_PORT,
    replicas: podsOf(server),
    watchdog: podsOf(watchdog),
    leader: (Date.parse(renewTime) + leaseDurationSeconds * 1000 > now && holderIdentity) || null,
    config: text === undefined ? loadConfig(flags.config) : parseConfig(text, `ConfigMap ${namespace}/${NAME}`),
  };
}

/** When the certificate in the replicas' own Secret expires, if there is one that this account may read. */
export async function storedExpiry(api: Api, namespace: string): Promise<number | undefined> {
  const secret = await read(api, pathOf(SECRETS, namespace, SECRET_NAME), withData).catch((error: Error) => {
    if (!hasStatus(error.cause, 403)) throw error;
  });
  const pem = Buffer.from(secret?.data["tls.crt"] ?? "", "base64").toString();
  try {
    return expiryOf(pem);
  } catch {
    return undefined;
  }
}
