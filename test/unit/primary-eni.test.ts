import { describe, expect, test } from "vitest";
import { addressesOfNode } from "../../src/cluster/pools/cni.ts";
import { offeringsOf } from "../../src/cluster/pools/templates.ts";
import { withCniFlags } from "../../src/config/capacity.ts";
import { limitArithmetic } from "../../src/ec2/addresses.ts";
import { configSchema } from "../../src/engine/config.ts";
import { newNodes } from "../../src/sizing/new-nodes.ts";
import { ago, daemonSet, node, nodeClass, nodePool, pod, world } from "../support/world.ts";

const TYPE = { "node.kubernetes.io/instance-type": "c6a.large", "karpenter.sh/nodepool": "web" };

function reading(manifests, config) {
  const { engine, cluster, add } = world(manifests, config);
  const facts = { view: cluster.view, config: engine.config };
  return {
    add,
    facts,
    offering() {
      const [offering] = offeringsOf(cluster.view.get("NodePool", "web"), facts);
      return { ...offering, arithmetic: limitArithmetic(offering.type, offering.network) };
    },
    addresses: () => addressesOfNode(cluster.view.get("Node", "n"), facts).count,
  };
}

describe("the VPC CNI", () => {
  const closed = { tags: { "kubernetes.io/role/cni": "0" } };
  const cluster = (subnetSelectorTerms, { tag = ":v1.22.1-eksbuild.1", env = [], cni } = {}) =>
    reading(
      [
        nodeClass({ subnetSelectorTerms }),
        nodePool(["c6a.large"]),
        node("n", { labels: { ...TYPE, "karpenter.k8s.aws/ec2nodeclass": "default" } }),
        daemonSet("aws-node", { containers: [{ name: "aws-node", image: `amazon-k8s-cni${tag}`, env }] }),
      ],
      { cni: cni && { mode: "vpc-cni", ...cni } },
    );

  test.for([
    ["the class selects closed subnets", 18, [closed], {}],
    ["the image has only a digest", 18, [closed], { tag: "@sha256:1234" }],
    ["the release is too old to heed the tag", 27, [closed], { tag: ":v1.9.3@sha256:1234" }],
    ["subnet discovery is off", 27, [closed], { env: [{ name: "ENABLE_SUBNET_DISCOVERY", value: "false" }] }],
    ["only some subnets are closed", 27, [closed, { id: "subnet-1" }], {}],
    ["the config leaves the primary ENI out", 18, [], { cni: { excludePrimaryEni: true } }],
    ["the config keeps the primary ENI", 27, [closed], { cni: { excludePrimaryEni: false } }],
    ["custom networking leaves the same ENI out", 18, [closed], { cni: { customNetworking: true } }],
  ])("where %s, a c6a.large has %i addresses", ([, expected, terms, options]) => {
    const { offering, addresses } = cluster(terms, options);
    expect([offering().addresses, addresses()]).toEqual([expected, expected]);
  });

  test("the arithmetic shows the ENI that is left out", () => {
    expect(cluster([closed]).offering().arithmetic).toBe(
      "(3 ENIs - 1 primary left out) x 9 addresses + 2 host-network pods",
    );
  });

  test("the flag applies to the VPC CNI alone", () => {
    const flagged = (more) => withCniFlags(configSchema.parse({}), { excludePrimaryEni: true, ...more });
    expect(flagged({}).cni).toMatchObject({ mode: "vpc-cni", excludePrimaryEni: true });
    expect(() => flagged({ cni: "overlay" })).toThrow("--exclude-primary-eni does not apply to --cni overlay");
  });
});

describe("Auto Mode", () => {
  const autoClass = (podSubnetSelectorTerms) => ({
    apiVersion: "eks.amazonaws.com/v1",
    kind: "NodeClass",
    metadata: { name: "default" },
    spec: { podSubnetSelectorTerms },
  });
  const pool = nodePool(["c6a.large"], { group: "eks.amazonaws.com" });
  const withPodSubnets = [pool, autoClass([{ id: "subnet-1" }])];
  const autoNode = (name, pods, rest = {}) =>
    node(name, { pods, labels: { ...TYPE, "eks.amazonaws.com/compute-type": "auto" }, ...rest });

  test("pod subnets lower a pool's limit, and the room that right-sizing sees", () => {
    const { offering, facts, add } = reading([pool, autoClass([])]);
    expect(newNodes(facts)[0].nodes[0].room.slots).toBe(27);
    add(withPodSubnets);
    const arithmetic = "(3 ENIs - 1 for pod subnets) x 9 addresses, at most 110";
    expect(offering()).toMatchObject({ maxPods: 18, limit: 18, arithmetic });
    expect(newNodes(facts)[0].nodes[0].room.slots).toBe(18);
  });

  test("a node that advertises nothing has the formula's addresses, or as many as are in use", () => {
    const { addresses, add } = reading([withPodSubnets, { ...autoNode("n", 0), status: {} }]);
    expect(addresses()).toBe(18);
    add(Array.from({ length: 20 }, (_, each) => pod(`p${each}`, { on: "n", status: { podIP: `10.0.0.${each}` } })));
    expect(addresses()).toBe(20);
  });

  test("what a node advertises outranks the formula, and the newest node speaks for the pool", () => {
    const { addresses, offering, add } = reading([withPodSubnets, autoNode("n", 110)]);
    expect([addresses(), offering().limit]).toEqual([110, 110]);
    add(autoNode("newer", 20, { creationTimestamp: ago(5) }));
    expect(offering()).toMatchObject({ maxPods: 20, arithmetic: "20 pods advertised on a node" });
  });

  test("a drifted node does not speak for its pool", () => {
    const status = { nodeName: "n", conditions: [{ type: "Drifted", status: "True" }] };
    const drifted = { apiVersion: "karpenter.sh/v1", kind: "NodeClaim", metadata: { name: "n" }, status };
    expect(reading([withPodSubnets, autoNode("n", 27), drifted]).offering().limit).toBe(18);
  });

  test("the nodes that pools could launch are worked out again only when a node shows something new", () => {
    const { facts, add } = reading([withPodSubnets, autoNode("n", 27)]);
    const before = newNodes(facts);
    add(autoNode("alike", 27));
    expect(newNodes(facts)).toBe(before);
    add(autoNode("newer", 20, { creationTimestamp: ago(5) }));
    expect(newNodes(facts)[0].nodes[0].room.slots).toBe(20);
  });
});
