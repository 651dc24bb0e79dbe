import { modeOf } from "../cluster/facts.ts";
import type { Finding } from "../cluster/finding.ts";
import type { Config } from "../config/schema.ts";
import { Engine } from "../engine/engine.ts";
import type { Pod } from "../objects/pod.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { shellWord } from "../plumbing/text.ts";
import { causeOf, RULE_NAMES } from "../rules/index.ts";
import { STEERING } from "../steering/new-pod.ts";
import type { Cluster } from "../store/view.ts";
import type { Scene } from "./causes/scene.ts";
import { Evidence } from "./evidence.ts";
import { isTroubled, reportOnNode, worstFirst } from "./nodes.ts";
import { blindRules, notesOn } from "./notes.ts";
import { judgePools } from "./pools.ts";
import type { Report, Unread, Waiting, WaitingPod } from "./report.ts";
import { saidOf } from "./said.ts";
import { waitingPods, waits } from "./waiting.ts";

export interface Examination {
  readonly cluster: Cluster;
  readonly config: Config;
  /** Epoch milliseconds. */
  readonly now: number;
  readonly evidence?: Evidence;
  readonly unread?: Unread;
  /** With it, the report is about these pods and their nodes alone. */
  readonly isWanted?: (pod: Pod) => boolean;
  /** A pod that has waited long for any other reason is a problem too. */
  readonly strict?: boolean;
  /** The kubeconfig's, if it is not the current one. */
  readonly context?: string;
  readonly onProgress?: (nodes: number) => void;
}

/** A rule that only warns has found the same fault as one that enforces. */
function enforcing(config: Config, blind: readonly string[]): Config {
  const modes = RULE_NAMES.map((name) => [
    name,
    modeOf(config, name) === "off" || blind.includes(name) ? "off" : "enforce",
  ]);
  return { ...config, rules: Object.fromEntries(modes), nodeSelector: {} };
}

function sceneOf({ cluster, config, now, evidence = new Evidence() }: Examination, unread: Unread): Scene {
  const engine = new Engine({
    steering: STEERING,
    cluster,
    config: enforcing(config, blindRules(unread)),
    clock: () => now,
  });
  const { view } = cluster;
  const pods = [...view.list("Pod")].filter((pod) => waits(pod, evidence));
  const waiting = new Map(pods.map((pod) => [pod, saidOf(pod, view, evidence)]));
  return { ...engine.context(), engine, evidence, nodes: [...view.list("Node")], waiting };
}

/** A pasted command must not act on another cluster than the one examined. */
function inContext(finding: Finding, context: string | undefined): Finding {
  if (context === undefined) return finding;
  const fixes = finding.fixes.map(({ command, ...fix }) => ({
    ...fix,
    command: command?.replace(/^(kubectl|slotkeeper cleanup) /, (start) => `${start}--context ${shellWord(context)} `),
  }));
  return { ...finding, fixes };
}

/** Asks the server's rules about every node, pod, class and pool, and then the evidence about what they leave open. */
export function examine(examination: Examination): Report {
  const { config, unread = new Map(), isWanted, strict, context, onProgress } = examination;
  const scene = sceneOf(examination, unread);
  const { afterSeconds } = config.stranded;
  const isLong = ({ waitedSeconds }: Waiting): boolean => waitedSeconds === null || waitedSeconds >= afterSeconds;
  // Any other lack may be met in a moment, by a new node or a driver that is starting.
  const isStuck = (each: WaitingPod): boolean => causeOf(each.finding.code)?.isFinal ?? isLong(each);

  const waiting = waitingPods(scene, isWanted ?? (() => true), onProgress);
  const blocked = waiting.flatMap(({ finding, ...rest }) =>
    finding ? { ...rest, finding: inContext(finding, context) } : [],
  );
  const [stuckPods, otherPods] = [blocked.filter(isStuck), waiting.filter(({ finding }) => !finding)];
  const stuckOn = groupsBy(stuckPods, ({ pod }) => pod.nodeName ?? pod.targetNode);

  const pods = [...scene.view.list("Pod")].filter((pod) => isWanted?.(pod) ?? true);
  const concerned = new Set([
    ...pods.map(({ nodeName }) => nodeName),
    ...blocked.map(({ finding }) => finding.facts.node),
  ]);
  const nodes = scene.nodes
    .filter(({ name }) => !isWanted || concerned.has(name))
    .map((node) => reportOnNode(node, stuckOn.get(node.name)?.length ?? 0, !unread.has("pods"), scene))
    .map((node) => ({ ...node, problems: node.problems.map((problem) => inContext(problem, context)) }));
  const { conflicts, warnings } = isWanted ? { conflicts: [], warnings: [] } : judgePools(scene.engine);
  return {
    healthy:
      stuckPods.length + conflicts.length === 0 && !nodes.some(isTroubled) && !(strict && otherPods.some(isLong)),
    complete: !unread.has("pods") && !unread.has("nodes") && blindRules(unread).length === 0,
    pods: pods.length,
    stuckAfterSeconds: afterSeconds,
    stuckPods,
    startingPods: blocked.filter((pod) => !isStuck(pod)),
    otherPods,
    conflicts,
    warnings,
    nodes: nodes.sort(worstFirst),
    notes: notesOn(scene, config, unread),
  };
}
