import { catalogOf, type InstanceType } from "../../ec2/catalog.ts";
import { canonicalKey, isTypeLabel, LAUNCH_LABELS, labelOf } from "../../ec2/labels.ts";
import {
  EVERYTHING,
  intersect,
  isEmpty,
  type Launch,
  launchableTypes,
  setOf,
  setsOf,
  type ValueSet,
} from "../../ec2/requirements.ts";
import { classNameOf, type NodeClass, type NodePool } from "../../objects/karpenter.ts";
import {
  AUTO_MODE,
  AUTO_NODE_CLASS,
  asRequirements,
  CAPACITY_TYPE,
  COMPUTE_TYPE,
  HOSTNAME,
  KARPENTER_AWS,
  type Labels,
  NODE_CLASS,
  NODE_POOL,
  OS,
  type Placement,
  type Taint,
} from "../../objects/labels.ts";
import type { Facts } from "../facts.ts";
import { FUTURE_NAME, type FutureNode, runsOn } from "../matching.ts";

export function classOf(pool: NodePool, { view }: Facts): NodeClass | undefined {
  const name = classNameOf(pool);
  return name === undefined ? undefined : view.get("EC2NodeClass", name);
}

export function isAutoMode({ classRef }: NodePool): boolean {
  return classRef?.group === AUTO_MODE;
}

function poolLabels(pool: NodePool): Labels {
  const className = classNameOf(pool);
  return {
    ...pool.templateLabels,
    [NODE_POOL]: pool.name,
    ...(className !== undefined && { [NODE_CLASS]: className }),
    ...(isAutoMode(pool) && { [COMPUTE_TYPE]: "auto", [AUTO_NODE_CLASS]: pool.classRef?.name ?? "" }),
  };
}

export function launchOf(pool: NodePool | undefined, nodeClass: NodeClass | undefined): Launch {
  return {
    provider: pool && isAutoMode(pool) ? AUTO_MODE : KARPENTER_AWS,
    family: nodeClass?.family,
    requirements: pool ? [...pool.requirements, ...asRequirements(poolLabels(pool))] : [],
  };
}

/** The node that a launch would give for each type. */
export function futureNodes(launch: Launch, taints: readonly Taint[]): (type: InstanceType) => FutureNode {
  const { provider, family } = launch;
  const promised = setsOf(launch.requirements);
  const labelOn = (type: InstanceType, key: string): string | ValueSet | undefined => {
    // Of some types only the ENI figures are known, and a missing figure rules nothing out.
    if (isTypeLabel(key, provider)) return labelOf(type, key, provider) ?? (type.vcpus ? undefined : EVERYTHING);
    if (key === HOSTNAME) return FUTURE_NAME;
    if (key === OS && family) return family === "Windows" ? "windows" : "linux";
    const set = promised.get(key) ?? (LAUNCH_LABELS.includes(key) ? EVERYTHING : undefined);
    if (key === CAPACITY_TYPE && set && type.spot === false) return intersect(set, NOT_SPOT);
    return set && !isEmpty(set) ? set : undefined;
  };
  return (type) => ({ taints, label: (key) => labelOn(type, canonicalKey(key)) });
}

const NOT_SPOT = setOf({ key: CAPACITY_TYPE, operator: "NotIn", values: ["spot"] });

export function typesOf(launch: Launch, { config }: Facts): readonly InstanceType[] {
  return launchableTypes(catalogOf(config.instanceTypes), launch);
}

/** Whether a pod may run on some node of a launch. */
export function runsOnLaunch(placement: Placement, launch: Launch, taints: readonly Taint[], facts: Facts): boolean {
  const nodeOfType = futureNodes(launch, taints);
  return typesOf(launch, facts).some((type) => runsOn(placement, nodeOfType(type)));
}
