import { z } from "zod";
import { skips } from "../cluster/facts.ts";
import { noted, subjectOf } from "../cluster/finding.ts";
import { claimsOf, topologyOf } from "../cluster/storage/claims.ts";
import { isEnforcedEverywhere } from "../config/schema.ts";
import { lostDisk } from "../diagnose/causes/disks.ts";
import { findingOf } from "../diagnose/causes/index.ts";
import { hasStatus } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { withQuery } from "../kube/pages.ts";
import { keyOf } from "../objects/fields.ts";
import { SELECTED_NODE } from "../objects/labels.ts";
import type { Pod } from "../objects/pod.ts";
import { isWaiting } from "../objects/pod.ts";
import { NODE_NAME } from "../objects/storage.ts";
import type { LostDisk } from "../rules/lost-disks/lost-disk.ts";
import { lostDiskOf } from "../rules/lost-disks/lost-disk.ts";
import { lostDisks } from "../rules/lost-disks/rule.ts";
import type { ControllerOptions } from "../steering/kind.ts";
import type { Controller, Plan, Touch } from "../steering/reconciler.ts";
import { topologiesOf } from "../store/indexes.ts";
import type { Change, ClusterView } from "../store/view.ts";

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
export class LostClaims implements Controller {
  readonly failure = "could not release a claim";
  readonly #options: ControllerOptions;
  readonly #view: ClusterView;
  /** By the volume's name, which is also this controller's key. */
  readonly #losses = new Map<string, Loss>();
  /** The claims that we deleted, until their pods have been told. */
  readonly #released = new Map<string, { readonly key: string; readonly uid: string }>();

  constructor(options: ControllerOptions) {
    this.#options = options;
    this.#view = options.engine.cluster.view;
  }

  keys(): string[] {
    return [...this.#view.list("PersistentVolume")].flatMap(({ name, topology }) => (topology ? name : []));
  }

  follow(touch: Touch): () => void {
    return this.#options.engine.cluster.subscribe((change) => this.#see(change, touch));
  }

  /** The pods that wait for a lost disk. */
  stranded(): Pod[] {
    const claims = [...this.#losses.keys()].flatMap((name) => this.#view.get("PersistentVolume", name)?.claim ?? []);
    return [...new Set(claims.flatMap((claim) => this.#podsOf(claim).filter(isWaiting)))];
  }

  #podsOf(claim: string): Pod[] {
    return [...this.#view.find("podsByClaim", claim)];
  }

  #see({ kind, before, after }: Change, touchVolume: Touch): void {
    const touch = (volume: string | undefined): void => {
      if (volume) touchVolume(volume);
    };
    if (kind === "PersistentVolume" && (after ?? before)?.topology) touch((after ?? before)?.name);
    if (kind === "PersistentVolumeClaim") touch((after ?? before)?.volumeName);
    if (kind === "PersistentVolumeClaim" && before?.uid !== after?.uid) touch(before?.volumeName);
    if (kind === "Pod" && after && isWaiting(after))
      for (const { volume } of claimsOf(after, this.#view)) touch(volume?.name);
    if (kind === "StorageClass") for (const name of this.#losses.keys()) touch(name);
    if (kind !== "Node") return;
    for (const topology of [before, after].flatMap((node) => (node ? topologiesOf(node) : []))) {
      for (const { name } of this.#view.find("volumesByTopology", topology)) {
        // At once and not when it is planned: the node may have gone again by then.
        if (after && !before) this.#losses.delete(name);
        touch(name);
      }
    }
  }

  plan(name: string): Plan {
    const { engine, record } = this.#options;
    const released = this.#released.get(name);
    if (released) {
      const lingers = this.#view.get("PersistentVolumeClaim", released.key)?.uid === released.uid;
      return lingers ? {} : { write: { urgent: true, send: () => this.#touchPods(name, released.key) } };
    }

    const lost = lostDiskOf(this.#view.get("PersistentVolume", name), this.#view);
    const pods = lost ? this.#podsOf(keyOf(lost.claim)) : [];
    if (!lost || pods.some((pod) => skips(pod, lostDisks.name))) {
      this.#losses.delete(name);
      return {};
    }
    const now = engine.clock();
    const loss = this.#losses.get(name) ?? { since: now, notBefore: 0 };
    this.#losses.set(name, loss);
    for (const pod of pods.filter(isWaiting)) record(findingOf(lostDisk, subjectOf("Pod", pod), lost));

    // A vanished node has no labels, so it cannot be known to lie inside a nodeSelector.
    const mayRelease = isEnforcedEverywhere(engine.config, lostDisks.name);
    if (!mayRelease || lost.releaseAfterMs === undefined || lost.claim.deleting) return {};
    const dueAt = Math.max(loss.since + lost.releaseAfterMs, loss.notBefore);
    return dueAt > now ? { againAt: dueAt } : { write: { urgent: false, send: () => this.#release(lost, loss) } };
  }

  /** Rejects if the API server cannot say. */
  async #nodeExists({ volume, claim }: LostDisk): Promise<boolean> {
    const { key = NODE_NAME, value = "" } = topologyOf(volume) ?? {};
    // Lists and not gets: a 404 could come from a proxy, while an empty list can only come from the API server.
    const names = [value, claim.annotations[SELECTED_NODE]].filter(Boolean);
    const selectors = [
      ...names.map((name) => ({ fieldSelector: `${NODE_NAME}=${name}` })),
      ...(key === NODE_NAME ? [] : [{ labelSelector: `${key}=${value}` }]),
    ];
    for (const selector of selectors) {
      const answer = await this.#options.api.call(
        "GET",
        withQuery(objectPath("Node", { namespace: "", name: "" }), selector),
      );
      if (listSchema.parse(answer).items.length > 0) return true;
    }
    return false;
  }

  async #release(lost: LostDisk, loss: Loss): Promise<void> {
    const { api, engine, log, record } = this.#options;
    const { claim, volume, message, facts } = lost;
    loss.notBefore = engine.clock() + RECHECK_MS;
    if (await this.#nodeExists(lost)) return;
    const preconditions = { uid: claim.uid, resourceVersion: claim.resourceVersion };
    try {
      await api.call("DELETE", objectPath("PersistentVolumeClaim", claim), { body: { preconditions } });
    } catch (error) {
      if (hasStatus(error, 404, 409)) return;
      throw error;
    }
    this.#losses.delete(volume.name);
    this.#released.set(volume.name, { key: keyOf(claim), uid: claim.uid });
    log.info({ namespace: claim.namespace, name: claim.name, volume: volume.name }, "released a claim");
    const why = `${message} Deleted, as its StorageClass asks.`;
    record(noted("ClaimReleased", subjectOf("PersistentVolumeClaim", claim), why, { rule: lostDisks.name, facts }));
  }

  /** A StatefulSet makes the missing claim only when one of its pods changes. */
  async #touchPods(volume: string, claim: string): Promise<void> {
    const { api, engine } = this.#options;
    const annotations = { [RELEASED_AT]: new Date(engine.clock()).toISOString() };
    for (const pod of this.#podsOf(claim).filter(isWaiting)) {
      await api
        .call("PATCH", objectPath("Pod", pod), { body: { metadata: { annotations } } })
        .catch((error: unknown) => {
          if (!hasStatus(error, 404)) throw error;
        });
    }
    this.#released.delete(volume);
  }
}
