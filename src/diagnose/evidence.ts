import { z } from "zod";
import type { Manifest } from "../input/manifest.ts";
import { NAME } from "../kube/installation.ts";
import * as field from "../objects/fields.ts";
import { epochMs, keyOf, type Meta, NONE, text } from "../objects/fields.ts";
import type { Placement, Taint } from "../objects/labels.ts";
import { BoundedCache } from "../plumbing/cache.ts";
import { Postings } from "../store/store.ts";
import { first } from "../store/view.ts";
import { type Asks, asksSchema, NO_ASKS } from "./asks.ts";
import { discreet } from "./evidence-text.ts";

export const WINDOWS_ADDRESS = "vpc.amazonaws.com/PrivateIPv4Address";

/** What one of the cluster's components has said of an object, in its own words. */
export interface Statement {
  readonly by: string;
  readonly reason: string;
  readonly message: string;
}

function unmet(by: string, all: z.output<typeof field.conditions>, ...types: string[]): Statement | undefined {
  const found = types.flatMap(
    (wanted) => all?.find(({ type, status }) => type === wanted && status !== "True") ?? [],
  )[0];
  return found && { by, reason: found.reason || `Not${found.type}`, message: discreet(by, found.message ?? "") };
}

const waiting = z.object({ reason: text, message: text }).nullish();
const statuses = z.array(z.object({ state: z.object({ waiting }).nullish() })).nullish();

/** With these a kubelet turns away a pod that the scheduler has given it. */
const REJECTED =
  /^(OutOf.+|VolumeAttachmentLimitExceeded|NodeAffinity|NodePorts|UnexpectedAdmissionError|TopologyAffinityError)$/;

const podEvidence = z
  .object({
    status: z
      .object({
        reason: text,
        message: text,
        conditions: field.conditions,
        containerStatuses: statuses,
        initContainerStatuses: statuses,
      })
      .nullish(),
  })
  .transform(({ status }) => ({
    /** Why it is not scheduled. */
    unscheduled: unmet("scheduler", status?.conditions, "PodScheduled"),
    /** One for each container that waits. */
    containers: [...(status?.initContainerStatuses ?? NONE), ...(status?.containerStatuses ?? NONE)].flatMap(
      ({ state }) =>
        state?.waiting
          ? {
              by: "kubelet",
              reason: state.waiting.reason ?? "",
              message: discreet("kubelet", state.waiting.message ?? ""),
            }
          : [],
    ),
    /** After a restart of its node, a pod is Running even while it gets no new sandbox. */
    lacksSandbox: unmet("kubelet", status?.conditions, "PodReadyToStartContainers") !== undefined,
    hasSandbox: !!status?.conditions?.some(
      ({ type, status }) => type === "PodReadyToStartContainers" && status === "True",
    ),
    isUnready: !!status?.conditions?.some(({ type, status }) => type === "Ready" && status === "False"),
    rejection: REJECTED.test(status?.reason ?? "")
      ? { by: "kubelet", reason: status?.reason ?? "", message: discreet("kubelet", status?.message ?? "") }
      : undefined,
  }));

const memory = z.object({ memory: field.units.optional().catch(undefined) }).nullish();

const nodeEvidence = z
  .object({
    spec: z.object({ podCIDR: text, unschedulable: z.boolean().nullish() }).nullish(),
    status: z.object({ capacity: memory, conditions: field.conditions }).nullish(),
  })
  .transform(({ spec, status }) => ({
    memory: status?.capacity?.memory,
    isCordoned: spec?.unschedulable ?? false,
    podRange: spec?.podCIDR ?? undefined,
    notReady: unmet("node", status?.conditions, "Ready"),
  }));

/** The nodes that can reach a volume. */
const volumeEvidence: z.ZodType<Placement> = z
  .object({ spec: z.object({ nodeAffinity: z.object({ required: field.nodeSelector.nullish() }).nullish() }) })
  .transform(({ spec }) => ({
    nodeSelector: field.NO_LABELS,
    terms: spec.nodeAffinity?.required?.nodeSelectorTerms ?? NONE,
    tolerations: NONE,
  }));

const nodeClaimEvidence = z
  .object({
    metadata: z.object({ name: z.string() }),
    spec: z.object({ startupTaints: z.array(field.taint).nullish() }).nullish(),
    status: z.object({ nodeName: text, allocatable: memory, conditions: field.conditions }).nullish(),
  })
  .transform(({ metadata: { name }, spec, status }) => ({
    name,
    nodeName: status?.nodeName ?? undefined,
    startupTaints: spec?.startupTaints ?? NONE,
    /** The allocatable memory that Karpenter has reckoned with. */
    memory: status?.allocatable?.memory,
    /** The first step of its launch that is not done. */
    unfinished: unmet(`NodeClaim ${name}`, status?.conditions, "Launched", "Registered", "Initialized"),
  }));

const leaseEvidence = z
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
const eventEvidence = z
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
      // A kubelet gives its node's name in place of a uid.
      uid: about.uid === about.name ? "" : (about.uid ?? ""),
      at: epochMs(last ?? raw.eventTime ?? raw.metadata.creationTimestamp),
      // A provisioner adds its pod's name and an id.
      by: by === "default-scheduler" ? "scheduler" : (by.split("_")[0] ?? by),
      reason: raw.reason,
      message: discreet(by, raw.message ?? raw.note ?? ""),
    };
  });

