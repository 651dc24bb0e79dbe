import { reservedEnisOf } from "../../cluster/autoscalers.ts";
import type { Facts } from "../../cluster/facts.ts";
import { cniOfPool } from "../../cluster/pools/cni.ts";
import { classOf, isAutoMode, launchOf } from "../../cluster/pools/pools.ts";
import { offeringsOf, templateOf } from "../../cluster/pools/templates.ts";
import { addressCount, limitArithmetic, podLimit } from "../../ec2/addresses.ts";
import { type Catalog, catalogOf, type InstanceType } from "../../ec2/catalog.ts";
import { defaultMaxPods, WINDOWS_DEFAULT } from "../../ec2/kubelet.ts";
import { classNameOf, type NodePool, nodeClassSchema } from "../../objects/karpenter.ts";
import { InputError } from "../../plumbing/errors.ts";
import { counted, didYouMean, quote } from "../../plumbing/text.ts";
import type { Host, Workload } from "../../sizing/fit.ts";
import { Overlay } from "../../store/store.ts";
import { expressionFor, hostsOfClass, hostsOfPool, type Plan, planOf } from "./plan.ts";

/** Null stands for unlimited, and for a maxPods that cannot be known. */
export interface Row extends Plan {
  readonly instanceType: string;
  readonly addresses: number | null;
  readonly limit: number | null;
  /** What the kubelet gets: the pool's setting, or Karpenter's default. */
  readonly maxPods: number | null;
  readonly arithmetic: string;
}

export interface Limits {
  readonly nodePool: string | null;
  /** Tightest first. */
  readonly types: readonly Row[];
  /** The address ceiling. It says nothing of memory. */
  readonly highestSafeMaxPods: number | null;
  /** The one value that suits every type on which a pod fits. */
  readonly recommendedMaxPods: number | null;
  /** In CEL, where the types' values differ. */
  readonly expression: string | null;
  readonly notes: readonly string[];
}

const ASSUMED = "No CNI settings were given, so these are for the VPC CNI's defaults.";

const NEEDS_GATE =
  "The expression is for an EC2NodeClass, and needs NodeClassCEL=true in Karpenter's AWS_FEATURE_GATES. That gate is off by default, and the class then launches no node. nodeadm cannot evaluate it.";
const ON_WINDOWS = "Windows schedules addresses as a resource";

function finite(value: number | undefined): number | null {
  return value !== undefined && Number.isFinite(value) ? value : null;
}

type Ceiling = Omit<Row, keyof Plan>;

/** `isSettable` is false for Auto Mode, which has no maxPods. */
function limitsOf(
  nodePool: string | null,
  hosts: ReadonlyMap<Host, Ceiling>,
  workload: Workload,
  notes: readonly string[],
  isSettable = true,
): Limits {
  const most = Number.MAX_SAFE_INTEGER;
  const rows = [...hosts].map(([host, ceiling]): Row => ({ ...ceiling, ...planOf(workload, host) }));
  const types = rows.sort(
    (a, b) => (a.limit ?? most) - (b.limit ?? most) || a.instanceType.localeCompare(b.instanceType),
  );
  const values = new Set(isSettable ? types.flatMap(({ recommendedMaxPods }) => recommendedMaxPods ?? []) : []);
  const unfit = types.filter(({ fits }) => fits === 0);
  const ofUnfit = unfit[0]
    ? [`No such pod fits on ${counted(unfit.length, "type")}, such as ${unfit[0].instanceType}.`]
    : [];
  const highestSafeMaxPods = types[0]?.limit ?? null;
  // Pods on branch ENIs need none of the node's addresses. Any other value must suit the unfit types too.
  const ceiling = workload.hasBranchEni ? Infinity : (highestSafeMaxPods ?? Infinity);
  const expression = (values.size > 1 && expressionFor([...hosts.keys()])) || null;
  return {
    ...{ nodePool, types, highestSafeMaxPods },
    recommendedMaxPods: values.size > 0 ? Math.min(ceiling, ...values) : null,
    expression,
    notes: [...(expression ? [NEEDS_GATE] : []), ...notes, ...ofUnfit],
  };
}

