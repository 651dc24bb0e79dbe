import type { Config } from "../../config/schema.ts";
import { ENI_CONFIGS } from "../../diagnose/evidence.ts";
import type { Unread } from "../../diagnose/notes.ts";
import { type LoadOptions, SnapshotLoader } from "../../input/load.ts";
import { type Manifest, manifestsIn } from "../../input/manifest.ts";
import { type Endpoint, hasStatus, PatientApi, pathOf } from "../../kube/api.ts";
import { Compactor, type KeyFilter } from "../../kube/compact.ts";
import { loadCredentials } from "../../kube/credentials.ts";
import { EVENTS, LEASES, NAME } from "../../kube/installation.ts";
import { pagesOf } from "../../kube/pages.ts";
import { Reflector } from "../../kube/reflector.ts";
import { KINDS } from "../../objects/kinds.ts";
import { InputError } from "../../plumbing/errors.ts";
import { fieldsOf, itemsOf } from "../../plumbing/values.ts";
import { kindsJudged } from "../../rules/index.ts";
import { copyOf, Snapshot, Store } from "../../store/store.ts";
import { first } from "../../store/view.ts";
import { inListingOrder, listError, warnOf } from "../read-cluster.ts";

export interface Source {
  readonly cluster: Snapshot;
  readonly unread: Unread;
}

/** `-` is standard input. */
export async function readFiles(paths: readonly string[], options: LoadOptions): Promise<Source> {
  const loader = new SnapshotLoader(options).addPaths(paths.filter((path) => path !== "-"));
  if (paths.includes("-")) await loader.addStream("stdin", process.stdin);
  const cluster = loader.finish();
  // Without nodes, every local disk would look lost, and the advice would be to delete its claim.
  if (!first(cluster.view.list("Node"))) {
    throw new InputError("the snapshot holds no Node. `slotkeeper doctor --help` shows how to take one.");
  }
  return { cluster, unread: new Map() };
}

export interface LiveOptions {
  readonly kubeconfig: string | undefined;
  readonly context: string | undefined;
  /** Where to try a list that is forbidden across namespaces. The default is the context's. */
  readonly namespace: string | undefined;
  readonly config: Config;
  readonly isRead: KeyFilter;
  onObject(object: Manifest): void;
  onProgress(plural: string, count: number): void;
}

const BESIDE_THE_VIEW = [
  { kind: "Event", endpoint: EVENTS, fieldSelector: undefined },
  { kind: "Lease", endpoint: LEASES, fieldSelector: `metadata.name=${NAME}` },
];

const OF_TENANTS = ["pods", "persistentvolumeclaims", "events"];

/** Lists each kind once, as far as the account may. It neither watches nor writes. */
export async function readLive(options: LiveOptions): Promise<Source> {
  const { config, onObject, onProgress } = options;
  const api = new PatientApi(await loadCredentials(options.kubeconfig, options.context));
  const store = new Store("live");
  const compactor = new Compactor(options.isRead);
  const unread = new Map<string, string | undefined>();
  const home = options.namespace ?? api.credentials.namespace ?? "default";
  let refusal: unknown;

  function take(items: readonly unknown[], kind: string, { group, version }: Omit<Endpoint, "plural">): void {
    const type = { apiVersion: group ? `${group}/${version}` : version, kind };
    const value = items.map((item) => ({ ...type, ...fieldsOf(item) }));
    for (const manifest of manifestsIn({ value, outline: { line: 1 } }, "the cluster")) onObject(manifest);
  }

  async function asAllowed(plural: string, list: (namespace?: string) => Promise<void>): Promise<void> {
    onProgress(plural, 0);
    for (const namespace of OF_TENANTS.includes(plural) ? [undefined, home] : [undefined]) {
      try {
        await list(namespace);
        if (namespace) unread.set(plural, namespace);
        return;
      } catch (error) {
        if (!hasStatus(error, 403)) throw listError(api, plural, error);
        refusal ??= listError(api, plural, error);
        unread.set(plural, undefined);
      }
    }
  }

  try {
    // Quotas matter only to the patch of a new pod.
    const judged = kindsJudged(config).filter((each) => each !== "ResourceQuota");
    for (const kind of inListingOrder(["DaemonSet", "NodeClaim", ...judged])) {
      const { plural, group, kind: name = kind } = KINDS[kind];
      await asAllowed(plural, (namespace) =>
        new Reflector(kind, { api, store, compactor, onLeftOut: warnOf }).list(
          undefined,
          ({ items, version, count }) => {
            take(items, name, { group, version });
            onProgress(plural, count);
          },
          namespace,
        ),
      );
    }
    for (const { kind, endpoint, fieldSelector } of BESIDE_THE_VIEW) {
      await asAllowed(endpoint.plural, async (namespace) => {
        for await (const { items } of pagesOf(api, pathOf(endpoint, namespace), undefined, { fieldSelector }))
          take(items, kind, endpoint);
      });
    }
    // Few clusters have the kind, and one cause reads it.
    const eniConfigs = await api.call("GET", pathOf(ENI_CONFIGS)).catch((error: unknown) => {
      if (!hasStatus(error, 403, 404)) throw listError(api, ENI_CONFIGS.plural, error);
    });
    take(itemsOf(fieldsOf(eniConfigs).items), "ENIConfig", ENI_CONFIGS);
  } finally {
    api.close();
  }
  if (unread.has("nodes") && unread.has("pods") && !unread.get("pods")) throw refusal;
  const isWhole = [...unread.keys()].every((plural) => /^(events|leases|nodeclaims)$/.test(plural));
  // A cluster that is known only in part is read as files are, where absence says little.
  return { cluster: new Snapshot(isWhole ? store : copyOf(store, "files")), unread };
}
