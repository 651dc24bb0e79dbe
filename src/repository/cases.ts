import { z } from "zod";
import type { Request } from "../engine/request.ts";
import { fieldsOf } from "../input/document.ts";
import { type Manifest, parseAt } from "../input/manifest.ts";
import { keyOf } from "../objects/fields.ts";
import { kindOf } from "../objects/kinds.ts";
import { requestOf, reviewSchema } from "../server/review.ts";
import type { Store } from "../store/store.ts";
import type { ClusterView } from "../store/view.ts";
import { replicaOf, templatePathOf } from "./workloads.ts";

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
