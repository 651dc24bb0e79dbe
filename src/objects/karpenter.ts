import { z } from "zod";
import * as field from "./fields.ts";
import { NO_LABELS, NONE, text } from "./fields.ts";
import { type Expression, KARPENTER_AWS, type Labels, type NodeTerm, type Taint } from "./labels.ts";
import { parseMillicores, parseUnits } from "./quantity.ts";

const AMI_FAMILIES = ["AL2023", "AL2", "Ubuntu", "Bottlerocket", "Windows", "Custom"] as const;
export type AmiFamily = (typeof AMI_FAMILIES)[number];

export interface Requirement extends Expression {
  readonly minValues?: number;
}

export interface Kubelet {
  /** A string is a CEL expression. */
  readonly maxPods: number | string | undefined;
  readonly podsPerCore: number | undefined;
  /** Quantities or CEL expressions, by resource. */
  readonly kubeReserved: Labels;
  readonly systemReserved: Labels;
  /** Its eviction thresholds for `memory.available`: quantities or percentages. */
  readonly memoryThresholds: readonly string[];
  /** The names of its other fields, among which a misspelt one may hide. */
  readonly otherFields: readonly string[];
  /** Where the block stands in its object. */
  readonly path: readonly string[];
}

export interface NodePool extends field.Meta {
  readonly classRef: { readonly group: string; readonly kind: string; readonly name: string } | undefined;
  readonly requirements: readonly Requirement[];
  readonly templateLabels: Labels;
  readonly taints: readonly Taint[];
  readonly startupTaints: readonly Taint[];
  /** It keeps a set number of nodes, and launches none for a pod. */
  readonly isStatic: boolean;
  readonly unready: boolean;
  /** By resource, with CPU in millicores. NaN where an amount is no quantity. */
  readonly limits: Readonly<Record<string, number>>;
  /** Like `limits`. A change to it alone is no new revision, so nothing may be derived from it. */
  readonly usage: Readonly<Record<string, number>>;
  /** From v1beta1, or its conversion annotation. It replaces the class's whole block. */
  readonly kubelet: Kubelet | undefined;
}

export interface NodeClass extends field.Meta {
  readonly family: AmiFamily;
  readonly kubelet: Kubelet | undefined;
  readonly userData: string;
  /** EFA-only interfaces on the default network card. */
  readonly efaOnlyEnis: number;
  readonly unready: boolean;
  /** An alias brings an image for every type. */
  readonly hasAlias: boolean;
  /** The bytes of the EBS volume that holds pods' ephemeral storage, and whether a type's NVMe disks do in its place. */
  readonly scratchBytes: number;
  readonly usesInstanceStore: boolean;
  /** It maps EBS volumes besides the system's own. */
  readonly hasDataVolumes: boolean;
  /** What each of its images asks of a type, and the zones of its subnets. Undefined until Karpenter reports them. */
  readonly images: readonly NodeTerm[] | undefined;
  readonly zones: readonly string[] | undefined;
  /** It selects only subnets with the tag that keeps the VPC CNI's pods out of them. */
  readonly subnetsClosedToPods: boolean;
}

/** The class of EKS Auto Mode. */
export interface AutoNodeClass extends field.Meta {
  readonly podSubnets: boolean;
}

export interface NodeClaim extends field.Meta {
  readonly nodeName: string | undefined;
  /** Karpenter wants to replace the node: it has drifted, or has expired under v1beta1, where a hold would stop that. */
  readonly outdated: boolean;
}

export const KUBELET_CONVERSION = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";

const reserved = z.record(z.string(), z.union([z.string(), z.number().transform(String)])).nullish();
const kubelet = z
  .looseObject({
    maxPods: z.union([z.int().min(0), z.string()], "expected a whole number or a CEL expression").nullish(),
    podsPerCore: z.int().min(0).nullish(),
    kubeReserved: reserved,
    systemReserved: reserved,
  })
  .nullish();
type RawKubelet = z.output<typeof kubelet>;

function toKubelet(raw: RawKubelet, path: readonly string[]): Kubelet | undefined {
  if (!raw) return undefined;
  const { maxPods, podsPerCore, kubeReserved, systemReserved, ...others } = raw;
  return {
    maxPods: maxPods ?? undefined,
    podsPerCore: podsPerCore ?? undefined,
    kubeReserved: kubeReserved ?? NO_LABELS,
    systemReserved: systemReserved ?? NO_LABELS,
    memoryThresholds: [others.evictionHard, others.evictionSoft].flatMap(
      (signals) => reserved.safeParse(signals).data?.["memory.available"] ?? [],
    ),
    otherFields: Object.keys(others),
    path,
  };
}

