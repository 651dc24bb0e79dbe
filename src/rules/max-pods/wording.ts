import { advice, denied, type FieldPath, type Finding, type Fix } from "../../cluster/finding.ts";
import type { NodeTemplate } from "../../cluster/pools/templates.ts";
import { limitArithmetic, type Network } from "../../ec2/addresses.ts";
import type { Setting } from "../../ec2/kubelet.ts";
import type { Expression } from "../../objects/labels.ts";
import { counted, quote } from "../../plumbing/text.ts";
import { type Conflict, describeBurden, heaviestBurden, tightest } from "./conflicts.ts";
import { type Fixes, narrowed } from "./fixes.ts";

export type Judged = "EC2NodeClass" | "NodePool";

export const BY_DEFAULTS =
  "maxPods was judged by the VPC CNI's defaults: there is no aws-node DaemonSet and no cni setting.";

export function pasteable({ key, operator, values = [] }: Expression): string {
  return `{key: ${key}, operator: ${operator}, values: [${values.map((value) => JSON.stringify(value)).join(", ")}]}`;
}

function describeSetting({ source, value }: Setting): string {
  return `maxPods ${typeof value === "string" ? quote(value) : value}${source === "userData" ? " (from userData)" : ""}`;
}

function fixesOf({ remove, maxPods, requirements, prefixes }: Fixes, template: NodeTemplate): Fix[] {
  const { network } = template;
  const ending = (text: string, added: readonly Expression[]): Fix =>
    added.length > 0 ? { text: `${text}:`, yaml: added.map(pasteable) } : { text: `${text}.` };
  // These fixes keep maxPods, and with it what it reserves.
  const cost = (added: readonly Expression[]): string => {
    const burden = heaviestBurden(narrowed(template, added));
    return burden ? `, though ${describeBurden(burden)}` : "";
  };
  const options = [
    remove && "remove maxPods",
    maxPods !== undefined && `set ${remove ? "it" : "maxPods"} to ${maxPods} or less`,
    requirements.length > 0 && `add to the NodePool${cost(requirements)}`,
  ].filter(Boolean);
  const last = options.pop();
  const fixes = last ? [ending([...options, options.length > 0 ? `or ${last}` : last].join(", "), requirements)] : [];
  if (prefixes) {
    const how = network?.cni.mode === "vpc-cni" ? "ENABLE_PREFIX_DELEGATION=true on aws-node" : "in Cilium";
    const also = prefixes.requirements.length > 0 ? " and add to the NodePool" : "";
    fixes.push(
      ending(`turn on prefix delegation (${how})${also}${cost(prefixes.requirements)}`, prefixes.requirements),
    );
  }
  return fixes.length > 0
    ? fixes
    : advice("allow instance types that have addresses for pods with these CNI settings.");
}

function holding({ type, limit, maxPods }: Conflict, setting: Setting, network: Network): string {
  const gets = maxPods === setting.value ? "" : ` gets ${maxPods} and`;
  return `${type.name}${gets} holds ${limit} (${limitArithmetic(type, network)})`;
}

export interface Denial {
  readonly judged: Judged;
  readonly template: NodeTemplate;
  readonly network: Network;
  readonly setting: Setting;
  readonly conflicts: readonly Conflict[];
  /** Of a node group, which has neither a pool nor a class to name. */
  readonly title?: string;
}

function headline({ judged, template, setting, conflicts, network, title }: Denial): readonly string[] {
  const { pool, nodeClass } = template;
  const ofClass = `EC2NodeClass ${quote(nodeClass.name)}`;
  const wanted = describeSetting(setting);
  if (!pool) {
    const roomiest = conflicts.reduce((best, conflict) => (conflict.limit > best.limit ? conflict : best));
    return [
      `${ofClass}: no instance type has addresses for ${wanted}.`,
      `Roomiest: ${holding(roomiest, setting, network)}.`,
    ];
  }
  const ofPool = `NodePool ${quote(pool.name)}`;
  const types = counted(conflicts.length, "instance type");
  const lack = `${conflicts.length === 1 ? "lacks" : "lack"} addresses for ${wanted}`;
  const onPool = setting.source === "kubelet" && pool.kubelet;
  return [
    judged === "EC2NodeClass"
      ? `${ofClass}: ${types} of ${ofPool} ${lack}${onPool ? ", which the pool sets" : ""}.`
      : `${title ?? ofPool}: ${types} ${lack}${onPool || title ? "" : ` of ${ofClass}`}.`,
    `Tightest: ${holding(tightest(conflicts), setting, network)}.`,
  ];
}

export function factsOf({ pool }: NodeTemplate, conflicts: readonly Conflict[]): Finding["facts"] {
  const { type, limit, maxPods } = tightest(conflicts);
  return { nodePool: pool?.name, instanceTypes: conflicts.length, tightest: type.name, limit, maxPods };
}

export function denialOf(denial: Denial, fixes: Fixes, path: FieldPath): Finding {
  const { template, conflicts, title } = denial;
  const { name } = template.nodeClass;
  const subject = title ? { nodePool: undefined, nodeGroup: name } : { nodeClass: name };
  const assumed = template.knownCni.source === "assumed" ? [BY_DEFAULTS] : [];
  return denied("too-few-addresses", [...headline(denial), ...assumed].join("\n"), {
    facts: { ...factsOf(template, conflicts), ...subject, highestSafeMaxPods: fixes.ceiling },
    remedies: {
      written: denial.setting.value ?? 0,
      lower: fixes.maxPods,
      remove: fixes.remove,
      narrow: fixes.requirements,
    },
    fixes: fixesOf(fixes, template),
    path,
  });
}

/** A conflict in few enough words for a warning, such as `NodePool "web": m7a.medium holds 8 pods, not 58 (+3 types)`. */
export function brief({ pool }: NodeTemplate, conflicts: readonly Conflict[]): string {
  const { type, limit, maxPods } = tightest(conflicts);
  const others = conflicts.length > 1 ? ` (+${counted(conflicts.length - 1, "type")})` : "";
  return `${pool ? `NodePool ${quote(pool.name)}: ` : ""}${type.name} holds ${limit} pods, not ${maxPods}${others}`;
}
