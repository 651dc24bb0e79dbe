import { describe, expect, test } from "vitest";
import { checkFiles, classWith, yaml } from "../support/repository.ts";
import * as w from "../support/world.ts";

const CUSTOM = { AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG: "true" };
const PREFIXES = { ENABLE_PREFIX_DELEGATION: "true" };
const said = ({ findings }) => findings.map(({ level, code }) => `${level} ${code}`);
const nodeConfig = (kubelet) => yaml({ apiVersion: "node.eks.aws/v1alpha1", kind: "NodeConfig", spec: { kubelet } });

function eksctl(env, key, group, config = {}) {
  const addons = [{ name: "vpc-cni", configurationValues: JSON.stringify({ env: { A: "b", ...env } }) }];
  const head = { apiVersion: "eksctl.io/v1alpha5", kind: "ClusterConfig", metadata: { name: "c" }, addons };
  return checkFiles({ "c.yaml": yaml({ ...head, [key]: [{ name: "workers", ...group }] }) }, config);
}

describe("nodeadm's expression", () => {
  const booted = (env, instanceType, kubelet) =>
    eksctl(env, "nodeGroups", { instanceType, overrideBootstrapCommand: nodeConfig(kubelet) });

  test.for(["min(20, max_pods)", "vcpus * 2", "default_enis *", "max_pods - 29", "1 / (default_enis - 3)", "true"])(
    "%s gives way to the default, which is denied where the node holds less",
    async (maxPodsExpression) => {
      const report = await booted(CUSTOM, "m5.large", { maxPodsExpression });
      expect(said(report)).toEqual(["denied too-few-addresses", "warned ignored-expression"]);
      expect(report.denials[0].facts).toMatchObject({ maxPods: 29, limit: 20 });
    },
  );

  test.for([
    ["(default_enis - 1) * (ips_per_eni - 1) + 2", []],
    ["max_pods < 20 ? max_pods : 20", []],
    [`${"(".repeat(40)}20${")".repeat(40)}`, ["warned unjudged-expression"]],
    ["'20'", ["warned unjudged-expression"]],
  ])("%s gives %j", async ([maxPodsExpression, expected]) => {
    expect(said(await booted(CUSTOM, "m5.large", { maxPodsExpression }))).toEqual(expected);
  });

  test.for([
    [{ maxPodsExpression: "110" }, [1465]],
    [{ maxPodsExpression: "110", config: { kubeReserved: { memory: "400Mi" } } }, []],
    [{ config: { maxPods: 110 } }, []],
  ])("with %j, the large reservations are %j", async ([kubelet, expected]) => {
    const { findings } = await booted(PREFIXES, "t3.small", kubelet);
    expect(findings.map(({ facts }) => facts.reservedMiB)).toEqual(expected);
  });

  test("is read in a Custom class too", async () => {
    const userData = nodeConfig({ maxPodsExpression: "vcpus * 100" });
    const objects = yaml(w.nodeClass({ amiFamily: "Custom", userData }), w.nodePool(["m5.large"]));
    const report = await checkFiles({ "k.yaml": objects });
    expect([report.code, said(report)]).toEqual([0, expect.arrayContaining(["warned ignored-expression"])]);
  });
});

describe("a group that sets no maxPods", () => {
  test.for([
    ["nodeGroups", {}, CUSTOM, [{ code: "default-too-high", facts: { maxPods: 29, limit: 20 } }]],
    ["nodeGroups", { amiFamily: "Bottlerocket" }, { MAX_ENI: "1" }, [{ facts: { maxPods: 29, limit: 11 } }]],
    ["nodeGroups", {}, {}, []],
    ["managedNodeGroups", {}, CUSTOM, []],
    ["managedNodeGroups", { ami: "ami-0123" }, CUSTOM, [{ code: "default-too-high" }]],
  ])("in %s with %j and %j gets %j, whatever Karpenter reserves", async ([key, group, env, expected]) => {
    expect((await eksctl(env, key, group, { reservedEnis: 1 })).findings).toMatchObject(expected);
  });

  test.for([
    ["managedNodeGroups", ["m5.xlarge", "d3en.xlarge"], {}, [{ facts: { tightest: "d3en.xlarge", maxPods: 10 } }]],
    ["managedNodeGroups", ["m5.large", "m4.large"], PREFIXES, [{ facts: { tightest: "m4.large", maxPods: 20 } }]],
    ["managedNodeGroups", ["m5.xlarge", "d3en.xlarge"], PREFIXES, []],
    ["managedNodeGroups", ["m5.large", "t3.large"], {}, []],
    ["nodeGroups", ["m5.xlarge", "d3en.xlarge"], {}, []],
  ])("in %s of %j with %j is capped as in %j", async ([key, instanceTypes, env, expected]) => {
    expect((await eksctl(env, key, { instanceTypes })).findings).toMatchObject(expected);
  });

  test("is capped in Terraform too", async () => {
    const values = { instance_types: ["m5.xlarge", "t3.small"] };
    const resources = [
      { address: "aws_eks_node_group.a", mode: "managed", type: "aws_eks_node_group", name: "a", values },
    ];
    const plan = JSON.stringify({ format_version: "1.2", planned_values: { root_module: { resources } } });
    expect((await checkFiles({ "plan.json": plan })).findings).toMatchObject([
      { code: "capped-by-one-type", facts: { maxPods: 11 } },
    ]);
  });
});

test.for([
  ["p5.48xlarge", "v1.23.0", {}, 3138],
  ["p5.48xlarge", "v1.23.0", { MAX_ENI: "1", ...CUSTOM }, 1521],
  ["p5.48xlarge", "v1.19.6", {}, 100],
  ["m5.large", "v1.23.0", {}, 29],
])("with ENABLE_MULTI_NIC, a %s under %s with %j holds %i", async ([type, release, more, limit]) => {
  const env = Object.entries({ ENABLE_MULTI_NIC: "true", ...more }).map(([name, value]) => ({ name, value }));
  const containers = [{ name: "aws-node", image: `cni:${release}`, env }];
  const objects = yaml(w.daemonSet("aws-node", { hostNetwork: true, containers }), classWith(9999), w.nodePool([type]));
  expect((await checkFiles({ "k.yaml": objects })).denials[0].facts.limit).toBe(limit);
});

const gates = (value) => ({ env: [{ name: "AWS_FEATURE_GATES", value }] });

test.for([
  ["max_pods", gates("NodeClassCEL=false"), ["denied"]],
  ["20", gates("Other=true, NodeClassCEL=false"), ["denied"]],
  [20, gates("NodeClassCEL=false"), []],
  ["max_pods", gates("Other=false,NodeClassCEL=true"), []],
  ["max_pods", { ...gates("NodeClassCEL=false"), args: ["--aws-feature-gates", "NodeClassCEL=true"] }, []],
  ["max_pods", {}, ["warned"]],
  ["max_pods", undefined, ["noted"]],
])("maxPods %j beside a Karpenter with %j is %j", async ([maxPods, container, expected]) => {
  const metadata = { name: "karpenter", namespace: "kube-system", labels: { "app.kubernetes.io/name": "karpenter" } };
  const spec = { template: { spec: { containers: [{ name: "controller", ...container }] } } };
  const karpenter = container ? [{ apiVersion: "apps/v1", kind: "Deployment", metadata, spec }] : [];
  const { findings } = await checkFiles({ "k.yaml": yaml(...karpenter, classWith(maxPods), w.nodePool(["m5.large"])) });
  expect(findings.filter(({ code }) => code === "expression-gate").map(({ level }) => level)).toEqual(expected);
});
