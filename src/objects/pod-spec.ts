import { z } from "zod";
import * as field from "./fields.ts";
import { NO_LABELS, NONE, text } from "./fields.ts";
import { HOSTNAME, type Placement } from "./labels.ts";
import { claimTemplateSchema } from "./storage.ts";

export const amounts = z
  .object({ cpu: field.millicores.optional(), memory: field.units.optional() })
  .catchall(field.units.optional().catch(undefined))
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

export type PodSpec = z.output<typeof podSpec>;

export function placementOf(spec: PodSpec): Placement {
  return {
    nodeSelector: spec.nodeSelector ?? NO_LABELS,
    terms: spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? NONE,
    tolerations: spec.tolerations ?? NONE,
  };
}

export function spreadKeysOf({ topologySpreadConstraints }: PodSpec): readonly string[] {
  const required = topologySpreadConstraints?.filter(({ whenUnsatisfiable }) => whenUnsatisfiable !== "ScheduleAnyway");
  return required?.length ? required.flatMap(({ topologyKey }) => topologyKey ?? NONE) : NONE;
}

/** What the autoscaler weighs of a pod, beside its placement and its requests. */
export interface Demands {
  readonly claimsDevices: boolean;
  /** It must share a node with another pod. */
  readonly joinsPod: boolean;
  /** The keys of its required pod affinity, anti-affinity and spread, but for the hostname. */
  readonly topologyKeys: readonly string[];
  readonly hasPreferences: boolean;
}

export const NO_DEMANDS: Demands = {
  claimsDevices: false,
  joinsPod: false,
  topologyKeys: NONE,
  hasPreferences: false,
};

export function demandsOf(spec: PodSpec): Demands {
  const { nodeAffinity, podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const joins = podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? NONE;
  const avoids = podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? NONE;
  const keys = new Set([
    ...[...joins, ...avoids].flatMap(({ topologyKey }) => topologyKey ?? NONE),
    ...spreadKeysOf(spec),
  ]);
  keys.delete(HOSTNAME);
  return {
    claimsDevices: Boolean(spec.resourceClaims?.length),
    joinsPod: joins.some(({ topologyKey }) => topologyKey === HOSTNAME),
    topologyKeys: keys.size > 0 ? [...keys] : NONE,
    hasPreferences:
      !!spec.topologySpreadConstraints?.some(({ whenUnsatisfiable }) => whenUnsatisfiable === "ScheduleAnyway") ||
      [nodeAffinity, podAffinity, podAntiAffinity].some(
        (each) => each?.preferredDuringSchedulingIgnoredDuringExecution?.length,
      ),
  };
}
