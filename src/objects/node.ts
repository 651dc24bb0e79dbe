import { z } from "zod";
import * as field from "./fields.ts";
import type { Taint } from "./placement.ts";

export interface Node extends field.Meta {
  readonly taints: readonly Taint[];
  /** Undefined until the kubelet reports. CPU in millicores, memory in bytes. */
  readonly allocatable: { readonly pods?: number; readonly cpu?: number; readonly memory?: number };
  readonly ready: boolean;
}

export const nodeSchema: z.ZodType<Node> = z
  .object({
    metadata: field.metadata,
    spec: z.object({ taints: z.array(field.taint).nullish() }).nullish(),
    status: z
      .object({
        allocatable: z
          .object({ pods: field.units.optional(), cpu: field.millicores.optional(), memory: field.units.optional() })
          .nullish(),
        conditions: field.conditions,
      })
      .nullish(),
  })
  .transform(({ metadata, spec, status }) => ({
    ...field.toMeta(metadata, "cluster"),
    taints: spec?.taints ?? field.NONE,
    allocatable: status?.allocatable ?? {},
    ready: status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false,
  }));
