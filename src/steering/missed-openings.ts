import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { Engine } from "../engine/engine.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { mountsOf } from "../ledger/needs.ts";
import type { Pod } from "../objects/pod.ts";
import { parseAs } from "../objects/unreadable.ts";
import { TokenBucket } from "../plumbing/token-bucket.ts";
import { isKeptOff } from "./expected.ts";
import { idlePod, NO_SCHEDULER } from "./forecast.ts";
import { type ControllerOptions, forEachUnschedulable, readWhole } from "./kind.ts";
import { contenders, costOfStarting, mayGoTo, mayPreempt } from "./opening.ts";
import type { Controller, Plan } from "./reconciler.ts";

/** A scheduler that is going to try the pod again has mostly done so by then. */
const GRACE_MS = 3000;
const RECHECK_MS = 10_000;
const MOST_WEIGHED = 128;

const BY_A_MARK = /preemption:.*(didn't match pod anti-affinity rules|exceed max volume count)/;

const turnedAway = z.object({ status: z.object({ conditions: z.array(z.object({ message: z.string().nullish() })) }) });
const created = z.object({ metadata: z.object({ name: z.string() }) });

/** Whether some node is open to the pod, and would take it after a preemption. */
function hasOpening(pod: Pod, engine: Engine): boolean {
  const context = engine.context();
  const { view } = context;
  if (mountsOf(pod, context).length + pod.terms.length === 0 || !contenders(context).includes(pod)) return false;
  let weighed = 0;
  for (const node of view.list("Node")) {
    if (!mayGoTo(pod, node, view) || isKeptOff(pod, node, context)) continue;
    if (costOfStarting(pod, engine.ledgerOf(node), context)?.length) return true;
    if (++weighed === MOST_WEIGHED) break;
  }
  return false;
}

/**
 * The scheduler does not try a pod again when a mark lifts, if the pod also lacked CPU or memory there. It does when any
 * pod with a node is deleted. So it is woken by a pod that is made for a node which does not exist, and deleted at once.
 */
export function missedOpenings(options: ControllerOptions): Controller {
  const { api, engine, log, namespace } = options;
  const { cluster, clock } = engine;
  /** One waking serves every pod. */
  const bucket = new TokenBucket(1, 1000 / GRACE_MS, clock);
  /** `wakings` is absent while no node is open. If one has not helped, something else keeps the pod off. */
  const looks = new LRUCache<string, { readonly at: number; readonly wakings?: number }>({ max: 10_000 });

  async function wake(pod: Pod, wakings: number): Promise<void> {
    looks.set(pod.uid, { at: clock() + RECHECK_MS * 4 ** wakings, wakings: wakings + 1 });
    const { status } = turnedAway.safeParse(await readWhole(pod, api)).data ?? {};
    if (!status?.conditions.some(({ message }) => BY_A_MARK.test(message ?? "")) || !bucket.take()) return;
    const body = idlePod({ generateName: "slotkeeper-wake-" }, { nodeName: NO_SCHEDULER });
    const answer = await api.call("POST", objectPath("Pod", { namespace, name: "" }), { body });
    const { name } = parseAs("Pod", created, answer).metadata;
    // If this fails, Kubernetes soon deletes a pod whose node does not exist.
    await api.call("DELETE", objectPath("Pod", { namespace, name }), { body: { gracePeriodSeconds: 0 } });
    log.info({ namespace: pod.namespace, name: pod.name }, "woke the scheduler for a pod that missed its opening");
  }

  function plan(pod: Pod): Plan {
    if (pod.nominatedNode || !mayPreempt(pod, cluster.view)) return {};
    const now = clock();
    const { at = 0, wakings } = looks.get(pod.uid) ?? {};
    const dueAt = Math.max(at, wakings === undefined ? 0 : now + bucket.waitMs());
    if (now < dueAt) return { againAt: dueAt };
    const isOpen = hasOpening(pod, engine);
    if (isOpen && wakings !== undefined) return { write: { urgent: false, send: () => wake(pod, wakings) } };
    const againAt = now + (isOpen || at === 0 ? GRACE_MS : RECHECK_MS);
    looks.set(pod.uid, { at: againAt, wakings: isOpen ? 0 : undefined });
    return { againAt };
  }

  return forEachUnschedulable(options, "could not wake the scheduler for a pod that missed its opening", plan);
}
