import { z } from "zod";
import type { FieldPath } from "../../cluster/finding.ts";
import { type Manifest, parseAt } from "../../input/manifest.ts";
import { quote } from "../../plumbing/text.ts";
import { fieldsOf } from "../../plumbing/values.ts";
import { type AddOn, addOnOf, count, familyNamed, inUserData, kubeletBlock, ofTypes, type Written } from "./group.ts";

const DEFAULT_TYPE = "m5.large";

const types = z.array(z.string()).optional();
const nodeGroup = z.object({
  name: z.coerce.string().default(""),
  amiFamily: z.string().optional(),
  ami: z.string().default(""),
  instanceType: z.string().optional(),
  instanceTypes: types,
  instancesDistribution: z.object({ instanceTypes: types }).optional(),
  instanceSelector: z.looseObject({}).optional(),
  launchTemplate: z.unknown().optional(),
  labels: z.record(z.string(), z.coerce.string()).optional(),
  maxPodsPerNode: count,
  kubeletExtraConfig: kubeletBlock,
  bottlerocket: z
    .object({
      settings: z
        .object({ kubernetes: z.object({ "max-pods": count, "kube-reserved": z.unknown().optional() }).optional() })
        .optional(),
    })
    .optional(),
  overrideBootstrapCommand: z.string().default(""),
  preBootstrapCommands: z.array(z.coerce.string()).default([]),
});

const clusterConfig = z.object({
  nodeGroups: z.array(nodeGroup).default([]),
  managedNodeGroups: z.array(nodeGroup).default([]),
  addons: z.array(z.object({ name: z.string().optional(), configurationValues: z.unknown().optional() })).default([]),
  kubernetesNetworkConfig: z.object({ ipFamily: z.string().optional() }).optional(),
});

export function isClusterConfig({ group, kind }: Manifest): boolean {
  return group === "eksctl.io" && kind === "ClusterConfig";
}

function writtenAs(raw: z.output<typeof nodeGroup>, manifest: Manifest, at: FieldPath): Written {
  const { name, labels, kubeletExtraConfig: kubelet } = raw;
  const [override, before] = [
    inUserData(raw.overrideBootstrapCommand),
    inUserData(raw.preBootstrapCommands.join("\n")),
  ];
  // The one that wins comes first.
  const settings: [FieldPath, number | string | undefined][] = [
    [["overrideBootstrapCommand"], override.maxPods],
    [["maxPodsPerNode"], raw.maxPodsPerNode || undefined],
    [["kubeletExtraConfig", "maxPods"], kubelet?.maxPods],
    [["bottlerocket", "settings", "kubernetes", "max-pods"], raw.bottlerocket?.settings?.kubernetes?.["max-pods"]],
    [["preBootstrapCommands"], before.maxPods],
  ];
  const [field = [], maxPods] = settings.find(([, value]) => value !== undefined) ?? [];
  const place = { manifest, title: `Node group ${quote(name)}`, path: [...at, ...field] };
  const doubt = override.doubt ?? before.doubt;
  if (maxPods === undefined && (doubt || raw.launchTemplate)) return { ...place, doubt };
  const single = raw.instanceType && raw.instanceType !== "mixed" ? [raw.instanceType] : undefined;
  const named = raw.instancesDistribution?.instanceTypes ?? raw.instanceTypes ?? single;
  if (!named && (raw.launchTemplate || Object.keys(raw.instanceSelector ?? {}).length > 0)) {
    return {
      ...place,
      doubt: maxPods === undefined ? undefined : "its instance types come from a selector or a launch template",
    };
  }
  const [family, requirements] = [familyNamed(raw.amiFamily), ofTypes(named ?? [DEFAULT_TYPE])];
  const defaultBy = at[0] === "managedNodeGroups" && !raw.ami.startsWith("ami-") ? "eks" : "node";
  const setsReservedMemory =
    override.setsReservedMemory ??
    fieldsOf(raw.bottlerocket?.settings?.kubernetes?.["kube-reserved"]).memory !== undefined;
  const group = { name, labels, family, requirements, kubelet: { ...kubelet, maxPods }, setsReservedMemory };
  return { ...place, group: { ...place, ...group, defaultBy } };
}

export function eksctlGroups(manifest: Manifest): Written[] {
  const config = parseAt(manifest, clusterConfig, manifest.value);
  return (["nodeGroups", "managedNodeGroups"] as const).flatMap((key) =>
    config[key].map((raw, at) => writtenAs(raw, manifest, [key, at])),
  );
}

export function eksctlAddOn(manifest: Manifest): AddOn {
  const { addons, kubernetesNetworkConfig } = parseAt(manifest, clusterConfig, manifest.value);
  const { configurationValues } = addons.find(({ name }) => name === "vpc-cni") ?? {};
  const isIpv6 = kubernetesNetworkConfig?.ipFamily?.toLowerCase() === "ipv6";
  return { ...addOnOf(configurationValues, manifest), ...(isIpv6 && { ENABLE_IPv6: "true" }) };
}
