import { z } from "zod";
import * as field from "./fields.ts";

export interface CsiDriver extends field.Meta {
  /** Without this the kubelet never hands it an inline volume. */
  readonly mountsInline: boolean;
  /** The scheduler uses only nodes for which it has published enough capacity. */
  readonly publishesCapacity: boolean;
  /** The kubelet asks it again and again how many volumes a node takes. */
  readonly refreshesCount: boolean;
  /** The scheduler keeps its pods off the nodes on which it has not registered. */
  readonly isRequiredOnNode: boolean;
}

const AUTOSCALERS = ["karpenter", "cluster-autoscaler"] as const;

export type Autoscaler = (typeof AUTOSCALERS)[number];

/** A ClusterRoleBinding that is named for an autoscaler. Only an administrator can write one. */
export interface AutoscalerBinding extends field.Meta {
  readonly autoscalers: readonly Autoscaler[];
  /** Those of the service accounts that it binds. */
  readonly namespaces: readonly string[];
}

/** The Deployment of an autoscaler. */
export interface Deployment extends field.Meta {
  readonly runs: Autoscaler | undefined;
  readonly images: readonly string[];
  /** Whether it is a Cluster Autoscaler that copies a node's volume limits to the nodes that it plans. */
  readonly copiesLimits: boolean;
  /** Karpenter's setting of that name. */
  readonly reservedEnis: number;
  /** Karpenter's NodeClassCEL gate, if the Deployment states it. */
  readonly allowsExpressions?: boolean;
}

export const csiDriverSchema: z.ZodType<CsiDriver> = z
  .object({
    metadata: field.metadata,
    spec: z
      .object({
        volumeLifecycleModes: z.array(z.string()).nullish(),
        storageCapacity: z.boolean().nullish(),
        nodeAllocatableUpdatePeriodSeconds: z.number().nullish(),
        preventPodSchedulingIfMissing: z.boolean().nullish(),
      })
      .nullish(),
  })
  .transform(({ metadata, spec }) =>
    field.withMeta(metadata, "cluster", {
      publishesCapacity: spec?.storageCapacity ?? false,
      refreshesCount: Boolean(spec?.nodeAllocatableUpdatePeriodSeconds),
      isRequiredOnNode: spec?.preventPodSchedulingIfMissing ?? false,
      mountsInline: spec?.volumeLifecycleModes?.includes("Ephemeral") ?? false,
    }),
  );

export const namespaceSchema: z.ZodType<field.Meta> = z
  .object({ metadata: field.metadata })
  .transform(({ metadata }) => field.toMeta(metadata, "cluster"));

/** For an object of which only the existence counts. */
export const presenceSchema: z.ZodType<field.Meta> = z
  .object({ metadata: field.metadata })
  .transform(({ metadata }) => field.toMeta({ ...metadata, annotations: undefined }, "namespaced"));

const words = z.array(z.coerce.string()).nullish();
const env = z.array(z.object({ name: field.text, value: z.unknown().optional() })).nullish();
const podSpec = z.object({
  containers: z.array(z.object({ image: field.text, command: words, args: words, env })).nullish(),
});

function reservedEnisOf(flags: readonly string[], variables: NonNullable<z.output<typeof env>>): number {
  const flag = /-reserved-enis[= ](\d+)/.exec(flags.join(" "))?.[1];
  const written = String(flag ?? variables.findLast(({ name }) => name === "RESERVED_ENIS")?.value);
  return /^\d{1,3}$/.test(written) ? Number(written) : 0;
}

function celGateOf(flags: readonly string[], variables: NonNullable<z.output<typeof env>>): boolean | undefined {
  const flag = /-aws-feature-gates[= ](\S*)/.exec(flags.join(" "))?.[1];
  const gates = String(flag ?? variables.findLast(({ name }) => name === "AWS_FEATURE_GATES")?.value);
  const written = /\bNodeClassCEL *= *(1|t|true|0|f|false) *(,|$)/i.exec(gates)?.[1];
  return written === undefined ? undefined : /^[1t]/i.test(written);
}

/** The option is off by default up to 1.36. What later releases do without the flag is not known. */
function isCsiAware(images: readonly string[], flags: readonly string[]): boolean {
  const option = [...flags.join(" ").matchAll(/-enable-csi-node-aware-scheduling(=\S*)?/g)].at(-1);
  if (option) return !/^=(false|f|0)$/i.test(option[1] ?? "");
  const minor = versionOfImage(images.find((image) => CLUSTER_AUTOSCALER.test(image)) ?? "")?.split(".")[1];
  return Number(minor) > 36;
}

/** Its image has this name wherever it is mirrored to, and its charts use it in their labels. */
const CLUSTER_AUTOSCALER = /(^|[/-])cluster-autoscaler(-(amd|arm)64|-fips)?($|[:@])/;

export const deploymentSchema: z.ZodType<Deployment> = z
  .object({
    metadata: field.metadata,
    spec: z.object({ template: z.object({ spec: podSpec.nullish() }).nullish() }).nullish(),
  })
  .transform(({ metadata, spec }) => {
    const images = spec?.template?.spec?.containers?.flatMap(({ image }) => image ?? []) ?? field.NONE;
    const app = metadata.labels?.["app.kubernetes.io/name"] ?? "";
    const isClusterAutoscaler = [app, metadata.name ?? "", ...images].some((name) => CLUSTER_AUTOSCALER.test(name));
    const runs = app === "karpenter" ? app : isClusterAutoscaler ? "cluster-autoscaler" : undefined;
    const flags = spec?.template?.spec?.containers?.flatMap(({ command, args }) => [
      ...(command ?? []),
      ...(args ?? []),
    ]);
    const copiesLimits = runs === "cluster-autoscaler" && isCsiAware(images, flags ?? field.NONE);
    const variables = spec?.template?.spec?.containers?.flatMap(({ env }) => env ?? []);
    const reservedEnis = runs === "karpenter" ? reservedEnisOf(flags ?? [], variables ?? []) : 0;
    const allowsExpressions = runs === "karpenter" ? celGateOf(flags ?? [], variables ?? []) : undefined;
    return field.withMeta(metadata, "namespaced", { runs, images, copiesLimits, reservedEnis, allowsExpressions });
  });

