import { runsOn, selects } from "../cluster/matching.ts";
import { claimsOf } from "../cluster/storage/claims.ts";
import type { Engine } from "../engine/engine.ts";
import { footprintOf, isScheduled, plus, type Resource, shortfalls } from "../ledger/resources.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { quote } from "../plumbing/text.ts";
import type { Context, Explanation } from "../rules/rule.ts";
import type { Evidence } from "./evidence.ts";
import { saidOf, waits } from "./said.ts";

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

export const saidTo = once((pod: Pod, { view, evidence }: Scene) =>
  waits(pod, evidence) ? saidOf(pod, view, evidence) : [],
);

/** The first thing said of the pod that matches. */
export function heard(pod: Pod, pattern: RegExp, scene: Scene): RegExpExecArray | undefined {
  return saidTo(pod, scene)
    .map(({ message }) => pattern.exec(message) ?? undefined)
    .find(Boolean);
}

export function podsOn({ name }: Node, { view }: Scene): Pod[] {
  return [...view.find("podsByNode", name)].filter(({ nodeName }) => nodeName);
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
