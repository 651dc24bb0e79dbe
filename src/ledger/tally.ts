import { type Footprint, NOTHING, plus, sum } from "./resources.ts";

/** A volume of a pod that a companion pod will serve. */
export interface Mount {
  readonly driver: string;
  /** What its companions show of it. They do not show their workload, so they are matched by count within a group. */
  readonly group: string;
  /** Mounts with the same key share a companion on a node. Undefined for a mount that is never shared. */
  readonly key: string | undefined;
  readonly companion: Footprint;
  /** It has no claim, so no volume limit counts it. */
  readonly inline?: true;
  /** A volume that the companion claims for itself, with its size in bytes. */
  readonly cache?: { readonly className: string; readonly size: number };
}

export interface Companion {
  readonly group: string;
  /** A retired companion keeps its workloads and takes no new one. A closing one has none left. */
  readonly state: "open" | "retired" | "closing";
}

/** What a pod takes on a node, or is about to, with its companions. */
export interface Need {
  readonly uid: string;
  readonly createdAt: number;
  readonly footprint: Footprint;
  /** Only a starting pod is owed companions, and a leaving one offers nothing to share. */
  readonly stage: "starting" | "running" | "leaving";
  /** Whether the scheduler has placed it. A companion that waits for this node is not placed. */
  readonly placed: boolean;
  readonly mounts: readonly Mount[];
  readonly serves: Companion | undefined;
}

export interface Tally {
  /** What the scheduler sees. */
  readonly placed: Footprint;
  /** Companions that do not exist yet, or wait for the node. */
  readonly owed: Footprint;
  /** The keys of the mounts that one more pod could use at no cost. */
  readonly shareable: ReadonlySet<string>;
  /** The groups that are short of a companion. */
  readonly unserved: ReadonlySet<string>;
}

interface Group {
  /** The companion of each key. Those of one group differ where a class shares its mounts. */
  readonly companions: Map<string, Footprint>;
  /** Keys of workloads that still need a companion, and of those that already had one. */
  readonly starting: Set<string>;
  readonly served: Set<string>;
  readonly offered: Set<string>;
  earliestStarting: number;
  /** When each open companion was created. */
  readonly open: number[];
  retired: number;
}

function groupIn(groups: Map<string, Group>, name: string): Group {
  let group = groups.get(name);
  if (!group) {
    group = {
      companions: new Map(),
      starting: new Set(),
      served: new Set(),
      offered: new Set(),
      earliestStarting: Number.POSITIVE_INFINITY,
      open: [],
      retired: 0,
    };
    groups.set(name, group);
  }
  return group;
}

/** The companions owed to a group, for a number of starting keys of which `joining` are served already. */
function companionsOwed(group: Group): (starting: number, joining: number) => number {
  const { served, retired } = group;
  // With nobody served, a companion older than every starting pod was left by a workload that has gone.
  const open = served.size > 0 ? group.open : group.open.filter((createdAt) => createdAt >= group.earliestStarting);
  const present = open.length + Math.min(retired, served.size);
  return (starting, joining) => {
    // Which key a retired companion serves is unknown, so assume the worst: one that a starting pod wants too.
    const wanted = served.size + starting - joining + Math.min(retired, joining);
    return Math.min(starting, Math.max(0, wanted - present));
  };
}

/** Which keys have their companion already is unknown, so the smallest are owed, and those that nobody uses yet first. */
function smallestOwed({ starting, served, companions }: Group, count: number): Footprint[] {
  return [...starting]
    .map((key) => ({ used: Number(served.has(key)), size: companions.get(key) ?? NOTHING }))
    .sort((a, b) => a.used - b.used || a.size.cpu - b.size.cpu || a.size.memory - b.size.memory)
    .slice(0, count)
    .map(({ size }) => size);
}

function enter(groups: Map<string, Group>, need: Need): void {
  need.mounts.forEach((mount, position) => {
    const group = groupIn(groups, mount.group);
    const key = mount.key ?? `${need.uid}/${position}`;
    group.companions.set(key, mount.companion);
    if (need.stage === "starting") {
      group.starting.add(key);
      group.earliestStarting = Math.min(group.earliestStarting, need.createdAt);
    } else group.served.add(key);
    if (mount.key !== undefined && need.stage !== "leaving") group.offered.add(key);
  });
  if (need.serves?.state === "open") groupIn(groups, need.serves.group).open.push(need.createdAt);
  if (need.serves?.state === "retired") groupIn(groups, need.serves.group).retired++;
}

/** Adds up one node's needs. */
export function tally(needs: Iterable<Need>): Tally {
  const groups = new Map<string, Group>();
  const unserved = new Set<string>();
  let placed = NOTHING;
  let owed = NOTHING;
  for (const need of needs) {
    if (need.placed) placed = plus(placed, need.footprint);
    else owed = plus(owed, need.footprint);
    if (need.serves && !need.placed) unserved.add(need.serves.group);
    if (need.serves || need.mounts.length > 0) enter(groups, need);
  }
  const shareable = new Set<string>();
  for (const [name, group] of groups) {
    const { starting, served } = group;
    const owedFor = companionsOwed(group);
    const joining = [...starting].filter((key) => served.has(key)).length;
    const count = owedFor(starting.size, joining);
    if (count > 0) owed = plus(owed, sum(smallestOwed(group, count)));
    if (count > 0) unserved.add(name);
    for (const key of group.offered) {
      if (starting.has(key) || owedFor(starting.size + 1, joining + Number(served.has(key))) === count)
        shareable.add(key);
    }
  }
  return { placed, owed, shareable, unserved };
}

/** The mounts for which a pod would bring a new companion to the node. */
export function unshared(mounts: readonly Mount[], { shareable }: Pick<Tally, "shareable">): readonly Mount[] {
  return mounts.filter(({ key }) => key === undefined || !shareable.has(key));
}

export function withCompanions(own: Footprint, mounts: readonly Mount[]): Footprint {
  return mounts.reduce((total, { companion }) => plus(total, companion), own);
}
