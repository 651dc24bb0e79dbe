import { isTypeLabel, labelOf, typeLabelKeys } from "../ec2/labels.ts";
import { admits, meetsMinValues } from "../ec2/requirements.ts";
import { type Footprint, fits, footprint } from "../ledger/resources.ts";
import { CAPACITY_TYPE, OS, ZONE } from "../objects/labels.ts";
import { type Allowance, DEVICES, isWithin, type NewNode, type PoolNodes } from "./new-nodes.ts";
import { countMet, type Term, termsOf, toleranceOf, type Wants } from "./wants.ts";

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

/** The nodes of a choice that Karpenter is sure to keep for the pod. A reservation may be used up, so none counts. */
function sureNodes({ source, nodes, onDemand, spot }: Choice, own: Footprint): readonly NewNode[] {
  if (!source.knowsRoom) return [];
  const planned = asPlanned(own);
  return nodes.filter(
    (node) => (onDemand || (spot && node.type.spot)) && fits(planned, node.room) && isWithin(source.allowance, node),
  );
}

/** The better nodes that can launch, kept so that one look says whether any can stand in for a given node. */
class StandIns {
  /** The most local storage: by class, capacity type and the pool's likeness, and then by the type's. */
  readonly #disks = new Map<string, Map<string, number>>();

  add(choice: Choice, nodes: readonly NewNode[]): void {
    const shelves = this.#shelves(choice, choice.isProven, choice.onDemand ? [true, false] : [false]);
    for (const node of nodes) {
      const [likeness, disk] = [choice.typeLikeness(node), node.type.localNvmeGB ?? 0];
      for (const shelf of shelves) if ((shelf.get(likeness) ?? -1) < disk) shelf.set(likeness, disk);
    }
  }

  /** The nodes of a choice that have no stand-in. A pod that could have an on-demand node is never left to Spot. */
  lacking(choice: Choice, needsDisk: boolean): NewNode[] {
    const shelves = this.#shelves(choice, true, [choice.onDemand]);
    return choice.nodes.filter((node) => {
      const [likeness, least] = [choice.typeLikeness(node), needsDisk ? (node.type.localNvmeGB ?? 0) : 0];
      return !shelves.some((shelf) => (shelf.get(likeness) ?? -1) >= least);
    });
  }

  /** What a class may lack, it lacks for both nodes, so within a class nothing needs proof. */
  #shelves(choice: Choice, anyClass: boolean, onDemand: readonly boolean[]): Map<string, number>[] {
    const { group, name } = choice.source.pool.classRef ?? {};
    return [`${group}/${name}`, ...(anyClass ? [""] : [])].flatMap((scope) =>
      onDemand.map((each) => {
        const key = `${scope} ${each} ${choice.poolLikeness}`;
        const shelf = this.#disks.get(key) ?? new Map<string, number>();
        this.#disks.set(key, shelf);
        return shelf;
      }),
    );
  }
}

/**
 * The types of which `holds` is false, and that the pod can surely do without. Undefined if that is all of them. Each is
 * judged as if all were excluded, so any part of the answer is safe too.
 */
export function replaceableTypes(
  choices: readonly Choice[],
  own: Footprint,
  holds: (node: NewNode, source: Source) => boolean,
  needsDisk: boolean,
): readonly string[] | undefined {
  const small = new Set<string>();
  for (const { source, nodes } of choices) {
    if (!source.knowsRoom || source.pool.isStatic) continue;
    for (const node of nodes) if (!holds(node, source)) small.add(node.type.name);
  }
  if (small.size === 0) return [];
  if (!choices.some(({ source, nodes }) => nodes.some((node) => holds(node, source)))) return undefined;

  const kept = new Set<string>();
  const standIns = new StandIns();
  for (const choice of choices) {
    const { source, nodes } = choice;
    if (source.pool.isStatic) {
      for (const node of nodes) if (holds(node, source)) kept.add(node.type.name);
      continue;
    }
    const left = sureNodes(choice, own).filter(({ type }) => !small.has(type.name));
    const types = (choice.mayNarrow ? left.slice(0, 1) : left).map(({ type }) => type);
    if (!meetsMinValues(types, source.launch)) for (const { type } of nodes) kept.add(type.name);
    else if (choice.isTried) standIns.add(choice, left);
  }
  for (const choice of choices) for (const { type } of standIns.lacking(choice, needsDisk)) kept.add(type.name);
  return [...small].filter((type) => !kept.has(type)).sort();
}
