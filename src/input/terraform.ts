import { type Fields, fieldsOf, itemsOf } from "../plumbing/values.ts";
import { type Document, type Outline, outlineAt } from "./document.ts";
import { type Manifest, manifestsIn } from "./manifest.ts";
import { parseDocuments } from "./parse.ts";

/** Stands for the API group of a Terraform resource, whose kind is its type and whose name is its address. */
export const TERRAFORM = "terraform.io";

const KEPT = /^(aws_(eks_(cluster|addon|node_group)|launch_template|autoscaling_group)|helm_release)$/;

/** Whether this is the output of `terraform show -json`, of a plan or of a state. */
export function isTerraform(value: unknown): boolean {
  const { format_version, planned_values, values } = fieldsOf(value);
  return typeof format_version === "string" && "root_module" in fieldsOf(planned_values ?? values);
}

function listOf(value: unknown): Fields[] {
  return itemsOf(value).map(fieldsOf);
}

/** Before an apply, a template has no id, and only the configuration shows who uses it. */
function templatesUsedBy({ type, name }: Fields, module: string, configuration: unknown): string[] {
  const calls = module.replace(/\[[^\]]*\]/g, "").split(/\.?\bmodule\./);
  const written = calls
    .slice(1)
    .reduce(
      (at, call) => fieldsOf(fieldsOf(fieldsOf(at).module_calls)[call]).module,
      fieldsOf(configuration).root_module,
    );
  const resource = listOf(fieldsOf(written).resources).find((each) => each.type === type && each.name === name);
  const named = JSON.stringify(resource?.expressions ?? {}).match(/aws_launch_template\.[\w-]+/g) ?? [];
  return named.map((address) => (module ? `${module}.${address}` : address));
}

/** The Kubernetes objects in a plan or a state, and the resources that bear on maxPods. */
export function terraformManifests({ value, outline }: Document, file: string): Manifest[] {
  const plan = fieldsOf(value);
  const unknown = new Map(
    listOf(plan.resource_changes).map((each) => [each.address, fieldsOf(each.change).after_unknown]),
  );

  function ofResource(resource: Fields, place: Outline, module: string): Manifest[] {
    const [type, name, values] = [String(resource.type), String(resource.address), fieldsOf(resource.values)];
    const at = outlineAt(place, ["values"]);
    const inside = (document: Document): Manifest[] =>
      manifestsIn(document, file).map((manifest) => ({ ...manifest, isGenerated: true }));
    if (resource.mode === "data") return [];
    if (type === "kubernetes_manifest" && values.manifest)
      return inside({ value: values.manifest, outline: outlineAt(at, ["manifest"]) });
    if (type === "kubectl_manifest" && typeof values.yaml_body === "string") {
      const { line } = outlineAt(at, ["yaml_body"]);
      const documents = parseDocuments(values.yaml_body, `${file}:${line}: ${name}`, "kubectl");
      return documents.flatMap(({ value }) => inside({ value, outline: { line } }));
    }
    if (!KEPT.test(type) && !/^(kubernetes|kubectl)_manifest$/.test(type)) return [];
    const uses = /_group$/.test(type) ? templatesUsedBy(resource, module, plan.configuration) : [];
    const value = { ...values, terraform: { module, uses, unknown: fieldsOf(unknown.get(name)) } };
    return [{ file, outline: at, group: TERRAFORM, kind: type, name, namespace: "", value, isGenerated: true }];
  }

  function ofModule({ address = "", resources, child_modules }: Fields, place: Outline): Manifest[] {
    return [
      ...listOf(resources).flatMap((each, at) =>
        ofResource(each, outlineAt(place, ["resources", at]), String(address)),
      ),
      ...listOf(child_modules).flatMap((each, at) => ofModule(each, outlineAt(place, ["child_modules", at]))),
    ];
  }

  const key = plan.planned_values ? "planned_values" : "values";
  return ofModule(fieldsOf(fieldsOf(plan[key]).root_module), outlineAt(outline, [key, "root_module"]));
}
