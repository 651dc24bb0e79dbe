import { Dice } from "./dice.ts";

export const TYPE_NAMES = ["m7a.medium", "m7a.large", "m7a.xlarge"] as const;
export type TypeName = (typeof TYPE_NAMES)[number];
export type Domain = "host" | "zone";

export const STEPS = ["the first wave", "the second wave", "the churn", "the third wave"] as const;
export type Step = (typeof STEPS)[number];

export interface Pool {
  readonly name: string;
  readonly types: readonly TypeName[];
  /** More than 8 overstates an m7a.medium. Without it, each type has AWS's default. */
  readonly maxPods?: number;
}

export interface Daemon {
  readonly name: string;
  readonly hostNetwork: boolean;
  /** System-critical, and tolerant of every taint. */
  readonly critical: boolean;
  /** It comes with the second wave, when nodes may be full. */
  readonly late: boolean;
}

export interface Workload {
  readonly name: string;
  readonly replicas: number;
  /** The third wave comes after the churn. */
  readonly wave: 1 | 2 | 3;
  readonly cpu: string;
  readonly priority?: "low" | "high" | "system-cluster-critical";
  /** It has to preempt, on nodes that hold the same pods in both runs. */
  readonly urgent?: boolean;
  readonly hostNetwork?: boolean;
  readonly mount?: { readonly driver: "mountpoint" | "juicefs"; readonly shared: boolean; readonly cpu?: string };
  readonly disk?: "claim" | "ephemeral";
  /** Its disk is carved from a node's bytes, with this many gibibytes. Otherwise it is a static one. */
  readonly carved?: number;
  readonly pool?: string;
  readonly types?: readonly TypeName[];
  /** The workload whose pods it will not share a node with, which may be itself. */
  readonly avoids?: string;
  readonly follows?: { readonly workload: string; readonly within: Domain };
  readonly spread?: { readonly over: Domain; readonly required: boolean };
  /** In a namespace of its own: a limit on pods, or a ban on terms that name other namespaces. */
  readonly quota?: { readonly pods: number } | "no-cross-namespace-terms";
  /** The replicas after the churn. */
  readonly scaledTo?: number;
  /** How many of its pods the churn deletes. */
  readonly deleted?: number;
}

/** A cluster and what happens in it, as plain data. */
export interface Plan {
  readonly grows: boolean;
  /** Undefined leaves it to slotkeeper. */
  readonly launchAhead?: false;
  readonly disksPerNode: number;
  /** How the driver that carves disks shows what is left. */
  readonly publishes: "capacity" | "annotation" | "nothing";
  readonly pools: readonly Pool[];
  readonly nodes: readonly { readonly pool: string; readonly type: TypeName; readonly zone: string }[];
  readonly daemons: readonly Daemon[];
  readonly workloads: readonly Workload[];
  /** The zones whose subnets have no address to give. */
  readonly fullZones?: readonly string[];
  /** When slotkeeper is killed, counted from the start of a step or from the rest that follows it. */
  readonly kill?: { readonly step: Step; readonly from: "start" | "rest"; readonly afterMs: number };
}

function drawPool(dice: Dice, name: string): Pool {
  const types = dice.oneOf<readonly TypeName[]>([
    ["m7a.medium"],
    ["m7a.medium"],
    ["m7a.large"],
    ["m7a.medium", "m7a.large"],
    TYPE_NAMES,
  ]);
  return { name, types, maxPods: dice.oneOf([undefined, 7, 8, 11, 11, 14]) };
}

function drawDaemons(dice: Dice): Daemon[] {
  const early = Array.from({ length: dice.between(0, 2) }, (_, index) => `daemon-${index}`);
  return [...early, ...(dice.percent(50) ? ["late-daemon"] : [])].map((name) => ({
    name,
    hostNetwork: dice.percent(50),
    critical: dice.percent(50),
    late: !early.includes(name),
  }));
}

