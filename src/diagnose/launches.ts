import { type FutureNode, selects, tolerates } from "../cluster/matching.ts";
import { classOf, futureNodes } from "../cluster/pools/pools.ts";
import { offeringsOf } from "../cluster/pools/templates.ts";
import { isTypeLabel } from "../ec2/labels.ts";
import { EVERYTHING, meetsMinValues } from "../ec2/requirements.ts";
import { RESOURCES, type Resource } from "../ledger/resources.ts";
import { BRANCH_ENI } from "../objects/bounds.ts";
import { classNameOf, type NodeClass, type NodePool } from "../objects/karpenter.ts";
import { HOSTNAME, type Placement } from "../objects/labels.ts";
import type { Pod } from "../objects/pod.ts";
import { formatSize } from "../objects/quantity.ts";
import { oneNodeIn } from "../objects/storage.ts";
import { counted, quote, shellWord } from "../plumbing/text.ts";
import { allowanceOf, DEVICES, isWithin, type NewNode, newNodesOf, type PoolNodes } from "../sizing/new-nodes.ts";
import { EPHEMERAL_STORAGE, labelKey } from "../sizing/wants.ts";
import { first } from "../store/view.ts";
import type { Scene } from "./cause.ts";
import { amountOf, reachesOf, requestsOf, unmetBy } from "./filters.ts";
import { describeSelector, describeTaint } from "./obstacle.ts";
import { onceForAlike } from "./survey.ts";

/** The later it stands, the more of a pool has suited the pod. `toleration` is a taint with nothing else in the way. */
const HINDRANCES = ["taint", "requirements", "toleration", "idle", "size", "limits"] as const;

/** Why a pool launches no node for a pod. */
export interface Hindrance {
  readonly kind: (typeof HINDRANCES)[number];
  readonly why: string;
  readonly fix: string;
}

export interface PoolAnswer {
  readonly pool: NodePool;
  /** Undefined if it could launch one. */
  readonly hindrance: Hindrance | undefined;
}

function hostOf({ launch, labels, pool }: PoolNodes): (node?: NewNode) => FutureNode {
  const ofType = futureNodes(launch, pool.taints);
  return (node) => ({
    taints: pool.taints,
    label(written) {
      const key = labelKey(written);
      if (key === HOSTNAME) return undefined;
      if (!isTypeLabel(key, launch.provider)) return labels.get(key);
      return node ? ofType(node.type).label(key) : EVERYTHING;
    },
  });
}

function whyIdle(
  pool: NodePool,
  nodeClass: NodeClass | undefined,
  { view }: Scene,
): Omit<Hindrance, "kind"> | undefined {
  const className = classNameOf(pool);
  if (pool.isStatic)
    return { why: "it keeps a set number of nodes", fix: `Raise the replicas of NodePool ${quote(pool.name)}.` };
  const isMissing =
    className !== undefined && !nodeClass && (view.source === "live" || !!first(view.list("EC2NodeClass")));
  if (isMissing)
    return {
      why: `its EC2NodeClass ${quote(className)} does not exist`,
      fix: "Create the class, or correct the pool's nodeClassRef.",
    };
  if (nodeClass?.unready || nodeClass?.deleting) {
    const fix = `Its conditions say what it lacks: kubectl describe ec2nodeclass ${shellWord(nodeClass.name)}`;
    return {
      why: `its EC2NodeClass ${quote(nodeClass.name)} is ${nodeClass.deleting ? "being deleted" : "not ready"}`,
      fix,
    };
  }
  if (!pool.unready && !pool.deleting) return undefined;
  return {
    why: pool.deleting ? "it is being deleted" : "it is not ready",
    fix: `Its conditions say why: kubectl describe nodepool ${shellWord(pool.name)}`,
  };
}

/** The kubelet keeps a gibibyte, and evicts pods when a tenth is left. */
function scratchOn({ type }: NewNode, { scratchBytes, usesInstanceStore }: NodeClass): number {
  return (usesInstanceStore && type.localNvmeGB ? type.localNvmeGB * 1e9 : scratchBytes) * 0.9 - 2 ** 30;
}

/** Karpenter knows of these without the table saying how many a type has. */
const KNOWN_TO_KARPENTER = /^(aws\.amazon\.com\/neuron|vpc\.amazonaws\.com\/)/;

function offered(resource: string, node: NewNode, nodeClass: NodeClass | undefined): number {
  if (resource in RESOURCES) return node.room[resource as Resource];
  if (resource === EPHEMERAL_STORAGE) return nodeClass ? scratchOn(node, nodeClass) : Infinity;
  return DEVICES.get(resource)?.(node) ?? (KNOWN_TO_KARPENTER.test(resource) ? Infinity : 0);
}

