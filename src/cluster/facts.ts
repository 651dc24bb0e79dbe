import type { Cni } from "../ec2/addresses.ts";
import type { InstanceFigures } from "../ec2/catalog.ts";
import type { Meta } from "../objects/fields.ts";
import { NODE_POOL } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { oncePer } from "../plumbing/cache.ts";
import { type ClusterView, derived } from "../store/view.ts";
import type { ConfiguredDriver } from "./drivers/table.ts";

export const MODES = ["enforce", "warn", "off"] as const;
export type Mode = (typeof MODES)[number];

export interface Modes {
  readonly mode: Mode;
  readonly rules: Readonly<Partial<Record<string, Mode>>>;
}

export function modeOf({ mode, rules }: Modes, rule: string): Mode {
  return rules[rule] ?? mode;
}

export const SKIP = "slotkeeper.io/skip";

export function skips({ annotations }: Pick<Meta, "annotations">, rule: string): boolean {
  return annotations[SKIP]?.split(",").some((name) => [rule, "all"].includes(name.trim())) ?? false;
}

/** A node also skips what its pool does. */
export function nodeSkips(node: Node, rule: string, view: ClusterView): boolean {
  const poolName = node.labels[NODE_POOL];
  const pool = poolName === undefined ? undefined : view.get("NodePool", poolName);
  return skips(node, rule) || (!!pool && skips(pool, rule));
}

/** The part of the config that bears on capacity. */
export interface Settings extends Modes {
  readonly drivers: readonly ConfiguredDriver[];
  readonly clusterAutoscaler?: boolean;
  readonly volumeLimits?: boolean;
  readonly cni?: Cni;
  /** Why files must not be judged by the VPC CNI's defaults. */
  readonly againstDefaults?: string;
  readonly hostNetworkPods?: number;
  readonly reservedEnis?: number;
  readonly nodePools: Readonly<Record<string, { readonly cni?: Cni; readonly hostNetworkPods?: number }>>;
  readonly instanceTypes: Readonly<Record<string, InstanceFigures>>;
}

/** What is known of the cluster. */
export interface Facts {
  readonly view: ClusterView;
  readonly config: Settings;
}

/** Like `derived`, for a computation that reads the config too. */
export function derivedFacts<T>(compute: (facts: Facts) => T): (facts: Facts) => T {
  const byConfig = oncePer((config: Settings) => derived((view) => compute({ view, config })));
  return ({ view, config }) => byConfig(config)(view);
}
