import { LRUCache } from "lru-cache";
import { skips } from "../cluster/facts.ts";
import { closedZones } from "../cluster/shortages.ts";
import { claimsOf, pinnedNode } from "../cluster/storage/claims.ts";
import { isEnforcedEverywhere } from "../config/schema.ts";
import { hasStatus } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { identityOf, mountsOf } from "../ledger/needs.ts";
import type { Footprint } from "../ledger/resources.ts";
import { labelledSchema, NONE } from "../objects/fields.ts";
import { type Labels, NODE_POOL } from "../objects/labels.ts";
import { FORECAST, isMarker, MARKER } from "../objects/mark-keys.ts";
import { isWaiting, type Pod } from "../objects/pod.ts";
import { mountPass } from "../objects/terms.ts";
import { parseAs } from "../objects/unreadable.ts";
import { digest } from "../plumbing/digest.ts";
import { faultOf } from "../plumbing/errors.ts";
import type { Context } from "../rules/rule.ts";
import { fitsNoType } from "../sizing/too-small.ts";
import { claimKeysOf } from "../store/indexes.ts";
import { first } from "../store/view.ts";
import { carrierNamespaces } from "./carriers.ts";
import { isCounted } from "./choice.ts";
import type { ControllerOptions, MarkKind } from "./kind.ts";
import { type Controller, type Plan, RESYNC_MS, together } from "./reconciler.ts";
import { markerTerm } from "./term.ts";

export const NO_SCHEDULER = "none.slotkeeper.io";

/** How long a write is believed without the watch. */
const ECHO_MS = 5000;

/** The condition that autoscalers act on. */
const UNSCHEDULABLE = {
  type: "PodScheduled",
  status: "False",
  reason: "Unschedulable",
  message: "This pod shows the autoscaler a companion pod that is still to come. It is never scheduled.",
};

/** A pod that has waited longer than this wants something other than a node. */
const LIFETIME_MS = 5 * 60_000;

/** A companion that a waiting pod will need. */
interface Forecast {
  readonly pod: Pod;
  readonly companion: Footprint;
  /** The one that the pod avoids, if it has a term. */
  readonly marker: string | undefined;
  /** That of the node which gives its workload room, and so keeps the companion's. */
  readonly pass: string | undefined;
  readonly until: number;
}

/**
 * The pods of a claim need at least one companion, whatever they share, so one forecast for each claim never asks for
 * too much. One that `stands` outlasts a refusal, during which its pod is not Unschedulable.
 */
export function forecastFor(claim: string, stands: boolean, context: Context): Forecast | undefined {
  const { view, now } = context;
  // A forecast's node could be launched into the zone that its workload avoids.
  if (closedZones(context).failing.length > 0) return undefined;
  for (const pod of view.find("podsByClaim", claim)) {
    const until = pod.createdAt + LIFETIME_MS;
    if (!isWaiting(pod) || !(stands || pod.unschedulable) || pod.nominatedNode || now >= until) continue;
    // Were it to wait for the watch, the companion could come first, and the forecast would get a node of its own.
    if (skips(pod, "companion-slots") || context.reservations.of(identityOf(pod))) continue;
    const marker = pod.terms.flatMap(({ parts }) => parts).find((key) => key.startsWith(MARKER.full));
    const claims = claimsOf(pod, view);
    // A pod that waits for a volume to be made is Unschedulable too, and needs no node yet.
    const hasVolumes = claims.every(
      ({ bound, className }) => bound || view.get("StorageClass", className ?? "")?.waitsForConsumer,
    );
    const mounts = mountsOf(pod, context, claims);
    if (!hasVolumes || pinnedNode(pod, claims, view) || !(marker || isCounted(mounts, context))) continue;
    const own = claims.filter(({ key }) => key === claim);
    const [mount] = mountsOf({ ...pod, inlineVolumes: [] }, context, own);
    const pass = mount?.key && mountPass(mount.key);
    if (mount && !fitsNoType(pod, mounts, context)) return { pod, companion: mount.companion, marker, pass, until };
  }
  return undefined;
}

function forecastName(claim: string): string {
  return `slotkeeper-forecast-${digest(claim)}`;
}

