import { settlesOn } from "../../cluster/daemons.ts";
import type { Facts } from "../../cluster/facts.ts";
import type { Finding } from "../../cluster/finding.ts";
import { classOf, futureNodes } from "../../cluster/pools/pools.ts";
import { type NodeTemplate, templateOf } from "../../cluster/pools/templates.ts";
import { podLimit } from "../../ec2/addresses.ts";
import type { InstanceType } from "../../ec2/catalog.ts";
import { maxPodsBy } from "../../ec2/kubelet.ts";
import { launchableTypes } from "../../ec2/requirements.ts";
import { quote } from "../../plumbing/text.ts";
import { templateOfGroup } from "../../rules/max-pods/groups.ts";
import { groupsIn } from "../groups/index.ts";
import { appliedIn, type Trial } from "../judge.ts";

/** What a pool, a node group or a class without a pool launches. */
export interface Nodes {
  readonly template: NodeTemplate;
  readonly facts: Facts;
  readonly maxPods: ReadonlyMap<InstanceType, number | string>;
}

/** The title of the nodes that a denial is about. */
export function titleIn({ nodePool, nodeGroup, nodeClass }: Finding["facts"]): string {
  if (nodePool !== undefined) return `NodePool ${quote(String(nodePool))}`;
  return nodeGroup === undefined
    ? `EC2NodeClass ${quote(String(nodeClass))}`
    : `node group ${quote(String(nodeGroup))}`;
}

export function nodesIn(trial: Trial): Map<string, Nodes> {
  const facts = { view: appliedIn(trial).applied, config: trial.config };
  const all = new Map<string, Nodes>();
  function add(names: Finding["facts"], template: NodeTemplate): void {
    const of = maxPodsBy(template.boot);
    const maxPods = new Map(launchableTypes(template.catalog, template.launch).map((type) => [type, of(type)]));
    all.set(titleIn(names), { template, facts, maxPods });
  }
  const unused = new Set(facts.view.list("EC2NodeClass"));
  for (const pool of facts.view.list("NodePool")) {
    const nodeClass = classOf(pool, facts);
    if (!nodeClass) continue;
    unused.delete(nodeClass);
    add({ nodePool: pool.name }, templateOf(pool, nodeClass, facts));
  }
  for (const each of unused) add({ nodeClass: each.name }, templateOf(undefined, each, facts));
  for (const { group } of groupsIn(trial.manifests, trial.faults))
    if (group) add({ nodeGroup: group.name }, templateOfGroup(group, facts));
  return all;
}

export function areAlike({ maxPods }: Nodes, other: Nodes | undefined): boolean {
  return maxPods.size === other?.maxPods.size && [...maxPods].every(([type, pods]) => other.maxPods.get(type) === pods);
}

/** Files seldom hold the add-ons: the CNI, kube-proxy, a storage driver and an agent for identities or logs. */
const FEWEST_DAEMONS = 4;

/** Whether some type has a slot left beside its daemons. An autoscaler passes over those that have none. */
export function areOfUse({ template: { launch, pool }, facts, maxPods }: Nodes): boolean {
  const [daemons, nodeOf] = [[...facts.view.list("DaemonSet")], futureNodes(launch, pool?.taints ?? [])];
  return [...maxPods].some(
    ([type, pods]) =>
      Number(pods) > Math.max(FEWEST_DAEMONS, daemons.filter((each) => settlesOn(each, nodeOf(type))).length),
  );
}

/** The share of the pods that could start and no longer can, as a mean over the types. A type that is gone loses all. */
export function lossOf({ template: { network }, maxPods }: Nodes, after: Nodes | undefined): number {
  let loss = 0;
  for (const [type, pods] of maxPods) {
    const usable = Math.min(Number(pods), network ? podLimit(type, network) : Infinity);
    loss += Math.max(0, 1 - Number(after?.maxPods.get(type) ?? 0) / usable) || 0;
  }
  return loss / maxPods.size;
}
