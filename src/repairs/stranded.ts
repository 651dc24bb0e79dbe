import type { BlockedPod } from "../engine/causes.ts";
import { problemsOf, strandedAt, strandedOn } from "../engine/causes.ts";
import type { Node } from "../objects/node.ts";
import type { ControllerOptions } from "../steering/kind.ts";
import { forEachNode } from "../steering/kind.ts";
import type { Controller, Plan } from "../steering/reconciler.ts";

/** Makes Events of what is wrong on each node, and keeps the counts that the metrics show. */
export function strandedReports(options: ControllerOptions): Controller & { slotsOwed(): number; codes(): string[] } {
  const { engine, record } = options;
  const counts = new Map<string, { readonly slotsOwed: number; readonly codes: readonly string[] }>();

  function plan(node: Node): Plan {
    const now = engine.clock();
    const dueAt = ({ pod }: BlockedPod): number => strandedAt(pod, engine.config);
    const blocked = strandedOn(node, engine);
    const stranded = blocked.filter((each) => dueAt(each) <= now).map(({ finding }) => finding);
    for (const finding of [...problemsOf(node, engine), ...stranded]) record(finding);
    counts.set(node.name, { slotsOwed: engine.ledgerOf(node).due.slots, codes: stranded.map(({ code }) => code) });
    return { againAt: Math.min(...blocked.map(dueAt).filter((at) => at > now)) };
  }

  return {
    ...forEachNode(options, "could not examine a node", plan, (name) => void counts.delete(name)),
    slotsOwed: () => [...counts.values()].reduce((total, { slotsOwed }) => total + slotsOwed, 0),
    codes: () => [...counts.values()].flatMap(({ codes }) => codes),
  };
}