/** Karpenter launches nothing from a pool whose annotation it cannot read, so there is nothing to judge in one. */
function convertedKubelet(annotation: string | undefined): RawKubelet {
  try {
    return annotation ? kubelet.parse(JSON.parse(annotation)) : undefined;
  } catch {
    return undefined;
  }
}

const requirement = field.expression.extend({
  values: z
    .array(z.string())
    .nullish()
    .transform((values) => values ?? undefined),
  minValues: z.number().optional(),
});

const templateSpec = z.object({
  nodeClassRef: z.object({ group: text, apiVersion: text, kind: text, name: z.string() }).nullish(),
  requirements: z.array(requirement).nullish(),
  taints: z.array(field.taint).nullish(),
  startupTaints: z.array(field.taint).nullish(),
  kubelet,
});

const template = z.object({
  metadata: z.object({ labels: field.stringMap }).nullish(),
  spec: templateSpec.nullish(),
});

function toAmounts(written: z.output<typeof reserved>): Record<string, number> {
  return Object.fromEntries(
    Object.entries(written ?? {}).map(([name, amount]) => [
      name,
      (name === "cpu" ? parseMillicores : parseUnits)(amount) ?? Number.NaN,
    ]),
  );
}

/** Files and early versions have no conditions, which says nothing. */
function isUnready(conditions: z.output<typeof field.conditions>): boolean {
  return conditions?.some(({ type, status }) => type === "Ready" && status !== "True") ?? false;
}

export const nodePoolSchema: z.ZodType<NodePool> = z
  .object({
    metadata: field.metadata,
    spec: z.object({ template: template.nullish(), replicas: z.number().nullish(), limits: reserved }).nullish(),
    status: z.object({ conditions: field.conditions, resources: reserved }).nullish(),
  })
  .transform(({ metadata, spec, status }) => {
    const node = spec?.template?.spec;
    const ref = node?.nodeClassRef;
    const converted = convertedKubelet(metadata.annotations?.[KUBELET_CONVERSION]);
    return field.withMeta(metadata, "cluster", {
      // v1beta1 has an apiVersion in place of the group, and asks only for the name.
      classRef: ref
        ? {
            group: ref.group || ref.apiVersion?.split("/")[0] || KARPENTER_AWS,
            kind: ref.kind || "EC2NodeClass",
            name: ref.name,
          }
        : undefined,
      requirements: node?.requirements ?? NONE,
      templateLabels: spec?.template?.metadata?.labels ?? NO_LABELS,
      taints: node?.taints ?? NONE,
      startupTaints: node?.startupTaints ?? NONE,
      isStatic: typeof spec?.replicas === "number",
      unready: isUnready(status?.conditions),
      limits: toAmounts(spec?.limits),
      usage: toAmounts(status?.resources),
      kubelet:
        toKubelet(node?.kubelet, ["spec", "template", "spec", "kubelet"]) ??
        toKubelet(converted, ["metadata", "annotations", KUBELET_CONVERSION]),
    });
  });

/** The CRD demands a family or an alias; a file with neither is read as the current Amazon Linux. */
function familyOf(written: string | undefined): AmiFamily {
  const name = written?.toLowerCase().replace(/^windows\d+$/, "windows") ?? "al2023";
  return AMI_FAMILIES.find((family) => family.toLowerCase() === name) ?? "Custom";
}

const ebs = z.object({ volumeSize: field.units.optional().catch(undefined) }).nullish();

const classSpec = z.object({
  amiFamily: text,
  amiSelectorTerms: z.array(z.object({ alias: text })).nullish(),
  kubelet,
  userData: text,
  blockDeviceMappings: z.array(z.object({ deviceName: text, rootVolume: z.boolean().nullish(), ebs })).nullish(),
  instanceStorePolicy: text,
  subnetSelectorTerms: z.array(z.object({ tags: z.record(z.string(), z.unknown()).nullish() })).nullish(),
  networkInterfaces: z.array(z.object({ networkCardIndex: z.number().nullish(), interfaceType: text })).nullish(),
});

const classStatus = z.object({
  conditions: field.conditions,
  amis: z.array(z.object({ requirements: z.array(requirement).nullish() })).nullish(),
  subnets: z.array(z.object({ zone: text })).nullish(),
});

