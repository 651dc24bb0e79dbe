import type { Facts } from "../cluster/facts.ts";
import { runsOn, selects } from "../cluster/matching.ts";
import { claimsOf } from "../cluster/storage/claims.ts";
import type { Engine } from "../engine/engine.ts";
import { footprintOf, isScheduled, plus, type Resource, shortfalls } from "../ledger/resources.ts";
import { AUTO_NODE_CLASS, COMPUTE_TYPE, NODE_CLASS, NODE_GROUP, NODE_POOL } from "../objects/labels.ts";
import { FORECAST } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { isTerminal, type Pod } from "../objects/pod.ts";
import { quote } from "../plumbing/text.ts";
import type { Context, Explanation } from "../rules/rule.ts";
import type { Event, Evidence, Statement } from "./evidence.ts";

/** The cluster at one moment, with whatever evidence the asker has. */
export interface Scene extends Context {
  readonly engine: Engine;
  readonly evidence: Evidence;
  /** Those that are asked. */
  readonly causes: readonly Cause[];
}

/** Something that keeps pods from starting. Where the evidence that it takes is missing, it finds nothing. */
export interface Cause {
  readonly code: string;
  readonly title: string;
  /** The rule whose mode it follows, if it is near one. */
  readonly rule?: string;
  /** Of its Event. The server asks the causes that have one, and `doctor` asks all. */
  readonly reason?: string;
  /** No wait will end it. So it is asked of any pod without a node, and that pod is stuck from the first moment. */
  readonly isFinal?: true;
  /** It ends by itself, so its pod is never stuck. */
  readonly isPassing?: true;
  /** It weighs every pod, node and volume, and so is not asked where some could not be read. */
  readonly needsWholeView?: true;
  /** The fact `anotherNodeHelps` lets the pod be evicted, if it has never started. */
  ofBoundPod?(pod: Pod, node: Node, scene: Scene): Explanation | undefined;
  ofUnplacedPod?(pod: Pod, scene: Scene): Explanation | undefined;
  /** No scheduler has looked at such a pod. */
  ofGatedPod?(pod: Pod, scene: Scene): Explanation | undefined;
  ofNode?(node: Node, scene: Scene): Explanation | undefined;
}

/** A scene never changes, so each question is answered once. Several arguments before it are compared by value. */
export function once<A extends [...unknown[], Scene], T>(compute: (...args: A) => T): (...args: A) => T {
  const known = new WeakMap<Scene, Map<unknown, T>>();
  return (...args) => {
    const scene = args.at(-1) as Scene;
    const key = args.length > 2 ? JSON.stringify(args.slice(0, -1)) : args[0];
    const answers = known.get(scene) ?? new Map<unknown, T>();
    if (!answers.has(key)) known.set(scene, answers.set(key, compute(...args)));
    return answers.get(key) as T;
  };
}

export const nodesOf = once(({ view }: Scene) => [...view.list("Node")]);

/** The first thing said of the pod that matches. */
export function heard(pod: Pod, pattern: RegExp, scene: Scene): RegExpExecArray | undefined {
  return saidOf(pod, scene)
    .map(({ message }) => pattern.exec(message) ?? undefined)
    .find(Boolean);
}

export function podsOn({ name }: Node, { view }: Scene): Pod[] {
  return [...view.find("podsByNode", name)].filter(({ nodeName }) => nodeName);
}

const takenByOthers = once((node: Node, scene: Scene) => {
  const taken = new Map<string, number>();
  for (const pod of podsOn(node, scene))
    for (const [name, amount] of Object.entries(pod.requests.others ?? {}))
      taken.set(name, (taken.get(name) ?? 0) + amount);
  return taken;
});

/** Of a resource other than CPU and memory. */
export function takenOn(node: Node, resource: string, scene: Scene): number {
  return takenByOthers(node, scene).get(resource) ?? 0;
}

/** Of the pod's volumes, one that cannot be reached from the node. */
export function volumeOutOfReach(pod: Pod, node: Node, { view, evidence }: Scene): string | undefined {
  return claimsOf(pod, view).find(({ volume }) => {
    const reach = evidence.volumes.get(volume?.name ?? "");
    return reach && !selects(reach, node);
  })?.volume?.name;
}

/** Whether nothing but a lack of room, and the taints that are `passing`, keeps the pod off the node. */
export function suits(pod: Pod, node: Node, scene: Scene, passing?: (key: string) => boolean): boolean {
  const taints = passing ? node.taints.filter(({ key }) => !passing(key)) : node.taints;
  return runsOn(pod.placement, { ...node, taints }) && !volumeOutOfReach(pod, node, scene);
}

/** What the scheduler finds the node short of. */
export function lackedOn(pod: Pod, node: Node, scene: Scene): Resource[] {
  const { capacity, placed } = scene.engine.ledgerOf(node);
  return shortfalls(footprintOf(pod), plus(capacity, placed, -1)).filter(isScheduled);
}

/** `"a", "b", "c" and 2 more`. */
export function someOf(nodes: readonly Node[]): string {
  const named = nodes.slice(0, 3).map(({ name }) => quote(name));
  return named.join(", ") + (nodes.length > named.length ? ` and ${nodes.length - named.length} more` : "");
}

/** A pod that runs has its address, even in a snapshot that does not show it. */
export function isConnected(pod: Pod, { evidence }: Scene): boolean {
  return pod.hasAddress || (pod.phase === "Running" && !evidence.ofPod(pod).lacksSandbox);
}

