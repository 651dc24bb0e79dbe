import { isBefore, MOUNTPOINT, type Plugin, type Signs, variable } from "../../cluster/drivers/plugins.ts";
import { quote } from "../../plumbing/text.ts";
import type { ClusterView } from "../../store/view.ts";

/** Whether a plugin removes its startup taint, and if it never will, why. */
export type Removal = "sure" | "unsure" | { readonly never: string };

export interface Remover {
  readonly taint: string;
  readonly signs: Signs;
  /** The first release that is known to remove it. */
  readonly since: string;
  /** Where earlier lines got the change as a patch, the first release of the oldest such line. */
  readonly perhapsSince?: string;
  /** What the settings say, in a release that can remove it. */
  bySettings?(plugin: Plugin, view: ClusterView): Removal;
}

const CILIUM_TAINT = "node.cilium.io/agent-not-ready";

/** The charts set this when they take away the right to patch nodes. Any value counts. */
function unlessDisabled(plugin: Plugin): Removal {
  const value = variable(plugin, "DISABLE_TAINT_WATCHER");
  if (value === null) return "unsure";
  return value ? { never: `${quote(plugin.daemon.name)} sets DISABLE_TAINT_WATCHER.` } : "sure";
}

function byCiliumConfig({ daemon }: Plugin, view: ClusterView): Removal {
  const config = view.get("CiliumConfig", `${daemon.namespace}/cilium-config`);
  if (config?.removesTaint === false) return { never: "cilium-config turns remove-cilium-node-taints off." };
  const key = config?.taintKey ?? CILIUM_TAINT;
  return key === CILIUM_TAINT ? "sure" : { never: `cilium-config names the taint ${quote(key)} instead.` };
}

/** It removes the taint only if told to, in a place that is not read. */
const optIn = (): Removal => "unsure";

const aws = (driver: string): Pick<Remover, "taint" | "signs"> => ({
  taint: `${driver}.csi.aws.com/agent-not-ready`,
  signs: { name: new RegExp(`${driver}-csi-(node|driver)`), image: new RegExp(`${driver}-csi-driver($|[:@])`) },
});

export const REMOVERS: readonly Remover[] = [
  { ...aws("ebs"), since: "1.19.0", bySettings: unlessDisabled },
  { ...aws("efs"), since: "1.7.2", bySettings: unlessDisabled },
  { ...aws("fsx"), since: "0.10.0" },
  { ...aws("s3"), signs: MOUNTPOINT, since: "2.1.0" },
  {
    taint: CILIUM_TAINT,
    signs: { name: /^cilium$/, image: /^cilium($|[:@])/ },
    since: "1.10.3",
    perhapsSince: "1.8.0",
    bySettings: byCiliumConfig,
  },
  {
    taint: "cni.istio.io/not-ready",
    signs: { name: /istio-cni/, image: /^(install|istio)-cni($|[:@])/ },
    since: "1.22.0",
    bySettings: optIn,
  },
  {
    taint: "sig-storage-local-static-provisioner/agent-not-ready",
    signs: { name: /local-(static|volume)-provisioner/, image: /local-(static|volume)-provisioner/ },
    since: "2.9.0",
    bySettings: optIn,
  },
];

export function removalBy(plugin: Plugin, remover: Remover, view: ClusterView): Removal {
  const { daemon, release } = plugin;
  const { since, perhapsSince = since } = remover;
  if (release && isBefore(release, perhapsSince)) {
    return { never: `${quote(daemon.name)} runs release ${release}, and it takes ${since} or later.` };
  }
  const removal = remover.bySettings?.(plugin, view) ?? "sure";
  return removal === "sure" && (!release || isBefore(release, since)) ? "unsure" : removal;
}
