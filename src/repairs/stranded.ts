import type { Finding } from "../cluster/finding.ts";
import type { Cause, Scene } from "../diagnose/cause.ts";
import { CAUSES, problemsOf, sceneOf, whyWaiting } from "../diagnose/causes/index.ts";
import type { Evidence } from "../diagnose/evidence.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { type ControllerOptions, forEachNode, forEachUnschedulable } from "../steering/kind.ts";
import type { Controller, Plan } from "../steering/reconciler.ts";

export interface RepairOptions extends ControllerOptions {
  readonly causes?: readonly Cause[];
  readonly evidence?: Evidence;
}

/** A final cause has a controller of its own. */
const REPORTED = CAUSES.filter(({ reason, isFinal }) => reason && !isFinal);

export function sceneFor({ engine, causes = REPORTED, evidence }: RepairOptions): Scene {
  return sceneOf(engine, causes, evidence);
}

/** A pod that cannot start, and why. */
export interface BlockedPod {
  readonly pod: Pod;
  readonly finding: Finding;
  /** When it has waited long enough to count as stranded. */
  readonly dueAt: number;
}

/** The pods on a node that have not started and cannot. */
export function strandedOn(node: Node, scene: Scene): BlockedPod[] {
  return [...scene.view.find("podsByNode", node.name)].flatMap((pod) => {
    const finding = pod.nodeName && !pod.started && whyWaiting(pod, scene);
    return finding
      ? { pod, finding, dueAt: (pod.boundAt || pod.createdAt) + scene.config.stranded.afterSeconds * 1000 }
      : [];
  });
}

/** Makes Events of what is wrong on each node, and keeps the counts that the metrics show. */
export function strandedReports(options: RepairOptions): Controller & { slotsOwed(): number; codes(): string[] } {
  const { engine, record } = options;
  const counts = new Map<string, { readonly slotsOwed: number; readonly codes: readonly string[] }>();

  function plan(node: Node): Plan {
    const scene = sceneFor(options);
    const blocked = strandedOn(node, scene);
    const stranded = blocked.filter(({ dueAt }) => dueAt <= scene.now).map(({ finding }) => finding);
    for (const finding of [...problemsOf(node, scene), ...stranded]) record(finding);
    counts.set(node.name, { slotsOwed: engine.ledgerOf(node).due.slots, codes: stranded.map(({ code }) => code) });
    return { againAt: Math.min(...blocked.map(({ dueAt }) => dueAt).filter((at) => at > scene.now)) };
  }

  return {
    ...forEachNode(options, "could not examine a node", plan, (name) => void counts.delete(name)),
    slotsOwed: () => [...counts.values()].reduce((total, { slotsOwed }) => total + slotsOwed, 0),
    codes: () => [...counts.values()].flatMap(({ codes }) => codes),
  };
}

/** The answer depends on the nodes that come meanwhile. */
const RECHECK_MS = 10_000;

/** Makes Events for the pods that the scheduler has turned away. */
export function unplacedReports(options: RepairOptions): Controller {
  return forEachUnschedulable(options, "could not examine a pod", (pod) => {
    const finding = whyWaiting(pod, sceneFor(options));
    if (finding) options.record(finding);
    return { againAt: options.engine.clock() + RECHECK_MS };
  });
}
