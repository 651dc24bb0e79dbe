import { z } from "zod";
import { valueAt } from "../engine/patch.ts";
import { type Fields, fieldsOf } from "../input/document.ts";
import { type Manifest, parseAt } from "../input/manifest.ts";
import { type Claim, claimSchema } from "../objects/storage.ts";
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
