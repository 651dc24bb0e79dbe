import { type Api, hasStatus, PatientApi } from "../kube/api.ts";
import { loadCredentials } from "../kube/credentials.ts";
import { type LeftOut, Reflector } from "../kube/reflector.ts";
import { KINDS, type Kind } from "../objects/kinds.ts";
import { firstMessageOf, InputError, isInternal } from "../plumbing/errors.ts";
import { printable } from "../plumbing/text.ts";
import { Snapshot, Store } from "../store/store.ts";
import { print } from "./terminal.ts";

export interface ReadOptions {
  readonly kubeconfig: string | undefined;
  readonly kinds: readonly Kind[];
}

/** Whoever reads the report must know what it does not cover. */
export function warnOf({ kind, key, cause }: LeftOut): void {
  const warning = `left out ${kind} ${JSON.stringify(key)}: ${cause.replace(/\s+/g, " ")}`;
  print(process.stderr, `slotkeeper: ${printable(warning)}\n`);
}

function causeOf(error: unknown): string {
  const cause = firstMessageOf(error);
  if (hasStatus(error, 401)) return `${cause}. The credentials in the kubeconfig may have expired.`;
  if (hasStatus(error, 403)) return `${cause}. It takes the verb "list", in all namespaces.`;
  return error instanceof SyntaxError ? "the answer is not JSON" : cause;
}

/** What to throw when a list has failed. */
export function listError(api: Api, plural: string, error: unknown): unknown {
  if (isInternal(error) && !(error instanceof SyntaxError)) return error;
  return new InputError(`cannot list ${plural} at ${api.credentials.server.origin}: ${printable(causeOf(error))}`);
}

/** What refers comes before what it refers to. Listed after the nodes, a new node's disk would pass for a lost one. */
export function inListingOrder(others: readonly Kind[]): Kind[] {
  return [...new Set<Kind>(["Pod", "PersistentVolumeClaim", "PersistentVolume", "Node", "CSINode", ...others])];
}

/** Lists each kind once, in the order given. It neither watches nor writes. */
export async function listCluster(api: Api, kinds: readonly Kind[]): Promise<Snapshot> {
  const store = new Store("live");
  for (const kind of kinds) {
    await new Reflector(kind, { api, store, onLeftOut: warnOf }).list().catch((error: unknown) => {
      throw listError(api, KINDS[kind].plural, error);
    });
  }
  return new Snapshot(store);
}

export async function readCluster({ kubeconfig, kinds }: ReadOptions): Promise<Snapshot> {
  const api = new PatientApi(await loadCredentials(kubeconfig));
  return listCluster(api, kinds).finally(() => api.close());
}
