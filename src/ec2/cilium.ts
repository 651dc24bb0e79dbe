import type { DaemonSet } from "../objects/daemon-set.ts";
import type { CiliumConfig } from "../objects/driver-config.ts";
import { SYSTEM_NAMESPACE } from "../objects/labels.ts";
import { derived } from "../store/derived.ts";
import type { Cni } from "./addresses.ts";

export interface Cilium {
  readonly config: CiliumConfig;
  readonly agent: DaemonSet | undefined;
  /** Undefined if its settings do not say how many addresses a node has. */
  readonly cni: Cni | undefined;
}

function cniOf({ ipam, prefixDelegation, firstInterfaceIndex, maskSize, checksHealth }: CiliumConfig): Cni | undefined {
  if (ipam === "cluster-pool") return { mode: "overlay", maskSize, reservedAddresses: 2 };
  if (ipam !== "eni") return undefined;
  return { mode: "cilium-eni", prefixDelegation, firstInterfaceIndex, reservedAddresses: checksHealth ? 2 : 1 };
}

/** Any tenant can write a ConfigMap of that name, and a small range in it would close nodes. So a cluster's must be the system's. */
export const ciliumIn = derived((view): Cilium | undefined => {
  const [only, second] = view.source === "files" ? view.list("CiliumConfig") : [];
  const config = view.get("CiliumConfig", `${SYSTEM_NAMESPACE}/cilium-config`) ?? (second ? undefined : only);
  return config && { config, agent: view.get("DaemonSet", `${config.namespace}/cilium`), cni: cniOf(config) };
});
