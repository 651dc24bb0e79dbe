import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { addressesOfNode, cniOfPool } from "../../src/cluster/pools/cni.ts";
import { launchOf, runsOnLaunch } from "../../src/cluster/pools/pools.ts";
import { offeringsOf } from "../../src/cluster/pools/templates.ts";
import { limitArithmetic, podLimit } from "../../src/ec2/addresses.ts";
import { catalogOf } from "../../src/ec2/catalog.ts";
import { defaultMaxPods } from "../../src/ec2/kubelet.ts";
import { configSchema } from "../../src/engine/config.ts";
import { AWS_POD_LIMITS } from "../support/aws-pod-limits.ts";
import { awsNode, factsOf, nodeClass, nodePool, requirement, TYPE, types } from "../support/karpenter.ts";

const type = (name) => catalogOf().get(name);
const network = (cni = {}) => ({
  cni: configSchema.parse({ cni: { mode: "vpc-cni", ...cni } }).cni,
  hostNetworkPods: 2,
  efaOnlyEnis: 0,
});

test.each([
  ["t3.micro", 4, 3, 34],
  ["m7a.medium", 8, 5, 98],
  ["m4.large", 20, 11, 20],
  ["c6a.large", 29, 20, 434],
  ["p5.48xlarge", 100, 51, 1570],
])("%s holds %i pods, %i with an ENI reserved and %i with prefixes", (name, plain, reserved, prefixes) => {
  expect([defaultMaxPods(type(name), 0), defaultMaxPods(type(name), 1)]).toEqual([plain, reserved]);
  const limits = [{}, { customNetworking: true }, { prefixDelegation: true }].map((cni) =>
    podLimit(type(name), network(cni)),
  );
  expect(limits).toEqual([plain, reserved, prefixes]);
});

function expectPodLimits(limits) {
  const computed = (limitOf) => Object.fromEntries(Object.keys(limits).map((name) => [name, limitOf(type(name))]));
  expect(computed((each) => podLimit(each, network()))).toEqual(limits);
  expect(computed((each) => defaultMaxPods(each, 0))).toEqual(limits);
}

test("the formula agrees with AWS's pod limits: a sample, and all of ENI_MAX_PODS_FILE if that is set", () => {
  expectPodLimits(AWS_POD_LIMITS);
  if (!process.env.ENI_MAX_PODS_FILE) return;
  const rows = [...readFileSync(process.env.ENI_MAX_PODS_FILE, "utf8").matchAll(/^([a-z]\S+) (\d+)$/gm)];
  expect(rows.length).toBeGreaterThan(1000);
  expectPodLimits(Object.fromEntries(rows.map(([, name, limit]) => [name, Number(limit)])));
});

test.each([
  [{ maxEni: 2 }, 20, "MAX_ENI 2 x 9 addresses"],
  [{ podEni: true, customNetworking: true }, 11, "(3 ENIs - 1 for custom networking - 1 trunk) x 9 addresses"],
  [{ prefixDelegation: true }, 434, "3 ENIs x 9 prefixes x 16 addresses"],
  [{ mode: "cilium-eni", firstInterfaceIndex: 1 }, 18, "(3 ENIs - 1 skipped) x 9 addresses - 2 for Cilium"],
  [{ mode: "overlay", maskSize: 26 }, 64, "64 addresses in a /26 - 2 reserved"],
])("with %j a c6a.large holds %i pods, and the arithmetic shows why", (cni, limit, text) => {
  expect(podLimit(type("c6a.large"), network(cni))).toBe(limit);
  expect(limitArithmetic(type("c6a.large"), network(cni))).toBe(`${text} + 2 host-network pods`);
});

describe("where aws-node governs", () => {
  const affinity = (...matchExpressions) => ({
    affinity: {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] } },
    },
  });
  const stock = affinity(
    requirement("kubernetes.io/os", "In", "linux"),
    requirement("kubernetes.io/arch", "In", "amd64", "arm64"),
    requirement("eks.amazonaws.com/compute-type", "NotIn", "fargate", "hybrid", "auto"),
  );
  const cases = {
    "the stock affinity covers a pool": [awsNode({}, stock), "aws-node"],
    "a selector for the pool's label covers it": [awsNode({}, { nodeSelector: { cni: "aws" } }), "aws-node"],
    "a parked one does not": [awsNode({}, { nodeSelector: { "io.cilium/aws-node-enabled": "true" } }), "unknown"],
    "nor one for another architecture": [awsNode({}, { nodeSelector: { "kubernetes.io/arch": "arm64" } }), "unknown"],
    "nor one tied to a host": [awsNode({}, { nodeSelector: { "kubernetes.io/hostname": "none" } }), "unknown"],
    "settings behind a reference are not guessed": [awsNode({ MAX_ENI: { configMapKeyRef: {} } }), "unknown"],
  };
  test.each(Object.entries(cases))("%s", (_, [daemon, source]) => {
    const facts = factsOf({ daemons: [daemon] });
    const launch = launchOf(nodePool(types("m7a.medium"), { labels: { cni: "aws" } }), nodeClass());
    expect(cniOfPool("web", launch, facts).source).toBe(source);
    const labels = { [TYPE]: "m7a.medium", cni: "aws", "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64" };
    expect(addressesOfNode({ name: "n", labels }, facts)?.count).toBe(source === "unknown" ? undefined : 6);
  });
});

test("Auto Mode is recognised on nodes and on pools, with its own labels", () => {
  const facts = factsOf({ daemons: [] });
  const labels = { [TYPE]: "c6a.large", "eks.amazonaws.com/compute-type": "auto" };
  expect(addressesOfNode({ name: "n", labels, allocatable: {} }, facts).count).toBe(27);
  const pool = nodePool(
    [
      requirement("eks.amazonaws.com/instance-family", "In", "c6a"),
      requirement("eks.amazonaws.com/instance-cpu", "Lt", "3"),
    ],
    { nodeClassRef: { group: "eks.amazonaws.com", kind: "NodeClass", name: "default" } },
  );
  expect(offeringsOf(pool, facts)).toMatchObject([{ maxPods: 27, addresses: 27, limit: 27 }]);
  const placement = { nodeSelector: labels, terms: [], tolerations: [] };
  expect(runsOnLaunch(placement, launchOf(pool, undefined), [], facts)).toBe(true);
});
