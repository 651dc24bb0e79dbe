import { z } from "zod";
import { fieldsOf, itemsOf } from "../plumbing/values.ts";
import { BRANCH_ENI, withinLimits } from "./bounds.ts";
import * as field from "./fields.ts";
import { type Meta, NO_LABELS, NONE, text } from "./fields.ts";
import { ANYWHERE, HOSTNAME, type Labels, type Placement } from "./labels.ts";
import {
  amounts,
  type Demands,
  demandsOf,
  NO_DEMANDS,
  type PodSpec,
  placementOf,
  podSpec,
  spreadKeysOf,
} from "./pod-spec.ts";
import { chargedRequests, type Requests } from "./requests.ts";
import type { ClaimSpec } from "./storage.ts";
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

const containerState = z.object({ running: z.unknown().optional(), terminated: z.unknown().optional() }).nullish();
const granted = { resources: z.object({ requests: amounts }).nullish(), allocatedResources: amounts };
const containerStatuses = z
  .array(z.object({ name: text, ...granted, state: containerState, lastState: containerState }))
  .nullish();

const rawPod = z.object({
  excess: z.string().optional(),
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

/** Takes the hostname for the node's name, as it is on EKS. */
function targetOf({ nodeSelector, terms }: Placement): string | undefined {
  const [first, ...others] = terms.map(({ matchFields = NONE, matchExpressions = NONE }) => {
    const naming = [...matchFields, ...matchExpressions.filter(({ key }) => key === HOSTNAME)];
    return naming.find(({ operator, values }) => operator === "In" && values?.length === 1)?.values?.[0];
  });
  return nodeSelector[HOSTNAME] ?? (others.every((name) => name === first) ? first : undefined);
}

function usesBranchEni({ containers }: PodSpec): boolean {
  return (containers ?? NONE).some(
    ({ resources }) => (resources?.limits?.[BRANCH_ENI] ?? resources?.requests?.[BRANCH_ENI]) !== undefined,
  );
}

function competes(spec: PodSpec, { others = {} }: Requests, ownTerms: number): boolean {
  return (
    ownTerms > 0 ||
    !!spec.resourceClaims?.length ||
    Object.keys(others).some((name) => name !== BRANCH_ENI) ||
    [...(spec.initContainers ?? NONE), ...(spec.containers ?? NONE)].some(({ ports }) =>
      itemsOf(ports).some((port) => fieldsOf(port).hostPort),
    )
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
  const requests = chargedRequests(spec, status);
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
    competes: !nodeName && competes(spec, requests, (antiAffinity?.length ?? 0) - terms.length),
    gates: spec.schedulingGates?.map(({ name }) => name) ?? NONE,
    requests,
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