function drawWorkload(dice: Dice, index: number, { grows, pools }: Pick<Plan, "grows" | "pools">): Workload {
  const name = `app-${index}`;
  const earlier = `app-${dice.between(0, Math.max(0, index - 1))}`;
  const disk = dice.maybe(30, dice.oneOf(["claim", "claim", "ephemeral"]));
  const avoids = dice.maybe(20, dice.oneOf([name, earlier]));
  // The first is large and the second is late, so that most seeds have pods that arrive at full nodes.
  const [fewest, most] = disk || avoids === name ? [2, 3] : index === 0 ? [6, 12] : [2, 6];
  const replicas = dice.between(fewest, most);
  const late = index === 1 || (index > 1 && dice.percent(30));
  const driver = dice.oneOf(["mountpoint", "mountpoint", "juicefs"]);
  const pool = dice.oneOf(pools);
  const churn = dice.oneOf(["none", "scale", "delete"]);
  return {
    name,
    replicas,
    wave: late ? 2 : 1,
    cpu: dice.oneOf(["10m", "10m", "100m", "300m"]),
    priority: dice.maybe(late ? 60 : 30, dice.oneOf(["low", "high", late ? "high" : "low"])),
    hostNetwork: dice.maybe(late ? 30 : 10, true),
    mount: dice.maybe(55, {
      driver,
      shared: dice.percent(50),
      cpu: dice.maybe(driver === "juicefs" ? 65 : 35, dice.oneOf(["100m", "500m"])),
    }),
    disk,
    pool: dice.maybe(20, pool.name),
    types: dice.maybe(10, pool.types.slice(-1)),
    avoids,
    // The stand-in autoscaler weighs neither affinity nor spread, so with it a required one would wait by chance.
    follows: dice.maybe(index > 0 ? 15 : 0, {
      workload: earlier,
      within: grows ? "zone" : dice.oneOf(["host", "zone"]),
    }),
    spread: dice.maybe(25, { over: dice.oneOf(["host", "zone"]), required: !grows }),
    quota: dice.maybe(20, dice.oneOf([{ pods: dice.between(1, replicas) }, "no-cross-namespace-terms"])),
    scaledTo: churn === "scale" ? dice.between(0, replicas + 2) : undefined,
    deleted: churn === "delete" ? dice.between(1, replicas) : undefined,
  };
}

/** Carved disks have dice of their own, so that the rest of a seed's cluster does not depend on them. */
export function mixedPlan(seed: number, mayGrow = true): Plan {
  const [plan, dice] = [drawPlan(new Dice(seed), mayGrow), new Dice(-seed)];
  const workloads = plan.workloads.map((workload): Workload => {
    const carved = dice.maybe(workload.disk ? 50 : workload.replicas <= 4 ? 25 : 0, dice.oneOf([15, 40, 40, 70]));
    return carved ? { ...workload, disk: workload.disk ?? dice.oneOf(["claim", "ephemeral"]), carved } : workload;
  });
  return { ...plan, workloads, publishes: dice.oneOf(["capacity", "capacity", "annotation", "nothing"]) };
}

function drawPlan(dice: Dice, mayGrow: boolean): Omit<Plan, "publishes"> {
  const grows = dice.percent(50) && mayGrow;
  const pools = ["general", ...(dice.percent(30) ? ["batch"] : [])].map((name) => drawPool(dice, name));
  const nodes = Array.from({ length: grows ? dice.between(0, 2) : dice.between(2, 3) }, (_, index) => {
    const pool = dice.oneOf(pools);
    return { pool: pool.name, type: dice.oneOf(pool.types), zone: grows || index % 2 === 0 ? "a" : "b" };
  });
  return {
    grows,
    launchAhead: grows ? dice.maybe(30, false) : undefined,
    disksPerNode: dice.between(1, 2),
    pools,
    nodes,
    daemons: drawDaemons(dice),
    workloads: Array.from({ length: dice.between(3, 4) }, (_, index) => drawWorkload(dice, index, { grows, pools })),
  };
}
