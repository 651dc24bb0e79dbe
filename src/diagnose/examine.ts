import { modeOf } from "../cluster/facts.ts";
import type { Finding } from "../cluster/finding.ts";
import type { Config } from "../config/schema.ts";
import { Engine } from "../engine/engine.ts";
import type { Pod } from "../objects/pod.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { shellWord } from "../plumbing/text.ts";
import { RULE_NAMES } from "../rules/index.ts";
import { STEERING } from "../steering/new-pod.ts";
import type { Cluster } from "../store/view.ts";
import { nodesOf } from "./cause.ts";
import { CAUSES, causeOf, sceneOf } from "./causes/index.ts";
import { noCarrier } from "./causes/own-marks.ts";
import type { Evidence } from "./evidence.ts";
import { isTroubled, reportOnNode, worstFirst } from "./nodes.ts";
import { blindRules, notesOn } from "./notes.ts";
import { judgePools } from "./pools.ts";
import type { Report, Unread, Waiting, WaitingPod } from "./report.ts";
import { waitingPods } from "./waiting.ts";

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
  const { cluster, config, now, evidence, unread = new Map(), isWanted, strict, context, onProgress } = examination;
  const engine = new Engine({
    steering: STEERING,
    cluster,
    config: enforcing(config, blindRules(unread)),
    clock: () => now,
  });
  // A carrier may be among the pods that were not read.
  const scene = sceneOf(engine, unread.has("pods") ? CAUSES.filter((cause) => cause !== noCarrier) : CAUSES, evidence);
  for (const [position, node] of nodesOf(scene).entries()) {
    engine.ledgerOf(node);
    onProgress?.(position + 1);
  }
  const { afterSeconds } = config.stranded;
  const isLong = ({ waitedSeconds }: Waiting): boolean => waitedSeconds === null || waitedSeconds >= afterSeconds;
  // Any other lack may be met in a moment, by a new node or a driver that is starting.
  const isStuck = (each: WaitingPod): boolean => causeOf(each.finding)?.isFinal ?? isLong(each);

  const pods = [...scene.view.list("Pod")].filter((pod) => isWanted?.(pod) ?? true);
  const waiting = waitingPods(pods, scene);
  const blocked = waiting.flatMap(({ finding, ...rest }) =>
    finding ? { ...rest, finding: inContext(finding, context) } : [],
  );
  const [stuckPods, otherPods] = [blocked.filter(isStuck), waiting.filter(({ finding }) => !finding)];
  const stuckOn = groupsBy(stuckPods, ({ pod }) => pod.nodeName ?? pod.targetNode);

  const concerned = new Set([
    ...pods.map(({ nodeName }) => nodeName),
    ...blocked.map(({ finding }) => finding.facts.node),
  ]);
  const nodes = nodesOf(scene)
    .filter(({ name }) => !isWanted || concerned.has(name))
    .map((node) => reportOnNode(node, stuckOn.get(node.name)?.length ?? 0, !unread.has("pods"), scene))
    .map((node) => ({ ...node, problems: node.problems.map((problem) => inContext(problem, context)) }));
  const { conflicts, warnings } = isWanted ? { conflicts: [], warnings: [] } : judgePools(engine);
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