function tooSmall(
  resource: string,
  needed: number,
  nodes: readonly NewNode[],
  { pool }: PoolNodes,
  nodeClass?: NodeClass,
): Hindrance {
  const [largest] = nodes.toSorted((a, b) => offered(resource, b, nodeClass) - offered(resource, a, nodeClass));
  const most = largest ? Math.max(0, offered(resource, largest, nodeClass)) : 0;
  const kind = "size";
  if (resource === EPHEMERAL_STORAGE && nodeClass) {
    const hasNvme = !nodeClass.usesInstanceStore && nodes.some(({ type }) => (type.localNvmeGB ?? 0) * 0.9e9 > needed);
    const counts = nodeClass.usesInstanceStore
      ? ""
      : `, since Karpenter counts only the root volume of ${formatSize(nodeClass.scratchBytes)}${hasNvme ? " and not the types' NVMe disks" : ""}`;
    return {
      kind,
      why: `no type has ${amountOf(resource, needed)}${counts}`,
      fix: `${hasNvme ? "Set instanceStorePolicy: RAID0, or enlarge" : "Enlarge"} the root volume under blockDeviceMappings, in EC2NodeClass ${quote(nodeClass.name)}.`,
    };
  }
  if (!(resource in RESOURCES || DEVICES.has(resource))) {
    return {
      kind,
      why: `Karpenter knows no type that has ${resource}`,
      fix: "Declare the resource in a NodeOverlay, or use a node group for this pod.",
    };
  }
  const has =
    most > 0
      ? `the largest, ${largest?.type.name}, has ${amountOf(resource, most)} beside its daemons`
      : resource in RESOURCES
        ? "their daemons leave none"
        : "none of them has any";
  return {
    kind: most === 0 && DEVICES.has(resource) ? "requirements" : kind,
    why: `no type has ${amountOf(resource, needed)}: ${has}`,
    fix: `Allow ${resource === BRANCH_ENI || resource.includes("gpu") ? "such" : "larger"} types in NodePool ${quote(pool.name)}, or lower the request.`,
  };
}

function unmatched(placement: Placement, of: string, hosts: readonly FutureNode[], pool: NodePool): Hindrance {
  const [unmet = []] = hosts.map((host) => unmetBy(host, placement)).sort((a, b) => a.length - b.length);
  const isUndeclared = unmet.every(({ key }) => hosts.every((host) => host.label(key) === undefined));
  return {
    kind: "requirements",
    why: `${isUndeclared ? "it has no label for" : "its requirements or subnets rule out"} ${describeSelector(unmet)}, which ${of}`,
    fix: `${isUndeclared ? "Add the label to the template of" : "Allow that in"} NodePool ${quote(pool.name)}${of === "the pod selects" ? ", or change the pod's selector" : ""}.`,
  };
}

function hindranceOf(pod: Pod, pool: NodePool, scene: Scene): Hindrance | undefined {
  const taint = pool.taints.find((each) => !tolerates(pod.placement.tolerations, each));
  const other = hindranceBesideTaints(pod, pool, scene);
  if (!taint) return other;
  return {
    kind: other ? "taint" : "toleration",
    why: `the pod does not tolerate ${describeTaint(taint)}`,
    fix: `If the pod belongs in NodePool ${quote(pool.name)}, give it that toleration.`,
  };
}

function hindranceBesideTaints(pod: Pod, pool: NodePool, scene: Scene): Hindrance | undefined {
  const [source, nodeClass] = [newNodesOf(pool, scene), classOf(pool, scene)];
  const host = hostOf(source);
  const isSized = source.nodes.length > 0;
  let nodes: readonly (NewNode | undefined)[] = isSized ? source.nodes : [undefined];
  // Karpenter does not read a local volume's hostname.
  const ofVolumes = reachesOf(pod, scene).filter(({ terms }) => !oneNodeIn(terms)?.startsWith(HOSTNAME));
  for (const placement of [pod.placement, ...ofVolumes]) {
    const matching = nodes.filter((node) => selects(placement, host(node)));
    if (matching.length === 0)
      return unmatched(
        placement,
        placement === pod.placement ? "the pod selects" : "its volume needs",
        nodes.map(host),
        pool,
      );
    nodes = matching;
  }
  const idle = whyIdle(pool, nodeClass, scene);
  if (idle) return { kind: "idle", ...idle };
  if (!isSized && offeringsOf(pool, scene)?.length === 0) {
    return {
      kind: "idle",
      why: "its requirements match no known instance type",
      fix: `Widen the requirements of NodePool ${quote(pool.name)}.`,
    };
  }
  let sized = nodes.filter((node) => node !== undefined);
  for (const [resource, needed] of isSized ? requestsOf(pod) : []) {
    const enough = sized.filter((node) => offered(resource, node, nodeClass) >= needed);
    if (enough.length === 0) return tooSmall(resource, needed, sized, source, nodeClass);
    sized = enough;
  }
  if (
    isSized &&
    !meetsMinValues(
      sized.map(({ type }) => type),
      source.launch,
    )
  ) {
    return {
      kind: "size",
      why: `the ${counted(sized.length, "type")} that suit the pod are too few for its minValues`,
      fix: `Lower minValues in NodePool ${quote(pool.name)}, or allow more types.`,
    };
  }
  const allowance = allowanceOf(source, scene.view);
  const blocking = allowance.find(
    (entry) => !sized.some((node) => isWithin([entry], node)) && (isSized || entry[1] <= 0),
  );
  if (!blocking) return undefined;
  const [name] = blocking;
  const [used, limit] = [pool.usage[name] ?? 0, pool.limits[name] ?? 0].map((value) => amountOf(name, value));
  return {
    kind: "limits",
    why: `it uses ${used} of its limit of ${limit}, and no node for the pod fits in the rest`,
    fix: `Raise limits.${name} of NodePool ${quote(pool.name)}.`,
  };
}

/** For each NodePool, whether it could launch a node for the pod. Those that could come first, and then the nearest. */
export const launchesFor = onceForAlike((pod, scene): readonly PoolAnswer[] => {
  const rank = ({ hindrance }: PoolAnswer): number =>
    hindrance ? HINDRANCES.indexOf(hindrance.kind) : HINDRANCES.length;
  return [...scene.view.list("NodePool")]
    .map((pool) => ({ pool, hindrance: hindranceOf(pod, pool, scene) }))
    .sort((a, b) => rank(b) - rank(a) || a.pool.name.localeCompare(b.pool.name));
});