/** A type by its name, or all the types of a family. */
export function typesNamed(word: string, catalog: Catalog): InstanceType[] {
  const name = word.toLowerCase();
  const exact = catalog.get(name);
  const types = exact ? [exact] : [...catalog.values()].filter((type) => type.name.startsWith(`${name}.`));
  if (types.length > 0) return types;
  const known = name.includes(".") ? catalog.keys() : [...catalog.keys()].map((each) => each.split(".")[0] ?? "");
  const hint = didYouMean(name, known) || " A new type can be added under instanceTypes in the config.";
  throw new InputError(`${JSON.stringify(word)} is no instance type, family or file that is known.${hint}`);
}

const FAMILIES = ["AL2023", "AL2", "Ubuntu", "Bottlerocket", "Windows"];

const ANY_FAMILY = "No --ami-family was given, so memory is taken to be reserved for maxPods, as on Bottlerocket.";

export function limitsOfTypes(
  words: readonly string[],
  family: string | undefined,
  workload: Workload,
  facts: Facts,
): Limits {
  const spec = { amiFamily: family ?? "Bottlerocket" };
  const nodeClass = nodeClassSchema.parse({ metadata: { name: "" }, spec });
  if (!FAMILIES.includes(nodeClass.family))
    throw new InputError(`--ami-family ${quote(spec.amiFamily)} is none of ${FAMILIES.join(", ")}`);
  const { knownCni } = templateOf(undefined, nodeClass, facts);
  if (knownCni.source === "unknown" && nodeClass.family !== "Windows")
    throw new InputError(`the CNI is unknown: ${knownCni.reason}. Pass --cni.`);
  const hostOf = hostsOfClass(undefined, nodeClass, facts);
  const types = new Set(words.flatMap((word) => typesNamed(word, catalogOf(facts.config.instanceTypes))));
  const hosts = [...types].map(hostOf).map((host): [Host, Ceiling] => {
    const { type, network, isWindows } = host;
    const ofLinux = {
      addresses: finite(addressCount(type, network)),
      limit: finite(podLimit(type, network)),
      maxPods: defaultMaxPods(type, reservedEnisOf(facts)),
      arithmetic: limitArithmetic(type, network),
    };
    const ofWindows = { addresses: null, limit: null, maxPods: WINDOWS_DEFAULT, arithmetic: ON_WINDOWS };
    return [host, { instanceType: type.name, ...(isWindows ? ofWindows : ofLinux) }];
  });
  const notes = [knownCni.source === "assumed" && ASSUMED, !family && ANY_FAMILY].filter((note) => note !== false);
  return limitsOf(null, new Map(hosts), workload, notes);
}

export function limitsOfPool(pool: NodePool, workload: Workload, given: Facts): Limits {
  const notes: string[] = [];
  const view = new Overlay(given.view);
  const className = classNameOf(pool);
  if (className !== undefined && !classOf(pool, given)) {
    view.put("EC2NodeClass", className, nodeClassSchema.parse({ metadata: { name: className } }));
    notes.push(
      `EC2NodeClass ${JSON.stringify(className)} was not given, so AL2023 with Karpenter's default maxPods is assumed.`,
    );
  }
  if (isAutoMode(pool) && !view.get("NodeClass", pool.classRef?.name ?? ""))
    notes.push(
      `NodeClass ${JSON.stringify(pool.classRef?.name)} was not read, so it is assumed to have no pod subnets.`,
    );
  const facts = { view, config: given.config };
  const name = `NodePool ${JSON.stringify(pool.name)}`;
  const offerings = offeringsOf(pool, facts);
  if (!offerings) throw new InputError(`${name} refers neither to an EC2NodeClass nor to Auto Mode's NodeClass`);
  if (offerings.length === 0) throw new InputError(`${name} can launch no instance type that is known`);
  const knownCni = cniOfPool(pool.name, launchOf(pool, classOf(pool, facts)), facts);
  if (knownCni.source === "unknown")
    throw new InputError(`the CNI of ${name} is unknown: ${knownCni.reason}. Pass --cni.`);
  if (knownCni.source === "assumed") notes.push(ASSUMED);
  const hostOf = hostsOfPool(pool, facts);
  const hosts = offerings.map(({ type, addresses, limit, maxPods, network }): [Host, Ceiling] => [
    hostOf(type),
    {
      instanceType: type.name,
      addresses: finite(addresses),
      limit: finite(limit),
      maxPods: finite(maxPods),
      arithmetic: network ? limitArithmetic(type, network) : ON_WINDOWS,
    },
  ]);
  return limitsOf(pool.name, new Map(hosts), workload, notes, !isAutoMode(pool));
}
