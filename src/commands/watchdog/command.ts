import { Api, type Call, pathOf } from "../../kube/api.ts";
import { LEASES, NAME } from "../../kube/installation.ts";
import { SYSTEM_CLOCK } from "../../plumbing/clock.ts";
import { InputError } from "../../plumbing/errors.ts";
import type { Sighting } from "../../server/leader/vacancy.ts";
import { sweep } from "../../steering/sweep.ts";
import { loggerAt } from "../log.ts";
import { lightCredentials } from "./credentials.ts";
import { collectGarbage } from "./small-heap.ts";
import { keepWatch } from "./watchdog.ts";

/** About what a call leaves behind, besides its answer. */
const CALL_BYTES = 8 * 1024;
const GARBAGE_BYTES = 256 * 1024;

/** Collects garbage as answers come in. V8 would let 10 MiB of them pile up first, and the allocator would keep that. */
class FrugalApi extends Api {
  #garbage = 0;

  override async bytes(method: string, path: string, call: Call, mostBytes?: number): Promise<Buffer> {
    if (this.#garbage > GARBAGE_BYTES) {
      this.#garbage = 0;
      collectGarbage();
    }
    this.#garbage += CALL_BYTES;
    const answer = await super.bytes(method, path, call, mostBytes);
    this.#garbage += answer.length;
    return answer;
  }
}

export interface WatchdogFlags {
  readonly kubeconfig?: string;
  readonly namespace?: string;
}

const READ_TIMEOUT_MS = 3000;

export async function watchdog(flags: WatchdogFlags): Promise<void> {
  // No Lease is ever found in such a namespace, so the marks of a healthy server would be lifted.
  if (flags.namespace !== undefined && !/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(flags.namespace))
    throw new InputError(`--namespace is not the name of a namespace: ${JSON.stringify(flags.namespace)}`);
  const stopping = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => stopping.abort());
  const log = loggerAt("info");
  const api = new FrugalApi(await lightCredentials(flags.kubeconfig));
  const namespace = flags.namespace ?? api.credentials.namespace ?? "default";

  async function readLease(): Promise<Sighting | undefined> {
    const lease = await api.get(pathOf(LEASES, namespace, NAME), AbortSignal.timeout(READ_TIMEOUT_MS));
    return (lease as { readonly spec?: Sighting } | undefined)?.spec;
  }

  log.info({ cluster: api.credentials.server.origin, lease: `${namespace}/${NAME}` }, "watching the Lease");
  await keepWatch(
    { clock: SYSTEM_CLOCK, log, readLease, sweep: (options) => sweep({ ...options, api, namespace }) },
    stopping.signal,
  );
  api.close();
}
