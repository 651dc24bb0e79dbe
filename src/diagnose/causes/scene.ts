import { runsOn, selects } from "../../cluster/matching.ts";
import { claimsOf } from "../../cluster/storage/claims.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { footprintOf, isScheduled, plus, type Resource, shortfalls } from "../../ledger/resources.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { quote } from "../../plumbing/text.ts";
import type { Cause, Context, Explanation } from "../../rules/rule.ts";
import type { Evidence } from "../evidence.ts";
import type { Statement } from "../evidence-readers.ts";

export interface Scene extends Context {
  readonly engine: Engine;
  readonly evidence: Evidence;
  readonly nodes: readonly Node[];
  /** Those that wait, in whichever namespace. */
  readonly waiting: ReadonlyMap<Pod, readonly Statement[]>;
}

/** A cause that takes evidence to find, and that the server can do nothing about. */
export interface Diagnosis extends Pick<Cause, "code" | "title"> {
  /** The rule whose mode it follows, if it is near one. */
  readonly rule?: string;
  /** The code of a rule's cause that it tells more exactly. */
  readonly refines?: string;
  ofBoundPod?(pod: Pod, node: Node, scene: Scene): Explanation | undefined;
  ofUnplacedPod?(pod: Pod, scene: Scene): Explanation | undefined;
  ofNode?(node: Node, scene: Scene): Explanation | undefined;
}

/** A scene never changes, so what follows from it alone is worked out once. */
export function once<T>(compute: (scene: Scene) => T): (scene: Scene) => T {
  const known = new WeakMap<Scene, T>();
  return (scene) => {
    if (!known.has(scene)) known.set(scene, compute(scene));
    return known.get(scene) as T;
  };
}

/** The same for each node. */
export function oncePerNode<T>(compute: (node: Node, scene: Scene) => T): (node: Node, scene: Scene) => T {
  const all = once((scene) => new Map(scene.nodes.map((node) => [node, compute(node, scene)])));
  return (node, scene) => all(scene).get(node) as T;
}

export const ledgerOn = oncePerNode((node, { engine }): Ledger => engine.ledgerOf(node));

/** The first thing said of the pod that matches. */
export function heard(pod: Pod, pattern: RegExp, { waiting }: Scene): RegExpExecArray | undefined {
  return waiting
    .get(pod)
    ?.flatMap(({ message }) => [pattern.exec(message) ?? undefined])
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
  const { capacity, placed } = ledgerOn(node, scene);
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

export const connectedOn = oncePerNode(
  (node, scene) =>
    podsOn(node, scene).filter((pod) => pod.needsAddress && !pod.deleting && isConnected(pod, scene)).length,
);
