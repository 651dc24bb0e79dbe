import { expect, test } from "vitest";
import { copiesLimits, hasClusterAutoscaler, reservedEnisOf } from "../../src/cluster/autoscalers.ts";
import { world } from "../support/world.ts";

const AWARE = "--enable-csi-node-aware-scheduling";

const deployment = (name, namespace, container) => ({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { name, namespace, labels: { "app.kubernetes.io/name": name } },
  spec: { template: { spec: { containers: [container] } } },
});
const autoscaler = (namespace, tag, ...args) =>
  deployment("cluster-autoscaler", namespace, { image: `cluster-autoscaler:${tag}`, args });
const status = (namespace) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: "cluster-autoscaler-status", namespace },
});
const binding = (name, namespace, role = name) => ({
  apiVersion: "rbac.authorization.k8s.io/v1",
  kind: "ClusterRoleBinding",
  metadata: { name },
  roleRef: { kind: "ClusterRole", name: role },
  subjects: [{ kind: "ServiceAccount", name: "account", namespace }],
});
const factsOf = (manifests, config = {}) => world([manifests], config).engine.context();

test.each([
  ["its ConfigMap in kube-system", status("kube-system"), true],
  ["its ConfigMap where it has rights", [status("ops"), binding("prod-aws-cluster-autoscaler", "ops")], true],
  [
    "its Deployment where it has rights",
    [autoscaler("ops", "v1.34.0"), binding("a", "ops", "cluster-autoscaler")],
    true,
  ],
  ["a tenant's ConfigMap", status("team"), false],
  ["a tenant's Deployment", autoscaler("team", "v1.34.0"), false],
  ["a tenant's, with its rights elsewhere", [status("team"), binding("cluster-autoscaler", "ops")], false],
  ["a tenant's with other rights", [status("team"), binding("view", "team"), binding("karpenter", "team")], false],
  ["rights that were left behind", binding("cluster-autoscaler", "ops"), false],
])("whether %s shows Cluster Autoscaler", (_what, manifests, shows) => {
  expect(hasClusterAutoscaler(factsOf(manifests))).toBe(shows);
});

test.each([
  ["the flag", autoscaler("kube-system", "v1.35.0", AWARE), {}, true],
  ["a release after 1.36", autoscaler("kube-system", "v1.37.0"), {}, true],
  ["such a release with the flag off", autoscaler("kube-system", "v1.37.0", `${AWARE}=false`), {}, false],
  ["release 1.36", autoscaler("kube-system", "v1.36.2"), {}, false],
  ["a release that cannot be told", autoscaler("kube-system", "latest"), {}, false],
  ["its ConfigMap alone", status("kube-system"), {}, false],
  ["the config alone", [], { clusterAutoscaler: true }, false],
  ["a tenant's flag", [status("kube-system"), autoscaler("team", "v1.35.0", AWARE)], {}, false],
  ["the flag, against the config", autoscaler("kube-system", "v1.35.0", AWARE), { clusterAutoscaler: false }, false],
])("whether %s shows that it copies limits", (_what, manifests, config, copies) => {
  expect(copiesLimits(factsOf(manifests, config))).toBe(copies);
});

test("a tenant's Karpenter neither sets RESERVED_ENIS nor hides that of the real one", () => {
  const karpenter = (namespace, value) =>
    deployment("karpenter", namespace, { env: [{ name: "RESERVED_ENIS", value }] });
  const real = [karpenter("karpenter", "1"), binding("karpenter-core", "karpenter")];
  expect(reservedEnisOf(factsOf(karpenter("team", "3")))).toBe(0);
  expect(reservedEnisOf(factsOf([real, karpenter("team", "3")]))).toBe(1);
});

test("the cache keeps no binding but an autoscaler's", () => {
  const { view } = factsOf([binding("view", "team"), binding("karpenter", "ops")]);
  expect([...view.list("ClusterRoleBinding")].map(({ name }) => name)).toEqual(["karpenter"]);
});
