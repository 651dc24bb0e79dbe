import { z } from "zod";
import * as field from "./fields.ts";

/** Any namespace may hold a ConfigMap of this name, so a longer file is not kept, and counts as unreadable. */
const MAX_JUICEFS_CONFIG_LENGTH = 131_072;

export interface JuiceFsConfig extends field.Meta {
  /** Its `config.yaml`. Undefined if that is missing or too long. */
  readonly text: string | undefined;
}

export interface CiliumConfig extends field.Meta {
  readonly removesTaint: boolean;
  readonly taintKey: string | undefined;
  /** Where pods' addresses come from. Undefined if Cilium leaves that to another plugin, or gives out no IPv4 ones. */
  readonly ipam: string | undefined;
  readonly prefixDelegation: boolean;
  readonly firstInterfaceIndex: number;
  readonly maskSize: number;
  readonly checksHealth: boolean;
  readonly replacesKubeProxy: boolean;
}

function configMap(...keys: string[]): z.ZodType<{ meta: field.Meta; data: Record<string, unknown> }> {
  const data = z.object(Object.fromEntries(keys.map((key) => [key, z.unknown().optional()])));
  return z.object({ metadata: field.metadata, data: data.nullish() }).transform(({ metadata, data }) => ({
    meta: field.toMeta({ ...metadata, annotations: undefined }, "namespaced"),
    data: data ?? {},
  }));
}

export const juiceFsConfigSchema: z.ZodType<JuiceFsConfig> = configMap("config.yaml").transform(({ meta, data }) => {
  const text = data["config.yaml"];
  return { ...meta, text: typeof text === "string" && text.length <= MAX_JUICEFS_CONFIG_LENGTH ? text : undefined };
});

export const ciliumConfigSchema: z.ZodType<CiliumConfig> = configMap(
  ...["remove-cilium-node-taints", "agent-not-ready-taint-key", "kube-proxy-replacement"],
  ...["ipam", "cni-chaining-mode", "enable-ipv4", "cluster-pool-ipv4-mask-size"],
  ...["aws-enable-prefix-delegation", "eni-first-interface-index", "enable-endpoint-health-checking"],
).transform(({ meta, data }) => {
  const word = (key: string): string => String(data[key] ?? "").trim();
  const isOn = (key: string, byDefault: boolean): boolean =>
    word(key) ? /^(1|t|true|strict)$/i.test(word(key)) : byDefault;
  const number = (key: string, byDefault: number): number =>
    /^\d\d?$/.test(word(key)) ? Number(word(key)) : byDefault;
  const givesAddresses = /^(none)?$/.test(word("cni-chaining-mode")) && isOn("enable-ipv4", true);
  return {
    ...meta,
    removesTaint: isOn("remove-cilium-node-taints", true),
    taintKey: word("agent-not-ready-taint-key") || undefined,
    ipam: (givesAddresses && word("ipam")) || undefined,
    prefixDelegation: isOn("aws-enable-prefix-delegation", false),
    firstInterfaceIndex: number("eni-first-interface-index", 0),
    maskSize: Math.min(30, number("cluster-pool-ipv4-mask-size", 24)),
    checksHealth: isOn("enable-endpoint-health-checking", true),
    replacesKubeProxy: isOn("kube-proxy-replacement", false),
  };
});
