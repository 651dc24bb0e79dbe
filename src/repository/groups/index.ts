import { attempt, type Manifest } from "../../input/manifest.ts";
import { TERRAFORM } from "../../input/terraform.ts";
import { type DaemonSet, daemonSetSchema } from "../../objects/daemon-set.ts";
import { SYSTEM_NAMESPACE } from "../../objects/labels.ts";
import type { Faults } from "../report.ts";
import { eksctlAddOn, eksctlGroups, isClusterConfig } from "./eksctl.ts";
import type { Written } from "./group.ts";
import { isNodeTemplate, isProvisioner, provisionerGroup } from "./provisioner.ts";
import { terraformAddOn, terraformGroups } from "./terraform.ts";

export function describesGroups(manifest: Manifest): boolean {
  const isAws = manifest.group === TERRAFORM && manifest.kind.startsWith("aws_");
  return isAws || isClusterConfig(manifest) || isProvisioner(manifest) || isNodeTemplate(manifest);
}

/** The node groups of eksctl, Terraform and the old Karpenter. */
export function groupsIn(all: readonly Manifest[], { guard, errors }: Faults): Written[] {
  return [
    ...all.filter(isClusterConfig).flatMap((each) => guard(each, () => eksctlGroups(each)) ?? []),
    ...all.filter(isProvisioner).flatMap((each) => guard(each, () => provisionerGroup(each, all)) ?? []),
    ...(attempt(errors, () => terraformGroups(all)) ?? []),
  ];
}

/** The DaemonSet that EKS would make of the VPC CNI add-on's settings, if there are any. */
export function awsNodeIn(all: readonly Manifest[], { guard, errors }: Faults): DaemonSet | undefined {
  const config = all.find(isClusterConfig);
  const addOn = config ? guard(config, () => eksctlAddOn(config)) : attempt(errors, () => terraformAddOn(all));
  const env = Object.entries(addOn ?? {}).map(([name, value]) => ({ name, value }));
  if (env.length === 0) return undefined;
  const spec = { hostNetwork: true, tolerations: [{ operator: "Exists" }], containers: [{ name: "aws-node", env }] };
  return daemonSetSchema.parse({
    metadata: { name: "aws-node", namespace: SYSTEM_NAMESPACE },
    spec: { template: { spec } },
  });
}
