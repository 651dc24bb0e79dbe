import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { hasStatus, pathOf } from "../../kube/api.ts";
import { DEPLOYMENTS, LEASES, MANAGED_BY, NAME, SECRET_NAME, SECRETS, WEBHOOK_PATHS } from "../../kube/installation.ts";
import { objectsOf } from "../../kube/live-cluster.ts";
import { labelledSchema } from "../../model/fields.ts";
import { KINDS } from "../../model/kinds.ts";
import { isTerminal } from "../../model/pod.ts";
import { messageOf, parseAs } from "../../model/unreadable.ts";
import { MARKED_KINDS } from "../../steering/index.ts";
import { LIMITS_COPY, limitCopy } from "../../steering/limit.ts";
import type { SweepOptions } from "../../steering/sweep.ts";
import { open, sweep } from "../../steering/sweep.ts";

export interface CleanupOptions extends SweepOptions {
  /** Stop the chart's Deployment first: running replicas would put everything back. */
  readonly scaleDown: boolean;
}

const STOP_TIMEOUT_MS = 90_000;

const scaleSchema = z.object({
  spec: z.object({ replicas: z.number().default(0) }),
  status: z.object({ selector: z.string() }),
});

/** Removes all that slotkeeper has put into a cluster. What fails is reported, and does not stop the rest. */
export class Cleanup {
  readonly #options: CleanupOptions;

  constructor(options: CleanupOptions) {
    this.#options = options;
  }

  async run(): Promise<void> {
    const { namespace, scaleDown } = this.#options;
    for (const [kind, path] of Object.entries(WEBHOOK_PATHS)) await this.#delete(`${kind} ${NAME}`, path, false);
    if (scaleDown) await this.#attempt(`the replicas of Deployment ${namespace}/${NAME}`, () => this.#stopReplicas());
    for (const kind of MARKED_KINDS) await open(kind, this.#options);
    // Without the right to CSINodes, the copies are all that tells this run and the next that limits are left.
    const spared = (await this.#mayListCsiNodes()) ? undefined : limitCopy;
    for (const kind of MARKED_KINDS) {
      // A cluster without volume limits takes no such right.
      if (kind === "CSINode" && spared && !(await this.#showsLimits().catch(() => true))) continue;
      await this.#attempt(`the marks on ${KINDS[kind].plural}`, () => sweep(kind, { ...this.#options, spared }));
    }
    await this.#delete(`Secret ${namespace}/${SECRET_NAME}`, pathOf(SECRETS, namespace, SECRET_NAME), true);
    await this.#delete(`Lease ${namespace}/${NAME}`, pathOf(LEASES, namespace, NAME), false);
  }

  #mayListCsiNodes(): Promise<boolean> {
    return objectsOf(this.#options.api, "CSINode")
      .next()
      .then(
        () => true,
        (error: unknown) => !hasStatus(error, 403),
      );
  }

  async #showsLimits(): Promise<boolean> {
    for await (const nodes of objectsOf(this.#options.api, "Node")) {
      if (nodes.some(({ annotations }) => LIMITS_COPY in annotations)) return true;
    }
    return false;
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

  async #stopReplicas(): Promise<boolean> {
    const { api, namespace, dryRun } = this.#options;
    const path = `${pathOf(DEPLOYMENTS, namespace, NAME)}/scale`;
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
