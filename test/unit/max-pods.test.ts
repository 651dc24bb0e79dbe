import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { textOf } from "../../src/cluster/finding.ts";
import { offeringsOf } from "../../src/cluster/pools/templates.ts";
import { KUBELET_CONVERSION } from "../../src/objects/karpenter.ts";
import { maxPods } from "../../src/rules/max-pods/rule.ts";
import { awsNode, factsOf, nodeClass, nodePool, requirement, TYPE, types } from "../support/karpenter.ts";

const withMax = (value, spec = {}, metadata = {}) => nodeClass({ kubelet: { maxPods: value }, ...spec }, metadata);
const asText = (findings) => findings.map((each) => ({ outcome: each.level, path: each.path, message: textOf(each) }));
const judgeClass = (object, cluster, previous?) =>
  asText(maxPods.decides.nodeClass({ object, previous }, factsOf(cluster)));
const judgePool = (object, cluster, previous?) =>
  asText(maxPods.decides.nodePool({ object, previous }, factsOf(cluster)));
const outcomes = (decision) => decision.map(({ outcome }) => outcome).join();
const medium = nodePool(types("m7a.medium"));
const SKIP = { annotations: { "slotkeeper.io/skip": "max-pods" } };
const DELETING = { deletionTimestamp: "2026-01-01T00:00:00Z" };
const env = (settings) => ({ daemons: [awsNode(settings)] });
const FLAG = "kind: NodeConfig\nspec: {kubelet: {flags: [--max-pods=58]}}";

test("a denial gives the tightest type, its arithmetic and fixes to paste", () => {
  const pools = [nodePool(types("m7a.medium", "c6a.large", "c6a.2xlarge"))];
  expect(judgeClass(withMax(58), { pools })).toEqual([
    {
      outcome: "denied",
      path: ["spec", "kubelet", "maxPods"],
      message: `EC2NodeClass "default": 2 instance types of NodePool "web" lack addresses for maxPods 58.
Tightest: m7a.medium holds 8 (2 ENIs x 3 addresses + 2 host-network pods).
Fix: remove maxPods, set it to 8 or less, or add to the NodePool:
  {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["2"]}
Or turn on prefix delegation (ENABLE_PREFIX_DELEGATION=true on aws-node).`,
    },
  ]);
});

