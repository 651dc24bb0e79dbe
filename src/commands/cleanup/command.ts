import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { hasStatus, ignoring, PatientApi, pathOf } from "../../kube/api.ts";
import { loadCredentials } from "../../kube/credentials.ts";
import {
  DEPLOYMENTS,
  LEASES,
  MANAGED_BY,
  NAME,
  REMOVAL_NAME,
  SECRET_NAME,
  SECRETS,
  WATCHDOG_NAME,
  WEBHOOK_PATHS,
} from "../../kube/installation.ts";
import { objectsOf } from "../../kube/live-cluster.ts";
import { labelledSchema } from "../../objects/fields.ts";
import { isTerminal } from "../../objects/pod.ts";
import { parseAs } from "../../objects/unreadable.ts";
import { messageOf } from "../../plumbing/errors.ts";
import { printable } from "../../plumbing/text.ts";
import { type SweepOptions, sweep } from "../../steering/sweep.ts";
import { print } from "../terminal.ts";

export interface CleanupFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
  readonly dryRun?: boolean;
  /** Stop the chart's Deployment first: running replicas would put everything back. */
  readonly scaleDown?: boolean;
  /** Remove the roles that the chart tells Helm to keep, so that they outlast a rollback. */
  readonly removeRoles?: boolean;
}

type CleanupOptions = CleanupFlags & SweepOptions;

const STOP_TIMEOUT_MS = 90_000;

const ROLE_KINDS = ["ClusterRoleBinding", "ClusterRole", "RoleBinding", "Role"];

const scaleSchema = z.object({
  spec: z.object({ replicas: z.number().default(0) }),
  status: z.object({ selector: z.string() }),
});

/** Removes all that slotkeeper has put into a cluster. What fails is reported, and does not stop the rest. */
class Cleanup {
  readonly #options: CleanupOptions;

  constructor(options: CleanupOptions) {
    this.#options = options;
  }

  async run(): Promise<void> {
    const { namespace, scaleDown, removeRoles } = this.#options;
    for (const [kind, path] of Object.entries(WEBHOOK_PATHS)) await this.#delete(`${kind} ${NAME}`, path, false);
    if (scaleDown) await this.#attempt(`the replicas of Deployment ${namespace}/${NAME}`, () => this.#stop(NAME));
    await sweep(this.#options);
    if (scaleDown)
      await this.#attempt(`the replicas of Deployment ${namespace}/${WATCHDOG_NAME}`, () => this.#stopWatchdog());
    await this.#delete(`Secret ${namespace}/${SECRET_NAME}`, pathOf(SECRETS, namespace, SECRET_NAME), true);
    await this.#delete(`Lease ${namespace}/${NAME}`, pathOf(LEASES, namespace, NAME), false);
    for (const kind of removeRoles ? ROLE_KINDS : []) {
      const endpoint = { group: "rbac.authorization.k8s.io", version: "v1", plural: `${kind.toLowerCase()}s` };
      const path = pathOf(endpoint, kind.startsWith("Cluster") ? "" : namespace, REMOVAL_NAME);
      await this.#delete(`${kind} ${REMOVAL_NAME}`, path, false);
    }
  }

  /** It puts nothing back, so an account that may stop only the server has not failed. */
  #stopWatchdog(): Promise<boolean | undefined> {
    return this.#stop(WATCHDOG_NAME).catch(ignoring(403));
  }

  /** `work` resolves to whether there was something to remove. */
  async #attempt(what: string, work: () => Promise<boolean | undefined>): Promise<void> {
    try {
      if (await work()) this.#options.report(what);
    } catch (error) {
      if (!hasStatus(error, 404)) this.#options.report(what, messageOf(error));
    }
  }

  async #write(method: string, path: string, body?: object): Promise<true> {
    if (!this.#options.dryRun) await this.#options.api.call(method, path, { body });
    return true;
  }

  #delete(what: string, path: string, onlyIfOurs: boolean): Promise<void> {
    return this.#attempt(what, async () => {
      const { labels } = parseAs(what, labelledSchema, await this.#options.api.call("GET", path)).metadata;
      return (!onlyIfOurs || labels[MANAGED_BY.key] === MANAGED_BY.value) && this.#write("DELETE", path);
    });
  }

  async #stop(name: string): Promise<boolean> {
    const { api, namespace, dryRun } = this.#options;
    const path = `${pathOf(DEPLOYMENTS, namespace, name)}/scale`;
    const { spec, status } = parseAs("the Deployment", scaleSchema, await api.call("GET", path));
    if (spec.replicas > 0) await this.#write("PATCH", path, { spec: { replicas: 0 } });
    for (const until = Date.now() + STOP_TIMEOUT_MS; !dryRun; await sleep(500)) {
      let left = 0;
      for await (const pods of objectsOf(api, "Pod", namespace, status.selector))
        left += pods.filter((pod) => !isTerminal(pod)).length;
      if (left === 0) break;
      if (Date.now() > until) throw new Error(`${left} still there after ${STOP_TIMEOUT_MS / 1000} s`);
    }
    return spec.replicas > 0;
  }
}

export async function cleanup(flags: CleanupFlags): Promise<void> {
  const api = new PatientApi(await loadCredentials(flags.kubeconfig, flags.context));
  const namespace = flags.namespace ?? api.credentials.namespace ?? "default";
  let reports = 0;
  const report = (what: string, failure?: string): void => {
    reports++;
    if (failure === undefined)
      print(process.stdout, `${flags.dryRun ? "Would remove" : "Removed"} ${printable(what)}\n`);
    else {
      print(process.stderr, `slotkeeper: could not remove ${printable(`${what}: ${failure}`)}\n`);
      process.exitCode = 1;
    }
  };
  await new Cleanup({ ...flags, api, namespace, report }).run();
  if (reports === 0)
    print(
      process.stdout,
      `Nothing to remove. The Secret and the Lease were looked for in ${JSON.stringify(namespace)}.\n`,
    );
  api.close();
}
