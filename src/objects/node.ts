import { z } from "zod";
import * as field from "./fields.ts";
import type { Taint } from "./labels.ts";
import { OWN_TAINTS, SHORTAGE, type VolumeLimits, volumeLimitsOf } from "./mark-keys.ts";

/** What a node has shown: that it gives out no more addresses than it had in use. */
export interface Shortage {
  readonly count: number;
  readonly pauseMs: number;
  /** When the pause ends, and one pod may try again. */
  readonly retryAt: number;
}

export function shortageRecord({ count, pauseMs, retryAt }: Shortage): string {
  return `${count}/${pauseMs / 1000}/${new Date(retryAt).toISOString()}`;
}

function shortageIn(record = ""): Shortage | undefined {
  const [, count, seconds, time] = /^(\d{1,6})\/(\d{1,6})\/(.+)$/.exec(record) ?? [];
  const retryAt = field.epochMs(time);
  return retryAt ? { count: Number(count), pauseMs: Number(seconds) * 1000, retryAt } : undefined;
}

/** The kubelet's words while the CNI has written no configuration. */
export const NO_NETWORK = /NetworkPluginNotReady|NetworkReady=false/;

export interface Node extends field.Meta {
  readonly taints: readonly Taint[];
  /** By resource, once the kubelet reports. CPU in millicores, memory in bytes. */
  readonly allocatable: Readonly<Partial<Record<string, number>>>;
  readonly ready: boolean;
  readonly lacksNetwork: boolean;
  readonly shortage: Shortage | undefined;
}

export const nodeSchema: z.ZodType<Node> = z
  .object({
    metadata: field.metadata,
    spec: z.object({ taints: z.array(field.taint).nullish() }).nullish(),
    status: z
      .object({
        allocatable: z
          .object({ pods: field.units.optional(), cpu: field.millicores.optional(), memory: field.units.optional() })
          .catchall(field.units.optional().catch(undefined))
          .nullish(),
        conditions: field.conditions,
      })
      .nullish(),
  })
  .transform(({ metadata, spec, status }) =>
    field.withMeta(metadata, "cluster", {
      taints: spec?.taints ?? field.NONE,
      allocatable: status?.allocatable ?? {},
      ready: status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false,
      lacksNetwork: !!status?.conditions?.some(
        ({ type, status, message }) => type === "Ready" && status === "False" && NO_NETWORK.test(message ?? ""),
      ),
      shortage: shortageIn(metadata.annotations?.[SHORTAGE]),
    }),
  );

export interface CsiNode extends field.Meta, VolumeLimits {}

const driver = z.object({ name: z.string(), allocatable: z.object({ count: z.number().nullish() }).nullish() });

const ofCount = z.object({ "f:allocatable": z.object({ "f:count": z.object({}).optional() }).optional() });
const ofSpec = z.object({ "f:drivers": z.record(z.string(), ofCount.catch({})).optional() });
const manager = z.object({
  manager: z.string().optional(),
  fieldsV1: z.object({ "f:spec": ofSpec.optional() }).optional(),
});

export const csiNodeSchema: z.ZodType<CsiNode> = z
  .object({
    metadata: field.metadata.extend({ managedFields: z.array(manager).nullish() }),
    spec: z.object({ drivers: z.array(driver).nullish() }).nullish(),
  })
  .transform(({ metadata, spec }) =>
    field.withMeta(
      metadata,
      "cluster",
      volumeLimitsOf(spec?.drivers ?? [], metadata.annotations ?? {}, metadata.managedFields ?? []),
    ),
  );

export function ownTaintOf({ taints }: Node): Taint | undefined {
  return taints.find(({ key }) => OWN_TAINTS.includes(key));
}
