import { LRUCache } from "lru-cache";
import { z } from "zod";
import { noted, subjectOf } from "../cluster/finding.ts";
import type { Engine } from "../engine/engine.ts";
import { modeFor } from "../engine/modes.ts";
import { mountsOf } from "../ledger/needs.ts";
import { keyOf } from "../objects/fields.ts";
import type { Node } from "../objects/node.ts";
import { isWaiting, type Pod, workloadKeyOf } from "../objects/pod.ts";
import { quote } from "../plumbing/text.ts";
import type { TokenBucket } from "../plumbing/token-bucket.ts";
import { companionSlots } from "../rules/companion-slots/rule.ts";
import { asksOnlyWhatWeCount, isKeptOff } from "../steering/expected.ts";
import { contenders, costOfStarting, mayGoTo, mayPreempt } from "../steering/opening.ts";
import type { Controller, Plan } from "../steering/reconciler.ts";
import { deleteUnchanged, isReplaceable, readWhole } from "./replace.ts";
import type { RepairOptions } from "./stranded.ts";

/** A scheduler that is going to try the pod again has mostly done so by then. */
const GRACE_MS = 3000;
const RECHECK_MS = 10_000;
const MOST_WEIGHED = 128;

/** If the replacements wait too, something that we do not count keeps them off. */
const REST_MS = 5 * 60_000;

const BY_A_MARK = /preemption:.*(didn't match pod anti-affinity rules|exceed max volume count)/;

const terms = z.object({ requiredDuringSchedulingIgnoredDuringExecution: z.array(z.unknown()).nullish() });
const turnedAway = z.object({
  spec: z.object({ affinity: z.object({ podAntiAffinity: terms.nullish() }).nullish() }),
  status: z.object({ conditions: z.array(z.object({ message: z.string().nullish() })) }),
});

/** Whether the scheduler says that it could not preempt for one of our marks, and the pod has no such term of its own. */
function blamesMark(pod: Pod, live: unknown): boolean {
  const { spec, status } = turnedAway.safeParse(live).data ?? {};
  const { length } = spec?.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  return length === pod.terms.length && !!status?.conditions.some(({ message }) => BY_A_MARK.test(message ?? ""));
}

/** A node that is open to the pod, and would take it after a preemption. */
function openingFor(pod: Pod, engine: Engine): Node | undefined {
  const context = engine.context();
  const { view } = context;
  if (mountsOf(pod, context).length === 0 || !asksOnlyWhatWeCount(pod, context)) return undefined;
  let weighed = 0;
  for (const node of contenders(context).includes(pod) ? view.list("Node") : []) {
    if (!mayGoTo(pod, node, view) || isKeptOff(pod, node, context)) continue;
    const isEnforced = modeFor(companionSlots.name, pod, context, node) === "enforce";
    if (isEnforced && costOfStarting(pod, engine.ledgerOf(node), context)?.length) return node;
    if (++weighed === MOST_WEIGHED) break;
  }
  return undefined;
}

/**
 * The scheduler does not try a pod again when a mark lifts, if the pod also lacked CPU or memory there, and no change to
 * the pod makes it. So a pod that came before its node could be opened is replaced, where it would wait five minutes.
 */
export function missedOpenings(
  { api, engine, log, record }: RepairOptions,
  bucket: TokenBucket,
  expect: (pod: Pod) => Promise<void>,
): Controller {
  const { cluster, clock } = engine;
  const looks = new LRUCache<string, { readonly at: number; readonly wasOpen: boolean }>({ max: 10_000 });
  /** By workload, when one of its pods was last replaced. */
  const replacedAt = new LRUCache<string, number>({ max: 10_000 });
  const isCandidate = (pod: Pod): boolean =>
    pod.unschedulable && isWaiting(pod) && !pod.nominatedNode && isReplaceable(pod) && mayPreempt(pod, cluster.view);

  async function replace(pod: Pod, node: Node): Promise<void> {
    const live = await readWhole(pod, api);
    looks.set(pod.uid, { at: clock() + RECHECK_MS, wasOpen: true });
    if (!blamesMark(pod, live) || !bucket.take()) return;
    // Or the node would close as the pod goes, just after its replacement's review has found it open.
    await expect({ ...pod, createdAt: clock(), opens: [node.name] });
    if (!(await deleteUnchanged(pod, api))) return;
    replacedAt.set(workloadKeyOf(pod), clock());
    log.info({ namespace: pod.namespace, name: pod.name, node: node.name }, "deleted a pod that missed its opening");
    const why = `Node ${quote(node.name)} was opened after the scheduler had tried the pod. Deleted, so that its controller makes another.`;
    record(
      noted("MissedOpening", subjectOf("Pod", pod), why, { rule: companionSlots.name, facts: { node: node.name } }),
    );
  }

  function plan(key: string): Plan {
    const [pod, now] = [cluster.view.get("Pod", key), clock()];
    if (!pod || !isCandidate(pod)) return {};
    const { at = 0, wasOpen = false } = looks.get(pod.uid) ?? {};
    // A creation is timed in whole seconds.
    const since = replacedAt.get(workloadKeyOf(pod)) ?? -Infinity;
    const dueAt = Math.max(at, pod.createdAt > since - 1000 ? since + REST_MS : 0, wasOpen ? now + bucket.waitMs() : 0);
    if (now < dueAt) return { againAt: dueAt };
    const node = openingFor(pod, engine);
    if (node && wasOpen) return { write: { urgent: false, send: () => replace(pod, node) } };
    const againAt = now + (node || at === 0 ? GRACE_MS : RECHECK_MS);
    looks.set(pod.uid, { at: againAt, wasOpen: !!node });
    return { againAt };
  }

  return {
    failure: "could not replace a pod that missed its opening",
    keys: () => [...cluster.view.find("waitingPods", "unschedulable")].map(keyOf),
    follow: (touch) =>
      cluster.subscribe(({ kind, after }) => {
        if (kind === "Pod" && after && isCandidate(after)) touch(keyOf(after));
      }),
    plan,
  };
}
