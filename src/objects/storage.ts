import { z } from "zod";
import * as field from "./fields.ts";
import { type Meta, NO_LABELS, NONE, text } from "./fields.ts";
import { asRequirements, type Expression, HOSTNAME, type Labels, type NodeTerm } from "./labels.ts";

/** What a claim and a volume must agree on. A hand-written file may leave out the size and the access modes. */
export interface Shape {
  /** Bytes. */
  readonly size: number | undefined;
  readonly accessModes: readonly string[];
  readonly volumeMode: string;
  readonly attributesClass: string;
}

export interface Ask extends Shape {
  /** Even an empty selector rules out provisioning. */
  readonly selector: readonly Expression[] | undefined;
}

export interface Offer extends Shape {
  /** All of the volume's labels, since a selector may name any. */
  readonly labels: Labels;
}

/** What a claim and an ephemeral volume's template have in common. */
export interface ClaimSpec {
  /** Undefined asks for the default class; "" asks for none. */
  readonly storageClass: string | undefined;
  readonly volumeName: string | undefined;
  /** The bytes that it requests. Above its volume's, it is being expanded. */
  readonly size: number | undefined;
  /** Undefined once it names a volume. */
  readonly ask: Ask | undefined;
}

export interface Claim extends Meta, ClaimSpec {}

export interface Volume extends Meta {
  readonly storageClass: string;
  readonly size: number | undefined;
  /** `namespace/name` of the claim that holds it, or that it is set aside for. */
  readonly claim: string | undefined;
  readonly claimUid: string | undefined;
  /** The claim is gone, and the volume awaits cleaning. */
  readonly released: boolean;
  /** Undefined once a claim has taken it. */
  readonly offer: Offer | undefined;
  readonly driver: string | undefined;
  readonly handle: string | undefined;
  readonly attributes: Labels;
  /** `label=value` of the one node that can use it, if it is tied to one. */
  readonly topology: string | undefined;
  /** The nodes that can use it, unless it is tied to one. No term means any. */
  readonly reach: readonly NodeTerm[];
}

export interface StorageClass extends Meta {
  readonly provisioner: string;
  readonly waitsForConsumer: boolean;
  readonly parameters: Labels;
  /** Its `allowedTopologies`. */
  readonly reach: readonly NodeTerm[];
}

export interface Quota extends Meta {
  readonly coversCrossNamespaceAffinity: boolean;
}

/**
 * Whether a topology key names a single node: the hostname, or a driver's own such as `topology.topolvm.io/node` and
 * `openebs.io/nodename`. Zones, racks and unknown keys can cover many nodes.
 */
export function namesOneNode(key: string): boolean {
  return key === HOSTNAME || /(^|[/._-])(host|node)[-_]?(name|id)?$/i.test(key);
}

export const NODE_NAME = "metadata.name";

export function oneNodeIn(terms: readonly NodeTerm[]): string | undefined {
  const [term, ...others] = terms;
  if (!term || others.length > 0) return undefined;
  const topology = [...(term.matchFields ?? []), ...(term.matchExpressions ?? [])].find(
    ({ key, operator, values }) =>
      operator === "In" && values?.length === 1 && (key === NODE_NAME || namesOneNode(key)),
  );
  return topology && `${topology.key}=${topology.values?.[0]}`;
}

export const BETA_CLASS = "volume.beta.kubernetes.io/storage-class";

const storage = z.object({ storage: field.units.nullish() }).nullish();
const shape = z.object({
  accessModes: z.array(z.string()).nullish(),
  volumeMode: text,
  volumeAttributesClassName: text,
});

function toShape(spec: z.output<typeof shape> | null | undefined, size: z.output<typeof storage>): Shape {
  return {
    size: size?.storage ?? undefined,
    accessModes: spec?.accessModes ?? NONE,
    volumeMode: spec?.volumeMode || "Filesystem",
    attributesClass: spec?.volumeAttributesClassName ?? "",
  };
}

export const labelSelector = z
  .object({
    matchLabels: field.stringMap,
    matchExpressions: z.array(field.expression.extend({ values: z.array(z.string()).nullish() })).nullish(),
  })
  .transform(({ matchLabels, matchExpressions }): Expression[] => [
    ...asRequirements(matchLabels ?? NO_LABELS),
    ...(matchExpressions ?? NONE).map(({ key, operator, values }) => ({ key, operator, values: values ?? NONE })),
  ]);

const claimSpec = shape.extend({
  storageClassName: text,
  volumeName: text,
  resources: z.object({ requests: storage }).nullish(),
  selector: labelSelector.nullish(),
});

function toClaimSpec(spec: z.output<typeof claimSpec> | null | undefined, annotations?: Labels | null): ClaimSpec {
  return {
    storageClass: annotations?.[BETA_CLASS] ?? spec?.storageClassName ?? undefined,
    volumeName: spec?.volumeName || undefined,
    size: spec?.resources?.requests?.storage ?? undefined,
    ask: spec?.volumeName
      ? undefined
      : { ...toShape(spec, spec?.resources?.requests), selector: spec?.selector ?? undefined },
  };
}

export const claimTemplateSchema: z.ZodType<ClaimSpec> = z
  .object({ metadata: z.object({ annotations: field.stringMap }).nullish(), spec: claimSpec })
  .transform(({ metadata, spec }) => toClaimSpec(spec, metadata?.annotations));

