import { parse } from "yaml";
import { z } from "zod";
import * as field from "../../objects/fields.ts";
import type { JuiceFsConfig } from "../../objects/installation.ts";
import type { Labels } from "../../objects/labels.ts";
import { asRequirements } from "../../objects/labels.ts";
import { effectiveRequests, NO_REQUESTS, type Requests } from "../../objects/requests.ts";
import { oncePer } from "../../plumbing/cache.ts";
import { matchesLabels } from "../matching.ts";

const amounts = z.object({ cpu: field.millicores.optional(), memory: field.units.optional() }).nullish();

const selector = z.object({
  matchLabels: z.record(z.string(), z.coerce.string()).nullish(),
  matchExpressions: z.array(field.expression).nullish(),
});

const patch = z.object({
  pvcSelector: selector.extend({ matchName: field.text, matchStorageClassName: field.text }).nullish(),
  nodeSelector: selector.nullish(),
  hostNetwork: z.boolean().nullish(),
  resources: z
    .object({ requests: amounts, limits: amounts })
    .transform((resources) => effectiveRequests({ containers: [{ resources }] }))
    .nullish(),
});

const file = z.object({ mountPodPatch: z.array(patch.nullable()).nullish() }).nullish();

/** An entry of `mountPodPatch` in JuiceFS's ConfigMap. */
export type Patch = z.output<typeof patch>;

/** A config that cannot be read may take away all that a mount pod needs, except its slot. */
export const UNREADABLE: readonly Patch[] = [{ hostNetwork: true, resources: NO_REQUESTS }];

/** The driver reads YAML 1.1, and lets a later key replace an earlier one. */
const documentIn = (text: string): unknown => parse(text, { version: "1.1", uniqueKeys: false, logLevel: "error" });

function read(text: string): readonly Patch[] {
  try {
    return file.parse(documentIn(text))?.mountPodPatch?.filter((entry) => entry !== null) ?? field.NONE;
  } catch {
    return UNREADABLE;
  }
}

/** A config that reads the same and says nothing else, such as a mount pod's variables. */
export function onlyWhatIsRead(text: string): string | undefined {
  if (read(text) === UNREADABLE) return undefined;
  const asWritten = z.object({
    mountPodPatch: z.array(patch.extend({ resources: z.unknown().optional() }).nullable()).nullish(),
  });
  return JSON.stringify(asWritten.nullish().parse(documentIn(text)) ?? {});
}

export const patchesIn = oncePer(({ text }: JuiceFsConfig) => (text === undefined ? UNREADABLE : read(text)));

/** What a patch can select a claim by. Undefined stands for what is not known yet. */
export interface Selected {
  readonly name: string | undefined;
  readonly className: string | undefined;
  readonly labels: Labels | undefined;
}

/** True or false, and undefined where it cannot be told. */
function mayMatch(wanted: z.output<typeof selector>, labels: Labels | undefined): boolean | undefined {
  const expressions = [...asRequirements(wanted.matchLabels ?? {}), ...(wanted.matchExpressions ?? [])];
  if (!labels) return expressions.length === 0 ? true : undefined;
  return matchesLabels(expressions, labels);
}

function matchesClaim(wanted: Patch["pvcSelector"], claim: Selected | undefined): (boolean | undefined)[] {
  if (!wanted) return [];
  if (!claim) return [false];
  const equal = (a: string, b: string | undefined): boolean | undefined => (b === undefined ? undefined : a === b);
  const { matchName, matchStorageClassName: className } = wanted;
  // The driver does not look at the labels once a class is named.
  return [
    matchName ? equal(matchName, claim.name) : true,
    className ? equal(className, claim.className) : mayMatch(wanted, claim.labels),
  ];
}

export interface Shape {
  readonly requests: Requests;
  readonly hostNetwork: boolean;
}

/**
 * A patch's `resources` replace all of those from the claim, the volume and earlier patches. The node is not chosen
 * yet, so a patch that may or may not apply leaves the lesser need.
 */
export function patched(shape: Shape, patches: readonly Patch[], claim: Selected | undefined): Shape {
  return patches.reduce((before: Shape, { pvcSelector, nodeSelector, resources, hostNetwork }) => {
    const matches = [...matchesClaim(pvcSelector, claim), nodeSelector ? mayMatch(nodeSelector, undefined) : true];
    if (matches.includes(false)) return before;
    const after = { requests: resources ?? before.requests, hostNetwork: hostNetwork ?? before.hostNetwork };
    if (!matches.includes(undefined)) return after;
    const least = (resource: "cpu" | "memory"): number => Math.min(before.requests[resource], after.requests[resource]);
    return {
      requests: { cpu: least("cpu"), memory: least("memory") },
      hostNetwork: before.hostNetwork || after.hostNetwork,
    };
  }, shape);
}
