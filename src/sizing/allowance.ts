import { MIB } from "../objects/quantity.ts";
import type { ClusterView } from "../store/view.ts";
import type { NewNode, PoolNodes } from "./new-nodes.ts";

const gpus =
  (maker: string) =>
  ({ type }: NewNode): number =>
    type.gpuManufacturer === maker ? (type.gpuCount ?? 0) : 0;

/** The extended resources of which the table says how many a type has. */
export const DEVICES: ReadonlyMap<string, (node: NewNode) => number> = new Map([
  ["nvidia.com/gpu", gpus("nvidia")],
  ["amd.com/gpu", gpus("amd")],
  ["habana.ai/gaudi", gpus("habana")],
  ["vpc.amazonaws.com/pod-eni", ({ type }: NewNode): number => type.branchEnis ?? 0],
]);

/** The most that a node adds to its pool's usage. CPU is in millicores. */
function charge(resource: string, node: NewNode): number {
  const { vcpus = 0, memoryMiB = 0, acceleratorCount } = node.type;
  if (resource === "cpu") return vcpus * 1000;
  if (resource === "memory") return memoryMiB * MIB;
  if (resource === "pods") return node.maxPods;
  if (resource === "nodes") return 1;
  if (resource.startsWith("aws.amazon.com/neuron") && !acceleratorCount) return 0;
  return DEVICES.get(resource)?.(node) ?? Number.POSITIVE_INFINITY;
}

/** What is left of each of a pool's limits that may stop a launch. */
export type Allowance = readonly (readonly [resource: string, left: number])[];

const largest = new WeakMap<PoolNodes, Allowance>();

/** Read from the view on each call, as usage changes with every launch. Far from its limits, a pool's is empty. */
export function allowanceOf(source: PoolNodes, view: ClusterView): Allowance {
  const { name, limits } = source.pool;
  const charges =
    largest.get(source) ??
    Object.keys(limits).map((key) => [key, Math.max(0, ...source.nodes.map((node) => charge(key, node)))] as const);
  largest.set(source, charges);
  const usage = view.get("NodePool", name)?.usage;
  return charges.flatMap(([resource, most]) => {
    const left = (limits[resource] ?? 0) - (usage?.[resource] ?? 0);
    return left >= most ? [] : [[resource, left] as const];
  });
}

export function isWithin(allowance: Allowance, node: NewNode): boolean {
  return allowance.every(([resource, left]) => charge(resource, node) <= left);
}
