import { z } from "zod";
import type { Request } from "../engine/request.ts";
import { type Manifest, parseAt } from "../input/manifest.ts";
import { keyOf } from "../objects/fields.ts";
import { kindOf } from "../objects/kinds.ts";
import { type Claim, claimSchema } from "../objects/storage.ts";
import { type Fields, fieldsOf, valueAt } from "../plumbing/values.ts";
import { requestOf, reviewSchema } from "../server/review.ts";
import type { Store } from "../store/store.ts";
import type { ClusterView } from "../store/view.ts";

const TEMPLATE = ["spec", "template"];
const TEMPLATES = new Map([
  ["apps/Deployment", TEMPLATE],
  ["apps/StatefulSet", TEMPLATE],
  ["apps/DaemonSet", TEMPLATE],
  ["apps/ReplicaSet", TEMPLATE],
  ["/ReplicationController", TEMPLATE],
  ["batch/Job", TEMPLATE],
  ["batch/CronJob", ["spec", "jobTemplate", ...TEMPLATE]],
]);

export function templatePathOf({ group, kind }: Manifest): readonly string[] | undefined {
  return TEMPLATES.get(`${group}/${kind}`);
}

export interface Replica {
  readonly pod: Fields;
  /** The claims that its controller would create first. */
  readonly claims: readonly Claim[];
}

const statefulSet = z.object({
  spec: z.object({
    replicas: z.int().default(1),
    ordinals: z.object({ start: z.int().default(0) }).default({ start: 0 }),
    volumeClaimTemplates: z.array(claimSchema).default([]),
  }),
});

/** The first replica that lacks a claim, since one whose claims are bound shows nothing of what a new one gets. */
function statefulReplica(manifest: Manifest, metadata: Fields, spec: Fields, view: ClusterView): Replica {
  const { namespace, name } = manifest;
  const { replicas, ordinals, volumeClaimTemplates } = parseAt(manifest, statefulSet, manifest.value).spec;
  const claimsOf = (ordinal: number): Claim[] =>
    volumeClaimTemplates.map((claim) => ({ ...claim, namespace, name: `${claim.name}-${name}-${ordinal}` }));
  const isNew = (claim: Claim): boolean => !view.get("PersistentVolumeClaim", `${namespace}/${claim.name}`);
  const last = ordinals.start + (volumeClaimTemplates.length > 0 ? replicas - 1 : 0);
  let ordinal = ordinals.start;
  while (ordinal < last && !claimsOf(ordinal).some(isNew)) ordinal++;

  const claims = claimsOf(ordinal);
  const added = new Map<unknown, Fields>(
    volumeClaimTemplates.map(({ name }, at) => [
      name,
      { name, persistentVolumeClaim: { claimName: claims[at]?.name } },
    ]),
  );
  const written = spec.volumes ?? [];
  // The template's own volumes keep their positions, so that a fault in one is found at its line.
  const replace = (volume: unknown): unknown => {
    const claimed = added.get(fieldsOf(volume).name);
    added.delete(fieldsOf(volume).name);
    return claimed ?? volume;
  };
  const volumes = Array.isArray(written) ? [...written.map(replace), ...added.values()] : written;
  return {
    pod: { metadata: { ...metadata, name: `${name}-${ordinal}` }, spec: { ...spec, volumes } },
    claims: claims.filter(isNew),
  };
}

/** The DaemonSet controller ties each pod to its node before admission sees it. */
function tiedToOneNode(spec: Fields): Fields {
  const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: ["its-node"] }] }];
  const nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
  return { ...spec, affinity: { ...fieldsOf(spec.affinity), nodeAffinity } };
}

const templateSchema = z.object({ metadata: z.looseObject({}).optional(), spec: z.looseObject({}) });

/** A pod as the workload's controller would send it. Undefined for a fragment with no template, such as a patch. */
export function replicaOf(manifest: Manifest, path: readonly string[], view: ClusterView): Replica | undefined {
  const written = valueAt(manifest.value, path);
  if (written === undefined) return undefined;
  const { kind, name, namespace } = manifest;
  const { metadata: own, spec } = parseAt(manifest, templateSchema, written, path);
  const owner = { Deployment: "ReplicaSet", CronJob: "Job" }[kind] ?? kind;
  const metadata = {
    labels: own?.labels,
    annotations: own?.annotations,
    namespace,
    generateName: `${name}-`,
    ownerReferences: [{ kind: owner, name, controller: true }],
  };
  if (kind === "StatefulSet") return statefulReplica(manifest, metadata, spec, view);
  return { pod: { metadata, spec: kind === "DaemonSet" ? tiedToOneNode(spec) : spec }, claims: [] };
}

/** A request that the API server would send because of a manifest. */
export interface Case {
  readonly manifest: Manifest;
  readonly request: Request;
  /** Where the request's object stands in the manifest. */
  readonly root: readonly string[];
}

export function isReview({ group, kind }: Manifest): boolean {
  return group === "admission.k8s.io" && kind === "AdmissionReview";
}

/** Pools find their class by name, so one with a name that Kubernetes refuses would pass unpaired. */
const named = z.object({
  metadata: z.object({ name: z.string().regex(/^[a-z0-9.-]+$/, "a name has only a-z, 0-9, - and .") }),
});

function phaseOf(kind: string): Request["phase"] {
  return kind === "Pod" ? "mutate" : "validate";
}

function savedCase(saved: Manifest): Case {
  const review = parseAt(saved, reviewSchema, saved.value);
  const { kind, name, namespace = "", object } = review.request;
  const written = fieldsOf(fieldsOf(object).metadata).name;
  return {
    manifest: { ...saved, kind: kind.kind, namespace, name: name || (typeof written === "string" ? written : "") },
    // A dry run reserves nothing, so no review depends on those before it.
    request: { ...requestOf(review, phaseOf(kind.kind)), dryRun: true },
    root: ["request", "object"],
  };
}

/** Undefined if the object is only context. A StatefulSet's claims are added to `applied`. */
export function caseOf(manifest: Manifest, applied: Store, cluster: ClusterView | undefined): Case | undefined {
  if (isReview(manifest)) return savedCase(manifest);
  const { group, namespace, value } = manifest;
  const root = templatePathOf(manifest);
  if (root) {
    const replica = replicaOf(manifest, root, applied);
    if (!replica) return undefined;
    for (const claim of replica.claims) applied.set("PersistentVolumeClaim", claim);
    const object = replica.pod;
    return {
      manifest,
      root,
      request: { phase: "mutate", operation: "CREATE", group: "", kind: "Pod", namespace, object },
    };
  }
  const kind = kindOf(group, manifest.kind);
  if (kind !== "Pod" && kind !== "NodePool" && kind !== "EC2NodeClass") return undefined;
  if (kind !== "Pod") parseAt(manifest, named, value);
  const operation = cluster?.get(kind, keyOf(manifest)) ? "UPDATE" : "CREATE";
  return { manifest, root: [], request: { phase: phaseOf(kind), operation, group, kind, namespace, object: value } };
}