/** A node may land in the subnet of any term. */
function areClosedToPods(terms: z.output<typeof classSpec>["subnetSelectorTerms"]): boolean {
  return !!terms?.length && terms.every(({ tags }) => String(tags?.["kubernetes.io/role/cni"]) === "0");
}

function familyOfClass(spec: z.output<typeof classSpec> | null | undefined): AmiFamily {
  return familyOf(spec?.amiFamily || spec?.amiSelectorTerms?.find(({ alias }) => alias)?.alias?.split("@")[0]);
}

function hasDataVolumes(spec: z.output<typeof classSpec> | null | undefined): boolean {
  const ofSystem = ["/dev/xvda", "/dev/sda1", ...(familyOfClass(spec) === "Bottlerocket" ? ["/dev/xvdb"] : [])];
  return !!spec?.blockDeviceMappings?.some((each) => !each.rootVolume && !ofSystem.includes(each.deviceName ?? ""));
}

function scratchBytesOf(spec: z.output<typeof classSpec> | null | undefined): number {
  const [family, mappings] = [familyOfClass(spec), spec?.blockDeviceMappings ?? NONE];
  const device =
    { Bottlerocket: "/dev/xvdb", Windows: "/dev/sda1", Ubuntu: "/dev/sda1" }[family as string] ?? "/dev/xvda";
  const mapping =
    mappings.find(({ rootVolume }) => rootVolume) ??
    (family === "Custom" ? mappings.at(-1) : mappings.find(({ deviceName }) => deviceName === device));
  return mapping?.ebs?.volumeSize ?? (family === "Windows" ? 50 : 20) * 2 ** 30;
}

export const nodeClassSchema: z.ZodType<NodeClass> = z
  .object({ metadata: field.metadata, spec: classSpec.nullish(), status: classStatus.nullish() })
  .transform(({ metadata, spec, status }) =>
    field.withMeta(metadata, "cluster", {
      family: familyOfClass(spec),
      hasDataVolumes: hasDataVolumes(spec),
      scratchBytes: scratchBytesOf(spec),
      usesInstanceStore: spec?.instanceStorePolicy === "RAID0",
      kubelet: toKubelet(spec?.kubelet, ["spec", "kubelet"]),
      userData: spec?.userData ?? "",
      unready: isUnready(status?.conditions),
      hasAlias: spec?.amiSelectorTerms?.some(({ alias }) => alias) ?? false,
      images: status?.amis?.map(({ requirements }) => ({ matchExpressions: requirements ?? NONE })),
      // Karpenter orders subnets by their free addresses, which change all the time.
      zones: status?.subnets ? [...new Set(status.subnets.flatMap(({ zone }) => zone ?? []))].sort() : undefined,
      efaOnlyEnis: (spec?.networkInterfaces ?? NONE).filter(
        ({ networkCardIndex, interfaceType }) => !networkCardIndex && interfaceType === "efa-only",
      ).length,
      subnetsClosedToPods: areClosedToPods(spec?.subnetSelectorTerms),
    }),
  );

export const autoNodeClassSchema: z.ZodType<AutoNodeClass> = z
  .object({
    metadata: field.metadata,
    spec: z.object({ podSubnetSelectorTerms: z.array(z.unknown()).nullish() }).nullish(),
  })
  .transform(({ metadata, spec }) =>
    field.withMeta(metadata, "cluster", {
      podSubnets: Boolean(spec?.podSubnetSelectorTerms?.length),
    }),
  );

/** The name of the pool's EC2NodeClass, unless its class is of another kind. */
export function classNameOf({ classRef }: NodePool): string | undefined {
  return classRef?.group === KARPENTER_AWS && classRef.kind === "EC2NodeClass" ? classRef.name : undefined;
}

const OUTDATED = ["Drifted", "Expired"];

export const nodeClaimSchema: z.ZodType<NodeClaim> = z
  .object({ metadata: field.metadata, status: z.object({ nodeName: text, conditions: field.conditions }).nullish() })
  .transform(({ metadata, status }) =>
    field.withMeta({ ...metadata, labels: undefined, annotations: undefined }, "cluster", {
      nodeName: status?.nodeName ?? undefined,
      outdated: status?.conditions?.some(({ type, status }) => OUTDATED.includes(type) && status === "True") ?? false,
    }),
  );
