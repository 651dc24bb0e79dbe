import { z } from "zod";
import * as field from "./fields.ts";
import type { Placement } from "./labels.ts";
import { placementOf, podSpec } from "./pod-spec.ts";
import { chargedRequests, type Requests } from "./requests.ts";
import { NODE_NAME } from "./storage.ts";

export interface Container {
  readonly name: string;
  readonly image: string;
  /** Its command and its arguments. */
  readonly args: readonly string[];
  /** Null for a variable whose value comes from a reference, other than one to its own namespace. */
  readonly env: Readonly<Record<string, string | null>>;
  /** Whether `envFrom` may set variables that `env` does not show. */
  readonly envFrom: boolean;
}

export interface DaemonSet extends field.Meta {
  readonly placement: Placement;
  readonly requests: Requests;
  readonly needsAddress: boolean;
  readonly priorityClass: string;
  readonly containers: readonly Container[];
  /** It mounts a path of the node. Whoever may run such a pod can take the node over, and so is no tenant. */
  readonly mountsHost: boolean;
}

const container = z.object({
  name: field.text,
  image: field.text,
  command: z.array(z.coerce.string()).nullish(),
  args: z.array(z.coerce.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: field.text, valueFrom: z.unknown().optional() })).nullish(),
  envFrom: z.array(z.unknown()).nullish(),
});

const ownNamespace = z.object({ fieldRef: z.object({ fieldPath: z.literal("metadata.namespace") }) });

function toContainer(raw: z.output<typeof container>, namespace: string): Container {
  const referenced = (source: unknown): string | null => (ownNamespace.safeParse(source).success ? namespace : null);
  return {
    name: raw.name ?? "",
    image: raw.image ?? "",
    args: [...(raw.command ?? []), ...(raw.args ?? [])],
    env: Object.fromEntries(
      (raw.env ?? []).map(({ name, value, valueFrom }) => [name, valueFrom ? referenced(valueFrom) : (value ?? "")]),
    ),
    envFrom: Boolean(raw.envFrom?.length),
  };
}

const spec = z.looseObject({
  containers: z.array(container).nullish(),
  volumes: z.array(z.object({ hostPath: z.unknown().optional() })).nullish(),
});

/** The DaemonSet controller runs a template that has a `nodeName` on that node alone. */
function pinnedTo(nodeName: string | null | undefined, placement: Placement): Placement {
  if (!nodeName) return placement;
  const name = { key: NODE_NAME, operator: "In", values: [nodeName] };
  const terms = placement.terms.length > 0 ? placement.terms : [{ matchFields: [] }];
  return { ...placement, terms: terms.map((term) => ({ ...term, matchFields: [...(term.matchFields ?? []), name] })) };
}

export const daemonSetSchema: z.ZodType<DaemonSet> = z
  .object({
    metadata: field.metadata,
    spec: z.object({
      template: z.object({
        spec: z.intersection(
          podSpec,
          spec.transform(({ containers, volumes }) => ({
            programs: containers ?? [],
            mountsHost: !!volumes?.some(({ hostPath }) => hostPath),
          })),
        ),
      }),
    }),
  })
  .transform(({ metadata, spec: { template } }) =>
    field.withMeta(metadata, "namespaced", {
      placement: pinnedTo(template.spec.nodeName, placementOf(template.spec)),
      requests: chargedRequests(template.spec),
      needsAddress: !template.spec.hostNetwork,
      priorityClass: template.spec.priorityClassName ?? "",
      mountsHost: template.spec.mountsHost,
      containers: template.spec.programs.map((each) => toContainer(each, metadata.namespace || "default")),
    }),
  );