export type Event = NonNullable<z.output<typeof eventEvidence>>;

const eniConfigEvidence = z.object({});

export const ENI_CONFIGS = { group: "crd.k8s.amazonaws.com", version: "v1alpha1", plural: "eniconfigs" };

const READERS = new Map<string, readonly z.ZodType[]>([
  ["/Pod", [podEvidence, asksSchema]],
  ["/Node", [nodeEvidence]],
  ["/PersistentVolume", [volumeEvidence]],
  ["karpenter.sh/NodeClaim", [nodeClaimEvidence]],
  ["coordination.k8s.io/Lease", [leaseEvidence]],
  ["/Event", [eventEvidence]],
  ["events.k8s.io/Event", [eventEvidence]],
  [`${ENI_CONFIGS.group}/ENIConfig`, [eniConfigEvidence]],
]);

/** What takes evidence from an object. */
export function readersOf({ group, kind, name }: Pick<Manifest, "group" | "kind" | "name">): readonly z.ZodType[] {
  return (kind === "Lease" && name !== NAME ? undefined : READERS.get(`${group}/${kind}`)) ?? NONE;
}

const SILENT_POD = podEvidence.parse({});
const SILENT_NODE = nodeEvidence.parse({});

/** Nearly all pods are, and they are not kept. */
function isSilent({ unscheduled, containers, lacksSandbox, isUnready, rejection }: typeof SILENT_POD): boolean {
  return !unscheduled && containers.length === 0 && !lacksSandbox && !isUnready && !rejection;
}

/** What a cluster shows beyond the view. No rule reads it, so the server's cache does not hold it. */
export class Evidence {
  readonly volumes = new Map<string, Placement>();
  readonly nodeClaims = new Map<string, z.output<typeof nodeClaimEvidence>>();
  /** By node, those that its NodeClaim declares. */
  readonly startupTaints = new Map<string | undefined, readonly Taint[]>();
  readonly leases: z.output<typeof leaseEvidence>[] = [];
  readonly eniConfigs = new Set<string>();
  /** The labels of pods that some pod's affinity or spread selects by. */
  readonly selectedKeys = new Set<string>();
  readonly #asks = new Map<string, Asks>();
  /** Replicas ask alike. */
  readonly #alike = new BoundedCache<Asks>(10_000);
  readonly #pods = new Map<string, typeof SILENT_POD>();
  readonly #nodes = new Map<string, typeof SILENT_NODE>();
  readonly #events = new Postings<Event>();

  /** What it cannot read says nothing. */
  add({ group, kind, namespace, name, value }: Omit<Manifest, "file" | "outline">): void {
    const key = keyOf({ namespace, name });
    const readers = readersOf({ group, kind, name });
    const keep = <T>(reader: z.ZodType<T | undefined>, put: (found: T) => unknown): void => {
      const found = readers.includes(reader) ? reader.safeParse(value).data : undefined;
      if (found !== undefined) put(found);
    };
    keep(asksSchema, (asks) => this.#keepAsks(key, asks));
    keep(podEvidence, (pod) => isSilent(pod) || this.#pods.set(key, pod));
    keep(nodeEvidence, (node) => this.#nodes.set(key, node));
    keep(volumeEvidence, (reach) => this.volumes.set(key, reach));
    keep(nodeClaimEvidence, (claim) => {
      this.nodeClaims.set(key, claim);
      this.startupTaints.set(claim.nodeName, claim.startupTaints);
    });
    keep(leaseEvidence, (lease) => this.leases.push(lease));
    keep(eniConfigEvidence, () => this.eniConfigs.add(name));
    keep(eventEvidence, (event) => this.#events.add(event.about, event));
  }

  #keepAsks(key: string, asks: Asks): void {
    this.#asks.set(
      key,
      this.#alike.get(JSON.stringify(asks), () => asks),
    );
    for (const { selector = NONE } of [...asks.joins, ...asks.avoids, ...asks.spreads])
      for (const { key } of selector) this.selectedKeys.add(key);
  }

  asksOf(pod: Meta): Asks {
    return this.#asks.get(keyOf(pod)) ?? NO_ASKS;
  }

  get hasEvents(): boolean {
    return first(this.#events.values()) !== undefined;
  }

  ofPod(pod: Meta): typeof SILENT_POD {
    return this.#pods.get(keyOf(pod)) ?? SILENT_POD;
  }

  ofNode({ name }: Meta): typeof SILENT_NODE {
    return this.#nodes.get(name) ?? SILENT_NODE;
  }

  /** The newest first, without those of an earlier object of that name. */
  eventsOf(kind: string, object: Pick<Meta, "namespace" | "name" | "uid">): Event[] {
    return [...this.#events.find(`${kind} ${keyOf(object)}`)]
      .filter(({ uid }) => !uid || !object.uid || uid === object.uid)
      .sort((a, b) => b.at - a.at);
  }
}
