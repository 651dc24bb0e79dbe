import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { z } from "zod";
import { type Api, pathOf } from "../../kube/api.ts";
import { LEASES, MANAGED_BY, NAME } from "../../kube/installation.ts";
import { linesOf, whileAlive, withQuery } from "../../kube/pages.ts";
import { parseAs } from "../../objects/unreadable.ts";

/** What a leader that leaves tells its successor. The successor removes it. */
const HANDOVER = "slotkeeper.io/handover";

const CALL_TIMEOUT_MS = 2000;
const WATCH_SECONDS = 60;

const leaseSchema = z.object({
  metadata: z.object({ resourceVersion: z.string(), annotations: z.record(z.string(), z.string()).optional() }),
  spec: z
    .object({
      holderIdentity: z.string().optional(),
      leaseDurationSeconds: z.number().optional(),
      leaseTransitions: z.number().optional(),
    })
    .default({}),
});

export interface Lease {
  readonly version: string;
  /** "" if it has been given up. */
  readonly holderIdentity: string;
  readonly seconds: number | undefined;
  readonly transitions: number;
  readonly handover: string | undefined;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** Unique to the process, since a restarted container has lost its ledger; and it says where to reach the process. */
export function identityAt({ host, port }: Address): string {
  return `${hostname()}_${randomUUID()}@${host.includes(":") ? `[${host}]` : host}:${port}`;
}

export function addressIn(identity: string): Address | undefined {
  const match = /@\[?([\da-f.:]+?)\]?:(\d{1,5})$/i.exec(identity);
  return match?.[1] ? { host: match[1], port: Number(match[2]) } : undefined;
}

function toLease(raw: unknown): Lease {
  const { metadata, spec } = parseAs("the Lease", leaseSchema, raw);
  return {
    version: metadata.resourceVersion,
    holderIdentity: spec.holderIdentity ?? "",
    seconds: spec.leaseDurationSeconds,
    transitions: spec.leaseTransitions ?? 0,
    handover: metadata.annotations?.[HANDOVER],
  };
}

/** Reads and writes the Lease. Every write rejects with 409 if someone else has written first. */
export class LeaseClient {
  readonly #api: Api;
  readonly #collection: string;
  readonly #path: string;

  constructor(api: Api, namespace: string) {
    this.#api = api;
    this.#collection = pathOf(LEASES, namespace);
    this.#path = pathOf(LEASES, namespace, NAME);
  }

  async read(): Promise<Lease | undefined> {
    const raw = await this.#api.get(this.#path, AbortSignal.timeout(CALL_TIMEOUT_MS));
    return raw === undefined ? undefined : toLease(raw);
  }

  acquireOrRenew(current: Lease | undefined, holderIdentity: string, leaseDurationSeconds: number): Promise<Lease> {
    // The API wants exactly six decimals.
    const renewTime = new Date().toISOString().replace("Z", "000Z");
    const acquiring = current?.holderIdentity !== holderIdentity && {
      acquireTime: renewTime,
      leaseTransitions: (current?.transitions ?? -1) + 1,
    };
    const spec = { holderIdentity, leaseDurationSeconds, renewTime, ...acquiring };
    if (current) return this.#patch(current, spec, null);
    return this.#write("POST", this.#collection, {
      metadata: { name: NAME, labels: { [MANAGED_BY.key]: MANAGED_BY.value } },
      spec,
    });
  }

  release(current: Lease, handover: string): Promise<Lease> {
    return this.#patch(current, { holderIdentity: null }, handover);
  }

  /** Calls back with the version at each change, until the server ends the watch. */
  async watch(onChange: (version: string | undefined) => void, stop: AbortSignal): Promise<void> {
    const query = { watch: "true", fieldSelector: `metadata.name=${NAME}`, timeoutSeconds: String(WATCH_SECONDS) };
    await whileAlive(WATCH_SECONDS * 1000 + 5000, stop, async (signal) => {
      for await (const lines of linesOf(await this.#api.open("GET", withQuery(this.#collection, query), { signal }))) {
        for (const line of lines)
          onChange(leaseSchema.safeParse(JSON.parse(line).object).data?.metadata.resourceVersion);
      }
    });
  }

  #patch({ version }: Lease, spec: object, handover: string | null): Promise<Lease> {
    return this.#write("PATCH", this.#path, {
      metadata: { resourceVersion: version, annotations: { [HANDOVER]: handover } },
      spec,
    });
  }

  async #write(method: string, path: string, body: object): Promise<Lease> {
    return toLease(await this.#api.call(method, path, { body, signal: AbortSignal.timeout(CALL_TIMEOUT_MS) }));
  }
}
