import { z } from "zod";
import { BRANCH_ENI, fieldsOf, itemsOf, withinLimits } from "./bounds.ts";
import { type Demands, demandsOf, NO_DEMANDS } from "./demands.ts";
import * as field from "./fields.ts";
import { type Meta, NO_LABELS, NONE, text } from "./fields.ts";
import { ANYWHERE, HOSTNAME, type Labels, type Placement } from "./labels.ts";
import { chargedRequests, type Requests } from "./requests.ts";
import { type ClaimSpec, claimTemplateSchema } from "./storage.ts";
import { type Term, termsIn } from "./terms.ts";

export interface PodClaim {
  /** The volume's name in the pod. */
  readonly volume: string;
  /** Unknown for a generic ephemeral volume while the pod has only a `generateName`. */
  readonly name: string | undefined;
  /** Set for a generic ephemeral volume, whose claim is created after the pod. */
  readonly template: ClaimSpec | undefined;
}

export interface InlineVolume {
  readonly volume: string;
  readonly driver: string;
  readonly attributes: Labels;
}

export interface Pod extends Meta {
  readonly generateName: string;
  readonly owner: { readonly kind: string; readonly name: string } | undefined;
  readonly nodeName: string | undefined;
  /** The only node that an unbound pod can go to, which is how DaemonSets and CSI drivers place theirs. */
  readonly targetNode: string | undefined;
  /** Of a pod that has started, only its tolerations. */
  readonly placement: Placement;
  /** The keys of its required topology spread, until it starts. */
  readonly spreadKeys: readonly string[];
  /** Those of its required anti-affinity terms that are against our markers. */
  readonly terms: readonly Term[];
  readonly scheduler: string;
  /** Read only of an unbound pod with a claim or an inline volume. */
  readonly demands: Demands;
  /** It is unbound, and asks for something beside slots, CPU and memory that another pod may be holding. */
  readonly competes: boolean;
  readonly gates: readonly string[];
  readonly requests: Requests;
  /** False on the host network and on a branch ENI. */
  readonly needsAddress: boolean;
  readonly hasAddress: boolean;
  readonly hostNetwork: boolean;
  readonly priority: number;
  /** False if its class says that it never does. */
  readonly preempts: boolean;
  readonly claims: readonly PodClaim[];
  readonly inlineVolumes: readonly InlineVolume[];
  readonly fsGroup: number | undefined;
  readonly serviceAccount: string;
  readonly phase: string;
  /** When it was bound, in epoch milliseconds; 0 if unknown. */
  readonly boundAt: number;
  /** Whether any container of it, init containers too, has ever run. */
  readonly started: boolean;
  /** The scheduler has found no node for it. Autoscalers act on no other pod. */
  readonly unschedulable: boolean;
  readonly nominatedNode: string | undefined;
  readonly preempted: boolean;
  /** The limit that it passes, if any. Its placement and its volumes have then not been read. */
  readonly excess: string | undefined;
  /** Set on our stand-in for a pod that is being created: the nodes that are to open for it. */
  readonly opens?: readonly string[];
}

/** The priority of `system-cluster-critical`. No user-defined class comes near it. */
export const SYSTEM_CRITICAL = 2_000_000_000;

export const DEFAULT_SCHEDULER = "default-scheduler";

const amounts = z
  .looseObject({
    cpu: field.millicores.optional(),
    memory: field.units.optional(),
    [BRANCH_ENI]: z.unknown().optional(),
  })
  .nullish();
const resources = z.object({ requests: amounts, limits: amounts }).nullish();
const containers = z
  .array(z.object({ name: text, resources, restartPolicy: text, ports: z.unknown().optional() }))
  .nullish();

const volume = z.object({
  name: z.string(),
  persistentVolumeClaim: z.object({ claimName: z.string() }).nullish(),
  ephemeral: z.object({ volumeClaimTemplate: claimTemplateSchema }).nullish(),
  csi: z.object({ driver: z.string(), volumeAttributes: field.stringMap }).nullish(),
});

const preferences = z.array(z.unknown()).nullish();

const podTerm = z.object({
  topologyKey: text,
  namespaces: z.array(z.string()).nullish(),
  labelSelector: z.object({ matchExpressions: z.array(field.expression).nullish() }).nullish(),
});

const podAffinity = z
  .object({
    requiredDuringSchedulingIgnoredDuringExecution: z.array(podTerm).nullish(),
    preferredDuringSchedulingIgnoredDuringExecution: preferences,
  })
  .nullish();

