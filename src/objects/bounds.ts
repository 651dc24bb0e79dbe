import { type Fields, fieldsOf, isFields, itemsOf } from "../plumbing/values.ts";

/** A bound on some part of an object as it was sent, so that it can be checked before any work is done on it. */
export interface Limit {
  /** A plural, as in "300 tolerations". */
  readonly what: string;
  readonly most: number;
  count(raw: unknown): number;
}

/** Names the first limit that the object passes. */
export function excessOf(noun: string, raw: unknown, limits: readonly Limit[]): string | undefined {
  for (const { what, most, count } of limits) {
    const found = count(raw);
    if (found > most) return `the ${noun} has ${found} ${what}, and the limit is ${most}`;
  }
  return undefined;
}

export function keyCount(value: unknown): number {
  return Object.keys(fieldsOf(value)).length;
}

export function sumOver(items: readonly unknown[], count: (item: Fields) => number): number {
  return items.reduce((total: number, item) => total + count(fieldsOf(item)), 0);
}

export function valueCount(expressions: readonly unknown[]): number {
  return sumOver(expressions, ({ values }) => itemsOf(values).length);
}

/** About what a string, a list or a map takes in memory, beside its characters. */
const BYTES_PER_VALUE = 32;

/** Roughly the memory that these values take. It empties the list. */
function weightOf(pending: unknown[]): number {
  let weight = 0;
  while (pending.length > 0) {
    const value = pending.pop();
    if (value !== undefined) weight += BYTES_PER_VALUE;
    if (typeof value === "string") weight += value.length;
    else if (Array.isArray(value)) for (const item of value) pending.push(item);
    else if (typeof value === "object") {
      for (const key in value) {
        weight += key.length;
        pending.push((value as Fields)[key]);
      }
    }
  }
  return weight;
}

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";

/** Room for several terms that each name every instance type. */
export const MOST_VALUES = 4000;

/** Kubernetes allows a name 253 characters, but checks that only after the mutating webhooks. */
export const LONGEST_TEXT = 4096;

export const BRANCH_ENI = "vpc.amazonaws.com/pod-eni";

const MOST_KEYS = 1000;

const metadataOf = (pod: unknown): Fields => fieldsOf(fieldsOf(pod).metadata);
const specOf = (pod: unknown): Fields => fieldsOf(fieldsOf(pod).spec);
const required = (pod: unknown, affinity: string): unknown =>
  fieldsOf(fieldsOf(specOf(pod).affinity)[affinity])[REQUIRED];
const nodeTerms = (pod: unknown): readonly unknown[] =>
  itemsOf(fieldsOf(required(pod, "nodeAffinity")).nodeSelectorTerms);

function overContainers(pod: unknown, count: (container: Fields) => number): number {
  const { containers, initContainers } = specOf(pod);
  return sumOver(itemsOf(containers), count) + sumOver(itemsOf(initContainers), count);
}

function storageOf(pod: unknown): readonly unknown[] {
  return itemsOf(specOf(pod).volumes).filter((volume) => {
    const { persistentVolumeClaim, ephemeral, csi } = fieldsOf(volume);
    return persistentVolumeClaim || ephemeral || csi;
  });
}

function overExpressions(pod: unknown, count: (expressions: readonly unknown[]) => number): number {
  return sumOver(nodeTerms(pod), (term) => count(itemsOf(term.matchExpressions)) + count(itemsOf(term.matchFields)));
}

function amountCount({ resources }: Fields): number {
  return keyCount(fieldsOf(resources).requests) + keyCount(fieldsOf(resources).limits);
}

function lengthOf(value: unknown): number {
  return typeof value === "string" ? value.length : 0;
}

function longestText(pod: unknown): number {
  const { name, generateName, namespace, annotations } = metadataOf(pod);
  let longest = Math.max(
    lengthOf(name),
    lengthOf(generateName),
    lengthOf(namespace),
    lengthOf(specOf(pod).serviceAccountName),
  );
  for (const key in fieldsOf(annotations)) {
    if (key.startsWith("slotkeeper.io/")) longest = Math.max(longest, lengthOf(fieldsOf(annotations)[key]));
  }
  return longest;
}