/** What an operator edits to change how nodes like this one are launched. */
export function launcherOf({ labels }: Node, { view }: Facts): string {
  const [pool, group] = [labels[NODE_POOL], labels[NODE_GROUP]];
  const ofPool = view.get("NodePool", pool ?? "")?.classRef?.name;
  const named = (kind: string, name: string | undefined): string =>
    name ? `${kind} ${quote(name)}` : `the node's ${kind}`;
  if (labels[COMPUTE_TYPE] === "auto") return named("Auto Mode NodeClass", labels[AUTO_NODE_CLASS] ?? ofPool);
  if (pool !== undefined || NODE_CLASS in labels) return named("EC2NodeClass", labels[NODE_CLASS] ?? ofPool);
  if (group !== undefined) return `the launch template of managed node group ${quote(group)}`;
  const ofEksctl = labels["alpha.eksctl.io/nodegroup-name"];
  return ofEksctl ? `eksctl's node group ${quote(ofEksctl)}` : "the node's launch template";
}

/** Once a pod is bound, these are history. */
const OF_SCHEDULING = /^(FailedScheduling|Nominated|NotTriggerScaleUp|TriggeredScaleUp|FailedScaleUp)$/;

/** A healthy node warns of these too. */
const OF_EVERY_BOOT = /^(InvalidDiskCapacity|CgroupV1|PossibleMemoryBackedVolumesOnDisk)$/;

/** Every container says one of these until the pod is set up. */
const SETTING_UP = /^(ContainerCreating|PodInitializing)$/;

export interface Nomination {
  readonly nodeClaim?: string;
  readonly node?: string;
}

/** Where Karpenter expects the pod to go, if that is the last that it has said. */
export function nominationOf(pod: Pod, evidence: Evidence): Nomination {
  const isKarpenters = ({ by, reason }: Event): boolean => reason === "Nominated" || /karpenter|eks-auto-mode/.test(by);
  const last = evidence.eventsOf("Pod", pod).find(isKarpenters);
  return pod.nodeName || last?.reason !== "Nominated" ? {} : nominationIn(last, evidence);
}

export function nominationIn({ message }: Statement, evidence: Evidence): Nomination {
  const nodeClaim = /\b(?:nodeclaim|machine)\/([^\s,]+)/.exec(message)?.[1];
  const node = /(?:\bnode\/|schedule on (?:node: )?)([^\s,/]+)(?:$|[\s,])/.exec(message)?.[1];
  return { nodeClaim, node: node ?? evidence.nodeClaims.get(nodeClaim ?? "")?.nodeName };
}

/** What the cluster says of a pod that waits: the newest word of each component for each reason, the most telling first. */
export const saidOf = once((pod: Pod, { view, evidence }: Scene): Statement[] => {
  if (!waits(pod, evidence)) return [];
  const { unscheduled, containers, rejection } = evidence.ofPod(pod);
  if (rejection) return [rejection];
  const isOver = ({ by, reason }: Event): boolean =>
    pod.nodeName
      ? OF_SCHEDULING.test(reason) || (pod.hasAddress && reason === "FailedCreatePodSandBox")
      : by === "scheduler" && !!unscheduled?.message;
  const { nodeClaim, node: nominated } = nominationOf(pod, evidence);
  const node = view.get("Node", pod.nodeName ?? nominated ?? "");
  const gated = pod.gates.length > 0 && { by: "scheduler", reason: "SchedulingGated", message: pod.gates.join(", ") };
  const unbound = claimsOf(pod, view).flatMap(
    ({ key = "", bound }) => (!bound && view.get("PersistentVolumeClaim", key)) || [],
  );
  const all = [
    gated || (!pod.nodeName && unscheduled),
    ...containers.filter(({ reason }) => !SETTING_UP.test(reason)),
    ...evidence.eventsOf("Pod", pod).filter((event) => !isOver(event)),
    ...(nodeClaim ? evidence.eventsOf("NodeClaim", { namespace: "", name: nodeClaim, uid: "" }) : []),
    nodeClaim && evidence.nodeClaims.get(nodeClaim)?.unfinished,
    ...unbound.flatMap((claim) => evidence.eventsOf("PersistentVolumeClaim", claim)),
    node && evidence.ofNode(node).notReady,
    ...(node
      ? evidence.eventsOf("Node", node).filter(({ at, reason }) => at >= pod.createdAt && !OF_EVERY_BOOT.test(reason))
      : []),
  ];
  const distinct = new Map<string, Statement>();
  for (const each of all.some(Boolean) ? all : containers) {
    if (!each || distinct.has(`${each.by} ${each.reason}`)) continue;
    distinct.set(`${each.by} ${each.reason}`, { by: each.by, reason: each.reason, message: each.message });
  }
  return [...distinct.values()];
});

/** Whether some container of the pod should run and does not. A forecast is not meant to. */
export function waits(pod: Pod, evidence: Evidence): boolean {
  if (pod.deleting || FORECAST in pod.labels) return false;
  const { containers, lacksSandbox, rejection } = evidence.ofPod(pod);
  if (isTerminal(pod)) return rejection !== undefined;
  return pod.phase === "Pending" || containers.length > 0 || lacksSandbox;
}

export function isStarting({ createdAt }: Node, { now, config }: Scene): boolean {
  return now - createdAt < config.nodeReadiness.timeoutSeconds * 1000;
}
