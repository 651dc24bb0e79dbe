import { LRUCache } from "lru-cache";
import { noted, subjectOf } from "../cluster/finding.ts";
import { addressesInUse } from "../cluster/pools/cni.ts";
import { failingNodes, standingShortage, TRIAL_MS, zoneOf, zonesWith } from "../cluster/shortages.ts";
import { modeOn } from "../engine/modes.ts";
import { ignoring } from "../kube/api.ts";
import { SHORTAGE } from "../objects/mark-keys.ts";
import { type Node, type Shortage, shortageRecord } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { inTurns } from "../plumbing/groups.ts";
import { TokenBucket } from "../plumbing/token-bucket.ts";
import { explainShortage, nodeAddresses } from "../rules/node-addresses/rule.ts";
import { type ControllerOptions, forEachNode } from "../steering/kind.ts";
import type { Controller, Plan } from "../steering/reconciler.ts";
import { type ClusterView, first } from "../store/view.ts";
import { hear, type Testimony } from "./witness.ts";

/** The VPC CNI needs less than this to attach another ENI. */
const FAILING_MS = 30_000;

/** The VPC CNI waits this long before it asks EC2 again. The pause doubles with each try that fails. */
const FIRST_PAUSE_MS = 120_000;
const LONGEST_PAUSE_MS = 8 * FIRST_PAUSE_MS;

const MOST_HEARD = 4;
const RECHECK_MS = 5000;

/** Pods that are bound this close together race for the last addresses in any order. */
const RACE_MS = 5000;

/** The pods without an address that the node does not belie. It does if a pod that came later has got one. */
function failingOn(node: Node, view: ClusterView): Pod[] {
  const pods = [...view.find("podsByNode", node.name)].filter(
    (pod) => pod.nodeName && pod.needsAddress && !pod.deleting,
  );
  const waiting = pods.filter((pod) => !pod.hasAddress && !pod.started && pod.boundAt > 0);
  if (waiting.length === 0) return waiting;
  const servedAt = Math.max(...pods.map(({ hasAddress, boundAt }) => (hasAddress ? boundAt : 0)));
  return waiting.filter(({ boundAt }) => boundAt + RACE_MS > servedAt).sort((a, b) => a.boundAt - b.boundAt);
}

/**
 * Believes what a node shows: when its pods keep failing to get an address, it has those that are in use. That is
 * recorded on the Node, where the ledger of every replica and of `doctor` finds it.
 */
