import { noted, subjectOf } from "../cluster/finding.ts";
import type { Engine } from "../engine/engine.ts";
import { FORECAST } from "../objects/mark-keys.ts";
import { ownTaintOf } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { closedTo } from "../steering/expected.ts";
import type { ControllerOptions } from "../steering/kind.ts";
import { forEachUnschedulable } from "../steering/kind.ts";
import { mayGoTo } from "../steering/opening.ts";
import type { Controller, Plan } from "../steering/reconciler.ts";
import { explainMark, type Mark, markAgainst, marksOn } from "../steering/standing.ts";
import { derived } from "../store/view.ts";

/** An autoscaler's new node mostly ends the wait within this time. It is also how often a pod is looked at again. */
const PATIENCE_MS = 60_000;

/** Of the marked nodes that a pod may go to. */
const MOST_WEIGHED = 64;

const taintedNodes = derived((view) => [...view.list("Node")].filter(ownTaintOf).map(({ name }) => name));

function markKeepingOff(pod: Pod, engine: Engine): Mark | undefined {
  const context = engine.context();
  const { view } = context;
  let weighed = 0;
  for (const name of new Set([...closedTo(pod, context), ...taintedNodes(view)])) {
    const node = view.get("Node", name);
    if (!node || !mayGoTo(pod, node, view)) continue;
    const mark = markAgainst(pod, marksOn(node, engine), node, view);
    if (mark || ++weighed === MOST_WEIGHED) return mark;
  }
  return undefined;
}

/** Makes an Event for each pod that a mark keeps Unschedulable after a minute, and counts those pods. */
export function keptOffReports(options: ControllerOptions): Controller & { kinds(): string[] } {
  const { engine, record } = options;
  const waiting = new Map<string, { readonly uid: string; readonly dueAt: number; readonly kind?: string }>();

  function plan(pod: Pod, key: string): Plan {
    if (FORECAST in pod.labels) return {};
    const [known, now] = [waiting.get(key), engine.clock()];
    const isKnown = known?.uid === pod.uid;
    if (isKnown && now < known.dueAt) return { againAt: known.dueAt };
    const mark = isKnown ? markKeepingOff(pod, engine) : undefined;
    if (mark) {
      const { message, ...details } = explainMark(mark);
      record(noted("KeptOffByMark", subjectOf("Pod", pod), message, details));
    }
    waiting.set(key, { uid: pod.uid, dueAt: now + PATIENCE_MS, kind: mark?.kind });
    return { againAt: now + PATIENCE_MS };
  }

  return {
    ...forEachUnschedulable(options, "could not examine a pod", plan, (key) => waiting.delete(key)),
    kinds: () => [...waiting.values()].flatMap(({ kind }) => kind ?? []),
  };
}
