import { NONE } from "../objects/fields.ts";
import type { Expression, Taint } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { quote } from "../plumbing/text.ts";

/** In the order in which kube-scheduler's filters meet them. So the later it stands, the more of a node has suited the pod. */
export const OBSTACLES = [
  ...["cordon", "taint", "selector", "host-port", "resources", "driver", "volume-count", "volume-reach", "storage"],
  ...["spread-label", "spread", "pod-affinity", "pod-anti-affinity", "unwelcome", "mark"],
] as const;

/** The first thing that keeps a pod off a node. */
export interface Obstacle {
  readonly kind: (typeof OBSTACLES)[number];
  /** The same for every node that has this obstacle. */
  readonly what: string;
  /** This node's names and numbers. */
  readonly detail?: string;
  /** With `resources`: all that are short, and how far the shortest is, as a share of the request. */
  readonly resources?: readonly string[];
  readonly gap?: number;
  /** With `selector`. */
  readonly unmet?: Expression;
  readonly taint?: Taint;
  readonly driver?: string;
}

export type Check = (node: Node) => Obstacle | undefined;

export function describeTaint({ key, value, effect }: Taint): string {
  return quote(`${key}${value ? `=${value}` : ""}:${effect}`);
}

export function describeSelector(selector: readonly Expression[] = NONE): string {
  const each = selector.map(({ key, operator, values = NONE }) =>
    operator === "In" && values.length === 1
      ? `${key}=${values[0]}`
      : `${key} ${operator}${values.length > 0 ? ` [${values.join(", ")}]` : ""}`,
  );
  return quote(each.join(", "));
}