function weightKept(pod: unknown): number {
  const { affinity, nodeSelector, tolerations, topologySpreadConstraints, schedulingGates } = specOf(pod);
  const { ownerReferences } = metadataOf(pod);
  return weightOf([
    affinity,
    nodeSelector,
    tolerations,
    topologySpreadConstraints,
    schedulingGates,
    storageOf(pod),
    ownerReferences,
  ]);
}

export const POD_LIMITS: readonly Limit[] = [
  { what: "containers", most: 1000, count: (pod) => overContainers(pod, () => 1) },
  {
    what: "requests and limits",
    most: 5000,
    count: (pod) => overContainers(pod, amountCount) + amountCount(specOf(pod)) + keyCount(specOf(pod).overhead),
  },
  // No instance type attaches more than 128.
  { what: "claims and CSI volumes", most: 256, count: (pod) => storageOf(pod).length },
  { what: "labels", most: MOST_KEYS, count: (pod) => keyCount(metadataOf(pod).labels) },
  { what: "annotations", most: MOST_KEYS, count: (pod) => keyCount(metadataOf(pod).annotations) },
  { what: "tolerations", most: 256, count: (pod) => itemsOf(specOf(pod).tolerations).length },
  { what: "node affinity terms", most: 256, count: (pod) => nodeTerms(pod).length },
  {
    what: "node selector keys and node affinity expressions",
    most: 1000,
    count: (pod) => keyCount(specOf(pod).nodeSelector) + overExpressions(pod, ({ length }) => length),
  },
  { what: "node affinity values", most: MOST_VALUES, count: (pod) => overExpressions(pod, valueCount) },
  {
    what: "pod affinity and anti-affinity terms",
    most: 256,
    count: (pod) => itemsOf(required(pod, "podAffinity")).length + itemsOf(required(pod, "podAntiAffinity")).length,
  },
  { what: "characters in a name or a slotkeeper.io annotation", most: LONGEST_TEXT, count: longestText },
  { what: "bytes of placement, storage and owners", most: 256 * 1024, count: weightKept },
];

function shortEntries(map: unknown): Fields | undefined {
  if (keyCount(map) > MOST_KEYS) return undefined;
  return Object.fromEntries(Object.entries(fieldsOf(map)).filter(([, value]) => lengthOf(value) <= LONGEST_TEXT));
}

/** A container can name a hundred thousand resources, and only these are counted. */
function withCountedAmounts(container: unknown): Fields {
  const { name, restartPolicy, resources } = fieldsOf(container);
  const counted = (amounts: unknown): unknown => {
    const { cpu, memory, [BRANCH_ENI]: branch } = fieldsOf(amounts);
    return amounts && { cpu, memory, [BRANCH_ENI]: branch };
  };
  const { requests, limits } = fieldsOf(resources);
  return { name, restartPolicy, resources: resources && { requests: counted(requests), limits: counted(limits) } };
}

/**
 * The pod with the limit that it passes, as `excess`. Such a pod keeps only what makes it one pod with its requests, so
 * it frees no room, claims none besides, and costs a ledger no more than a plain pod does.
 */
export function withinLimits(pod: unknown): unknown {
  if (!isFields(pod)) return pod;
  const { metadata, spec, status } = pod;
  const excess = excessOf("pod", pod, POD_LIMITS);
  if (!excess) return { metadata, spec, status };
  const { labels, annotations, ownerReferences } = fieldsOf(metadata);
  const { nodeName, containers, initContainers, overhead, hostNetwork, priority, schedulingGates } = fieldsOf(spec);
  return {
    excess,
    metadata: {
      ...fieldsOf(metadata),
      labels: shortEntries(labels),
      annotations: shortEntries(annotations),
      ownerReferences: weightOf([ownerReferences]) > LONGEST_TEXT ? undefined : ownerReferences,
    },
    spec: {
      ...{ nodeName, overhead, hostNetwork, priority },
      resources: withCountedAmounts(spec).resources,
      containers: itemsOf(containers).map(withCountedAmounts),
      initContainers: itemsOf(initContainers).map(withCountedAmounts),
      schedulingGates: itemsOf(schedulingGates).slice(0, 1),
    },
    status,
  };
}
