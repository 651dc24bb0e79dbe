import { gunzipSync } from "node:zlib";
import { z } from "zod";
import { MAX_USER_DATA_LENGTH } from "../../ec2/user-data.ts";
import { type Manifest, parseAt } from "../../input/manifest.ts";
import { TERRAFORM } from "../../input/terraform.ts";
import { quote } from "../../plumbing/text.ts";
import { type AddOn, addOnOf, familyNamed, inUserData, ofTypes, type Written } from "./group.ts";

/** What a managed node group gets if nothing names a type. */
const DEFAULT_TYPE = "t3.medium";
/** An Auto Scaling group may have nothing to do with Kubernetes. */
const JOINS_A_CLUSTER = /node\.eks\.aws|\/etc\/eks\/bootstrap\.sh|settings\.kubernetes/;

const text = z.string().nullish();
const blocks = <T extends z.ZodType>(block: T): z.ZodOptional<z.ZodNullable<z.ZodArray<T>>> => z.array(block).nullish();
const reference = z.object({ id: text, name: text, launch_template_id: text, launch_template_name: text });
const mixed = z.object({
  launch_template_specification: blocks(reference),
  override: blocks(z.object({ instance_type: text })),
});

/** The attributes that are read, of all types of resource. */
const resource = z.object({
  terraform: z.object({ module: z.string(), uses: z.array(z.string()), unknown: z.record(z.string(), z.unknown()) }),
  ...{ id: text, name: text, user_data: text, instance_type: text, image_id: text },
  ...{ ami_type: text, instance_types: blocks(z.string()), launch_template: blocks(reference) },
  mixed_instances_policy: blocks(z.object({ launch_template: blocks(mixed) })),
  ...{ addon_name: text, configuration_values: text },
  kubernetes_network_config: blocks(z.object({ ip_family: text })),
});

type Resource = z.output<typeof resource> & { readonly manifest: Manifest };

function resourcesOf(all: readonly Manifest[], type: RegExp): Resource[] {
  return all
    .filter(({ group, kind }) => group === TERRAFORM && type.test(kind))
    .map((manifest) => ({ ...parseAt(manifest, resource, manifest.value), manifest }));
}

const mixesOf = ({ mixed_instances_policy }: Resource): z.output<typeof mixed>[] =>
  (mixed_instances_policy ?? []).flatMap(({ launch_template }) => launch_template ?? []);

const keyOf = ({ manifest }: Resource): string | undefined => /\[[^[]*\]$/.exec(manifest.name)?.[0];

/** By id or name, else by the configuration's references, else the only one in its module. Null if it uses none. */
function templateOf(user: Resource, templates: readonly Resource[]): Resource | undefined | null {
  const references = [
    ...(user.launch_template ?? []),
    ...mixesOf(user).flatMap((each) => each.launch_template_specification ?? []),
  ];
  if (references.length === 0 && user.terraform.uses.length === 0) return null;
  const names: unknown[] = references.flatMap((each) => Object.values(each).filter(Boolean));
  const named = templates.find(({ id, name }) => names.includes(id) || names.includes(name));
  if (named) return named;
  const used = templates.filter(({ manifest }) =>
    user.terraform.uses.includes(manifest.name.replace(/\[[^[]*\]$/, "")),
  );
  const near = names.length > 0 ? [] : templates.filter(({ terraform }) => terraform.module === user.terraform.module);
  const candidates = used.length > 0 ? used : near;
  return candidates.length === 1
    ? candidates[0]
    : candidates.find((each) => keyOf(each) && keyOf(each) === keyOf(user));
}

/** Terraform's `cloudinit_config` compresses by default. */
function decoded(written: string): string | undefined {
  if (!/^[\w+/=\r\n]*$/.test(written)) return written;
  const bytes = Buffer.from(written, "base64");
  try {
    return String(written.startsWith("H4sI") ? gunzipSync(bytes, { maxOutputLength: MAX_USER_DATA_LENGTH }) : bytes);
  } catch {
    return undefined;
  }
}

function writtenAs(template: Resource, user: Resource | undefined): Written {
  const { name } = (user ?? template).manifest;
  const place = {
    manifest: template.manifest,
    title: `${user ? "Node group" : "Launch template"} ${quote(name)}`,
    path: ["user_data"],
  };
  if (template.terraform.unknown.user_data === true)
    return { ...place, doubt: "its user data is known only after the apply" };
  const userData = decoded(template.user_data ?? "");
  if (userData === undefined) return { ...place, doubt: "its user data cannot be unpacked" };
  const { maxPods, isBottlerocket, setsReservedMemory, doubt } = inUserData(userData);
  const isManaged = user?.manifest.kind === "aws_eks_node_group";
  if (maxPods === undefined && (doubt || !(isManaged || JOINS_A_CLUSTER.test(userData)))) return { ...place, doubt };
  const overrides = user ? mixesOf(user).flatMap(({ override }) => override ?? []) : [];
  const listed = [...(user?.instance_types ?? []), ...overrides.flatMap(({ instance_type }) => instance_type || [])];
  const isDefault = isManaged && template.terraform.unknown.instance_type !== true;
  const single = template.instance_type || (isDefault && DEFAULT_TYPE);
  const types = listed.length > 0 ? listed : single && [single];
  if (!types)
    return { ...place, doubt: maxPods === undefined ? undefined : "nothing in the input names its instance types" };
  const family = isBottlerocket ? "Bottlerocket" : familyNamed(user?.ami_type ?? "");
  const defaultBy = isManaged && !template.image_id ? "eks" : "node";
  const group = { name, family, requirements: ofTypes(types), kubelet: { maxPods }, setsReservedMemory };
  return { ...place, group: { ...place, ...group, defaultBy } };
}

export function terraformGroups(all: readonly Manifest[]): Written[] {
  const templates = resourcesOf(all, /^aws_launch_template$/);
  const unused = new Set(templates);
  const ofUsers = resourcesOf(all, /^aws_(eks_node|autoscaling)_group$/).flatMap((user): Written | [] => {
    const template = templateOf(user, templates);
    if (template) unused.delete(template);
    if (template) return writtenAs(template, user);
    if (user.manifest.kind !== "aws_eks_node_group") return [];
    const { manifest, ami_type, instance_types } = user;
    const place = { manifest, title: `Node group ${quote(manifest.name)}`, path: [] };
    if (template === undefined) return { ...place, doubt: "its launch template is not in the input" };
    const [family, requirements] = [familyNamed(ami_type ?? ""), ofTypes(instance_types ?? [DEFAULT_TYPE])];
    return { ...place, group: { ...place, name: manifest.name, family, requirements, kubelet: {}, defaultBy: "eks" } };
  });
  return [
    ...ofUsers,
    ...[...unused].map((template) => writtenAs(template, undefined)).filter(({ group, doubt }) => group ?? doubt),
  ];
}

export function terraformAddOn(all: readonly Manifest[]): AddOn {
  const addOn = resourcesOf(all, /^aws_eks_addon$/).find(({ addon_name }) => addon_name === "vpc-cni");
  const networks = resourcesOf(all, /^aws_eks_cluster$/).flatMap((each) => each.kubernetes_network_config ?? []);
  const isIpv6 = networks.some(({ ip_family }) => ip_family === "ipv6");
  return { ...(addOn && addOnOf(addOn.configuration_values, addOn.manifest)), ...(isIpv6 && { ENABLE_IPv6: "true" }) };
}
