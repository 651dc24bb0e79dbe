import { modeOf } from "../cluster/facts.ts";
import { type Finding, subjectOf } from "../cluster/finding.ts";
import { typeOfNode } from "../cluster/pools/cni.ts";
import type { Config } from "../config/schema.ts";
import { Engine } from "../engine/engine.ts";
import { modeFor } from "../engine/modes.ts";
import { needOf } from "../ledger/needs.ts";
import type { Meta } from "../objects/fields.ts";
import { classNameOf } from "../objects/karpenter.ts";
import type { Kind } from "../objects/kinds.ts";
import { NODE_POOL } from "../objects/labels.ts";
import { isTerminal, type Pod } from "../objects/pod.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { shellWord } from "../plumbing/text.ts";
import { RULE_NAMES } from "../rules/index.ts";
import { staleAttachments } from "../rules/node-addresses/attachments.ts";
import { nodeAddresses } from "../rules/node-addresses/rule.ts";
import type { Decisions } from "../rules/rule.ts";
import { STEERING } from "../steering/new-pod.ts";
import type { Cluster } from "../store/view.ts";
import { nodesOf, once, type Scene, saidOf, waits } from "./cause.ts";
import { CAUSES, causeOf, sceneOf } from "./causes/index.ts";
import { unsupportedOn } from "./causes/scheduled-addresses.ts";
import { rootOf } from "./chain.ts";
import type { Evidence, Statement } from "./evidence.ts";
import { isTroubled, type NodeReport, reportOnNode, worstFirst } from "./nodes.ts";
import { blindRules, notesOn, type Unread } from "./notes.ts";

export interface Waiting {
  readonly pod: Pod;
  /** Undefined if its cause is none of ours. */
  readonly finding: Finding | undefined;
  readonly said: readonly Statement[];
  /** Such as `Deployment/web`. */
  readonly workload: string | null;
  /** Since its binding, else its creation. Null if it shows neither time. */
  readonly waitedSeconds: number | null;
}

export interface WaitingPod extends Waiting {
  readonly finding: Finding;
}

export interface Report {
  readonly healthy: boolean;
  /** False if the account may not list something without which pods or causes are missed. */
  readonly complete: boolean;
  readonly pods: number;
  readonly stuckAfterSeconds: number;
  readonly stuckPods: readonly WaitingPod[];
  /** They lack something too, but have not waited long enough to count. */
  readonly startingPods: readonly WaitingPod[];
  /** They wait for a cause that is none of ours, however briefly. */
  readonly otherPods: readonly Waiting[];
  readonly conflicts: readonly Finding[];
  readonly warnings: readonly Finding[];
  /** Those with stuck pods or problems first, then the fullest. */
  readonly nodes: readonly NodeReport[];
  /** What the report cannot speak for. */
  readonly notes: readonly string[];
}

function workloadOf({ owner, labels }: Pod): string | null {
  if (!owner) return null;
  const suffix = `-${labels["pod-template-hash"]}`;
  const isDeployments = owner.kind === "ReplicaSet" && owner.name.endsWith(suffix);
  return isDeployments ? `Deployment/${owner.name.slice(0, -suffix.length)}` : `${owner.kind}/${owner.name}`;
}

/** The same for all of a Deployment's ReplicaSets. */
const lineageOf = (pod: Pod): string => `${pod.namespace}/${workloadOf(pod)}`;

const newestOfWorkloads = once(({ view }: Scene) => {
  const newest = new Map<string, number>();
  for (const pod of view.list("Pod"))
    if (pod.owner) newest.set(lineageOf(pod), Math.max(newest.get(lineageOf(pod)) ?? 0, pod.createdAt));
  return newest;
});

/** A pod that a kubelet has failed can stay for days after its controller has made another. */
function isReplaced(pod: Pod, scene: Scene): boolean {
  return isTerminal(pod) && (newestOfWorkloads(scene).get(lineageOf(pod)) ?? 0) > pod.createdAt;
}

/** Each of the pods that waits, by name, with its cause where one is found. */
function waitingPods(pods: readonly Pod[], scene: Scene): Waiting[] {
  const found = pods.flatMap((pod): Waiting | [] => {
    const isListed = waits(pod, scene.evidence) && !isReplaced(pod, scene);
    const hasLostNode = !!pod.nodeName && !isTerminal(pod) && !scene.view.get("Node", pod.nodeName);
    const finding = isListed || hasLostNode ? rootOf(pod, scene) : undefined;
    if (!isListed && !finding) return [];
    const since = pod.boundAt || pod.createdAt;
    const waitedSeconds = since ? Math.max(0, Math.floor((scene.now - since) / 1000)) : null;
    return { pod, finding, said: saidOf(pod, scene), workload: workloadOf(pod), waitedSeconds };
  });
  // A companion that finds no room is reported through its workload, unless it lacks a disk of its own.
  const owing = new Set(
    found.flatMap(({ pod, finding }) => (finding?.rule === "companion-slots" && pod.nodeName) || []),
  );
  const isSpokenFor = ({ pod, finding }: Waiting): boolean =>
    !pod.nodeName &&
    owing.has(pod.targetNode ?? "") &&
    !!needOf(pod, scene).serves &&
    !finding?.rule.endsWith("-disks");
  const { compare } = new Intl.Collator("en", { numeric: true });
  return found
    .filter((each) => !isSpokenFor(each))
    .sort((a, b) => compare(a.pod.namespace, b.pod.namespace) || compare(a.pod.name, b.pod.name));
}

