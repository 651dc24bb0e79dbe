import { advice, type FieldPath, type Finding, warned } from "../../cluster/finding.ts";
import type { NodeTemplate } from "../../cluster/pools/templates.ts";
import type { InstanceType } from "../../ec2/catalog.ts";
import {
  lightMaxPods,
  maxPodsBy,
  reservedMiB,
  reservesForMaxPods,
  settingOf,
  WINDOWS_DEFAULT,
} from "../../ec2/kubelet.ts";
import { launchableTypes } from "../../ec2/requirements.ts";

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
