import { catalogOf } from "../../ec2/catalog.ts";
import { ciliumIn } from "../../ec2/cilium.ts";
import { isTypeLabel, labelOf } from "../../ec2/labels.ts";
import { type Launch, launchableTypes } from "../../ec2/launchable.ts";
import type { DaemonSet } from "../../objects/daemon-set.ts";
import { NODE_POOL } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import type { Taint } from "../../objects/placement.ts";
import { BoundedCache } from "../../plumbing/cache.ts";
import { isKeptFromHost } from "../administrators.ts";
import { settlesOn } from "../daemons.ts";
import { derivedFacts, type Facts } from "../facts.ts";
import { keysAskedBy } from "../matching.ts";
import { futureNodes } from "./pools.ts";

/** The CNI's agent and kube-proxy, which files seldom hold. */
const USUAL = /^(aws-node|cilium|kube-proxy)$/;

const onHostNetwork = derivedFacts(({ view }) => ({
  daemons: [...view.list("DaemonSet")].filter(
    ({ needsAddress, namespace }) => !needsAddress && !isKeptFromHost(namespace, view),
  ),
  byLaunch: new BoundedCache<readonly DaemonSet[]>(512),
}));

function podsOf(pool: string, { config, view }: Facts, running: () => readonly DaemonSet[]): number {
  const set = config.nodePools[pool]?.hostNetworkPods ?? config.hostNetworkPods;
  if (set !== undefined) return set;
  const usual = ciliumIn(view)?.config.replacesKubeProxy ? 1 : 2;
  const daemons = running();
  const isWhole = view.source === "live" || daemons.some(({ name }) => USUAL.test(name));
  return isWhole ? Math.max(usual, daemons.length) : usual + daemons.length;
}

/** One type is tried for each set of values of the labels that the daemon asks about. */
function runsOnAll(daemon: DaemonSet, launch: Launch, taints: readonly Taint[], { config }: Facts): boolean {
  const keys = keysAskedBy(daemon.placement).filter((key) => isTypeLabel(key, launch.provider));
  const all = launchableTypes(catalogOf(config.instanceTypes), launch);
  const types = keys.length > 0 ? all : all.slice(0, 1);
  const samples = new Map(types.map((type) => [keys.map((key) => labelOf(type, key, launch.provider)).join(), type]));
  const nodeOfType = futureNodes(launch, taints);
  return [...samples.values()].every((type) => settlesOn(daemon, nodeOfType(type)));
}

/** The pods that need no address on every node of a launch. */
export function hostNetworkPodsOf(pool: string, launch: Launch, taints: readonly Taint[], facts: Facts): number {
  return podsOf(pool, facts, () => {
    const { daemons, byLaunch } = onHostNetwork(facts);
    const running = (): DaemonSet[] => daemons.filter((daemon) => runsOnAll(daemon, launch, taints, facts));
    return daemons.length > 0 ? byLaunch.get(JSON.stringify([launch, taints]), running) : daemons;
  });
}

export function hostNetworkPodsOn(node: Node, facts: Facts): number {
  const running = (): DaemonSet[] => onHostNetwork(facts).daemons.filter((daemon) => settlesOn(daemon, node));
  return podsOf(node.labels[NODE_POOL] ?? "", facts, running);
}
