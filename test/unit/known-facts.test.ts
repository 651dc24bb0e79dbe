import { describe, expect, test } from "vitest";
import { textOf } from "../../src/cluster/finding.ts";
import { classWith } from "../support/repository.ts";
import * as w from "../support/world.ts";

const onHost = (name, spec = {}) => w.daemonSet(name, { hostNetwork: true, ...spec });
const awsNode = (...on) => onHost("aws-node", { containers: [{ env: on.map((name) => ({ name, value: "true" })) }] });

async function findingsOn(nodeClass, manifests, config = {}, types = ["m5.large"]) {
  const { engine } = w.world([manifests, w.nodePool(types)], config);
  return (await engine.review(w.validation(nodeClass))).findings;
}

const limitBeside = async (...args) => (await findingsOn(classWith(9999), ...args))[0].facts.limit;

test("each host-network DaemonSet that runs on all of a pool's nodes adds a slot, unless the config says how many", async () => {
  const usual = [awsNode(), onHost("kube-proxy"), w.daemonSet("logs")];
  const onlyArm = onHost("arm", { nodeSelector: { "kubernetes.io/arch": "arm64" } });
  expect(await limitBeside([awsNode()])).toBe(29);
  expect(await limitBeside([usual, onHost("metrics")])).toBe(30);
  expect(await limitBeside([usual, onlyArm], {}, ["m6g.large"])).toBe(30);
  expect(await limitBeside([usual, onlyArm], {}, ["m6g.large", "m5.large"])).toBe(29);
  expect(await limitBeside([usual, onHost("metrics")], { hostNetworkPods: 2 })).toBe(29);
});

test("RESERVED_ENIS is read from Karpenter's Deployment, unless the config sets it", async () => {
  const karpenter = (container, namespace = "kube-system") => ({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "karpenter", namespace, labels: { "app.kubernetes.io/name": "karpenter" } },
    spec: { template: { spec: { containers: [container] } } },
  });
  const one = { env: [{ name: "RESERVED_ENIS", value: "1" }] };
  const warns = async (manifests, config) =>
    (await findingsOn(w.nodeClass(), [awsNode("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"), manifests], config)).length > 0;
  expect(await warns([karpenter(one)])).toBe(false);
  expect(await warns([karpenter({ args: ["--reserved-enis", "1"] })])).toBe(false);
  expect(await warns([karpenter(one)], { reservedEnis: 0 })).toBe(true);
  expect(await warns([karpenter({}), karpenter(one, "tenant")])).toBe(true);
});

describe("Cilium's ConfigMap", () => {
  const cilium = (data, namespace = "kube-system") => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "cilium-config", namespace },
    data,
  });
  const small = { ipam: "cluster-pool", "cluster-pool-ipv4-mask-size": "28" };

  test.for([
    [{ ipam: "eni" }, 27],
    [{ ipam: "eni", "kube-proxy-replacement": "true" }, 26],
    [{ ipam: "eni", "aws-enable-prefix-delegation": "true" }, 432],
    [small, 16],
    [{ ipam: "kubernetes" }, undefined],
    [{ ...small, "cni-chaining-mode": "aws-cni" }, undefined],
  ])("with %j gives a limit of %s", async ([data, limit]) => {
    expect(await limitBeside([cilium(data)])).toBe(limit);
  });

  test("counts for nothing from a tenant, when left over, or beside a setting", async () => {
    expect(await limitBeside([awsNode(), onHost("cilium"), cilium(small)])).toBe(16);
    expect(await limitBeside([cilium(small, "tenant")])).toBeUndefined();
    expect(await limitBeside([awsNode(), cilium(small)])).toBe(29);
    expect(await limitBeside([cilium(small)], { cni: { mode: "vpc-cni" } })).toBe(29);
  });
});

describe("reserved memory", () => {
  const on = (amiFamily, kubelet, daemon = awsNode("ENABLE_PREFIX_DELEGATION")) =>
    findingsOn(w.nodeClass({ amiFamily, kubelet }), [daemon], {}, ["t3.small"]);

  test("is warned of where the family reserves for maxPods, and nothing else says how much", async () => {
    expect(await on("Bottlerocket", { maxPods: 110 })).toMatchObject([
      { code: "reserved-memory", facts: { reservedMiB: 1465 } },
    ]);
    expect(await on("Bottlerocket", { maxPods: 23 })).toEqual([]);
    expect(await on("Bottlerocket", { maxPods: 110, kubeReserved: { memory: "400Mi" } })).toEqual([]);
    expect(await on("AL2023", { maxPods: 110 })).toEqual([]);
  });

  test("bears on the fixes", async () => {
    expect(textOf((await on("Bottlerocket", { maxPods: 200 }))[0])).toContain("set it to 23 or less");
    expect(textOf((await on("AL2023", { maxPods: 200 }))[0])).toContain("set it to 146 or less");
    expect(textOf((await on("Bottlerocket", { maxPods: 110 }, awsNode()))[0])).toMatch(
      /prefix delegation.*though.*1465/,
    );
  });
});