describe("a pair gets the same verdict whichever comes second", () => {
  const large = nodePool(types("c6a.large"));
  const converted = { annotations: { [KUBELET_CONVERSION]: '{"maxPods":8}' } };
  const cases = {
    "the limit itself passes": [withMax(8), medium, {}, ""],
    "one more is denied": [withMax(9), medium, {}, "denied"],
    "an unset maxPods passes": [nodeClass(), nodePool(), {}, ""],
    "prefixes make room": [withMax(98), medium, env({ ENABLE_PREFIX_DELEGATION: "true" }), ""],
    "IPv6 has no limit": [withMax(500), medium, env({ ENABLE_IPv6: "true" }), ""],
    "the config wins over aws-node": [withMax(110), medium, { config: { cni: { mode: "overlay" } } }, ""],
    "a pool's own allowance counts": [
      withMax(9),
      medium,
      { config: { nodePools: { web: { hostNetworkPods: 3 } } } },
      "",
    ],
    "podsPerCore caps maxPods": [nodeClass({ kubelet: { maxPods: 58, podsPerCore: 8 } }), medium, {}, ""],
    "Bottlerocket ignores podsPerCore": [
      nodeClass({ amiFamily: "Bottlerocket", kubelet: { maxPods: 58, podsPerCore: 8 } }),
      medium,
      {},
      "denied",
    ],
    "Windows is not limited": [withMax(110, { amiFamily: "Windows2022" }), medium, {}, ""],
    "an AL2023 flag in userData is judged": [nodeClass({ userData: FLAG }), medium, {}, "denied"],
    "an expression is judged for each type": [withMax("max_pods + 1"), medium, {}, "denied"],
    "an expression within the limit passes": [withMax("min(110, max_pods)"), nodePool(), {}, ""],
    "a broken expression is a warning": [withMax("vcpu * 2"), medium, {}, "warned"],
    "a v1beta1 pool's own maxPods is judged": [nodeClass(), nodePool([], { kubelet: { maxPods: 58 } }), {}, "denied"],
    "the conversion annotation replaces the class's block": [
      withMax(58),
      nodePool(types("m7a.medium"), { metadata: converted }),
      {},
      "",
    ],
    "template labels narrow the types": [withMax(29), nodePool([], { labels: { [TYPE]: "c6a.large" } }), {}, ""],
    "an EFA-only interface costs an ENI": [
      withMax(29, { networkInterfaces: [{ networkCardIndex: 0, interfaceType: "efa-only" }] }),
      large,
      {},
      "denied",
    ],
    "overshoot that branch ENIs can take is a warning": [withMax(29), large, env({ ENABLE_POD_ENI: "true" }), "warned"],
    "overshoot past the branch ENIs is denied": [withMax(110), large, env({ ENABLE_POD_ENI: "true" }), "denied"],
    "a live cluster with no known CNI gets a warning": [withMax(58), medium, { daemons: [] }, "warned"],
    "files are judged by the defaults": [withMax(58), medium, { daemons: [], source: "files" }, "denied"],
    "files that pass say what was assumed": [withMax(8), medium, { daemons: [], source: "files" }, "warned"],
    "an added type is judged": [
      withMax(12),
      nodePool(types("z9.tiny")),
      { config: { instanceTypes: { "z9.tiny": { enis: 3, ipv4PerEni: 4 } } } },
      "denied",
    ],
  };
  test.each(Object.entries(cases))("%s", (_, [object, pool, cluster, expected]) => {
    expect(outcomes(judgeClass(object, { ...cluster, pools: [pool] }))).toBe(expected);
    expect(outcomes(judgePool(pool, { ...cluster, classes: [object] }))).toBe(expected);
  });
});

describe("what is denied", () => {
  const pools = [medium];
  const classes = [withMax(58)];
  const kwok = { nodeClassRef: { group: "karpenter.kwok.sh", kind: "KWOKNodeClass", name: "default" } };
  const cases = {
    "an old conflict can be edited": [() => judgeClass(withMax(58), { pools }, withMax(58)), "warned"],
    "an old conflict can be improved": [() => judgeClass(withMax(20), { pools }, withMax(58)), "warned"],
    "an old conflict cannot grow": [() => judgeClass(withMax(59), { pools }, withMax(58)), "denied"],
    "a pool can drop a conflicting type": [() => judgePool(medium, { classes }, nodePool()), "warned"],
    "a pool cannot add one": [() => judgePool(nodePool(), { classes }, medium), "denied"],
    "a class being deleted passes": [() => judgeClass(withMax(59, {}, DELETING), { pools }, withMax(8)), ""],
    "a pool being deleted passes": [() => judgePool(nodePool([], { metadata: DELETING }), { classes }), ""],
    "a skipping pool is left out": [() => judgeClass(withMax(58), { pools: [nodePool([], { metadata: SKIP })] }), ""],
    "a skipping class is left out": [() => judgePool(medium, { classes: [withMax(58, {}, SKIP)] }), ""],
    "a pool of another kind of class passes": [() => judgePool(nodePool([], kwok), { classes }), ""],
    "a pool without its class passes": [() => judgePool(medium, {}), ""],
    "a class without a pool gets a warning": [() => judgeClass(withMax(110), {}), "warned"],
    "a class that no type could hold is denied": [() => judgeClass(withMax(5000), {}), "denied"],
  };
  test.each(Object.entries(cases))("%s", (_, [judge, expected]) => {
    expect(outcomes(judge())).toBe(expected);
  });
});

