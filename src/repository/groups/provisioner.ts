import { z } from "zod";
import { type Manifest, parseAt, titleOf } from "../../input/manifest.ts";
import { expression } from "../../objects/fields.ts";
import { ARCH, type Expression, KARPENTER_AWS } from "../../objects/labels.ts";
import { fieldsOf } from "../../plumbing/values.ts";
import { familyNamed, kubeletBlock, type Written } from "./group.ts";

const provisioner = z.object({
  spec: z
    .object({
      requirements: z.array(expression).default([]),
      labels: z.record(z.string(), z.string()).default({}),
      provider: z.object({ amiFamily: z.string().optional() }).optional(),
      providerRef: z.object({ name: z.string() }).optional(),
      kubeletConfiguration: kubeletBlock,
    })
    .prefault({}),
});

export function isProvisioner({ group, kind }: Manifest): boolean {
  return group === "karpenter.sh" && kind === "Provisioner";
}

export function isNodeTemplate({ group, kind }: Manifest): boolean {
  return group === KARPENTER_AWS && kind === "AWSNodeTemplate";
}

/** What the old Karpenter's webhook added to a Provisioner that left them open. */
function defaultsBeside(keys: readonly string[]): Expression[] {
  const ofKind = [
    { key: `${KARPENTER_AWS}/instance-category`, operator: "In", values: ["c", "m", "r"] },
    { key: `${KARPENTER_AWS}/instance-generation`, operator: "Gt", values: ["2"] },
  ];
  return [
    ...(keys.some((key) => key.endsWith(ARCH)) ? [] : [{ key: ARCH, operator: "In", values: ["amd64"] }]),
    ...(keys.some((key) => /\/instance-(type|family|category|generation)$/.test(key)) ? [] : ofKind),
  ];
}

export function provisionerGroup(manifest: Manifest, all: readonly Manifest[]): Written {
  const { spec } = parseAt(manifest, provisioner, manifest.value);
  const { labels, provider, providerRef, kubeletConfiguration: kubelet } = spec;
  const place = { manifest, title: titleOf(manifest), path: ["spec", "kubeletConfiguration", "maxPods"] };
  if (kubelet?.maxPods === undefined) return place;
  const template = all.find((each) => isNodeTemplate(each) && each.name === providerRef?.name);
  const family = familyNamed(provider?.amiFamily ?? String(fieldsOf(template?.value.spec).amiFamily));
  const keys = [...spec.requirements.map(({ key }) => key), ...Object.keys(labels)];
  const requirements = [...spec.requirements, ...defaultsBeside(keys)];
  return {
    ...place,
    group: { ...place, name: manifest.name, family, requirements, labels, kubelet, defaultBy: "karpenter" },
  };
}
