import type { Node } from "../objects/node.ts";
import { formatBytes, formatMillicores, MIB } from "../objects/quantity.ts";
import type { Requests } from "../objects/requests.ts";

/** What the table reads of a pod, of a daemon's template or of a companion to come. */
export interface Taker {
  readonly requests: Requests;
  readonly needsAddress: boolean;
}

/** What a node offers, launched or not: `addresses`, and what its kubelet names. An unknown figure is no limit. */
type Allocatable = Node["allocatable"];

interface Row {
  ofPod(pod: Taker): number;
  ofNode(node: Allocatable): number | undefined;
  /** Whether the scheduler and the autoscaler count it. */
  readonly scheduled: boolean;
  /** Pods choose how much of it they take. Of the others, each pod takes one or none. */
  readonly requested: boolean;
  figure(value: number): string;
  /** For one, and for any other amount. */
  readonly nouns: readonly [string, string];
  /** How an amount is spelt in a marker. `most` is far above any node, and keeps a key within 63 characters. */
  readonly label: { readonly word: string; readonly suffix: string; readonly unit: number; readonly most: number };
}

/** What every pod takes of its node. CPU is in millicores, and memory in bytes. */
export const RESOURCES = {
  slots: {
    ofPod: (): number => 1,
    ofNode: ({ pods }) => pods,
    scheduled: true,
    requested: false,
    figure: String,
    nouns: ["slot", "slots"],
    label: { word: "slots", suffix: "", unit: 1, most: 9999 },
  },
  addresses: {
    ofPod: ({ needsAddress }) => Number(needsAddress),
    ofNode: ({ addresses }) => addresses,
    scheduled: false,
    requested: false,
    figure: String,
    nouns: ["address", "addresses"],
    label: { word: "ips", suffix: "", unit: 1, most: 9999 },
  },
  cpu: {
    ofPod: ({ requests }) => requests.cpu,
    ofNode: ({ cpu }) => cpu,
    scheduled: true,
    requested: true,
    figure: formatMillicores,
    nouns: ["CPU", "CPU"],
    label: { word: "cpu", suffix: "m", unit: 1, most: 99_999_999 },
  },
  memory: {
    ofPod: ({ requests }) => requests.memory,
    ofNode: ({ memory }) => memory,
    scheduled: true,
    requested: true,
    figure: formatBytes,
    nouns: ["memory", "memory"],
    label: { word: "mem", suffix: "mi", unit: MIB, most: 999_999_999 },
  },
} satisfies Record<string, Row>;

export type Resource = keyof typeof RESOURCES;

export const RESOURCE_NAMES = Object.keys(RESOURCES) as readonly Resource[];

/** An amount of each resource: room on a node, taken or offered. */
export type Footprint = Readonly<Record<Resource, number>>;

/** What a node has left of one named resource: a row of the table, or the disks or the bytes of a StorageClass. */
export interface Entry {
  readonly resource: Resource | `${"disks" | "bytes"}/${string}`;
  readonly className?: string;
  readonly scheduled?: boolean;
  /** Negative where the node is overdrawn. */
  readonly left: number;
  /** Whether these amounts, smallest first, fit together and each whole. */
  holds(amounts: readonly number[]): boolean;
  /** `2 slots free (27 - 25 placed)`. */
  describe(): string;
}

// `footprint`, `plus` and `fits` name each row: they run for every pod and type, and a loop is several times slower.
export function footprint(amountOf: (resource: Resource, row: Row) => number): Footprint {
  const { slots, addresses, cpu, memory } = RESOURCES;
  return {
    slots: amountOf("slots", slots),
    addresses: amountOf("addresses", addresses),
    cpu: amountOf("cpu", cpu),
    memory: amountOf("memory", memory),
  };
}

export const NOTHING: Footprint = footprint(() => 0);

export function footprintOf(pod: Taker): Footprint {
  return footprint((_, row) => row.ofPod(pod));
}

export function onePod(requests: Requests, needsAddress: boolean): Footprint {
  return footprintOf({ requests, needsAddress });
}

/** What these pods take together. */
export function totalOf(pods: readonly Taker[]): Footprint {
  return footprint((_, row) => pods.reduce((total, pod) => total + row.ofPod(pod), 0));
}

export function capacityOf(node: Allocatable): Footprint {
  return footprint((_, row) => row.ofNode(node) ?? Number.POSITIVE_INFINITY);
}

export function plus(a: Footprint, b: Footprint, times = 1): Footprint {
  return {
    slots: a.slots + b.slots * times,
    addresses: a.addresses + b.addresses * times,
    cpu: a.cpu + b.cpu * times,
    memory: a.memory + b.memory * times,
  };
}

export function sum(footprints: readonly Footprint[]): Footprint {
  return footprints.reduce((total, each) => plus(total, each), NOTHING);
}

/** As in the scheduler, asking for none of something fits even an overdrawn node. */
export function exceeds(need: number, free: number): boolean {
  return need > 0 && need > free;
}

export function shortfalls(need: Footprint, free: Footprint): Resource[] {
  return RESOURCE_NAMES.filter((resource) => exceeds(need[resource], free[resource]));
}

export function fits(need: Footprint, free: Footprint): boolean {
  return !(
    exceeds(need.slots, free.slots) ||
    exceeds(need.addresses, free.addresses) ||
    exceeds(need.cpu, free.cpu) ||
    exceeds(need.memory, free.memory)
  );
}

export function isScheduled(resource: Resource): boolean {
  return RESOURCES[resource].scheduled;
}

/** The figure alone: `2`, `500m`, `256Mi`. */
export function figure(resource: Resource, value: number): string {
  return RESOURCES[resource].figure(value);
}

/** The figure and what it counts: `2 slots`, `500m CPU`. */
export function amount(resource: Resource, value: number): string {
  return `${figure(resource, value)} ${RESOURCES[resource].nouns[value === 1 ? 0 : 1]}`;
}
