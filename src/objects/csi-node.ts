import { z } from "zod";
import * as field from "./fields.ts";
import { LIMIT_PREFIX, type VolumeCount, volumeCount } from "./mark-keys.ts";

export { LIMIT_PREFIX, limitRecord, type VolumeCount } from "./mark-keys.ts";

export interface CsiNode extends field.Meta {
  readonly drivers: readonly string[];
  /** In the order of `drivers`. */
  readonly counts: readonly VolumeCount[];
  /** The drivers that have our annotation, registered or not. */
  readonly limited: readonly string[];
  /** The cache keeps no annotations, and a patch must know whether there are any. */
  readonly isAnnotated: boolean;
}

const driver = z.object({ name: z.string(), allocatable: z.object({ count: z.number().nullish() }).nullish() });

export const csiNodeSchema: z.ZodType<CsiNode> = z
  .object({ metadata: field.metadata, spec: z.object({ drivers: z.array(driver).nullish() }).nullish() })
  .transform(({ metadata, spec }) => ({
    ...field.toMeta(metadata, "cluster"),
    drivers: spec?.drivers?.map(({ name }) => name) ?? field.NONE,
    counts: (spec?.drivers ?? []).map(({ name, allocatable }) =>
      volumeCount(name, allocatable?.count ?? undefined, metadata.annotations?.[LIMIT_PREFIX + name]),
    ),
    limited: Object.keys(metadata.annotations ?? {}).flatMap((key) =>
      key.startsWith(LIMIT_PREFIX) ? key.slice(LIMIT_PREFIX.length) : [],
    ),
    isAnnotated: Object.keys(metadata.annotations ?? {}).length > 0,
  }));
