import { z } from "zod";
import { BRANCH_ENI } from "../objects/bounds.ts";
import * as field from "../objects/fields.ts";
import { epochMs, keyOf, NONE, text } from "../objects/fields.ts";
import type { Placement, Taint } from "../objects/labels.ts";

export const WINDOWS_ADDRESS = "vpc.amazonaws.com/PrivateIPv4Address";

/** The addresses that the scheduler counts, as extended resources. */
export type Scheduled = Readonly<Partial<Record<typeof BRANCH_ENI | typeof WINDOWS_ADDRESS, number>>>;

/** What one of the cluster's components has said of an object, in its own words. */
export interface Statement {
  readonly by: string;
  readonly reason: string;
  readonly message: string;
}

export interface Event extends Statement {
  /** `Kind key`. */
  readonly about: string;
  readonly uid: string;
  readonly at: number;
}

export interface PodEvidence {
  /** Why it is not scheduled. */
  readonly unscheduled: Statement | undefined;
  /** One for each container that waits. */
  readonly containers: readonly Statement[];
  /** After a restart of its node, a pod is Running even while it gets no new sandbox. */
  readonly lacksSandbox: boolean;
  readonly asks: Scheduled;
}

export interface NodeEvidence {
  readonly offers: Scheduled;
  readonly podRange: string | undefined;
  readonly notReady: Statement | undefined;
}

export interface NodeClaimEvidence {
  readonly name: string;
  readonly nodeName: string | undefined;
  readonly startupTaints: readonly Taint[];
  /** The first step of its launch that is not done. */
  readonly unfinished: Statement | undefined;
}

export interface Lease {
  readonly namespace: string;
  readonly heldUntil: number;
}

const scheduled = z
  .object({ [BRANCH_ENI]: field.units.optional(), [WINDOWS_ADDRESS]: field.units.optional() })
  .nullish();

function unmet(by: string, all: z.output<typeof field.conditions>, ...types: string[]): Statement | undefined {
  const found = types.flatMap(
    (wanted) => all?.find(({ type, status }) => type === wanted && status !== "True") ?? [],
  )[0];
  return found && { by, reason: found.reason || `Not${found.type}`, message: found.message ?? "" };
}

const waiting = z.object({ reason: text, message: text }).nullish();
const statuses = z.array(z.object({ state: z.object({ waiting }).nullish() })).nullish();
const container = z.object({ resources: z.object({ requests: scheduled, limits: scheduled }).nullish() });

export const podEvidence: z.ZodType<PodEvidence> = z
  .object({
    spec: z.object({ containers: z.array(container).nullish() }),
    status: z
      .object({ conditions: field.conditions, containerStatuses: statuses, initContainerStatuses: statuses })
      .nullish(),
  })
  .transform(({ spec, status }) => ({
    unscheduled: unmet("scheduler", status?.conditions, "PodScheduled"),
    containers: [...(status?.initContainerStatuses ?? NONE), ...(status?.containerStatuses ?? NONE)].flatMap(
      ({ state }) =>
        state?.waiting
          ? { by: "kubelet", reason: state.waiting.reason ?? "", message: state.waiting.message ?? "" }
          : [],
    ),
    lacksSandbox: unmet("kubelet", status?.conditions, "PodReadyToStartContainers") !== undefined,
    // The resource controller's webhook adds its resource to one container.
    asks: Object.assign(
      {},
      ...(spec.containers ?? NONE).flatMap(({ resources }) => [resources?.limits, resources?.requests]),
    ),
  }));

export const nodeEvidence: z.ZodType<NodeEvidence> = z
  .object({
    spec: z.object({ podCIDR: text }).nullish(),
    status: z.object({ allocatable: scheduled, conditions: field.conditions }).nullish(),
  })
  .transform(({ spec, status }) => ({
    offers: status?.allocatable ?? {},
    podRange: spec?.podCIDR ?? undefined,
    notReady: unmet("node", status?.conditions, "Ready"),
  }));

/** The nodes that can reach a volume. */
export const volumeEvidence: z.ZodType<Placement> = z
  .object({ spec: z.object({ nodeAffinity: z.object({ required: field.nodeSelector.nullish() }).nullish() }) })
  .transform(({ spec }) => ({
    nodeSelector: field.NO_LABELS,
    terms: spec.nodeAffinity?.required?.nodeSelectorTerms ?? NONE,
    tolerations: NONE,
  }));

export const nodeClaimEvidence: z.ZodType<NodeClaimEvidence> = z
  .object({
    metadata: z.object({ name: z.string() }),
    spec: z.object({ startupTaints: z.array(field.taint).nullish() }).nullish(),
    status: z.object({ nodeName: text, conditions: field.conditions }).nullish(),
  })
  .transform(({ metadata: { name }, spec, status }) => ({
    name,
    nodeName: status?.nodeName ?? undefined,
    startupTaints: spec?.startupTaints ?? NONE,
    unfinished: unmet(`NodeClaim ${name}`, status?.conditions, "Launched", "Registered", "Initialized"),
  }));

export const leaseEvidence: z.ZodType<Lease> = z
  .object({
    metadata: z.object({ namespace: text }),
    spec: z.object({ holderIdentity: text, renewTime: text, leaseDurationSeconds: z.number().nullish() }),
  })
  .transform(({ metadata, spec }) => ({
    namespace: metadata.namespace ?? "",
    heldUntil: spec.holderIdentity ? epochMs(spec.renewTime) + (spec.leaseDurationSeconds ?? 0) * 1000 : 0,
  }));

const reference = z.object({ kind: z.string(), namespace: text, name: z.string(), uid: text }).nullish();
const source = z.object({ component: text }).nullish();

/** Events of type Normal that say why something still waits. */
const TELLING = /^(Nominated|NotTriggerScaleUp|TriggeredScaleUp|ExternalProvisioning|FailedBinding|Pulling)$/;

/** An Event of either API group. Undefined for one that tells nothing. */
export const eventEvidence: z.ZodType<Event | undefined> = z
  .object({
    metadata: z.object({ namespace: text, creationTimestamp: text }),
    ...{ type: text, reason: z.string(), eventTime: text, series: z.object({ lastObservedTime: text }).nullish() },
    ...{ involvedObject: reference, message: text, lastTimestamp: text, source, reportingComponent: text },
    ...{ regarding: reference, note: text, deprecatedLastTimestamp: text, reportingController: text },
  })
  .transform((raw) => {
    const about = raw.involvedObject ?? raw.regarding;
    if (!about || (raw.type === "Normal" && !TELLING.test(raw.reason))) return undefined;
    const namespace =
      /^(Pod|PersistentVolumeClaim)$/.test(about.kind) && (about.namespace || raw.metadata.namespace || "default");
    const last = raw.series?.lastObservedTime ?? raw.lastTimestamp ?? raw.deprecatedLastTimestamp;
    const by = raw.source?.component || raw.reportingComponent || raw.reportingController || "Event";
    return {
      about: `${about.kind} ${keyOf({ namespace: namespace || "", name: about.name })}`,
      uid: about.uid ?? "",
      at: epochMs(last ?? raw.eventTime ?? raw.metadata.creationTimestamp),
      // A provisioner adds its pod's name and an id.
      by: by === "default-scheduler" ? "scheduler" : (by.split("_")[0] ?? by),
      reason: raw.reason,
      message: raw.message ?? raw.note ?? "",
    };
  });
