import { isDaemon, isDueOn } from "../cluster/daemons.ts";
import { driversOf } from "../cluster/drivers/installed.ts";
import type { Facts } from "../cluster/facts.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { asCompanion } from "./companions.ts";
import { identityOf, isPlain, needOf } from "./needs.ts";
import type { Reservation } from "./reservations.ts";
import type { Need } from "./tally.ts";
import { believedNeed } from "./trust.ts";

/** A need, and its pod if the cache shows that. */
export interface Entry {
  readonly need: Need;
  readonly pod: Pod | undefined;
}

/** The pods on a node, and the bindings that were just allowed there. */
export interface OnNode {
  readonly entries: readonly Entry[];
  /** The bound pods that neither need a companion nor are one, which is most. */
  readonly plain: readonly Pod[];
  readonly boundDaemons: readonly Pod[];
  /** At most one of each DaemonSet. */
  readonly unboundDaemons: readonly Pod[];
}

export function podsOnNode(
  node: Node,
  reservations: readonly Reservation[],
  asking: string | undefined,
  facts: Facts,
): OnNode {
  const { view } = facts;
  const entries: Entry[] = [];
  const plain: Pod[] = [];
  const boundDaemons: Pod[] = [];
  const unboundDaemons = new Map<string, Pod>();
  const reserved = new Set<Pod>();

  for (const { pod: key, need, daemon } of reservations) {
    const cached = view.get("Pod", key);
    const pod = cached && identityOf(cached) === need.uid ? cached : undefined;
    // The watches run apart: a pod can show as bound while its claim still shows as unbound, or not at all.
    entries.push({ need: pod?.nodeName ? { ...needOf(pod, facts), mounts: need.mounts } : need, pod });
    if (pod) reserved.add(pod);
    if (pod && isDaemon(pod, view)) boundDaemons.push(pod);
    if (!pod && daemon) boundDaemons.push(daemon);
  }

  for (const pod of view.find("podsByNode", node.name)) {
    if (reserved.has(pod)) continue;
    if (pod.nodeName !== undefined) {
      if (isPlain(pod)) plain.push(pod);
      else entries.push({ need: believedNeed(pod, node, facts), pod });
      if (isDaemon(pod, view)) boundDaemons.push(pod);
    } else if (identityOf(pod) !== asking) {
      if (asCompanion(driversOf(facts), pod)) entries.push({ need: { ...needOf(pod, facts), placed: false }, pod });
      else if (isDueOn(pod, node, view)) unboundDaemons.set(`${pod.namespace}/${pod.owner?.name}`, pod);
    }
  }
  return { entries, plain, boundDaemons, unboundDaemons: [...unboundDaemons.values()] };
}
