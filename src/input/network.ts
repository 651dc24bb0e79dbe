import type { Place } from "./document.ts";
import { type Manifest, placeOf } from "./manifest.ts";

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
