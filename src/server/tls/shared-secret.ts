import { createPrivateKey, X509Certificate } from "node:crypto";
import type { Logger } from "pino";
import { z } from "zod";
import { type Api, pathOf } from "../../kube/api.ts";
import { MANAGED_BY, SECRET_NAME, SECRETS, WEBHOOK_PATHS } from "../../kube/installation.ts";
import { parseAs } from "../../objects/unreadable.ts";
import { faultOf, RemoteError } from "../../plumbing/errors.ts";
import { expiryOf, splitPem } from "./certificates.ts";
import { type Keyring, newKeyring, type Policy, renewed } from "./renewal.ts";

const configurationSchema = z.object({
  metadata: z.object({ resourceVersion: z.string() }),
  webhooks: z.array(z.looseObject({ clientConfig: z.looseObject({ caBundle: z.string().optional() }) })).default([]),
});

/** Whether a webhook of ours has a bundle, as it does once an install has served. */
export async function hasBundle(api: Api): Promise<boolean> {
  for (const [kind, path] of Object.entries(WEBHOOK_PATHS)) {
    const raw = await api.get(path);
    const webhooks = raw === undefined ? [] : parseAs(kind, configurationSchema, raw).webhooks;
    if (webhooks.some(({ clientConfig }) => clientConfig.caBundle)) return true;
  }
  return false;
}

/** Gives every webhook of ours the bundle. Resolves to whether they all had it already. */
export async function publishBundle(api: Api, authorities: string): Promise<boolean> {
  const caBundle = Buffer.from(authorities).toString("base64");
  let wasCurrent = true;
  for (const [kind, path] of Object.entries(WEBHOOK_PATHS)) {
    const raw = await api.get(path);
    if (raw === undefined) continue;
    const { metadata, webhooks } = parseAs(kind, configurationSchema, raw);
    if (webhooks.every(({ clientConfig }) => clientConfig.caBundle === caBundle)) continue;
    wasCurrent = false;
    const updated = webhooks.map((webhook) => ({ ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } }));
    await api.call("PATCH", path, { body: { metadata, webhooks: updated } });
  }
  return wasCurrent;
}

const FIELDS = { cert: "tls.crt", key: "tls.key", authorities: "ca.crt", authorityKey: "ca.key" } as const;

const secretSchema = z.object({
  metadata: z.object({ resourceVersion: z.string(), labels: z.record(z.string(), z.string()).default({}) }),
  data: z.record(z.string(), z.string()).default({}),
});

function encode(keyring: Keyring): Record<string, string> {
  const names = Object.keys(FIELDS) as (keyof Keyring)[];
  return Object.fromEntries(names.map((name) => [FIELDS[name], Buffer.from(keyring[name]).toString("base64")]));
}

function decode(data: Readonly<Record<string, string>>): Keyring | undefined {
  const text = (name: keyof Keyring): string => Buffer.from(data[FIELDS[name]] ?? "", "base64").toString();
  const keyring = {
    cert: text("cert"),
    key: text("key"),
    authorities: text("authorities"),
    authorityKey: text("authorityKey"),
  };
  try {
    const [newest] = splitPem(keyring.authorities).map((pem) => new X509Certificate(pem));
    const fits = new X509Certificate(keyring.cert).checkPrivateKey(createPrivateKey(keyring.key));
    return fits && newest?.checkPrivateKey(createPrivateKey(keyring.authorityKey)) ? keyring : undefined;
  } catch {
    return undefined;
  }
}

/** The Secret from which all replicas serve. Any of them may create it, and the first to do so wins. */
export class SharedSecret {
  /** Often enough for several steps within the last third of a certificate's life. */
  readonly pollMs: number;
  readonly #api: Api;
  readonly #namespace: string;
  readonly #path: string;
  readonly #policy: Policy;
  readonly #log: Logger;
  #known: Keyring | undefined;
  #missingSince: number | undefined;
  #published: { readonly authorities: string; readonly since: number } | undefined;