/** Whether a claim's forecast is still there, although the pods that it stood for have all been given a node. */
export function isForecastLeft(claim: string, namespace: string, { view, reservations }: Context): boolean {
  const isUnplaced = (pod: Pod): boolean => isWaiting(pod) && !reservations.of(identityOf(pod));
  return (
    !!view.get("Pod", `${namespace}/${forecastName(claim)}`) && ![...view.find("podsByClaim", claim)].some(isUnplaced)
  );
}

/**
 * Has Karpenter plan the forecast only in a pool in which it has planned the workload. So a pod for which it can launch
 * nothing, for whatever reason, gets no node by its forecast either.
 */
function besideWorkload({ namespace }: Pod, labels: Labels): object {
  const matchLabels = Object.fromEntries(Object.entries(labels).filter(([key]) => !isMarker(key)));
  const labelSelector = { matchLabels, matchExpressions: [{ key: FORECAST, operator: "DoesNotExist" }] };
  return { labelSelector, namespaces: [namespace], topologyKey: NODE_POOL };
}

/** A pod that never runs: no scheduler has this name, and no node. The chart lets slotkeeper create no other. */
export function idlePod(metadata: object, spec: object, requests: object = {}): object {
  const container = {
    name: "forecast",
    image: "never-pulled",
    resources: { requests },
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
  };
  return {
    metadata: { ...metadata, labels: { [FORECAST]: "true" } },
    spec: {
      schedulerName: NO_SCHEDULER,
      automountServiceAccountToken: false,
      securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
      containers: [container],
      ...spec,
    },
  };
}

/** A pod that only the autoscaler sees. */
function forecastManifest(
  claim: string,
  { pod, companion, marker, pass }: Forecast,
  labels: Labels,
  context: Context,
): object {
  const { nodeSelector, terms, tolerations } = pod.placement;
  const required = "requiredDuringSchedulingIgnoredDuringExecution";
  // It outlives its workload's binding by a moment, in which it must not cause a launch.
  const passing = pass ? [{ key: pass, operator: "DoesNotExist" }] : [];
  const affinity = {
    nodeAffinity: terms.length > 0 ? { [required]: { nodeSelectorTerms: terms } } : undefined,
    // Or the autoscaler would plan it into the odd slot of a node that its workload cannot go to.
    podAntiAffinity: marker && { [required]: [markerTerm(marker, passing, carrierNamespaces(context))] },
    podAffinity: first(context.view.list("NodePool")) && { [required]: [besideWorkload(pod, labels)] },
  };
  return idlePod(
    { name: forecastName(claim), annotations: { [FORECAST]: claim } },
    { nodeSelector, tolerations, affinity },
    { cpu: `${companion.cpu}m`, memory: String(companion.memory) },
  );
}