export function isAutoscaler(raw: unknown): boolean {
  return deploymentSchema.safeParse(raw).data?.runs !== undefined;
}

export const autoscalerBindingSchema: z.ZodType<AutoscalerBinding> = z
  .object({
    metadata: field.metadata,
    roleRef: z.object({ name: field.text }).nullish(),
    subjects: z.array(z.object({ kind: field.text, namespace: field.text })).nullish(),
  })
  .transform(({ metadata, roleRef, subjects }) => {
    const names = [metadata.name, metadata.labels?.["app.kubernetes.io/name"], roleRef?.name];
    return field.withMeta({ ...metadata, labels: undefined, annotations: undefined }, "cluster", {
      autoscalers: AUTOSCALERS.filter((autoscaler) => names.some((name) => name?.includes(autoscaler))),
      namespaces: (subjects ?? []).flatMap(({ kind, namespace }) => (kind === "ServiceAccount" && namespace) || []),
    });
  });

export function bindsAutoscaler(raw: unknown): boolean {
  return Boolean(autoscalerBindingSchema.safeParse(raw).data?.autoscalers.length);
}

/** The `x.y.z` in an image's tag. */
export function versionOfImage(image: string): string | undefined {
  return /:v?(\d+\.\d+\.\d+)/.exec(image.slice(image.lastIndexOf("/") + 1))?.[1];
}

/** Any namespace may hold a ConfigMap of this name, so a longer file is not kept, and counts as unreadable. */
const MAX_JUICEFS_CONFIG_LENGTH = 131_072;

export interface JuiceFsConfig extends field.Meta {
  /** Its `config.yaml`. Undefined if that is missing or too long. */
  readonly text: string | undefined;
}

export interface CiliumConfig extends field.Meta {
  readonly removesTaint: boolean;
  readonly taintKey: string | undefined;
  /** Where pods' addresses come from. Undefined if Cilium leaves that to another plugin, or gives out no IPv4 ones. */
  readonly ipam: string | undefined;
  readonly prefixDelegation: boolean;
  readonly firstInterfaceIndex: number;
  readonly maskSize: number;
  readonly checksHealth: boolean;
  readonly replacesKubeProxy: boolean;
}

function configMap(...keys: string[]): z.ZodType<{ meta: field.Meta; data: Record<string, unknown> }> {
  const data = z.object(Object.fromEntries(keys.map((key) => [key, z.unknown().optional()])));
  return z.object({ metadata: field.metadata, data: data.nullish() }).transform(({ metadata, data }) => ({
    meta: field.toMeta({ ...metadata, annotations: undefined }, "namespaced"),
    data: data ?? {},
  }));
}

export const juiceFsConfigSchema: z.ZodType<JuiceFsConfig> = configMap("config.yaml").transform(({ meta, data }) => {
  const text = data["config.yaml"];
  return { ...meta, text: typeof text === "string" && text.length <= MAX_JUICEFS_CONFIG_LENGTH ? text : undefined };
});

export const ciliumConfigSchema: z.ZodType<CiliumConfig> = configMap(
  ...["remove-cilium-node-taints", "agent-not-ready-taint-key", "kube-proxy-replacement"],
  ...["ipam", "cni-chaining-mode", "enable-ipv4", "cluster-pool-ipv4-mask-size"],
  ...["aws-enable-prefix-delegation", "eni-first-interface-index", "enable-endpoint-health-checking"],
).transform(({ meta, data }) => {
  const word = (key: string): string => String(data[key] ?? "").trim();
  const isOn = (key: string, byDefault: boolean): boolean =>
    word(key) ? /^(1|t|true|strict)$/i.test(word(key)) : byDefault;
  const number = (key: string, byDefault: number): number =>
    /^\d\d?$/.test(word(key)) ? Number(word(key)) : byDefault;
  const givesAddresses = /^(none)?$/.test(word("cni-chaining-mode")) && isOn("enable-ipv4", true);
  return {
    ...meta,
    removesTaint: isOn("remove-cilium-node-taints", true),
    taintKey: word("agent-not-ready-taint-key") || undefined,
    ipam: (givesAddresses && word("ipam")) || undefined,
    prefixDelegation: isOn("aws-enable-prefix-delegation", false),
    firstInterfaceIndex: number("eni-first-interface-index", 0),
    maskSize: Math.min(30, number("cluster-pool-ipv4-mask-size", 24)),
    checksHealth: isOn("enable-endpoint-health-checking", true),
    replacesKubeProxy: isOn("kube-proxy-replacement", false),
  };
});

export interface PriorityClass extends field.Meta {
  /** Its pods may preempt those below this priority. */
  readonly preemptsBelow: number;
}

export const priorityClassSchema: z.ZodType<PriorityClass> = z
  .object({ metadata: field.metadata, value: z.number().nullish(), preemptionPolicy: field.text })
  .transform(({ metadata, value, preemptionPolicy }) =>
    field.withMeta(metadata, "cluster", {
      preemptsBelow: preemptionPolicy === "Never" ? Number.NEGATIVE_INFINITY : (value ?? 0),
    }),
  );
