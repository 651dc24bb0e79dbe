/** How each kind of mark is taken off. The watchdog loads this file, so it reads objects as they come, without zod. */

import { DO_NOT_DISRUPT } from "../objects/labels.ts";
import type { Manager } from "../objects/mark-keys.ts";
import {
  FORECAST,
  HOLD,
  isClosed,
  isMarker,
  LIMITS_COPY,
  OPEN,
  OWN_TAINTS,
  type RegisteredDriver,
  SHORTAGE,
  type VolumeLimits,
  volumeLimitsOf,
} from "../objects/mark-keys.ts";
import { limitPatch } from "./limit-patch.ts";

/** The fields of a Pod, a Node or a CSINode in which a mark can be. The API server has validated them. */
export interface Bearer {
  readonly metadata: {
    readonly name: string;
    readonly namespace?: string;
    readonly resourceVersion?: string;
    readonly managedFields?: readonly Manager[];
    readonly labels?: Readonly<Record<string, string>>;
    readonly annotations?: Readonly<Record<string, string>>;
  };
  readonly spec?: {
    readonly nodeName?: string;
    readonly taints?: readonly { readonly key: string }[];
    readonly drivers?: readonly RegisteredDriver[] | null;
  };
}

/** The call that takes marks off an object. */
export interface Removal {
  /** As in "Removed the markers of Pod kube-system/proxy". */
  readonly what: string;
  readonly method: "PATCH" | "DELETE";
  readonly body?: object;
}

function without(keys: readonly string[]): Record<string, null> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}

export function markers({ metadata: { namespace, name, labels = {} } }: Bearer): Removal | undefined {
  const keys = Object.keys(labels).filter(isMarker);
  if (keys.length === 0) return undefined;
  return {
    what: `the markers of Pod ${namespace}/${name}`,
    method: "PATCH",
    body: { metadata: { labels: without(keys) } },
  };
}

/** For a pod in slotkeeper's own namespace. */
export function forecast({ metadata: { namespace, name, labels }, spec }: Bearer): Removal | undefined {
  return spec?.nodeName || !labels?.[FORECAST]
    ? undefined
    : { what: `forecast Pod ${namespace}/${name}`, method: "DELETE" };
}

export function showsLimits({ metadata }: Bearer): boolean {
  return metadata.annotations?.[LIMITS_COPY] !== undefined;
}

/** The taint with its record, the hold and the copy of the limits, in one write. It is good only for this version of the node. */
export function nodeMarks(node: Bearer, keepsCopy: boolean): Removal | undefined {
  const { name, resourceVersion, annotations = {} } = node.metadata;
  const hold = HOLD in annotations ? [HOLD, ...(annotations[DO_NOT_DISRUPT] === "true" ? [DO_NOT_DISRUPT] : [])] : [];
  const records = [SHORTAGE, ...(keepsCopy ? [] : [LIMITS_COPY])].filter((key) => key in annotations);
  const keys = [...hold, ...records];
  const taints = node.spec?.taints?.filter(({ key }) => !OWN_TAINTS.includes(key));
  const isTainted = taints?.length !== node.spec?.taints?.length;
  if (keys.length === 0 && !isTainted) return undefined;
  const body = { metadata: { resourceVersion, annotations: without(keys) }, ...(isTainted && { spec: { taints } }) };
  return { what: `the marks of Node ${name}`, method: "PATCH", body };
}

function ofLimits(
  { metadata, spec }: Bearer,
  countsFor: (limits: VolumeLimits) => [string, number | undefined][],
): Removal | undefined {
  const present = volumeLimitsOf(spec?.drivers ?? [], metadata.annotations ?? {}, metadata.managedFields ?? []);
  const body = limitPatch({ ...present, resourceVersion: metadata.resourceVersion }, new Map(countsFor(present)));
  return body && { what: `the volume limits of CSINode ${metadata.name}`, method: "PATCH", body };
}

/** Raises each limit as far as it goes. The scheduler does not retry a pod when a limit is merely removed. */
export function opening(csiNode: Bearer): Removal | undefined {
  return ofLimits(csiNode, ({ counts }) => counts.filter(isClosed).map(({ driver }) => [driver, OPEN]));
}

/** Puts back each driver's own count, and drops our records. */
export function limits(csiNode: Bearer): Removal | undefined {
  return ofLimits(csiNode, ({ limited }) => limited.map((driver) => [driver, undefined]));
}