  constructor(api: Api, namespace: string, policy: Policy, log: Logger) {
    this.#api = api;
    this.#namespace = namespace;
    this.#path = pathOf(SECRETS, namespace, SECRET_NAME);
    this.#policy = policy;
    this.#log = log;
    this.pollMs = Math.min(5000, policy.lifetimeMs / 30, policy.authorityLifetimeMs / 30);
  }

  /** Reads the Secret; and if this replica is the one to `maintain` it, renews it and publishes its bundle. */
  async sync(maintain: boolean): Promise<Keyring> {
    const { keyring, resourceVersion } = await this.#read();
    this.#known = keyring;
    if (!maintain) return keyring;
    const next = await renewed(keyring, this.#policy, Date.now(), this.#isTrusted(keyring));
    if (next) {
      await this.#write(next, resourceVersion);
      this.#known = next;
      const what = next.cert === keyring.cert ? "changed the authorities" : "renewed the certificate";
      this.#log.info({ expires: new Date(expiryOf(next.cert)).toISOString() }, what);
    }
    await this.#publish(this.#known.authorities);
    return this.#known;
  }

  /** API servers and the other replicas each learn of a new authority in their own time. */
  #isTrusted({ authorities }: Keyring): boolean {
    return this.#published?.authorities === authorities && Date.now() - this.#published.since > 3 * this.pollMs;
  }

  async #publish(authorities: string): Promise<void> {
    try {
      const wasCurrent = await publishBundle(this.#api, authorities);
      if (!wasCurrent || this.#published?.authorities !== authorities)
        this.#published = { authorities, since: Date.now() };
    } catch (error) {
      this.#published = undefined;
      this.#log.warn(faultOf(error), "could not update caBundle");
    }
  }

  async #read(): Promise<{ keyring: Keyring; resourceVersion: string }> {
    const raw = await this.#api.get(this.#path);
    const secret = raw === undefined ? undefined : parseAs("the Secret", secretSchema, raw);
    if (secret && secret.metadata.labels[MANAGED_BY.key] !== MANAGED_BY.value) {
      throw new RemoteError(
        `Secret ${this.#namespace}/${SECRET_NAME} is not slotkeeper's. Delete it, or mount it and pass --tls-cert and --tls-key`,
      );
    }
    const stored = secret && decode(secret.data);
    if (stored) return { keyring: stored, resourceVersion: secret.metadata.resourceVersion };
    // A Secret that was deleted or damaged is put back as it was, since the API servers trust that one.
    const keyring = this.#known ?? (await this.#create());
    return { keyring, resourceVersion: await this.#write(keyring, secret?.metadata.resourceVersion) };
  }

  /** The API servers would not trust a new authority at once, so running replicas get time to put theirs back. */
  async #create(): Promise<Keyring> {
    this.#missingSince ??= Date.now();
    const isEarly = Date.now() - this.#missingSince < 2 * this.pollMs;
    if (isEarly && (await hasBundle(this.#api).catch(() => false))) {
      throw new RemoteError(`waiting for a running replica to restore Secret ${this.#namespace}/${SECRET_NAME}`);
    }
    return newKeyring(this.#policy, Date.now());
  }

  async #write(keyring: Keyring, resourceVersion: string | undefined): Promise<string> {
    const data = encode(keyring);
    const metadata = { name: SECRET_NAME, labels: { [MANAGED_BY.key]: MANAGED_BY.value } };
    const answer = resourceVersion
      ? await this.#api.call("PATCH", this.#path, { body: { metadata: { resourceVersion }, data } })
      : await this.#api.call("POST", pathOf(SECRETS, this.#namespace), {
          body: { metadata, type: "kubernetes.io/tls", data },
        });
    return parseAs("the Secret", secretSchema, answer).metadata.resourceVersion;
  }
}
