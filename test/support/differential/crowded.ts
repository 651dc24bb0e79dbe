import { thousandths } from "../cluster/pods.ts";
import type { Dice } from "./dice.ts";
import { addressesOf, TYPES } from "./objects.ts";
import type { Daemon, Plan, TypeName, Workload } from "./plan.ts";

const SMALL_MILLICORES = 10;
/** With two, the node stays open for one more S3 pod. */
const FREE_SLOTS = [0, 1, 1, 0, 1, 2];
const S3 = { driver: "mountpoint", shared: false } as const;

/** An m7a.large runs out of slots, and an m7a.medium out of addresses, so that it is tainted. */
const URGENT = [
  { priority: "high", mount: S3, types: ["m7a.large", "m7a.large", "m7a.large", "m7a.medium"] },
  { priority: "system-cluster-critical", mount: S3, types: ["m7a.large"] },
  { priority: "high", mount: undefined, types: ["m7a.medium"] },
] as const;

interface Site {
  readonly pool: string;
  readonly type: TypeName;
  readonly maxPods: number;
}

/**
 * Fills a node, or nearly, and lets batch pods hold its CPU. The churn removes the plain
 * pods, and the third wave brings S3 pods of a high priority for the room that they leave.
 */
function fill(dice: Dice, { pool, type, maxPods }: Site, daemons: readonly Daemon[]): Workload[] {
  const addresses = addressesOf(type) - daemons.filter(({ hostNetwork }) => !hostNetwork).length;
  // aws-node takes a slot, and neither an address nor CPU.
  const room = Math.min(maxPods - 1 - daemons.length, addresses);
  const [readers, batch, free] = type === "m7a.medium" ? [1, 2, 0] : [2, dice.between(2, 3), dice.oneOf(FREE_SLOTS)];
  const plain = room - 2 * readers - batch - free;
  const spareCpu = thousandths(TYPES[type].allocatable.cpu) - SMALL_MILLICORES * (daemons.length + readers + plain);
  // An urgent pod has a victim, so with its companion it takes one more slot at most.
  const newcomers = Math.min(2, Math.floor((plain + free - 1) / 2));
  const small = { pool, wave: 1, cpu: `${SMALL_MILLICORES}m` } as const;
  const workloads: Workload[] = [
    { ...small, name: `${pool}-reader`, replicas: readers, mount: S3 },
    { ...small, name: `${pool}-plain`, replicas: plain, scaledTo: 0 },
    { ...small, name: `${pool}-batch`, replicas: batch, priority: "low", cpu: `${Math.floor(spareCpu / batch)}m` },
    { ...small, name: `${pool}-newcomer`, replicas: newcomers, wave: 3, priority: "high", mount: S3 },
  ];
  return workloads.filter(({ replicas }) => replicas > 0);
}

/**
 * Full nodes, and urgent pods that must preempt. Each node is a pool of its own, so both runs place the first wave
 * alike, and their victims can be compared. Either each node gets an urgent pod, or one pod may choose among them.
 */
export function crowdedPlan(dice: Dice): Plan {
  const daemons = Array.from({ length: dice.between(0, 1) }, (_, index) => ({
    name: `daemon-${index}`,
    hostNetwork: dice.percent(50),
    critical: true,
    late: false,
  }));
  const first = dice.between(0, URGENT.length - 1);
  const kinds = [...URGENT, ...URGENT].slice(first, first + dice.oneOf([1, 2, 3, 3]));
  const chooses = kinds.length > 1 && dice.percent(25);
  const sites = kinds.map(({ types, ...kind }, index) => {
    const site: Site = { pool: `pool-${index}`, type: dice.oneOf<TypeName>(types), maxPods: dice.oneOf([12, 14]) };
    const cpu = dice.oneOf(site.type === "m7a.medium" ? ["300m", "600m"] : ["500m", "1000m"]);
    const pool = chooses ? undefined : site.pool;
    const urgent: Workload = { ...kind, name: `urgent-${index}`, replicas: 1, wave: 2, urgent: true, cpu, pool };
    return { ...site, workloads: [...fill(dice, site, daemons), ...(chooses && index > 0 ? [] : [urgent])] };
  });
  return {
    grows: false,
    disksPerNode: 0,
    publishes: "nothing",
    pools: sites.map(({ pool, type, maxPods }) => ({ name: pool, types: [type], maxPods })),
    nodes: sites.map(({ pool, type }) => ({ pool, type, zone: "a" })),
    daemons,
    workloads: sites.flatMap(({ workloads }) => workloads),
  };
}
