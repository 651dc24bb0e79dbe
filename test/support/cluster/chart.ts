import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { V1ConfigMap, V1Deployment } from "@kubernetes/client-node";
import { parseAllDocuments } from "yaml";
import { ROOT } from "../build.ts";
import { Api, type Manifest } from "./api.ts";
import type { Cluster } from "./cluster.ts";
import type { ControlPlane } from "./control-plane.ts";
import { type Outcome, run, succeeded } from "./processes.ts";
import { waitFor } from "./wait.ts";

export const CHART = join(ROOT, "manifests", "chart");

/** Nothing pulls it, since the kubelets are stand-ins. */
export const IMAGE = { repository: "registry.example/slotkeeper" };

/** Runs helm with these values, and `IMAGE` if they have none. It is never given the user's kubeconfig. */
export function helm(
  binary: string | undefined,
  args: readonly string[],
  values?: object,
  kubeconfig = "/dev/null",
): Promise<Outcome> {
  if (!binary) throw new Error("The chart's tests need helm, on PATH or beside the control plane's programs.");
  const all = [...args, ...(values ? ["--values", "-"] : [])];
  return run(binary, all, {
    input: JSON.stringify(values && { image: IMAGE, ...values }),
    env: { KUBECONFIG: kubeconfig },
  });
}

export async function render(
  binary: string | undefined,
  values: object,
  { chart = CHART, flags = ["--no-hooks"] } = {},
): Promise<Manifest[]> {
  const args = ["template", "release", chart, "--namespace", "ops", ...flags];
  const { stdout } = succeeded("helm template", await helm(binary, args, values));
  return parseAllDocuments(stdout).flatMap((each) => each.toJS() ?? []);
}

export async function helmInstall(plane: ControlPlane, namespace: string, values: object): Promise<Outcome> {
  const args = ["upgrade", "--install", "release", CHART, "--namespace", namespace];
  return succeeded("helm upgrade", await helm(plane.binaries.helm, args, values, plane.kubeconfig));
}

export async function restrictedNamespace({ api }: ControlPlane, name: string): Promise<void> {
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await api.create({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
}

/** The installed Deployment's arguments as a kubelet would pass them, with its ConfigMap in a folder. */
export async function installedCommand(
  plane: ControlPlane,
  namespace: string,
): Promise<{ args: string[]; serviceAccount: string }> {
  const deployment = await plane.api.get<V1Deployment>(`/apis/apps/v1/namespaces/${namespace}/deployments/slotkeeper`);
  const spec = deployment.spec?.template.spec;
  const container = spec?.containers[0];
  const volume = spec?.volumes?.find(({ configMap }) => configMap);
  const mountPath = container?.volumeMounts?.find(({ name }) => name === volume?.name)?.mountPath ?? "";
  const { data = {} } = await plane.api.get<V1ConfigMap>(
    `/api/v1/namespaces/${namespace}/configmaps/${volume?.configMap?.name}`,
  );
  const folder = mkdtempSync(join(plane.folder, "mount-"));
  for (const [name, content] of Object.entries(data)) writeFileSync(join(folder, name), content);
  const podIp = container?.env?.find(({ valueFrom }) => valueFrom?.fieldRef?.fieldPath === "status.podIP")?.name;
  const args = (container?.args ?? []).map((arg) => arg.replace(mountPath, folder).replace(`$(${podIp})`, "127.0.0.1"));
  return { args, serviceAccount: spec?.serviceAccountName ?? "" };
}

/** A client with the token of a service account. It is closed with the scenario. */
export async function clientOf({ plane, signal }: Cluster, namespace: string, account: string): Promise<Api> {
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
  const { status } = await plane.api.send<{ status: { token: string } }>("POST", path, { spec: {} });
  const client = new Api(plane.api.url, plane.credentials.ca, status.token);
  signal.addEventListener("abort", () => client.close());
  return client;
}

/** The API server loads policies once a second, and Helm creates them in any order. One that is made later shows that all apply. */
export async function waitForPolicies({ api }: Cluster, namespace: string): Promise<void> {
  const name = `later-${randomUUID()}`;
  const head = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name } };
  const rule = {
    apiGroups: [""],
    apiVersions: ["v1"],
    operations: ["CREATE"],
    resources: ["configmaps"],
    resourceNames: [name],
  };
  const spec = { matchConstraints: { resourceRules: [rule] }, validations: [{ expression: "false" }] };
  const later = [
    { ...head, kind: "ValidatingAdmissionPolicy", spec },
    { ...head, kind: "ValidatingAdmissionPolicyBinding", spec: { policyName: name, validationActions: ["Deny"] } },
  ];
  await api.createAll(later);
  await waitFor("the policies to apply", () =>
    api.send("POST", `/api/v1/namespaces/${namespace}/configmaps?dryRun=All`, { metadata: { name } }).then(
      () => false,
      (error) => error.message.includes("ValidatingAdmissionPolicy"),
    ),
  );
  for (const each of later) await api.delete(each);
}

/** Every metric that the alerts and the dashboard query. */
export function metricsQueried(): string[] {
  const text = ["alerts.yaml", "dashboard.json"].map((name) => readFileSync(join(CHART, "files", name), "utf8")).join();
  return [...new Set(text.match(/\b(slotkeeper|apiserver|process|nodejs)_\w+/g))];
}
