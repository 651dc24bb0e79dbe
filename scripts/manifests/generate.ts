import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { parseAllDocuments, stringify } from "yaml";
import { NAME } from "../../src/kube/installation.ts";
import { KINDS } from "../../src/objects/kinds.ts";
import { RULES } from "../../src/rules/index.ts";
import { webhookConfigurations } from "../../src/server/webhooks.ts";
import { MARK_KINDS } from "../../src/steering/index.ts";
import { POLICY_KEYS } from "./policy-keys.ts";
import { valuesSchema } from "./values-schema.ts";

export const MANIFESTS = fileURLToPath(new URL("../../manifests/", import.meta.url));

/** Content, by the path under manifests/. */
export type Files = Readonly<Record<string, string>>;

const HEADER = "# Written by `npm run manifests`. Do not edit.\n";

function yamlText(...documents: readonly unknown[]): string {
  // Helm and kubectl read YAML 1.1, in which a bare `off` is a boolean.
  const options = { version: "1.1", aliasDuplicateObjects: false, lineWidth: 0 } as const;
  return documents.map((each) => stringify(each, options)).join("---\n");
}

const yamlFile = (...documents: readonly unknown[]): string => HEADER + yamlText(...documents);

/** What the chart takes from the source code. */
export function chartFiles(): Files {
  // The template completes each service, and replaces the excluded namespaces.
  const webhooks = webhookConfigurations({
    clientConfig: (path) => ({ service: { name: NAME, path } }),
    excludedNamespaces: [NAME],
  });
  const rules = RULES.map(({ name, reads, marks, rights = [] }) => ({
    name,
    rights: [...MARK_KINDS.flatMap((kind) => (marks?.[kind.name] ? kind.rights : [])), ...rights],
    reads: reads.map((kind) => ({ group: KINDS[kind].group, resource: KINDS[kind].plural, name: KINDS[kind].name })),
  }));
  return {
    "chart/files/keys.yaml": yamlFile(POLICY_KEYS),
    "chart/files/webhooks.yaml": yamlFile({ configurations: webhooks }),
    "chart/files/rules.yaml": yamlFile({ rules }),
    "chart/values.schema.json": `${JSON.stringify(valuesSchema(), null, 2)}\n`,
  };
}

function render(helm: string, repository: string, ...flags: string[]): unknown[] {
  const args = ["template", NAME, `${MANIFESTS}chart`, "--namespace", NAME, "--values", "-", ...flags];
  const input = JSON.stringify({ image: { repository } });
  return parseAllDocuments(execFileSync(helm, args, { input, encoding: "utf8" })).flatMap((each) => each.toJS() ?? []);
}

/** The chart as it is on disk, with its default values and its namespace. */
export function installFile(helm: string, repository: string): string {
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  const namespace = { apiVersion: "v1", kind: "Namespace", metadata: { name: NAME, labels } };
  return yamlText(namespace, ...render(helm, repository, "--no-hooks"));
}

/** Their image has the name that the Kustomizations replace. */
export function plainFiles(helm: string): Files {
  return {
    "plain/slotkeeper.yaml": HEADER + installFile(helm, NAME),
    "cleanup/cleanup.yaml": yamlFile(...render(helm, NAME, "--show-only", "templates/cleanup.yaml")),
  };
}
