import { driversOf } from "../cluster/drivers/installed.ts";
import { asCompanion } from "../ledger/companions.ts";
import { believedNeed, identityOf } from "../ledger/needs.ts";
import type { Mount } from "../ledger/tally.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { type ControllerOptions, forEachNode } from "../steering/kind.ts";
import type { Controller, Plan } from "../steering/reconciler.ts";

/** Time for the watches of pods, claims and volumes to agree. */
const SKEW_MS = 15_000;

/** A workload that was seen before it ran. Of any other, the companion may have come and gone unseen. */
interface Start {
  /** The groups that have had a companion on the node since then. */
  readonly served: Set<string>;
  judgeAt?: number;
}

/** What a companion shows of an inline volume cannot be foretold, so any of its driver's will do. */
function isServed({ group, inline }: Mount, { served }: Start): boolean {
  return inline ? [...served].some((each) => each.startsWith(group)) : served.has(group);
}

/** Reports each workload that runs without a companion that was predicted for it: its driver has changed its ways. */
export function missingCompanions(options: ControllerOptions): Controller & { byDriver: ReadonlyMap<string, number> } {
  const { engine, log } = options;
  const byDriver = new Map(engine.config.drivers.map(({ name }) => [name, 0]));
  /** By node and pod. Null for a pod that has been judged. */
  const starts = new Map<string, ReadonlyMap<string, Start | null>>();

  function judge(pod: Pod, node: Node, start: Start): void {
    const missing = believedNeed(pod, node, engine.context()).mounts.filter((mount) => !isServed(mount, start));
    for (const driver of new Set(missing.map((mount) => mount.driver))) {
      byDriver.set(driver, (byDriver.get(driver) ?? 0) + 1);
      const about = { driver, namespace: pod.namespace, name: pod.name, node: node.name };
      log.warn(about, "a pod runs without the companion that was predicted for it");
    }
  }

  function plan(node: Node): Plan {
    const context = engine.context();
    const pods = [...context.view.find("podsByNode", node.name)];
    const [known, kept] = [starts.get(node.name), new Map<string, Start | null>()];
    let groups: string[] | undefined;
    let againAt = Number.POSITIVE_INFINITY;
    for (const pod of pods) {
      if (!pod.nodeName || pod.deleting || pod.claims.length + pod.inlineVolumes.length === 0) continue;
      let start = known?.get(identityOf(pod));
      if (start === undefined) start = pod.phase === "Pending" ? { served: new Set() } : null;
      if (start) {
        groups ??= pods.flatMap((each) => asCompanion(driversOf(context), each)?.group ?? []);
        for (const group of groups) start.served.add(group);
      }
      if (start && pod.phase === "Running") {
        start.judgeAt ??= context.now + SKEW_MS;
        if (start.judgeAt > context.now) againAt = Math.min(againAt, start.judgeAt);
        else {
          judge(pod, node, start);
          start = null;
        }
      }
      kept.set(identityOf(pod), start);
    }
    starts.set(node.name, kept);
    return { againAt };
  }

  return {
    ...forEachNode(options, "could not look for companions", plan, (name) => void starts.delete(name)),
    byDriver,
  };
}
