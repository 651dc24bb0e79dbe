import type { NodeTemplate } from "../../cluster/pools/templates.ts";
import type { InstanceType } from "../../ec2/catalog.ts";
import { settingOf } from "../../ec2/kubelet.ts";
import { labelOf } from "../../ec2/labels.ts";
import { meetsMinValues } from "../../ec2/requirements.ts";
import { type Expression, INSTANCE_TYPE } from "../../objects/labels.ts";
import { type Assessment, assess, highestLight, highestSafe } from "./conflicts.ts";

type Narrowing = readonly Expression[];

/** Each is enough alone: it leaves no conflict, and a type to launch. */
export interface Fixes {
  readonly remove: boolean;
  /** The highest maxPods that the addresses allow, and the highest that also reserves no large share of memory. */
  readonly ceiling: number | undefined;
  readonly maxPods: number | undefined;
  /** Empty if none helps. */
  readonly requirements: Narrowing;
  /** Prefix delegation, and the requirements that have to go with it, if any. */
  readonly prefixes: { readonly requirements: Narrowing } | undefined;
}

export type SettingFixes = Pick<Fixes, "remove" | "ceiling" | "maxPods">;

export function narrowed(template: NodeTemplate, added: Narrowing): NodeTemplate {
  const { launch } = template;
  return { ...template, launch: { ...launch, requirements: [...launch.requirements, ...added] } };
}

/** The most values that a requirement may list and still be read at a glance. */
const MAX_LISTED = 8;
/** A longer fix has to keep this many times the types of a shorter one. */
const WORTH_A_LINE = 1.25;

/** How many types the template can launch, or 0 if any of them conflicts. */
function soundTypes(template: NodeTemplate): number {
  const { types, conflicts, failure } = assess(template);
  return conflicts.length === 0 && !failure && meetsMinValues(types, template.launch) ? types.length : 0;
}

function withoutSetting(template: NodeTemplate): NodeTemplate {
  const { boot } = template;
  const removed = settingOf(boot).source === "userData" ? { userData: {} } : { maxPods: undefined };
  return { ...template, boot: { ...boot, ...removed } };
}

/** Sets of requirements that may drop the conflicting types, the simplest first. */
function candidates({ launch: { provider } }: NodeTemplate, { types, conflicts }: Assessment): readonly Narrowing[] {
  const listing = (key: string, operator: string, of: readonly InstanceType[]): Narrowing => {
    const values = new Set<string>();
    for (const type of of) {
      const value = labelOf(type, key, provider);
      if (!value || values.add(value).size > MAX_LISTED) return [];
    }
    return values.size > 0 ? [{ key, operator, values: [...values] }] : [];
  };
  const largerThan = (type: InstanceType | undefined): Narrowing =>
    type ? [{ key: `${provider}/instance-cpu`, operator: "Gt", values: [String(type.vcpus ?? 0)] }] : [];
  const family = `${provider}/instance-family`;
  const bad = conflicts.map(({ type }) => type).sort((a, b) => (b.vcpus ?? 0) - (a.vcpus ?? 0));
  const conflicting = new Set(bad);
  const good = types.filter((type) => !conflicting.has(type)).slice(0, MAX_LISTED);
  const modern = bad.filter(({ hypervisor }) => hypervisor !== "xen");
  const noXen: Narrowing =
    modern.length < bad.length ? [{ key: `${provider}/instance-hypervisor`, operator: "NotIn", values: ["xen"] }] : [];
  // A few very large types have few ENIs on their default card. Naming their families lets the vCPU bound stay low.
  const named = new Set<string | undefined>();
  const bound = modern.find((type) => named.add(labelOf(type, family, provider)).size > MAX_LISTED);
  const outliers = modern.filter(({ vcpus = 0 }) => vcpus > (bound?.vcpus ?? 0));
  return [
    largerThan(bad[0]),
    listing(INSTANCE_TYPE, "NotIn", bad),
    listing(`${provider}/instance-size`, "NotIn", bad),
    listing(family, "NotIn", bad),
    listing(INSTANCE_TYPE, "In", good),
    [...noXen, ...largerThan(modern[0])],
    [...noXen, ...largerThan(bound), ...listing(family, "NotIn", outliers)],
  ].filter((requirements) => requirements.length > 0);
}

/** The requirements that drop every conflicting type and keep the most others. */
function narrowing(template: NodeTemplate, assessment: Assessment): Narrowing {
  let best: Narrowing = [];
  let kept = 0;
  for (const candidate of template.pool ? candidates(template, assessment) : []) {
    const count = soundTypes(narrowed(template, candidate));
    if (count > kept * (candidate.length > best.length ? WORTH_A_LINE : 1)) [best, kept] = [candidate, count];
  }
  return best;
}

function prefixes(template: NodeTemplate, before: Assessment): Fixes["prefixes"] {
  const { network } = template;
  if (!network || !("prefixDelegation" in network.cni) || network.cni.prefixDelegation) return undefined;
  const delegating = { ...template, network: { ...network, cni: { ...network.cni, prefixDelegation: true } } };
  const after = assess(delegating);
  // A class without a pool needs only one type that fits.
  if (after.conflicts.length < (template.pool ? 1 : after.types.length)) return { requirements: [] };
  const requirements = after.conflicts.length < before.conflicts.length ? narrowing(delegating, after) : [];
  return requirements.length > 0 ? { requirements } : undefined;
}

/** The fixes that change the setting itself, which every template in `sharing` would feel. */
export function settingFixes(sharing: readonly NodeTemplate[]): SettingFixes {
  const safe = highestSafe(sharing);
  // A node with room for its host-network pods alone runs no workload.
  const useful = sharing.every(({ network }) => safe > (network?.hostNetworkPods ?? 0));
  const ceiling = useful && Number.isFinite(safe) ? safe : undefined;
  return {
    // What a custom AMI does when left alone is not known.
    remove: sharing.every(
      (template) => template.boot.family !== "Custom" && assess(withoutSetting(template)).conflicts.length === 0,
    ),
    ceiling,
    maxPods: ceiling && Math.min(ceiling, highestLight(sharing)),
  };
}

export function poolFixes(template: NodeTemplate, assessment: Assessment): Pick<Fixes, "requirements" | "prefixes"> {
  return { requirements: narrowing(template, assessment), prefixes: prefixes(template, assessment) };
}
