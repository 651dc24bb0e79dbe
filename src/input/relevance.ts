import { MAX_PODS } from "../ec2/user-data.ts";
import { ALL_KINDS, KINDS } from "../objects/kinds.ts";
import type { Place } from "./document.ts";
import { type Manifest, placeOf } from "./manifest.ts";

const OF_THE_VIEW = ALL_KINDS.filter((kind) => !KINDS[kind].name);
const CONFIG_MAPS = ALL_KINDS.flatMap((kind) => KINDS[kind].name ?? []);
const JUDGED = /^(\w+Set|(Cron)?Job|ReplicationController|AdmissionReview|ClusterConfig|Event|Lease|\w*List)$/;

/** Whether some command reads objects of this kind. `text` holds the object's name and its apiVersion. */
export function isReadKind(kind: string, text: string): boolean {
  if (kind === "ConfigMap") return CONFIG_MAPS.some((name) => text.includes(name));
  return JUDGED.test(kind) || OF_THE_VIEW.some((each) => each === kind) || /apiVersion\W{1,5}karpenter\./.test(text);
}

const OBJECT = /\bkind\\?["']? {0,20}[:=] {0,9}\\?["']?(EC2NodeClass|NodePool|Provisioner)\b/;
const API = String.raw`apiVersion\W{1,9}(karpenter\.[\w./]{1,30}|\{\{.{0,80})`;
const KIND = String.raw`\bkind\W{1,9}(NodePool|EC2NodeClass)\b`;
const GAP = String.raw`(\\n|\W){1,80}`;
const DECLARATION = new RegExp(`${API}${GAP}${KIND}|${KIND}${GAP}${API}`, "g");

/** How many pools and classes a text declares, in whatever language. */
export function poolsAndClassesIn(text: string): number {
  return text.replace(/nodeClassRef.{0,200}?EC2NodeClass/gs, "").match(DECLARATION)?.length ?? 0;
}

/** Karpenter's labels are left out, as many a workload has one. */
const OF_NODES = /karpenter(?!\.(sh|k8s\.aws)\/(?!v\d))|EC2NodeClass|aws-node|vpc-cni|cilium/im;

/** Whether what is made from a text may be a pool, a class or their network. */
export function bearsOnNodes(text: string): boolean {
  return OF_NODES.test(text) || MAX_PODS.test(text);
}

const NAME = new RegExp(`${MAX_PODS.source}(?:PerNode|_per_node)?\\\\?["']?`);
/** The name may stand beside a `value`, as in Helm's parameters and in a JSON patch. */
const ASSIGNS = / {0,40}[:= ]|,?(\s|\\n){0,80}("type":"\w{0,9}",)?\\?"?value\\?"? {0,9}[:=]/;
/** A number, a placeholder, or the start of a CEL expression. */
const VALUE =
  /\d|\$|\{\{|var\.|local\.|\(*(min\(|max\(|vcpus|memory_mib|default_enis|ips_per_eni|max_pods|instance_type)/;
const ASSIGNMENT = `${NAME.source}(?:${ASSIGNS.source}) {0,9}\\\\?["']?`;
const MENTION = new RegExp(`${OBJECT.source}|${ASSIGNMENT}(${VALUE.source})`, "i");

/** The digits that a text gives to maxPods. */
export const SETTING = new RegExp(`(?<=${ASSIGNMENT})\\d+`, "gi");

/** Where text holds a class or a pool, or gives maxPods a value. -1 if it does neither. */
export function mentionOfMaxPods(text: string): number {
  return text.search(MENTION);
}

/** What speaks against the VPC CNI's defaults, in YAML, JSON or Terraform. Any chart may tolerate Cilium's taint. */
const SIGNS: Readonly<Record<string, RegExp>> = {
  Cilium:
    /\b(chart|chartName)\W{1,40}([\w./:-]{1,80}\/)?cilium(?![\w-])|helm\.cilium\.io|apiVersion\W{1,4}cilium\.io\/|\b(awsEnablePrefixDelegation|kubeProxyReplacement|clusterPoolIPv4\w+)\b|\bipam\W{1,20}mode\W{1,4}(eni|cluster-pool)|\beni\W{1,20}enabled\W{1,4}true|\/cilium\/cilium[:@]|[tT]aints\W(?:(?!olerations)[^\]]){0,400}?node\.cilium\.io\/agent-not-ready/,
  "Calico's own network": /\bcni\W{1,20}type\W{1,4}Calico\b|\bCALICO_IPV4POOL_/,
  "settings of the VPC CNI":
    /\b(ENABLE_(PREFIX_DELEGATION|POD_ENI|IPv6)|AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG)(\W{1,40}value)?\W{1,40}true|\bkind\W{1,4}ENIConfig\b|ip_family\W{1,40}ipv6/,
};

/** A place where the input shows a network, in a form that is not read. */
export interface Sign extends Place {
  /** Such as `Cilium`. */
  readonly shows: string;
}

export function signInText(file: string, text: string): Sign | undefined {
  for (const [shows, pattern] of Object.entries(SIGNS)) {
    const at = text.search(pattern);
    if (at >= 0) return { file, line: text.slice(0, at).split("\n").length, shows };
  }
  return undefined;
}

/** A definition only describes settings. */
export function signIn(manifest: Manifest): Sign | undefined {
  const sign = manifest.kind !== "CustomResourceDefinition" && signInText("", JSON.stringify(manifest.value));
  return sign ? { ...sign, ...placeOf(manifest) } : undefined;
}