const optionalText = z.string().optional();

export const podSpec = z.object({
  nodeName: text,
  nodeSelector: field.stringMap,
  affinity: z
    .object({
      nodeAffinity: z
        .object({
          requiredDuringSchedulingIgnoredDuringExecution: field.nodeSelector.nullish(),
          preferredDuringSchedulingIgnoredDuringExecution: preferences,
        })
        .nullish(),
      podAffinity,
      podAntiAffinity: podAffinity,
    })
    .nullish(),
  tolerations: z
    .array(z.object({ key: optionalText, operator: optionalText, value: optionalText, effect: optionalText }))
    .nullish(),
  topologySpreadConstraints: z.array(z.object({ topologyKey: text, whenUnsatisfiable: text })).nullish(),
  resourceClaims: z.array(z.unknown()).nullish(),
  schedulingGates: z.array(z.object({ name: z.string() })).nullish(),
  containers,
  initContainers: containers,
  resources,
  overhead: amounts,
  hostNetwork: z.boolean().nullish(),
  priority: z.number().nullish(),
  priorityClassName: text,
  preemptionPolicy: text,
  volumes: z.array(volume).nullish(),
  securityContext: z.object({ fsGroup: z.number().nullish() }).nullish(),
  serviceAccountName: text,
  schedulerName: text,
});
type PodSpec = z.output<typeof podSpec>;

const containerState = z.object({ running: z.unknown().optional(), terminated: z.unknown().optional() }).nullish();
const granted = { resources: z.object({ requests: amounts }).nullish(), allocatedResources: amounts };
const containerStatuses = z
  .array(z.object({ name: text, ...granted, state: containerState, lastState: containerState }))
  .nullish();

const rawPod = z.object({
  excess: optionalText,
  metadata: field.metadata.extend({
    generateName: text,
    ownerReferences: z
      .array(z.object({ kind: z.string(), name: z.string(), controller: z.boolean().nullish() }))
      .nullish(),
  }),
  spec: podSpec,
  status: z
    .object({
      phase: text,
      podIP: text,
      resize: text,
      ...granted,
      nominatedNodeName: text,
      conditions: field.conditions,
      containerStatuses,
      initContainerStatuses: containerStatuses,
    })
    .nullish(),
});
type RawPod = z.output<typeof rawPod>;

export function placementOf(spec: PodSpec): Placement {
  return {
    nodeSelector: spec.nodeSelector ?? NO_LABELS,
    terms: spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? NONE,
    tolerations: spec.tolerations ?? NONE,
  };
}

/** Takes the hostname for the node's name, as it is on EKS. */
function targetOf({ nodeSelector, terms }: Placement): string | undefined {
  const [first, ...others] = terms.map(({ matchFields = NONE, matchExpressions = NONE }) => {
    const naming = [...matchFields, ...matchExpressions.filter(({ key }) => key === HOSTNAME)];
    return naming.find(({ operator, values }) => operator === "In" && values?.length === 1)?.values?.[0];
  });
  return nodeSelector[HOSTNAME] ?? (others.every((name) => name === first) ? first : undefined);
}

function spreadKeysOf({ topologySpreadConstraints }: PodSpec): readonly string[] {
  const required = topologySpreadConstraints?.filter(({ whenUnsatisfiable }) => whenUnsatisfiable !== "ScheduleAnyway");
  return required?.length ? required.flatMap(({ topologyKey }) => topologyKey ?? NONE) : NONE;
}

function usesBranchEni({ containers }: PodSpec): boolean {
  return (containers ?? NONE).some(
    ({ resources }) => resources?.limits?.[BRANCH_ENI] ?? resources?.requests?.[BRANCH_ENI],
  );
}

function competes(spec: PodSpec, ownTerms: number): boolean {
  const isOther = (name: string): boolean => name !== "cpu" && name !== "memory" && name !== BRANCH_ENI;
  const asks = ({ resources, ports }: NonNullable<PodSpec["containers"]>[number]): boolean =>
    Object.keys({ ...resources?.requests, ...resources?.limits }).some(isOther) ||
    itemsOf(ports).some((port) => fieldsOf(port).hostPort);
  return (
    ownTerms > 0 ||
    !!spec.resourceClaims?.length ||
    [...(spec.initContainers ?? NONE), ...(spec.containers ?? NONE)].some(asks)
  );
}

