import type { Logger } from "pino";
import { z } from "zod";
import { modeOf } from "../cluster/facts.ts";
import type { Engine } from "../engine/engine.ts";
import { type Api, hasStatus, ignoring } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import type { CsiNode } from "../objects/node.ts";
import { parseAs } from "../objects/unreadable.ts";
import { type Clock, sleep } from "../plumbing/clock.ts";
import { faultOf, messageOf } from "../plumbing/errors.ts";
import type { ClusterView } from "../store/view.ts";
import { limitPatch } from "./limit-patch.ts";
import { RESYNC_MS } from "./reconciler.ts";

type Asked = Pick<Api, "call" | "bytes">;

const SYNC_POLL_MS = 50;
const RETRY_MS = 5000;

/** From this minor version of Kubernetes, the feature gate is on by default. */
const ON_SINCE = 35;

const GATE_ON = /^kubernetes_feature_enabled\{name="MutableCSINodeAllocatableCount",[^}]*\} 1$/m;

const accessSchema = z.object({ status: z.object({ allowed: z.boolean() }) });
const versionSchema = z.object({ minor: z.string() });

function dryRun(api: Asked, name: string, body: object | undefined): Promise<unknown> {
  return api.call("PATCH", `${objectPath("CSINode", { namespace: "", name })}?dryRun=All`, { body });
}

/** The chart grants no such right, and a call that is denied would show in the audit log. */
async function mayReadMetrics(api: Asked): Promise<boolean> {
  const body = { spec: { nonResourceAttributes: { path: "/metrics", verb: "get" } } };
  const review = await api.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", { body });
  return parseAs("the access review", accessSchema, review).status.allowed;
}

/** A count can be tried only on a driver that a node has. Before there is one, the API server's own word has to do. */
async function isPromised(api: Asked): Promise<boolean> {
  // It answers 403 before it looks for the object.
  await dryRun(api, "slotkeeper", []).catch(ignoring(404));
  return isGateOn(api);
}

async function isGateOn(api: Asked): Promise<boolean> {
  const { minor } = parseAs("the version", versionSchema, await api.call("GET", "/version"));
  if (Number.parseInt(minor, 10) >= ON_SINCE) return true;
  return (await mayReadMetrics(api)) && GATE_ON.test(String(await api.bytes("GET", "/metrics", {})));
}

function withDriver(view: ClusterView): CsiNode | undefined {
  return [...view.list("CSINode")].find(({ drivers }) => drivers.length > 0);
}

/** Whether a count can be changed. An account that does not enforce is not meant to have the right, and needs none. */
export async function mayLimit(api: Asked, view: ClusterView, enforces: boolean): Promise<boolean> {
  const csiNode = withDriver(view);
  const [present] = csiNode?.counts ?? [];
  try {
    if (!csiNode || !present) return await isPromised(api);
    await dryRun(api, csiNode.name, limitPatch(csiNode, new Map([[present.driver, present.count === 0 ? 1 : 0]])));
    return true;
  } catch (error) {
    if (!hasStatus(error, 403, 422)) throw error;
    if (enforces || hasStatus(error, 422)) return false;
    // A policy is asked only about a write that has passed validation.
    return messageOf(error).includes("ValidatingAdmissionPolicy 'slotkeeper") || isGateOn(api);
  }
}

/** Tells the engine whether this account may change a CSINode's count: at the start, and after any upgrade. */
export class LimitProbe {
  /** True after the first try, whatever came of it. */
  hasAsked = false;
  readonly #engine: Engine;
  readonly #api: Asked;
  readonly #log: Pick<Logger, "info" | "warn">;

  constructor(engine: Engine, api: Asked, log: Pick<Logger, "info" | "warn">) {
    this.#engine = engine;
    this.#api = api;
    this.#log = log;
  }

  /** Resolves when `signal` is aborted. */
  async run(clock: Clock, signal: AbortSignal): Promise<void> {
    const { cluster } = this.#engine;
    let [dueAt, isTried] = [0, false];
    for (; !signal.aborted; await sleep(clock, this.hasAsked ? RETRY_MS : SYNC_POLL_MS, signal)) {
      if (cluster.staleness() || (isTried && clock.now() < dueAt)) continue;
      const csiNode = withDriver(cluster.view);
      if (!csiNode && clock.now() < dueAt) continue;
      if (await this.#ask()) [dueAt, isTried] = [clock.now() + RESYNC_MS, csiNode !== undefined];
      this.hasAsked = true;
    }
  }

  /** Resolves to whether there was an answer. */
  async #ask(): Promise<boolean> {
    try {
      const { rules, config, cluster } = this.#engine;
      const enforces = rules.some(({ name, marks }) => marks?.limit && modeOf(config, name) === "enforce");
      const volumeLimits = await mayLimit(this.#api, cluster.view, enforces);
      if (volumeLimits !== this.#engine.config.volumeLimits)
        this.#log.info({ volumeLimits }, "asked about volume limits");
      this.#engine.learn(volumeLimits);
      return true;
    } catch (error) {
      if (!hasStatus(error, 404, 409)) this.#log.warn(faultOf(error), "could not ask about volume limits");
      return false;
    }
  }
}
