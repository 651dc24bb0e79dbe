import type { Facts } from "../capacity/facts.ts";
import type { Ledger } from "../capacity/ledger/ledger.ts";
import type { Moment } from "../capacity/ledger/reservations.ts";
import type { Need } from "../capacity/ledger/tally.ts";
import type { Footprint } from "../capacity/resources.ts";
import type { ResolvedClaim } from "../capacity/storage/claims.ts";
import type { Config } from "../config/schema.ts";
import type { Finding } from "../model/finding.ts";
import type { NodeClass, NodePool } from "../model/karpenter.ts";
import type { Kind } from "../model/kinds.ts";
import type { Node } from "../model/node.ts";
import type { Pod } from "../model/pod.ts";
import type { Right } from "../model/rights.ts";

export interface Context extends Moment {
  readonly config: Config;
  /** Whether the scheduler has lately preempted a pod on this node. */
  sawPreemptionOn(node: string): boolean;
  /** How often in a row Karpenter has taken a node from under this pod and its forerunners, each within an hour. */
  timesMoved(pod: Pod): number;
  /** The pods, as `namespace/name`, that a rule last refused on this node, and when. */
  refusedOn(node: string, rule: string): readonly { readonly pod: string; readonly at: number }[];
}

/** An object as it is being written. The view may hold either version, or neither. */
export interface Write<T> {
  readonly object: T;
  /** Undefined on creation. */
  readonly previous: T | undefined;
}

export interface Binding {
  readonly pod: Pod;
  readonly node: Node;
  readonly need: Need;
  /** The node surely has room for all of the need, so that a rule about room can spare itself the ledger. */
  readonly hasPlenty: boolean;
  /** The node's ledger without this pod. */
  readonly ledger: Ledger;
}

/** What a rule says to each kind of review. No finding means allowed as it is. */
export interface Decisions {
  pod?(pod: Pod, context: Context, claims: readonly ResolvedClaim[]): readonly Finding[];
  binding?(binding: Binding, context: Context): readonly Finding[];
  /** The scheduler has chosen a node for the pod, and is about to have its volumes made there. */
  selection?(binding: Binding, context: Context): readonly Finding[];
  nodeClass?(write: Write<NodeClass>, facts: Facts): readonly Finding[];
  nodePool?(write: Write<NodePool>, facts: Facts): readonly Finding[];
}

/** A companion that a waiting pod will need. */
export interface Forecast {
  readonly pod: Pod;
  readonly companion: Footprint;
  /** The one that the pod avoids, if it has a term. */
  readonly marker: string | undefined;
  readonly until: number;
}

/** How many volumes of a driver a node should take. A count from `least` to `most` is near enough to stay. */
export interface Limit {
  readonly driver: string;
  readonly count: number;
  readonly least: number;
  readonly most: number;
}

/** Whether a rule wants each kind of mark at the moment. The file of that name in `steering/` does the rest. */
export interface Marks {
  limit?(ledger: Ledger, context: Context): readonly Limit[];
  /** The keys of labels for the node's carrier. */
  marker?(ledger: Ledger, context: Context): readonly string[];
  taint?(ledger: Ledger, context: Context): boolean;
  /** For as long as the node is `full` in a way that Karpenter cannot see, or until a time. */
  hold?(ledger: Ledger, context: Context): "full" | number | undefined;
  /** `stands` says that the claim has one already. */
  forecast?(claim: string, stands: boolean, context: Context): Forecast | undefined;
}

export type Explanation = Pick<Finding, "message" | "facts" | "fixes">;

/** Something that keeps pods from starting. `doctor`, the Events and the metrics all show it from here. */
export interface Cause {
  readonly code: string;
  readonly title: string;
  /** Of its Event. Without it, only `doctor` shows the cause. */
  readonly reason?: string;
  /** No wait will end it, so a pod is stuck from the first moment. */
  readonly isFinal?: true;
  /** Asked of each bound pod that has not started. The fact `anotherNodeHelps` lets it be evicted. */
  ofBoundPod?(pod: Pod, ledger: Ledger, context: Context): Explanation | undefined;
  /** Asked of each pod that is on no node, or on one that is gone. */
  ofUnplacedPod?(pod: Pod, context: Context): Explanation | undefined;
  ofNode?(ledger: Ledger, context: Context): Explanation | undefined;
}

/** A rule does no I/O, and knows neither its mode nor whether the judged object skips it: the engine applies both. */
export interface Rule {
  readonly name: string;
  /** The kinds that it reads from the view. Only these are watched. */
  readonly reads: readonly Kind[];
  /** What it needs beyond reading those, and beyond writing its marks. */
  readonly rights?: readonly Right[];
  readonly decides: Decisions;
  /** It is asked of a binding even if the pod skips it, and then speaks only for other namespaces' pods. */
  readonly guardsOthers?: true;
  /** How the keys of its labels and terms start. In a new pod, any that it did not ask for were copied, and go. */
  readonly prefixes?: readonly string[];
  readonly marks?: Marks;
  /** Whether the marker is one of its own, and the pod has volumes that could call for it. Anyone can write a term. */
  couldNeed?(pod: Pod, marker: string, facts: Facts): boolean;
  /** The waiting pods that no marker may keep off this node, beside those whose disk is there. */
  admits?(ledger: Ledger, context: Context): readonly Pod[];
  /** The markers that it sets before any pod asks for them. */
  standingMarkers?(facts: Facts): readonly string[];
  /** What its marks depend on beyond the node, its pods and the cluster's set-up. A change marks every node anew. */
  marksDependOn?(facts: Facts): string;
  readonly causes?: readonly Cause[];
}

/** For a rule with a cause that another node cures. */
export const EVICTING: Right = {
  for: "eviction",
  resource: "pods/eviction",
  verb: "create",
  when: "enforced",
  setting: ["stranded", "evict"],
};
