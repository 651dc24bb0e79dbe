import type { Finding } from "../cluster/finding.ts";
import type { Entry } from "../ledger/resources.ts";
import type { Pod } from "../objects/pod.ts";
import type { Statement } from "./evidence-readers.ts";

export interface Waiting {
  readonly pod: Pod;
  /** Undefined if its cause is none of ours. */
  readonly finding: Finding | undefined;
  readonly said: readonly Statement[];
  /** Such as `Deployment/web`. */
  readonly workload: string | null;
  /** Since its binding, else its creation. Null if it shows neither time. */
  readonly waitedSeconds: number | null;
}

export interface WaitingPod extends Waiting {
  readonly finding: Finding;
}

/** `used + owed + kept + free + withoutAddress = total + over`. */
export interface Slots {
  readonly total: number;
  readonly used: number;
  readonly owed: number;
  /** For daemons to come, and for pods whose disk is here. */
  readonly kept: number;
  readonly free: number;
  /** Empty slots that no address is left for. */
  readonly withoutAddress: number;
  /** How far the node is overdrawn. */
  readonly over: number;
  /** How many of the used slots hold a pod that no address is left for. */
  readonly usedWithoutAddress: number;
}

export interface NodeReport {
  readonly name: string;
  readonly instanceType: string | null;
  readonly ready: boolean;
  /** Null until the kubelet reports how many pods it takes, or if not all pods could be read. */
  readonly slots: Slots | null;
  /** Null if unknown or unlimited. */
  readonly addresses: number | null;
  /** What its ledger holds beside slots and addresses. */
  readonly resources: readonly Entry[];
  readonly stuckPods: number;
  readonly problems: readonly Finding[];
}

export interface Report {
  readonly healthy: boolean;
  /** False if the account may not list something without which pods or causes are missed. */
  readonly complete: boolean;
  readonly pods: number;
  readonly stuckAfterSeconds: number;
  readonly stuckPods: readonly WaitingPod[];
  /** They lack something too, but have not waited long enough to count. */
  readonly startingPods: readonly WaitingPod[];
  /** They wait for a cause that is none of ours, however briefly. */
  readonly otherPods: readonly Waiting[];
  readonly conflicts: readonly Finding[];
  readonly warnings: readonly Finding[];
  /** Those with stuck pods or problems first, then the fullest. */
  readonly nodes: readonly NodeReport[];
  /** What the report cannot speak for. */
  readonly notes: readonly string[];
}

/** What the account may not list, by plural. The value is the one namespace in which it may, if there is one. */
export type Unread = ReadonlyMap<string, string | undefined>;
