import { advice, type FieldPath, type Finding, warned } from "../../cluster/finding.ts";
import type { NodeTemplate } from "../../cluster/pools/templates.ts";
import { branchAllowance, podLimit } from "../../ec2/addresses.ts";
import type { InstanceType } from "../../ec2/catalog.ts";
import {
  lightMaxPods,
  maxPodsBy,
  reservedMiB,
  reservesForMaxPods,
  type Setting,
  settingOf,
  WINDOWS_DEFAULT,
} from "../../ec2/kubelet.ts";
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

/** A type on which maxPods reserves a large share of the memory. */
export interface Burden {
  readonly type: InstanceType;
  readonly maxPods: number;
  readonly share: number;
}

function typesAtRisk({ boot, catalog, launch }: NodeTemplate): readonly InstanceType[] {
  return reservesForMaxPods(boot) ? launchableTypes(catalog, launch) : [];
}

/** A value is never faulted for reserving what Karpenter's default would. */
function lightOn(type: InstanceType, { boot }: NodeTemplate): number {
  return Math.max(lightMaxPods(type), boot.family === "Windows" ? WINDOWS_DEFAULT : 0);
}

export function heaviestBurden(template: NodeTemplate): Burden | undefined {
  if (settingOf(template.boot).source === "default") return undefined;
  const maxPodsOf = maxPodsBy(template.boot);
  let heaviest: Burden | undefined;
  for (const type of typesAtRisk(template)) {
    const maxPods = maxPodsOf(type);
    if (typeof maxPods === "string" || maxPods <= lightOn(type, template)) continue;
    const share = reservedMiB(maxPods) / (type.memoryMiB ?? Infinity);
    if (share > (heaviest?.share ?? 0)) heaviest = { type, maxPods, share };
  }
  return heaviest;
}

/** The highest fixed maxPods that burdens no type of the templates. */
export function highestLight(templates: readonly NodeTemplate[]): number {
  return templates
    .flatMap((template) => typesAtRisk(template).map((type) => lightOn(type, template)))
    .reduce((least, light) => Math.min(least, light), Infinity);
}

export function describeBurden({ type, maxPods, share }: Burden): string {
  return `maxPods ${maxPods} reserves ${reservedMiB(maxPods)} of a ${type.name}'s ${type.memoryMiB} MiB of memory (${Math.round(share * 100)}%)`;
}

export function memoryWarnings(template: NodeTemplate, title: string, path: FieldPath): readonly Finding[] {
  const burden = heaviestBurden(template);
  if (!burden) return [];
  const { type, maxPods } = burden;
  const light = highestLight([template]);
  return [
    warned("reserved-memory", `${title}: ${describeBurden(burden)}.`, {
      facts: {
        ...{ nodePool: template.pool?.name, instanceType: type.name, maxPods },
        ...{ reservedMiB: reservedMiB(maxPods), memoryMiB: type.memoryMiB },
      },
      fixes: advice(`Set it to ${light} or less, or use larger types.`),
      path,
    }),
  ];
}