function volumesOf(podName: string, spec: PodSpec): Pick<Pod, "claims" | "inlineVolumes"> {
  const claims: PodClaim[] = [];
  const inline: InlineVolume[] = [];
  for (const { name: volume, persistentVolumeClaim, ephemeral, csi } of spec.volumes ?? NONE) {
    if (persistentVolumeClaim) {
      const name = persistentVolumeClaim.claimName;
      if (!claims.some((claim) => claim.name === name)) claims.push({ volume, name, template: undefined });
    } else if (ephemeral) {
      claims.push({
        volume,
        name: podName ? `${podName}-${volume}` : undefined,
        template: ephemeral.volumeClaimTemplate,
      });
    } else if (csi) {
      inline.push({ volume, driver: csi.driver, attributes: csi.volumeAttributes ?? NO_LABELS });
    }
  }
  return { claims: claims.length ? claims : NONE, inlineVolumes: inline.length ? inline : NONE };
}

function hasStarted(status: RawPod["status"]): boolean {
  if (!status) return false;
  if (status.phase && status.phase !== "Pending") return true;
  return [...(status.initContainerStatuses ?? NONE), ...(status.containerStatuses ?? NONE)].some(
    ({ state, lastState }) => state?.running || state?.terminated || lastState?.terminated,
  );
}

function toPod({ metadata, spec, status, excess }: RawPod): Pod {
  const meta = field.toMeta(metadata, "namespaced");
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  const nodeName = spec.nodeName || undefined;
  // Most pods in a cache run. One that has not started may be moved, and then it matters where else it could go.
  const isSettled = !!nodeName && hasStarted(status);
  const placement = isSettled ? { ...ANYWHERE, tolerations: spec.tolerations ?? NONE } : placementOf(spec);
  const { claims, inlineVolumes } = volumesOf(meta.name, spec);
  const antiAffinity = spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  const terms = termsIn(antiAffinity ?? NONE);
  const conditions = status?.conditions ?? NONE;
  const scheduled = conditions.find(({ type }) => type === "PodScheduled");
  return {
    name: meta.name,
    namespace: meta.namespace,
    uid: meta.uid,
    resourceVersion: meta.resourceVersion,
    labels: meta.labels,
    annotations: meta.annotations,
    createdAt: meta.createdAt,
    deleting: meta.deleting,
    generateName: metadata.generateName ?? "",
    owner: owner && { kind: owner.kind, name: owner.name },
    nodeName,
    targetNode: targetOf(placement),
    placement,
    spreadKeys: isSettled ? NONE : spreadKeysOf(spec),
    terms,
    scheduler: spec.schedulerName || DEFAULT_SCHEDULER,
    demands: nodeName || claims.length + inlineVolumes.length === 0 ? NO_DEMANDS : demandsOf(spec),
    competes: !nodeName && competes(spec, (antiAffinity?.length ?? 0) - terms.length),
    gates: spec.schedulingGates?.map(({ name }) => name) ?? NONE,
    requests: chargedRequests(spec, status),
    needsAddress: !spec.hostNetwork && !usesBranchEni(spec),
    hasAddress: Boolean(status?.podIP),
    hostNetwork: spec.hostNetwork ?? false,
    // The `system-` prefix is reserved, and in files the class has not been resolved to a number.
    priority: spec.priority ?? (spec.priorityClassName?.startsWith("system-") ? SYSTEM_CRITICAL : 0),
    preempts: spec.preemptionPolicy !== "Never",
    claims,
    inlineVolumes,
    fsGroup: spec.securityContext?.fsGroup ?? undefined,
    serviceAccount: spec.serviceAccountName || "default",
    phase: status?.phase ?? "Pending",
    boundAt: nodeName ? field.epochMs(scheduled?.lastTransitionTime) : 0,
    started: hasStarted(status),
    unschedulable: scheduled?.reason === "Unschedulable",
    nominatedNode: status?.nominatedNodeName || undefined,
    preempted: conditions.some(({ reason, status }) => reason === "PreemptionByScheduler" && status === "True"),
    excess,
  };
}

export const podSchema: z.ZodType<Pod> = z.preprocess(withinLimits, rawPod.transform(toPod));

export function isTerminal({ phase }: Pod): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

/** Unbound, and still wanting a node. */
export function isWaiting(pod: Pod): boolean {
  return !pod.nodeName && !pod.deleting && !isTerminal(pod);
}

/** Its controller, or the pod itself if it has none. */
export function workloadKeyOf({ namespace, owner, name }: Pod): string {
  return `${namespace}/${owner?.kind}/${owner?.name ?? name}`;
}