/** Its keys are claims. */
function controller({ engine, api, namespace, log }: ControllerOptions): Controller {
  const { cluster, config } = engine;
  // A launch cannot be kept to the nodes of a `nodeSelector`.
  const isEnforced = engine.rules.some(({ name, marks }) => marks?.forecast && isEnforcedEverywhere(config, name));
  /** What a dry run has shown, by the workload's namespace: a policy may deny only what one tenant's pods ask for. */
  const trials = new LRUCache<string, { readonly isAdmitted: boolean; readonly until: number }>({ max: 10_000 });
  const trying = new Map<string, Promise<void>>();
  const isAsked = (): boolean => isEnforced && (config.launchAhead ?? !!first(cluster.view.list("NodePool")));
  /** Until when a write waits for the watch. */
  const written = new Map<string, number>();

  const forecastClaim = (pod: Pod): string | undefined =>
    pod.namespace === namespace ? pod.annotations[FORECAST] : undefined;

  function claimsOfPod(pod: Pod): readonly string[] {
    const claim = forecastClaim(pod);
    if (claim !== undefined) return [claim];
    return isWaiting(pod) && isAsked() ? claimKeysOf(pod) : NONE;
  }

  function write(
    claim: string,
    method: string,
    path: string,
    bodyOf?: () => object | Promise<object>,
  ): NonNullable<Plan["write"]> {
    const send = async (): Promise<void> => {
      written.set(claim, engine.clock() + ECHO_MS);
      try {
        await api.call(method, path, { body: await bodyOf?.() });
      } catch (error) {
        if (hasStatus(error, 404, 409)) return;
        written.delete(claim);
        throw error;
      }
    };
    return { urgent: method === "DELETE", send };
  }

  /** A quota or a policy may forbid the pod. Unless the config insists, that only turns forecasts off for a while. */
  async function tryOut(tenant: string, send: () => Promise<unknown>): Promise<void> {
    try {
      await send();
      trials.set(tenant, { isAdmitted: true, until: engine.clock() + RESYNC_MS });
    } catch (error) {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      log.info(
        { ...faultOf(error), namespace: tenant },
        "a forecast pod is not admitted, so nothing is launched ahead",
      );
      trials.set(tenant, { isAdmitted: false, until: engine.clock() + RESYNC_MS });
    }
  }

  function tryOnce(tenant: string, send: () => Promise<unknown>): Promise<void> {
    const running = trying.get(tenant) ?? tryOut(tenant, send).finally(() => trying.delete(tenant));
    trying.set(tenant, running);
    return running;
  }

  function plan(claim: string): Plan {
    const context = engine.context();
    const echoBy = written.get(claim) ?? 0;
    if (context.now < echoBy) return { againAt: echoBy };
    written.delete(claim);

    const name = forecastName(claim);
    const present = context.view.get("Pod", `${namespace}/${name}`);
    const wanted = isAsked() && forecastFor(claim, present !== undefined, context);
    if (!wanted && (!present || present.deleting)) return {};
    const path = objectPath("Pod", { namespace, name });
    if (!wanted) return { write: write(claim, "DELETE", path) };
    if (present?.unschedulable) return { againAt: wanted.until };
    if (present)
      return { write: write(claim, "PATCH", `${path}/status`, () => ({ status: { conditions: [UNSCHEDULABLE] } })) };
    const pods = objectPath("Pod", { namespace, name: "" });
    const manifest = async (): Promise<object> => {
      // The cache keeps hardly any of a pod's labels.
      const { metadata } = parseAs("Pod", labelledSchema, await api.call("GET", objectPath("Pod", wanted.pod)));
      return forecastManifest(claim, wanted, metadata.labels, context);
    };
    const create = write(claim, "POST", pods, manifest);
    if (config.launchAhead) return { write: create };
    const tenant = wanted.pod.namespace;
    const { isAdmitted = false, until = 0 } = trials.get(tenant) ?? {};
    const dryRun = async (): Promise<unknown> => api.call("POST", `${pods}?dryRun=All`, { body: await manifest() });
    if (context.now >= until) return { write: { urgent: false, send: () => tryOnce(tenant, dryRun) } };
    return isAdmitted ? { write: { ...create, send: () => tryOut(tenant, create.send) } } : {};
  }

  return {
    failure: "could not update a forecast pod",
    keys: () => [...cluster.view.list("Pod")].flatMap(claimsOfPod),
    follow: (touch) =>
      together(
        cluster.subscribe(({ kind, before, after }) => {
          for (const pod of kind === "Pod" ? [before, after] : NONE) {
            if (!pod) continue;
            written.delete(forecastClaim(pod) ?? "");
            claimsOfPod(pod).forEach(touch);
          }
        }),
        engine.reservations.subscribe(({ pod: key, need }) => {
          const pod = need.mounts.length > 0 && cluster.view.get("Pod", key);
          if (pod) claimsOfPod(pod).forEach(touch);
        }),
      ),
    plan,
  };
}

/** The pod that wakes the scheduler takes the first two too, and is also made under a `nodeSelector`. */
const OWN_PODS = { for: "forecast", when: "enforced", namespaced: true, unlessOff: ["launchAhead"] } as const;

/** Shows the autoscaler the companions of Unschedulable pods, so that one wave of launches has room for both. */
export const forecast: MarkKind = {
  name: "forecast",
  rights: [
    { resource: "pods", verb: "delete", ...OWN_PODS },
    { resource: "pods", verb: "create", ...OWN_PODS },
    { resource: "pods/status", verb: "patch", ...OWN_PODS, when: "enforced-everywhere" },
  ],
  controller,
};
