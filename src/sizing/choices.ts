import { isTypeLabel, labelOf, typeLabelKeys } from "../ec2/labels.ts";
import { admits } from "../ec2/requirements.ts";
import { type Footprint, fits, footprint } from "../ledger/resources.ts";
import { CAPACITY_TYPE, OS, ZONE } from "../objects/labels.ts";
import type { Allowance } from "./allowance.ts";
import { DEVICES } from "./allowance.ts";
import type { NewNode, PoolNodes } from "./new-nodes.ts";
import { countMet, type Term, termsOf, toleranceOf } from "./terms.ts";
import type { Wants } from "./wants.ts";

export interface Source extends PoolNodes {
  readonly allowance: Allowance;
}

/** What one pool may launch for a pod under one of its terms. Karpenter never mixes two of these. */
export interface Choice {
  readonly source: Source;
  readonly nodes: readonly NewNode[];
  readonly onDemand: boolean;
  readonly spot: boolean;
  /** Karpenter is sure to try it before it gives up. */
  readonly isTried: boolean;
  /** Its class is known to have the images and the subnets that the pod needs. */
  readonly isProven: boolean;
  /** Karpenter may drop some of `nodes`, for their local storage or for the sake of other pods. */
  readonly mayNarrow: boolean;
  /** Where both are equal, either of two nodes would do for the pod's image, neighbours and scratch space. */
  readonly poolLikeness: string;
  typeLikeness(node: NewNode): string;
}

/** What the autoscaler counts of a pod. It never counts addresses. */
export function asPlanned(own: Footprint, share = 1): Footprint {
  return footprint((name, { scheduled, requested }) => (scheduled ? own[name] * (requested ? share : 1) : 0));
}

function poolLikeness({ labels, pool }: Source, position: number, { topologyKeys, ephemeralStorage }: Wants): string {
  const domains = [OS, ...topologyKeys].map((key) => {
    const set = labels.get(key);
    return set && { ...set, values: [...set.values].sort() };
  });
  // The size of the root volume is the class's.
  return JSON.stringify([domains, topologyKeys.length > 0 && position, ephemeralStorage && pool.classRef]);
}

function typeLikeness({ launch }: Source, { topologyKeys, ephemeralStorage }: Wants): Choice["typeLikeness"] {
  const ofType = topologyKeys.filter((key) => isTypeLabel(key, launch.provider));
  const bySpot = topologyKeys.includes(CAPACITY_TYPE);
  if (ofType.length === 0 && !bySpot && !ephemeralStorage) return ({ type }) => type.arch ?? "";
  return ({ type }) => {
    const values = ofType.map((key) => labelOf(type, key, launch.provider));
    return `${type.arch} ${values} ${bySpot && type.spot} ${ephemeralStorage && type.localNvmeGB !== undefined}`;
  };
}

function nodesUnder(
  term: Term,
  { labels, launch: { provider } }: Source,
  nodes: readonly NewNode[],
): readonly NewNode[] {
  const metByPool = countMet(term, labels);
  const keys = [...typeLabelKeys(provider)].filter((key) => term.sets.has(key));
  if (metByPool + keys.filter((key) => term.required.has(key)).length !== term.required.size) return [];
  if (keys.length === 0) return nodes;
  return nodes.filter(({ type }) =>
    keys.every((key) => {
      const [set, value] = [term.sets.get(key), labelOf(type, key, provider)];
      return value === undefined ? !term.required.has(key) : !set || admits(set, value);
    }),
  );
}

/** Every node that the autoscaler might launch for the pod alone. */
export function choicesOf(wants: Wants, own: Footprint, sources: readonly Source[]): Choice[] {
  const terms = termsOf(wants.placement, wants.ofVolumes);
  const isTolerated = toleranceOf(wants.placement);
  // The autoscaler's figures for a type may be a little kinder than ours.
  const least = asPlanned(own, 0.9);
  const hasDevices = (node: NewNode): boolean =>
    wants.devices.every(([name, count]) => (DEVICES.get(name)?.(node) ?? 0) >= count);
  const holdsPod = (node: NewNode): boolean =>
    fits(least, node.room) && (wants.devices.length === 0 || hasDevices(node));

  return sources.flatMap((source) => {
    const { pool, labels, launch, knowsImages } = source;
    if (!pool.taints.every(isTolerated)) return [];
    // Karpenter drops every term but the last before it drops a preference, and does not go back.
    const onlyLast = wants.hasPreferences || pool.taints.some(({ effect }) => effect === "PreferNoSchedule");
    const holding = source.nodes.filter(holdsPod);
    return terms.flatMap((term, position) => {
      const allows = (capacityType: string): boolean =>
        [labels, term.sets].map((sets) => sets.get(CAPACITY_TYPE)).every((set) => !set || admits(set, capacityType));
      const [onDemand, spot, reserved] = [allows("on-demand"), allows("spot"), allows("reserved")];
      const matching = nodesUnder(term, source, holding);
      const nodes = onDemand || reserved ? matching : matching.filter(({ type }) => type.spot !== false);
      if (nodes.length === 0) return [];
      const needsZone = term.sets.has(ZONE) || wants.topologyKeys.includes(ZONE);
      return {
        source,
        nodes,
        onDemand,
        spot,
        isTried: source.launches && (!onlyLast || position === terms.length - 1),
        isProven: knowsImages && (!needsZone || labels.get(ZONE)?.complement === false),
        mayNarrow: wants.ephemeralStorage || wants.topologyKeys.some((key) => isTypeLabel(key, launch.provider)),
        poolLikeness: poolLikeness(source, position, wants),
        typeLikeness: typeLikeness(source, wants),
      };
    });
  });
}
