import { meetsMinValues } from "../ec2/launchable.ts";
import { type Footprint, fits } from "../ledger/resources.ts";
import { isWithin } from "./allowance.ts";
import { asPlanned, type Choice, type Source } from "./choices.ts";
import type { NewNode } from "./new-nodes.ts";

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
