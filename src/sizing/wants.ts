import type { Facts } from "../cluster/facts.ts";
import { allows, tolerates } from "../cluster/matching.ts";
import type { ResolvedClaim } from "../cluster/storage/claims.ts";
import { localClasses } from "../cluster/storage/classes.ts";
import { canonicalKey } from "../ec2/labels.ts";
import { setsOf, type ValueSet } from "../ec2/requirements.ts";
import { mountsOf } from "../ledger/needs.ts";
import {
  asRequirements,
  type Expression,
  HOSTNAME,
  type NodeTerm,
  type Placement,
  type Taint,
  ZONE,
} from "../objects/labels.ts";
import type { Pod } from "../objects/pod.ts";
import { DEVICES } from "./new-nodes.ts";

/** All that a pod asks of a node's labels under one of its terms, in a form whose use does not grow with the pod. */
export interface Term {
  readonly sets: ReadonlyMap<string, ValueSet>;
  /** The labels that a node must have. */
  readonly required: ReadonlySet<string>;
}

/** Karpenter reads the EBS drivers' own keys as the zone. */
const EBS_ZONES = ["topology.ebs.csi.aws.com/zone", "topology.ebs.csi.eks.amazonaws.com/zone"];

export function labelKey(written: string): string {
  return EBS_ZONES.includes(written) ? ZONE : canonicalKey(written);
}

function termOf(expressions: readonly Expression[]): Term {
  const demanding = expressions.filter(({ operator }) => operator !== "NotIn" && operator !== "DoesNotExist");
  return { sets: setsOf(expressions, labelKey), required: new Set(demanding.map(({ key }) => labelKey(key))) };
}

/** In the pod's order, each with the node selector and what the volumes ask. An empty term matches no node. */
export function termsOf({ nodeSelector, terms }: Placement, ofVolumes: readonly Expression[]): Term[] {
  const shared = [...asRequirements(nodeSelector), ...ofVolumes];
  if (terms.length === 0) return [termOf(shared)];
  return terms.flatMap(({ matchExpressions = [] }) =>
    matchExpressions.length > 0 ? termOf([...shared, ...matchExpressions]) : [],
  );
}

/** How many of the term's required labels are among these. NaN if it refuses one of them. */
export function countMet({ sets, required }: Term, labels: Iterable<readonly [string, string | ValueSet]>): number {
  let met = 0;
  for (const [key, value] of labels) {
    const set = sets.get(key);
    if (set && !allows(set, value)) return Number.NaN;
    if (required.has(key)) met++;
  }
  return met;
}

/** Goes through the tolerations once for each distinct taint. */
export function toleranceOf({ tolerations }: Placement): (taint: Taint) => boolean {
  const known = new Map<string, boolean>();
  return (taint) => {
    const key = `${taint.key}=${taint.value}:${taint.effect}`;
    const answer = known.get(key) ?? tolerates(tolerations, taint);
    known.set(key, answer);
    return answer;
  };
}

/** All that decides which nodes Karpenter may launch for a pod, but its size. Plain data, so that it can be a key. */
export interface Wants {
  readonly placement: Placement;
  readonly ofVolumes: readonly Expression[];
  readonly devices: readonly (readonly [resource: string, count: number])[];
  readonly ephemeralStorage: boolean;
  /** Labels of which other pods, or a volume to come, may demand any one value. */
  readonly topologyKeys: readonly string[];
  readonly hasPreferences: boolean;
}

export const EPHEMERAL_STORAGE = "ephemeral-storage";

const MOST_TOPOLOGY_KEYS = 8;

/** The node selector is joined with each term, so its size multiplies their cost. */
const MOST_SELECTOR_KEYS = 64;

/** AWS's drivers whose volumes any type can use. */
const NETWORK_STORAGE = /^(ebs|efs|s3|fsx|fsx\.openzfs)\.csi\.(aws|eks\.amazonaws)\.com$|^kubernetes\.io\/aws-ebs$/;

/** A volume's terms as one. Undefined unless there is just one, or they differ only in the value of one label. */
function asOneTerm(terms: readonly NodeTerm[]): readonly Expression[] | undefined {
  if (terms.some(({ matchFields }) => matchFields?.length)) return undefined;
  const all = terms.flatMap(({ matchExpressions = [] }) => matchExpressions);
  if (terms.length <= 1) return all;
  const key = all[0]?.key ?? "";
  const isList =
    terms.every(({ matchExpressions }) => matchExpressions?.length === 1) &&
    all.every((each) => each.key === key && each.operator === "In");
  return isList ? [{ key, operator: "In", values: all.flatMap(({ values = [] }) => values) }] : undefined;
}

/** Undefined if the claim is unknown, or may want a node's own disk, unless it is known which types have that. */
function askedBy(
  pod: Pod,
  claim: ResolvedClaim,
  facts: Facts,
  sized: readonly string[],
): readonly Expression[] | undefined {
  const { volume, bound, className } = claim;
  if (bound) return volume && volume.topology === undefined ? asOneTerm(volume.reach) : undefined;
  if (className === undefined) return undefined;
  const storageClass = facts.view.get("StorageClass", className);
  if (sized.includes(className)) return asOneTerm(storageClass?.reach ?? []);
  if (localClasses(facts.view).has(className)) return undefined;
  const isRemote =
    NETWORK_STORAGE.test(storageClass?.provisioner ?? "") ||
    mountsOf({ ...pod, inlineVolumes: [] }, facts, [claim]).length > 0;
  return isRemote ? asOneTerm(storageClass?.reach ?? []) : undefined;
}

/** Karpenter launches nothing for a pod that names a node in any of its terms. */
function namesNodes({ terms }: Placement): boolean {
  return terms.some(
    ({ matchFields, matchExpressions }) => matchFields?.length || matchExpressions?.some(({ key }) => key === HOSTNAME),
  );
}

/** Undefined if the pod wants something of which we cannot say what types have it. */
export function wantsOf(
  pod: Pod,
  claims: readonly ResolvedClaim[],
  facts: Facts,
  sized: readonly string[] = [],
): Wants | undefined {
  const { placement, demands } = pod;
  const { others = {} } = pod.requests;
  const devices = Object.entries(others).filter(([resource]) => resource !== EPHEMERAL_STORAGE);
  const ofVolumes = claims.map((claim) => askedBy(pod, claim, facts, sized));
  const isUnsure =
    demands.claimsDevices ||
    demands.joinsPod ||
    demands.topologyKeys.length > MOST_TOPOLOGY_KEYS ||
    Object.keys(placement.nodeSelector).length > MOST_SELECTOR_KEYS ||
    devices.some(([resource]) => !DEVICES.has(resource)) ||
    ofVolumes.includes(undefined) ||
    namesNodes(placement);
  if (isUnsure) return undefined;
  return {
    placement,
    ofVolumes: ofVolumes.flatMap((asked) => asked ?? []),
    devices,
    ephemeralStorage: EPHEMERAL_STORAGE in others,
    topologyKeys: [...demands.topologyKeys.map(labelKey), ...(claims.every(({ bound }) => bound) ? [] : [ZONE])],
    hasPreferences: demands.hasPreferences,
  };
}