describe("warnings", () => {
  const custom = { ...env({ AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG: "true" }), pools: [medium] };
  const cases = {
    "a misspelt type gets a suggestion": [judgePool(nodePool(types("m7a.meduim")), {}), 'Did you mean "m7a.medium"?'],
    "a new type is not guessed at": [judgePool(nodePool(types("zz99.huge")), {}), "instanceTypes"],
    "a misspelt label gets a suggestion": [
      judgePool(nodePool([requirement("karpenter.k8s.aws/instance-famly", "In", "m5")]), {}),
      '"karpenter.k8s.aws/instance-family"?',
    ],
    "a misspelt maxPods gets a suggestion": [judgeClass(nodeClass({ kubelet: { maxpods: 9 } }), {}), '"maxPods"?'],
    "a default that overshoots names the cure": [judgeClass(nodeClass(), custom), "RESERVED_ENIS=1"],
    "a userData value that loses is pointed out": [
      judgeClass(nodeClass({ amiFamily: "Bottlerocket", userData: "[settings.kubernetes]\nmax-pods = 58" }), {}),
      "overrides",
    ],
    "a custom AMI does not get spec.kubelet": [
      judgeClass(withMax(58, { amiFamily: "Custom" }), { pools: [medium] }),
      "planning",
    ],
  };
  test.each(Object.entries(cases))("%s", (_, [decision, text]) => {
    expect(decision).toMatchObject([{ outcome: "warned", message: expect.stringContaining(text) }]);
    expect(decision[0].message.length).toBeLessThanOrEqual(125);
  });

  test("RESERVED_ENIS ends the warning about the default", () => {
    expect(judgeClass(nodeClass(), { ...custom, config: { reservedEnis: 1 } })).toEqual([]);
  });
});

describe("fixes", () => {
  test("the safe value suits every pool of the class", () => {
    const cluster = { classes: [withMax(58)], pools: [nodePool(types("t3.micro"), { metadata: { name: "tiny" } })] };
    expect(judgePool(medium, cluster)[0].message).toContain("set it to 4 or less");
  });

  test("no requirement is offered that would break minValues", () => {
    const pool = nodePool([{ ...requirement(TYPE, "In", "m7a.medium", "c6a.2xlarge"), minValues: 2 }]);
    expect(judgePool(pool, { classes: [withMax(58)] })[0].message).not.toContain("{key:");
  });

  test("every suggested fix, once applied, passes and leaves a type to launch", () => {
    const requirements = fc.subarray([
      requirement("karpenter.k8s.aws/instance-category", "In", "c", "m", "t"),
      requirement("karpenter.k8s.aws/instance-cpu", "Lt", "9"),
      requirement("karpenter.k8s.aws/instance-generation", "Gt", "4"),
      requirement("karpenter.k8s.aws/instance-size", "In", "large", "4xlarge"),
    ]);
    const cni = fc.record({ mode: fc.constant("vpc-cni"), customNetworking: fc.boolean(), podEni: fc.boolean() });
    let applied = 0;
    const property = fc.property(requirements, fc.integer({ min: 5, max: 300 }), cni, (written, value, cni) => {
      const expectSound = (value, added, cni) => {
        const pool = nodePool([...written, ...added]);
        const cluster = { classes: [withMax(value)], config: { cni } };
        expect(judgePool(pool, cluster)).toEqual([]);
        expect(offeringsOf(pool, factsOf(cluster)).length).toBeGreaterThan(0);
        applied++;
      };
      const [finding] = judgePool(nodePool(written), { classes: [withMax(value)], config: { cni } });
      if (finding?.outcome !== "denied") return;
      const [plain, prefixes] = finding.message.split("turn on prefix delegation");
      const pasted = (text) => (text.match(/\{key:.*\}/g) ?? []).map((line) => parse(line));
      const lower = /to (\d+) or less/.exec(plain);
      if (plain.includes("remove maxPods")) expectSound(undefined, [], cni);
      if (lower) expectSound(Number(lower[1]), [], cni);
      if (pasted(plain).length > 0) expectSound(value, pasted(plain), cni);
      if (prefixes) expectSound(value, pasted(prefixes), { ...cni, prefixDelegation: true });
    });
    fc.assert(property, { seed: 2, numRuns: 60 });
    expect(applied).toBeGreaterThan(60);
  });
});