export function shortages(options: ControllerOptions): Controller {
  const { api, engine, writes, record, log } = options;
  const { view } = engine.cluster;
  const failingMs = Math.min(FAILING_MS, (engine.config.stranded.afterSeconds * 1000) / 2);
  const reads = new TokenBucket(20, 2, engine.clock);
  const heard = new LRUCache<string, { readonly testimony: Testimony; readonly until: number }>({ max: 10_000 });
  /** The nodes of which any pod has testified, however briefly. */
  const suspects = new Set<string>();

  const dueAt = ({ uid, boundAt }: Pod): number => heard.get(uid)?.until ?? boundAt + failingMs / 3;

  async function listenTo(pod: Pod): Promise<void> {
    if (!reads.take()) return;
    const testimony = (await hear(pod, api, engine).catch(ignoring(404))) ?? "none";
    const now = engine.clock();
    heard.set(pod.uid, { testimony, until: now + Math.min(Math.max(failingMs / 6, (now - pod.boundAt) / 2), 300_000) });
  }

  /** One tenant's weak word closes nothing. */
  function isBelieved(pods: readonly Pod[]): boolean {
    const isStrong = pods.some(({ uid }) => heard.get(uid)?.testimony === "strong");
    return isStrong || new Set(pods.map(({ namespace }) => namespace)).size > 1;
  }

  function wanted(node: Node, witnesses: readonly Pod[], now: number): Shortage | undefined {
    const [standing, count] = [standingShortage(node, { view, now }), addressesInUse(node, view)];
    const since = (time: number): Pod[] => witnesses.filter(({ boundAt }) => boundAt >= time);
    if (standing && !isBelieved(since(standing.retryAt))) {
      const isLower = count < standing.count && isBelieved(since(standing.retryAt - standing.pauseMs));
      return isLower ? { ...standing, count } : standing;
    }
    if (!isBelieved(witnesses)) return undefined;
    const pauseMs = node.shortage && count <= node.shortage.count ? 2 * node.shortage.pauseMs : FIRST_PAUSE_MS;
    const bounded = Math.min(pauseMs, LONGEST_PAUSE_MS);
    // In whole seconds, as a pod's binding is timed.
    return { count, pauseMs: bounded, retryAt: Math.floor((now + bounded) / 1000) * 1000 };
  }

  /** Says so if every zone fails. Then a first record would only mark the node whose pods happened to be heard first. */
  function isInVain(node: Node, now: number): boolean {
    const recorded = failingNodes({ view, now });
    const zones = zonesWith([...recorded, ...[...suspects].flatMap((name) => view.get("Node", name) ?? [])], view);
    if (zones.others.length > 0) return false;
    const message =
      "Pods get no IP address in any zone, so no node is marked and no pod is moved: more nodes would only take more addresses. Add a subnet with room.";
    const details = { rule: nodeAddresses.name, facts: { zones: zones.failing } };
    record(noted("EveryZoneOutOfAddresses", subjectOf("Node", node), message, details));
    return !first(recorded.filter(({ shortage }) => shortage));
  }

  function plan(cached: Node): Plan {
    const [node, now] = [writes.latest(cached), engine.clock()];
    if (!node) return {};
    const isEnforced = modeOn(nodeAddresses.name, node, engine.context()) === "enforce";
    const failing = isEnforced ? failingOn(node, view) : [];
    const isOnTrial = ({ boundAt }: Pod): boolean => boundAt >= (node.shortage?.retryAt ?? Infinity);
    const asked = inTurns(failing, (pod) => `${pod.namespace} ${isOnTrial(pod)}`, MOST_HEARD);
    const unheard = asked.find((pod) => dueAt(pod) <= now);
    if (unheard && reads.waitMs() === 0) return { write: { urgent: false, send: () => listenTo(unheard) } };

    const testified = asked.filter(({ uid }) => (heard.get(uid)?.testimony ?? "none") !== "none");
    suspects[isBelieved(testified) ? "add" : "delete"](node.name);
    const witnesses = testified.filter(({ boundAt }) => boundAt + failingMs <= now);
    const found = isEnforced ? wanted(node, witnesses, now) : undefined;
    const shortage = found && !isInVain(node, now) ? found : undefined;
    const value = shortage && shortageRecord(shortage);
    const againAt = Math.min(
      ...asked.map((pod) => Math.max(dueAt(pod), now + reads.waitMs())),
      ...testified.map(({ boundAt }) => (boundAt + failingMs > now ? boundAt + failingMs : now + RECHECK_MS)),
      shortage ? shortage.retryAt + TRIAL_MS : Infinity,
    );
    if (value === node.annotations[SHORTAGE]) return { againAt };
    const send = async (): Promise<void> => {
      await writes.patch("Node", cached, { metadata: { uid: node.uid, annotations: { [SHORTAGE]: value ?? null } } });
      log.info(
        { node: node.name, zone: zoneOf(node), addresses: shortage?.count },
        shortage ? "a node is out of addresses" : "a node is no longer taken to be out of addresses",
      );
      if (!shortage) return;
      const message = `${explainShortage(shortage)} One pod may try again in ${shortage.pauseMs / 1000} s.`;
      record(
        noted("OutOfAddresses", subjectOf("Node", node), message, {
          rule: nodeAddresses.name,
          facts: { inUse: shortage.count },
        }),
      );
    };
    return { write: { urgent: !shortage, send } };
  }

  return forEachNode(
    options,
    "could not learn whether a node has addresses",
    plan,
    (name) => void suspects.delete(name),
  );
}
