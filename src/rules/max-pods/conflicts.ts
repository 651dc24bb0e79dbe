import type { NodeTemplate } from "../../cluster/pools/templates.ts";
import { branchAllowance, podLimit } from "../../ec2/addresses.ts";
import type { InstanceType } from "../../ec2/catalog.ts";
import { maxPodsBy, type Setting, settingOf } from "../../ec2/kubelet.ts";
import { launchableTypes } from "../../ec2/requirements.ts";

export interface Conflict {
  readonly type: InstanceType;
  readonly maxPods: number;
  readonly limit: number;
  /** The overshoot may be meant for pods on branch ENIs. */
  readonly excusable: boolean;
}

export interface Assessment {
  readonly setting: Setting;
  readonly types: readonly InstanceType[];
  readonly conflicts: readonly Conflict[];
  /** The first type for which an expression gives no value. */
  readonly failure: { readonly type: InstanceType; readonly reason: string } | undefined;
}

/** Compares maxPods with the limit on every type. It makes no text, since it runs for each candidate fix too. */
export function assess(template: NodeTemplate, setting: Setting = settingOf(template.boot)): Assessment {
  const { network } = template;
  const types = launchableTypes(template.catalog, template.launch);
  const maxPodsOf = maxPodsBy(template.boot, setting);
  const conflicts: Conflict[] = [];
  let failure: Assessment["failure"];
  for (const type of types) {
    const maxPods = maxPodsOf(type);
    if (typeof maxPods === "string") failure ??= { type, reason: maxPods };
    else if (network) {
      const limit = podLimit(type, network);
      if (maxPods <= limit) continue;
      conflicts.push({ type, maxPods, limit, excusable: maxPods <= limit + branchAllowance(type, network) });
    }
  }
  return { setting, types, conflicts, failure };
}

export function tightest(conflicts: readonly Conflict[]): Conflict {
  return conflicts.reduce((tight, conflict) => (conflict.limit < tight.limit ? conflict : tight));
}

/** Whether any of the conflicts is new, or larger than it was. */
export function worsens(conflicts: readonly Conflict[], before: NodeTemplate | undefined): boolean {
  const excess = new Map<InstanceType, number>();
  for (const { type, maxPods, limit } of before ? assess(before).conflicts : []) excess.set(type, maxPods - limit);
  return conflicts.some(({ type, maxPods, limit }) => maxPods - limit > (excess.get(type) ?? 0));
}

/** The highest fixed maxPods that suits every type of the templates. Infinity if nothing bounds it. */
export function highestSafe(templates: readonly NodeTemplate[]): number {
  let safe = Infinity;
  for (const template of templates) {
    // A type that podsPerCore keeps within its limit bounds nothing.
    const { conflicts } = assess(template, { source: "kubelet", value: 2 ** 30 });
    if (conflicts.length > 0) safe = Math.min(safe, tightest(conflicts).limit);
  }
  return safe;
}
