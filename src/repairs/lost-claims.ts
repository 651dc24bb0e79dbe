import { z } from "zod";
import { skips } from "../cluster/facts.ts";
import { noted, subjectOf } from "../cluster/finding.ts";
import { claimsOf, topologyOf } from "../cluster/storage/claims.ts";
import { isEnforcedEverywhere } from "../config/schema.ts";
import { lostDisk } from "../diagnose/causes/disks.ts";
import { findingOf } from "../diagnose/causes/index.ts";
import { ignoring } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { withQuery } from "../kube/pages.ts";
import { keyOf } from "../objects/fields.ts";
import { SELECTED_NODE } from "../objects/labels.ts";
import { isWaiting, type Pod } from "../objects/pod.ts";
import { NODE_NAME } from "../objects/storage.ts";
import { type LostDisk, lostDiskOf, lostDisks } from "../rules/lost-disks/rule.ts";
import type { ControllerOptions } from "../steering/kind.ts";
import type { Controller, Plan, Touch } from "../steering/reconciler.ts";
import { topologiesOf } from "../store/indexes.ts";
import type { Change } from "../store/view.ts";

export const RELEASED_AT = "slotkeeper.io/claim-released-at";

/** How long to wait when the API server has shown the cache to be behind. */
const RECHECK_MS = 5000;

const listSchema = z.object({ items: z.array(z.unknown()) });

interface Loss {
  /** When we first saw it. A new replica starts the count again, which errs on the side of the data. */
  readonly since: number;
  notBefore: number;
}

/** Tells pods that their disk is gone with its node, and releases the claim where the StorageClass asks for that. */
export function lostClaims({ api, engine, log, record }: ControllerOptions): Controller & { codes(): string[] } {
  const { view } = engine.cluster;
  /** By the volume's name, which is also this controller's key. */
  const losses = new Map<string, Loss>();
  /** The claims that we deleted, until their pods have been told. */
  const releases = new Map<string, { readonly key: string; readonly uid: string }>();

  const waitingFor = (claim: string): Pod[] => [...view.find("podsByClaim", claim)].filter(isWaiting);

  function see({ kind, before, after }: Change, touchVolume: Touch): void {
    const touch = (volume: string | undefined): void => {
      if (volume) touchVolume(volume);
    };
    if (kind === "PersistentVolume" && (after ?? before)?.topology) touch((after ?? before)?.name);
    if (kind === "PersistentVolumeClaim") touch((after ?? before)?.volumeName);
    if (kind === "PersistentVolumeClaim" && before?.uid !== after?.uid) touch(before?.volumeName);
    if (kind === "Pod" && after && isWaiting(after))
      for (const { volume } of claimsOf(after, view)) touch(volume?.name);
    if (kind === "StorageClass") for (const name of losses.keys()) touch(name);
    if (kind !== "Node") return;
    for (const topology of [before, after].flatMap((node) => (node ? topologiesOf(node) : []))) {
      for (const { name } of view.find("volumesByTopology", topology)) {
        // At once and not when it is planned: the node may have gone again by then.
        if (after && !before) losses.delete(name);
        touch(name);
      }
    }
  }

  function plan(name: string): Plan {
    const released = releases.get(name);
    if (released) {
      const lingers = view.get("PersistentVolumeClaim", released.key)?.uid === released.uid;
      return lingers ? {} : { write: { urgent: true, send: () => touchPods(name, released.key) } };
    }

    const lost = lostDiskOf(view.get("PersistentVolume", name), view);
    const pods = lost ? [...view.find("podsByClaim", keyOf(lost.claim))] : [];
    if (!lost || pods.some((pod) => skips(pod, lostDisks.name))) {
      losses.delete(name);
      return {};
    }
    const now = engine.clock();
    const loss = losses.get(name) ?? { since: now, notBefore: 0 };
    losses.set(name, loss);
    for (const pod of pods.filter(isWaiting)) record(findingOf(lostDisk, subjectOf("Pod", pod), lost));

    // A vanished node has no labels, so it cannot be known to lie inside a nodeSelector.
    const mayRelease = isEnforcedEverywhere(engine.config, lostDisks.name);
    if (!mayRelease || lost.releaseAfterMs === undefined || lost.claim.deleting) return {};
    const dueAt = Math.max(loss.since + lost.releaseAfterMs, loss.notBefore);
    return dueAt > now ? { againAt: dueAt } : { write: { urgent: false, send: () => release(lost, loss) } };
  }

  /** Rejects if the API server cannot say. */
  async function nodeExists({ volume, claim }: LostDisk): Promise<boolean> {
    const { key = NODE_NAME, value = "" } = topologyOf(volume) ?? {};
    // Lists and not gets: a 404 could come from a proxy, while an empty list can only come from the API server.
    const names = [value, claim.annotations[SELECTED_NODE]].filter(Boolean);
    const selectors = [
      ...names.map((name) => ({ fieldSelector: `${NODE_NAME}=${name}` })),
      ...(key === NODE_NAME ? [] : [{ labelSelector: `${key}=${value}` }]),
    ];
    for (const selector of selectors) {
      const answer = await api.call("GET", withQuery(objectPath("Node", { namespace: "", name: "" }), selector));
      if (listSchema.parse(answer).items.length > 0) return true;
    }
    return false;
  }

  async function release(lost: LostDisk, loss: Loss): Promise<void> {
    const { claim, volume, message, facts } = lost;
    loss.notBefore = engine.clock() + RECHECK_MS;
    if (await nodeExists(lost)) return;
    const preconditions = { uid: claim.uid, resourceVersion: claim.resourceVersion };
    const deleting = api.call("DELETE", objectPath("PersistentVolumeClaim", claim), { body: { preconditions } });
    if (!(await deleting.then(() => true, ignoring(404, 409)))) return;
    losses.delete(volume.name);
    releases.set(volume.name, { key: keyOf(claim), uid: claim.uid });
    log.info({ namespace: claim.namespace, name: claim.name, volume: volume.name }, "released a claim");
    const why = `${message} Deleted, as its StorageClass asks.`;
    record(noted("ClaimReleased", subjectOf("PersistentVolumeClaim", claim), why, { rule: lostDisks.name, facts }));
  }

  /** A StatefulSet makes the missing claim only when one of its pods changes. */
  async function touchPods(volume: string, claim: string): Promise<void> {
    const annotations = { [RELEASED_AT]: new Date(engine.clock()).toISOString() };
    for (const pod of waitingFor(claim))
      await api.call("PATCH", objectPath("Pod", pod), { body: { metadata: { annotations } } }).catch(ignoring(404));
    releases.delete(volume);
  }

  return {
    failure: "could not release a claim",
    keys: () => [...view.list("PersistentVolume")].flatMap(({ name, topology }) => (topology ? name : [])),
    follow: (touch) => engine.cluster.subscribe((change) => see(change, touch)),
    plan,
    /** One for each pod that waits for a lost disk. */
    codes() {
      const claims = [...losses.keys()].flatMap((name) => view.get("PersistentVolume", name)?.claim ?? []);
      return [...new Set(claims.flatMap(waitingFor))].map(() => lostDisk.code);
    },
  };
}
