import type { Facts } from "../cluster/facts.ts";
import type { Finding } from "../cluster/finding.ts";
import type { ResolvedClaim } from "../cluster/storage/claims.ts";
import type { Config } from "../config/schema.ts";
import type { HiddenNeed } from "../ledger/hidden.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Moment } from "../ledger/reservations.ts";
import type { Need } from "../ledger/tally.ts";
import type { DaemonSet } from "../objects/daemon-set.ts";
import type { NodeClass, NodePool } from "../objects/karpenter.ts";
import type { Kind } from "../objects/kinds.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";

export interface Context extends Moment {
  readonly config: Config;
  readonly refusals: Refused;
  /** Whether the scheduler has preempted on this node to make room for the pod. */
  hasPreempted(pod: Pod, node: string): boolean;
  /** Whether a mark can keep the pod from this node at its next try, if the node lacks what it needs. */
  steers(pod: Pod, node: Node, need: HiddenNeed): boolean;
}

/** What has been refused lately. */
export interface Refused {
  /** The pods, as `namespace/name`, that a rule last refused on this node, and when. */
  on(node: string, rule: string): readonly { readonly pod: string; readonly at: number }[];
  /** When any pod was last refused there, or 0. */
  latestOn(node: string): number;
  /** When a waiting pod was created, or last changed the rules that it skips. No refusal before that was its chance. */
  askedAt(pod: Pod): number;
  knows(pod: Pod): boolean;
}

/** A finding of a new pod. If it is `patched`, it says what for, and steering works out how. */
export interface PodFinding extends Finding {
  /** The pod is to keep off the nodes that lack this. */
  readonly need?: HiddenNeed;
  /** The claim with which it will take a node's only disk of a class. */
  readonly takes?: ResolvedClaim;
  /** Instance types that are not to be launched for it. */
  readonly excludedTypes?: readonly string[];
  /** Zones that it should go to only if it must. */
  readonly avoidedZones?: readonly string[];
  /** The taint is not meant for it. A pod that cannot preempt loses nothing by being let in once it waits. */
  readonly ignoresTaint?: "to-preempt" | "always";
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
  pod?(pod: Pod, context: Context, claims: readonly ResolvedClaim[]): readonly PodFinding[];
  binding?(binding: Binding, context: Context): readonly Finding[];
  /** The scheduler has chosen a node for the pod, and is about to have its volumes made there. */
  selection?(binding: Binding, context: Context): readonly Finding[];
  daemonSet?(write: Write<DaemonSet>, facts: Facts): readonly Finding[];
  nodeClass?(write: Write<NodeClass>, facts: Facts): readonly Finding[];
  nodePool?(write: Write<NodePool>, facts: Facts): readonly Finding[];
}

/** The kinds of mark that may speak for a rule. The file of that name in `steering/` does the rest. */
export interface Marks {
  /** Where they can, counts of volumes stand in for its markers and holds. */
  readonly limit?: true;
  /** The kinds of need that it finds in pods. */
  readonly marker?: readonly HiddenNeed["kind"][];
  readonly forecast?: true;
  /** Whether the node is full for nearly every pod. */
  taint?(ledger: Ledger, context: Context): boolean;
  /** For as long as the node is `full` in a way that Karpenter cannot see, or until a time. */
  hold?(ledger: Ledger, context: Context): "full" | number | undefined;
}

export type Explanation = Pick<Finding, "message" | "facts" | "fixes"> & { readonly rule?: string };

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
  readonly marks?: Marks;
}

/** For a rule with a cause that another node cures. An admission policy sees the pod on a delete, and not on an eviction. */
export const EVICTING: Right = {
  for: "eviction",
  resource: "pods",
  verb: "delete",
  when: "enforced",
  unlessOff: ["stranded", "evict"],
};

/** What the server may write. The chart's admission policies allow each only if a granted right is for it. */
export type Purpose = "limit" | "marker" | "taint" | "hold" | "forecast" | "eviction" | "release";

/** Something that the server must be allowed to do, beyond reading. The chart grants it only while it is used. */
export interface Right {
  readonly for: Purpose;
  /** The core group if absent. */
  readonly group?: string;
  readonly resource: string;
  readonly verb: string;
  /** Only in slotkeeper's own namespace. */
  readonly namespaced?: true;
  /** What the rule must be. `enforced-everywhere` is `enforced` with no `nodeSelector`. */
  readonly when: "enforced" | "enforced-everywhere";
  /** The path of a config key that must not be false. */
  readonly unlessOff?: readonly string[];
}
