import { claimsOf } from "../cluster/storage/claims.ts";
import { COMPUTE_TYPE, NODE_GROUP, NODE_POOL } from "../objects/labels.ts";
import { MARKER } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { groupsBy, groupsOf } from "../plumbing/groups.ts";
import { counted, quote } from "../plumbing/text.ts";
import { nodesOf, once, type Scene, suits } from "./cause.ts";
import { misfitsFor, obstaclesFor, reachesOf } from "./filters.ts";
import { OBSTACLES, type Obstacle } from "./obstacle.ts";

const MOST_PARTS = 3;

export interface Rejection {
  readonly node: Node;
  readonly obstacle: Obstacle;
  /** What would stand in the way even if the node were empty and untainted. */
  readonly misfit: Obstacle | undefined;
}

/** Why a pod is on none of the nodes. */
export interface Survey {
  /** The nearest miss first. */
  readonly rejected: readonly Rejection[];
  /** The nodes on which nothing that is modelled stands in the way. */
  readonly open: readonly Node[];
  obstacleOn(node: Node): Obstacle | undefined;
}

/** Equal for pods that the scheduler cannot tell apart. */
const likenessOf = once((pod: Pod, scene: Scene): string => {
  const { view, evidence } = scene;
  const { labels, ...asks } = evidence.asksOf(pod);
  const claims = claimsOf(pod, view).map(({ key = "", volume, bound, className, size }) => {
    const isInUse = [...view.find("podsByClaim", key)].some(({ nodeName }) => nodeName);
    return [isInUse && key, volume?.driver, bound, className, size];
  });
  const selected = Object.entries(labels).filter(([key]) => evidence.selectedKeys.has(key));
  // Each pod's term against a marker has a pass of its own, which is for a node that is not in its way.
  const avoids = asks.avoids.map(({ selector, ...term }) => [
    term,
    selector?.filter(({ key }) => !key.startsWith(MARKER.pod)),
  ]);
  return JSON.stringify([
    pod.namespace,
    pod.placement,
    pod.requests,
    { ...asks, avoids },
    selected,
    claims,
    reachesOf(pod, scene),
  ]);
});

/** Like `once`, for an answer that holds for all pods that are alike. Each such answer costs a pass over the nodes. */
export function onceForAlike<T>(compute: (pod: Pod, scene: Scene) => T): (pod: Pod, scene: Scene) => T {
  const answers = once((_: Scene) => new Map<string, T>());
  return (pod, scene) => {
    const [known, key] = [answers(scene), likenessOf(pod, scene)];
    if (!known.has(key)) known.set(key, compute(pod, scene));
    return known.get(key) as T;
  };
}

function nearestFirst({ obstacle: a, misfit }: Rejection, { obstacle: b, misfit: other }: Rejection): number {
  return (
    Number(!!misfit) - Number(!!other) ||
    OBSTACLES.indexOf(b.kind) - OBSTACLES.indexOf(a.kind) ||
    (a.gap ?? 0) - (b.gap ?? 0)
  );
}

export const surveyOf = onceForAlike((pod, scene): Survey => {
  const [obstacleOn, misfitOn] = [obstaclesFor(pod, scene), misfitsFor(pod, scene)];
  const [rejected, open]: [Rejection[], Node[]] = [[], []];
  // A daemon's pod can go to one node, and each is unlike the others.
  const only = scene.view.get("Node", pod.targetNode ?? "");
  for (const node of only ? [only] : nodesOf(scene)) {
    const obstacle = obstacleOn(node);
    if (obstacle) rejected.push({ node, obstacle, misfit: misfitOn(node) });
    else open.push(node);
  }
  return { rejected: rejected.sort(nearestFirst), open, obstacleOn };
});

/** The nodes off which nothing but a lack of room keeps the pod. */
export const suitableFor = onceForAlike((pod, scene) => nodesOf(scene).filter((node) => suits(pod, node, scene)));

export function groupOfNode({ labels }: Node): string {
  const group = labels[NODE_GROUP] ?? labels["alpha.eksctl.io/nodegroup-name"];
  if (labels[NODE_POOL] !== undefined) return `NodePool ${quote(labels[NODE_POOL])}`;
  if (group !== undefined) return `Node group ${quote(group)}`;
  return labels[COMPUTE_TYPE] === "fargate" ? "Fargate" : "In no group";
}

/** A line for each pool or node group, the nearest first, with each of its obstacles and how many nodes have it. */
export function linesOf({ rejected }: Survey): string[] {
  return [...groupsBy(rejected, ({ node }) => groupOfNode(node))].map(([name, all]) => {
    const parts = groupsOf(all, ({ obstacle }) => obstacle.what).map(
      ([{ node, obstacle }, ...others], _, { length }) => {
        const { what, detail } = obstacle;
        const example = detail && (others.length > 0 || length > 1 ? ` (${node.name}: ${detail})` : ` (${detail})`);
        return `${length > 1 ? `${others.length + 1}: ` : ""}${what}${example ?? ""}`;
      },
    );
    const more = parts.length > MOST_PARTS ? `; and ${counted(parts.length - MOST_PARTS, "other obstacle")}` : "";
    return `${name}, ${counted(all.length, "node")}: ${parts.slice(0, MOST_PARTS).join("; ")}${more}.`;
  });
}
