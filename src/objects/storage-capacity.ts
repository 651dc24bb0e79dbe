import { z } from "zod";
import * as field from "./fields.ts";
import { labelSelector, oneNodeIn } from "./storage.ts";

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
  .transform(({ metadata, storageClassName, nodeTopology, capacity, maximumVolumeSize }) => ({
    ...field.toMeta({ ...metadata, labels: undefined, annotations: undefined }, "namespaced"),
    storageClass: storageClassName,
    isReachable: !!nodeTopology,
    topology: oneNodeIn([{ matchExpressions: nodeTopology ?? field.NONE }]),
    free: capacity ?? undefined,
    largest: maximumVolumeSize ?? undefined,
  }));