/** Judges every class and pool as if it were new: as an update, a conflict that is no worse would pass. */
function judgePools(scene: Scene): Pick<Report, "conflicts" | "warnings"> {
  const judge = (kind: Kind, object: Meta, decide: (rule: Decisions) => readonly Finding[] | undefined): Finding[] =>
    scene.engine.rules
      .filter(({ name }) => !object.deleting && modeFor(name, object, scene) !== "off")
      .flatMap(({ name, decides }) =>
        (decide(decides) ?? []).map((finding) => ({ ...finding, rule: name, subject: subjectOf(kind, object) })),
      );
  const isDenial = ({ level }: Finding): boolean => level === "denied";
  const ofClasses = [...scene.view.list("EC2NodeClass")].flatMap((object) =>
    judge("EC2NodeClass", object, (rule) => rule.nodeClass?.({ object, previous: undefined }, scene)),
  );
  const deniedClasses = new Set(ofClasses.filter(isDenial).map(({ subject }) => subject?.name));
  const ofPools = [...scene.view.list("NodePool")].flatMap((object) => {
    const findings = judge("NodePool", object, (rule) => rule.nodePool?.({ object, previous: undefined }, scene));
    // A class is denied once for each pool that it conflicts with.
    return findings.filter((each) => !isDenial(each) || !deniedClasses.has(classNameOf(object)));
  });
  const unpooled = nodesOf(scene).flatMap((node) => (NODE_POOL in node.labels ? [] : (typeOfNode(node, scene) ?? [])));
  const ofGroups = scene.engine.rules.includes(nodeAddresses)
    ? staleAttachments("The cluster", [...new Set(unpooled)], scene)
    : [];
  const all = [...ofClasses, ...ofPools, ...ofGroups.map((each) => ({ ...each, rule: nodeAddresses.name }))];
  // A warning that names its pool comes from the class too. One that names none is about this object alone.
  const about = ({ code, facts, subject }: Finding): string => JSON.stringify([code, facts, facts.nodePool ?? subject]);
  const warnings = new Map(all.filter(({ level }) => level === "warned").map((each) => [about(each), each]));
  return { conflicts: all.filter(isDenial), warnings: [...warnings.values()] };
}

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

/** Every message that a report may show, whichever pods it is about. */
export function messagesShown({ cluster, config, evidence }: Examination): Set<string> {
  const scene = sceneOf(new Engine({ steering: STEERING, cluster, config }), CAUSES, evidence);
  const waiting = [...scene.view.list("Pod")].filter((pod) => waits(pod, scene.evidence));
  const nominations = waiting.flatMap((pod) =>
    scene.evidence.eventsOf("Pod", pod).filter(({ reason }) => reason === "Nominated"),
  );
  const ofNodes = nodesOf(scene).flatMap((node) => unsupportedOn(node, scene) ?? []);
  return new Set(
    [...waiting.flatMap((pod) => saidOf(pod, scene)), ...nominations, ...ofNodes].map(({ message }) => message),
  );
}

/** Asks every cause about each node and pod, and the rules about each class and pool. */
export function examine(examination: Examination): Report {
  const { cluster, config, now, evidence, unread = new Map(), isWanted, strict, context, onProgress } = examination;
  const blind = blindRules(unread);
  const engine = new Engine({ steering: STEERING, cluster, config: enforcing(config, blind), clock: () => now });
  const complete = !unread.has("pods") && !unread.has("nodes") && blind.length === 0;
  const scene = sceneOf(
    engine,
    CAUSES.filter(({ needsWholeView }) => complete || !needsWholeView),
    evidence,
  );
  for (const [position, node] of nodesOf(scene).entries()) {
    engine.ledgerOf(node);
    onProgress?.(position + 1);
  }
  const { afterSeconds } = config.stranded;
  const isLong = ({ waitedSeconds }: Waiting): boolean => waitedSeconds === null || waitedSeconds >= afterSeconds;
  // Any other lack may be met in a moment, by a new node or a driver that is starting.
  const isStuck = (each: WaitingPod): boolean =>
    causeOf(each.finding)?.isFinal ?? (isLong(each) && !causeOf(each.finding)?.isPassing);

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
  const { conflicts, warnings } = isWanted ? { conflicts: [], warnings: [] } : judgePools(scene);
  return {
    healthy:
      stuckPods.length + conflicts.length === 0 && !nodes.some(isTroubled) && !(strict && otherPods.some(isLong)),
    complete,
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