function reachOf(terms: readonly NodeTerm[]): readonly NodeTerm[] {
  return terms.length === 0 || oneNodeIn(terms) ? field.NONE : terms;
}

const allowedTopologies = z
  .array(
    z.object({ matchLabelExpressions: z.array(z.object({ key: z.string(), values: z.array(z.string()) })).nullish() }),
  )
  .nullish();

export const claimSchema: z.ZodType<Claim> = z
  .object({ metadata: field.metadata, spec: claimSpec.nullish() })
  .transform(({ metadata, spec }) => field.withMeta(metadata, "namespaced", toClaimSpec(spec, metadata.annotations)));

/** A new volume is Pending for a moment, and one in a file has no phase. Either will be Available to its claim. */
function isOnOffer(phase: string | null | undefined): boolean {
  return !phase || phase === "Pending" || phase === "Available";
}

export const volumeSchema: z.ZodType<Volume> = z
  .object({
    metadata: field.metadata,
    spec: shape.extend({
      storageClassName: text,
      capacity: storage,
      claimRef: z.object({ namespace: text, name: z.string(), uid: text }).nullish(),
      csi: z.object({ driver: z.string(), volumeHandle: text, volumeAttributes: field.stringMap }).nullish(),
      nodeAffinity: z.object({ required: field.nodeSelector.nullish() }).nullish(),
    }),
    status: z.object({ phase: text }).nullish(),
  })
  .transform(({ metadata, spec, status }) =>
    field.withMeta(metadata, "cluster", {
      storageClass: metadata.annotations?.[BETA_CLASS] ?? spec.storageClassName ?? "",
      size: spec.capacity?.storage ?? undefined,
      claim: spec.claimRef ? `${spec.claimRef.namespace || "default"}/${spec.claimRef.name}` : undefined,
      claimUid: spec.claimRef?.uid ?? undefined,
      released: status?.phase === "Released" || status?.phase === "Failed",
      offer:
        isOnOffer(status?.phase) && !spec.claimRef?.uid
          ? { ...toShape(spec, spec.capacity), labels: metadata.labels ?? NO_LABELS }
          : undefined,
      driver: spec.csi?.driver,
      handle: spec.csi?.volumeHandle ?? undefined,
      attributes: spec.csi?.volumeAttributes ?? NO_LABELS,
      reach: reachOf(spec.nodeAffinity?.required?.nodeSelectorTerms ?? []),
      topology: oneNodeIn(spec.nodeAffinity?.required?.nodeSelectorTerms ?? []),
    }),
  );

export const storageClassSchema: z.ZodType<StorageClass> = z
  .object({
    metadata: field.metadata,
    provisioner: z.string(),
    volumeBindingMode: text,
    parameters: field.stringMap,
    allowedTopologies,
  })
  .transform(({ metadata, provisioner, volumeBindingMode, allowedTopologies, parameters }) =>
    field.withMeta(metadata, "cluster", {
      provisioner,
      waitsForConsumer: volumeBindingMode === "WaitForFirstConsumer",
      parameters: parameters ?? NO_LABELS,
      reach: (allowedTopologies ?? []).map(({ matchLabelExpressions }) => ({
        matchExpressions: matchLabelExpressions?.map((each) => ({ ...each, operator: "In" })),
      })),
    }),
  );

const CROSS_NAMESPACE = "CrossNamespacePodAffinity";

export const quotaSchema: z.ZodType<Quota> = z
  .object({
    metadata: field.metadata,
    spec: z
      .object({
        scopes: z.array(z.string()).nullish(),
        scopeSelector: z.object({ matchExpressions: z.array(z.object({ scopeName: z.string() })).nullish() }).nullish(),
      })
      .nullish(),
  })
  .transform(({ metadata, spec }) =>
    field.withMeta(metadata, "namespaced", {
      coversCrossNamespaceAffinity: [
        ...(spec?.scopes ?? []),
        ...(spec?.scopeSelector?.matchExpressions ?? []).map(({ scopeName }) => scopeName),
      ].includes(CROSS_NAMESPACE),
    }),
  );

/** With a device class, the annotation in which TopoLVM publishes a node's free bytes. The second is its older name. */
export const TOPOLVM_CAPACITY = /^capacity\.topolvm\.(io|cybozu\.com)\//;

/** What a driver says that it can still provision, of one class in one place. */
export interface StorageCapacity extends field.Meta {
  readonly storageClass: string;
  /** False if no node can use it. */
  readonly isReachable: boolean;
  /** As in a Volume. */
  readonly topology: string | undefined;
  /** Bytes in all, and for one volume. */
  readonly free: number | undefined;
  readonly largest: number | undefined;
}

export const storageCapacitySchema: z.ZodType<StorageCapacity> = z
  .object({
    metadata: field.metadata,
    storageClassName: z.string(),
    nodeTopology: labelSelector.nullish(),
    capacity: field.units.nullish(),
    maximumVolumeSize: field.units.nullish(),
  })
  .transform(({ metadata, storageClassName, nodeTopology, capacity, maximumVolumeSize }) =>
    field.withMeta({ ...metadata, labels: undefined, annotations: undefined }, "namespaced", {
      storageClass: storageClassName,
      isReachable: !!nodeTopology,
      topology: oneNodeIn([{ matchExpressions: nodeTopology ?? field.NONE }]),
      free: capacity ?? undefined,
      largest: maximumVolumeSize ?? undefined,
    }),
  );
