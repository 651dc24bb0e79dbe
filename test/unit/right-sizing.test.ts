import { describe, expect, test } from "vitest";
import { catalogOf } from "../../src/ec2/catalog.ts";
import { expectedAllocatable } from "../../src/ec2/kubelet.ts";
import { newNodes } from "../../src/sizing/new-nodes.ts";
import {
  bucket,
  claim,
  daemonSet,
  disk,
  node,
  nodeClass,
  nodePool,
  pod,
  storageClass,
  volume,
  world,
} from "../support/world.ts";

const daemons = (count, spec = {}) =>
  Array.from({ length: count }, (_, each) => daemonSet(`d${each}`, { hostNetwork: true, ...spec }));
const termsIn = ({ spec }) =>
  spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
const notIn = (...values) => ({ key: "node.kubernetes.io/instance-type", operator: "NotIn", values });
const small = nodePool(["t3.micro", "m7a.medium", "m7a.large"]);
const gpuTaint = { taints: [{ key: "gpu", effect: "NoSchedule" }] };

test("a c6a.large is expected to offer what Karpenter documents", () => {
  expect(expectedAllocatable(catalogOf().get("c6a.large"), 29)).toEqual({ cpu: 1930, memory: 3114 * 2 ** 20 });
});

test.each([
  ["a type whose last slot the pod would take", [small, daemons(3), bucket("a")], ["t3.micro"]],
  ["nothing where every type has room", [small, daemons(2), bucket("a")], undefined],
  [
    "nothing for daemons that run elsewhere",
    [small, daemons(3, { nodeSelector: { gpu: "yes" } }), bucket("a")],
    undefined,
  ],
  [
    "a type without CPU for JuiceFS",
    [nodePool(["m7a.medium", "m7a.large"]), bucket("a", {}, "csi.juicefs.com")],
    ["m7a.medium"],
  ],
  [
    "a small type of Auto Mode",
    [nodePool(["m7a.medium", "m7a.large"], { group: "eks.amazonaws.com" }), daemons(5), bucket("a")],
    ["m7a.medium"],
  ],
  [
    "nothing of a pool that the pod cannot use",
    [
      nodePool(["t3.micro"], { name: "gpu", ...gpuTaint }),
      nodePool(["m7a.large"]),
      daemons(3, { tolerations: [{ operator: "Exists" }] }),
      bucket("a"),
    ],
    undefined,
  ],
])("a pod excludes %s", async (_what, manifests, excluded) => {
  const { pod: stored } = await world([nodeClass(), manifests]).create(pod("w", { claims: ["a"] }));
  expect(termsIn(stored)).toEqual(excluded && [{ matchExpressions: [notIn(...excluded)] }]);
});

test.each([
  [64, true],
  [65, false],
])("a pod whose node selector has %i keys gets an exclusion: %s", async (length, isExcluded) => {
  const nodeSelector = Object.fromEntries(Array.from({ length }, (_, index) => [`example.com/key-${index}`, "yes"]));
  const pool = structuredClone(small);
  pool.spec.template.metadata = { labels: nodeSelector };
  const cluster = world([nodeClass(), pool, daemons(3), bucket("a")]);
  const { pod: stored } = await cluster.create(pod("w", { claims: ["a"], nodeSelector }));
  expect(termsIn(stored) !== undefined).toBe(isExcluded);
});

test("the exclusion joins each of the user's terms but an empty one, and only once", async () => {
  const zone = (name) => ({ key: "topology.kubernetes.io/zone", operator: "In", values: [name] });
  const nodeSelectorTerms = [{ matchExpressions: [zone("a")] }, { matchExpressions: [zone("b")] }, {}];
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
  const cluster = world([nodeClass(), small, daemons(3), bucket("a")]);
  const { pod: stored } = await cluster.create(pod("w", { claims: ["a"], affinity }));
  expect(termsIn(stored)).toEqual([
    ...["a", "b"].map((name) => ({ matchExpressions: [zone(name), notIn("t3.micro")] })),
    {},
  ]);
  expect((await cluster.create(stored)).patch).toEqual([]);
});

test.each([
  ["the pool has no larger type", nodePool(["t3.micro"]), {}],
  ["the pod asks for that type", small, { nodeSelector: { "node.kubernetes.io/instance-type": "t3.micro" } }],
])("where %s, the pod keeps it and gets a warning", async (_why, pool, spec) => {
  const { pod: stored, findings } = await world([nodeClass(), pool, daemons(3), bucket("a")]).create(
    pod("w", { claims: ["a"], ...spec }),
  );
  expect(termsIn(stored)).toBeUndefined();
  expect(findings.at(-1).message).toBe(
    "No NodePool has a type with 2 slots for the pod and its companion, beside the daemons.",
  );
});

test("an exclusion follows a change of aws-node's settings", async () => {
  const awsNode = (value) =>
    daemonSet("aws-node", {
      hostNetwork: true,
      containers: [{ name: "aws-node", env: [{ name: "ENABLE_PREFIX_DELEGATION", value }] }],
    });
  const cluster = world([
    nodeClass({ kubelet: { maxPods: 30 } }),
    small,
    daemonSet("logs"),
    bucket("a"),
    awsNode("false"),
  ]);
  const terms = async () => termsIn((await cluster.create(pod("w", { claims: ["a"] }))).pod);
  expect(await terms()).toEqual([{ matchExpressions: [notIn("t3.micro")] }]);
  cluster.add(awsNode("true"));
  expect(await terms()).toBeUndefined();
});

describe("a type is excluded only if a better one can surely launch", () => {
  const TYPE = "node.kubernetes.io/instance-type";
  const ZONE = "topology.kubernetes.io/zone";
  const CAPACITY = "karpenter.sh/capacity-type";
  const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
  const is = (key, ...values) => ({ key, operator: "In", values });
  const anyOf = (...terms) => ({ nodeSelectorTerms: terms.map((each) => ({ matchExpressions: [each] })) });
  const within = (...terms) => ({ affinity: { nodeAffinity: { [REQUIRED]: anyOf(...terms) } } });
  const asking = (limits, cpu = "1500m") => ({
    containers: [{ name: "app", resources: { requests: { cpu }, limits } }],
  });
  const spread = (topologyKey) => ({
    topologySpreadConstraints: [{ topologyKey, whenUnsatisfiable: "DoNotSchedule" }],
  });
  const joining = (topologyKey) => ({ affinity: { podAffinity: { [REQUIRED]: [{ topologyKey }] } } });

  function pool(types, { name = "web", also = [], minValues, status, className = "default", ...spec } = {}) {
    const base = nodePool(types, { name, requirements: [{ ...is(TYPE, ...types), minValues }, ...also] });
    base.spec.template.spec.nodeClassRef.name = className;
    return { ...base, spec: { ...base.spec, ...spec }, status };
  }
  const both = (options?) => pool(["m5.large", "m5.xlarge"], options);
  const apart = (options, ofSmall?) => [pool(["m5.large"], ofSmall), pool(["m5.xlarge"], { name: "big", ...options })];
  const otherClass = (spec, status?) => [
    { ...nodeClass(spec), metadata: { name: "other" }, status },
    apart({ className: "other" }),
  ];
  const byId = { amiFamily: "AL2023", amiSelectorTerms: [{ id: "ami-1" }] };
  const imageFor = (arch) => ({ amis: [{ requirements: [is("kubernetes.io/arch", arch)] }] });
  const unready = { conditions: [{ type: "Ready", status: "False" }] };
  const zonal = (key, zone) => [
    claim("b", { volumeName: "ebs" }),
    volume("ebs", { nodeAffinity: { required: anyOf(is(key, zone)) } }),
  ];
  const toProvision = (rest) => [claim("b", { storageClassName: "new" }), storageClass("new", rest)];
  const ebsIn = (zone) =>
    toProvision({
      provisioner: "ebs.csi.aws.com",
      allowedTopologies: [{ matchLabelExpressions: [{ key: ZONE, values: [zone] }] }],
    });
  const bigInA = apart({ also: [is(ZONE, "a")] });
  const second = { claims: ["a", "b"] };
  const m5Large = (cpu, labels = {}) => node("n", { pods: 29, cpu, labels: { [TYPE]: "m5.large", ...labels } });

  // With JuiceFS's 1 CPU, a pod of 1500m needs more than an m5.large has.
  const clusterOf = (manifests) => world([nodeClass(), bucket("a", {}, "csi.juicefs.com"), manifests]);
  const create = (cluster, spec = {}) => cluster.create(pod("w", { claims: ["a"], ...asking(), ...spec }));
  async function excluded(cluster, spec?) {
    const { findings, failOpen } = await create(cluster, spec);
    expect(failOpen).toBeUndefined();
    return findings.flatMap(({ excludedTypes }) => excludedTypes ?? []);
  }

  const gpu = (count) => asking({ "nvidia.com/gpu": count }, "3500m");
  const scratch = asking({ "ephemeral-storage": "60Gi" });
  const twoTerms = within(is(TYPE, "m5.xlarge"), is(TYPE, "m5.large"));
  const preferring = structuredClone(twoTerms);
  preferring.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution = [
    { weight: 1, preference: { matchExpressions: [is(TYPE, "m5.large")] } },
  ];

  test.each([
    ["the larger type has no GPU", pool(["g4dn.xlarge", "m5.4xlarge"]), gpu("1")],
    ["the larger type has another maker's GPU", pool(["g4dn.xlarge", "g4ad.4xlarge"]), gpu("1")],
    [
      "an init container wants the GPU",
      pool(["g4dn.xlarge", "m5.4xlarge"]),
      { ...asking({}, "3500m"), initContainers: gpu(1).containers },
    ],
    ["the larger type has no branch ENI", pool(["m5.large", "t3.xlarge"]), asking({ "vpc.amazonaws.com/pod-eni": 1 })],
    ...["aws.amazon.com/neuron", "vpc.amazonaws.com/efa", "hugepages-2Mi", "example.com/dongle"].map((name) => [
      `the pod wants ${name}`,
      both(),
      asking({ [name]: "2" }),
    ]),
    ["the pod claims a device", both(), { resourceClaims: [{ name: "gpu" }] }],
    ["the pod's scratch space may be the small type's disk", pool(["m5d.large", "m5.xlarge"]), scratch],
    ["too few types would be left for minValues", both({ minValues: 2 })],
    [
      "the pod refuses a type that minValues would need",
      pool(["m5.large", "m5.xlarge", "m5.2xlarge"], { minValues: 2 }),
      within(notIn("m5.2xlarge")),
    ],
    [
      "a limit stops a type that minValues would need",
      pool(["m5.large", "m5.xlarge", "m5.2xlarge"], { minValues: 2, limits: { cpu: 4 } }),
    ],
    ["the larger type's pool cannot meet its minValues", apart({ minValues: 2 })],
    ["the larger type's pool is static", apart({ replicas: 0 })],
    ["the larger type's pool is not ready", apart({ status: unready })],
    ["the larger type's class is not ready", otherClass({}, unready)],
    ["the larger type is over a CPU limit", both({ limits: { cpu: "10" }, status: { resources: { cpu: "8" } } })],
    ["the larger type is over a memory limit", both({ limits: { memory: "10Gi" } })],
    [
      "the larger type's pool has all its nodes",
      apart({ limits: { nodes: 1 }, status: { resources: { nodes: "1" } } }),
    ],
    ["the larger type needs a reservation", apart({ also: [is(CAPACITY, "reserved")] })],
    ["the larger type is only Spot", apart({ also: [is(CAPACITY, "spot")] })],
    ["the larger type has another architecture", pool(["m5.large", "m6g.xlarge"])],
    ["the larger type's class has no image for it", otherClass(byId, imageFor("arm64"))],
    ["the larger type's images are unknown", otherClass(byId)],
    ["a volume is in another zone", [bigInA, zonal(ZONE, "b")], second],
    ["a volume names another zone by EBS's key", [bigInA, zonal("topology.ebs.csi.aws.com/zone", "b")], second],
    ["a StorageClass allows only another zone", [bigInA, ebsIn("b")], second],
    [
      "the larger type's class has no subnet there",
      otherClass({}, { subnets: [{ zone: "a" }] }),
      within(is(ZONE, "b")),
    ],
    ["the pod spreads over types", both(), spread(TYPE)],
    ["the pod spreads over pools", apart({}), spread("karpenter.sh/nodepool")],
    ["the pod spreads over more zones than the larger type has", bigInA, spread(ZONE)],
    ["the pod must join another on its type", both(), joining(TYPE)],
    ["the pod must join another on its node", both(), joining("kubernetes.io/hostname")],
    ["reserved CPU is an expression", otherClass({ kubelet: { kubeReserved: { cpu: "vcpus * 900" } } })],
    [
      "an eviction threshold takes the larger type's memory",
      otherClass({ kubelet: { evictionHard: { "memory.available": "85%" } } }),
    ],
    ["the pod wants a local disk", [both(), toProvision({}), disk("d", "n", { storageClassName: "new" })], second],
    ["a driver may carve the pod a local disk", [both(), toProvision({ provisioner: "topolvm.io" })], second],
    [
      "a claim without a class may get a local disk",
      [both(), claim("b"), disk("d", "n", { storageClassName: "" })],
      second,
    ],
    ["a node group's node of that type is large enough", [both(), m5Large("3")]],
    [
      "the pod would share a companion on that type",
      [both(), m5Large("3", { "karpenter.sh/nodepool": "web" }), pod("first", { on: "n", claims: ["a"] })],
    ],
    ["a preference may make Karpenter pass over the better term", both(), preferring],
    ["a term names a node", both(), within(is("kubernetes.io/hostname", "n"), is(ZONE, "a"))],
    [
      "a DaemonSet's nodeName keeps it off new nodes",
      [both(), daemonSet("d", { ...asking(), nodeName: "n" })],
      asking({}, "100m"),
    ],
  ])("nothing is excluded where %s", async (_why, manifests, spec = {}) => {
    expect(await excluded(clusterOf(manifests), spec)).toEqual([]);
  });

  test("a larger GPU type stands in for a small one", async () => {
    const cluster = clusterOf(pool(["g4dn.xlarge", "g4dn.2xlarge", "m5.xlarge"]));
    expect(await excluded(cluster, gpu("1"))).toEqual(["g4dn.xlarge"]);
  });

  test.each([
    ["another pool has the larger type", apart({})],
    ["minValues is still met", pool(["m5.large", "m5.xlarge", "m5.2xlarge"], { minValues: 2 })],
    ["the larger type just fits the limit", both({ limits: { cpu: "12" }, status: { resources: { cpu: "8" } } })],
    ["all is Spot", both({ also: [is(CAPACITY, "spot")] })],
    ["only the other architecture lacks a larger type", pool(["m5.large", "m5.xlarge", "m6g.large"])],
    ["the other class has an image for the larger type", otherClass(byId, imageFor("amd64"))],
    ["the larger type is in the volume's zone", [bigInA, zonal(ZONE, "a")], second],
    ["a volume is still to be made", [both(), ebsIn("a")], second],
    ["the pod spreads over zones", both(), spread(ZONE)],
    ["the pod spreads over nodes", both(), spread("kubernetes.io/hostname")],
    ["both types have the same root volume", both(), scratch],
    ["a node group's node of that type is too small as well", [both(), m5Large("1930m")]],
    ["another term leads to the larger type", both(), twoTerms],
    [
      "the pod refuses 3,000 zones",
      both(),
      within({ key: ZONE, operator: "NotIn", values: Array.from({ length: 3000 }, (_, each) => `z${each}`) }),
    ],
  ])("the small type is excluded where %s", async (_why, manifests, spec = {}) => {
    expect(await excluded(clusterOf(manifests), spec)).toEqual(["m5.large"]);
  });

  test("an exclusion follows a pool's usage, which is no new revision of the pools", async () => {
    const using = (cpu) => both({ limits: { cpu: "100" }, status: { resources: { cpu } } });
    const cluster = clusterOf(using("10"));
    const revision = cluster.cluster.view.revision("NodePool");
    expect(await excluded(cluster)).toEqual(["m5.large"]);
    cluster.add(using("98"));
    expect(await excluded(cluster)).toEqual([]);
    expect(cluster.cluster.view.revision("NodePool")).toBe(revision);
  });

  test("an exclusion that would take the pod past the limit of values becomes a warning", async () => {
    const zones = (length) =>
      within({ key: ZONE, operator: "NotIn", values: Array.from({ length }, (_, at) => `z${at}`) });
    const cluster = clusterOf(both());
    expect(await excluded(cluster, zones(3999))).toEqual(["m5.large"]);
    expect(await excluded(cluster, zones(4000))).toEqual([]);
    expect((await create(cluster, zones(4000))).findings.at(-1).message).toMatch(/4001 values, and the limit is 4000/);
  });

  test("a pod with more than 16 terms gets a warning in place of the exclusion", async () => {
    const zones = (length) => within(...Array.from({ length }, (_, each) => is(ZONE, `z${each}`)));
    const cluster = clusterOf(both());
    expect(await excluded(cluster, zones(16))).toEqual(["m5.large"]);
    expect(await excluded(cluster, zones(17))).toEqual([]);
    expect((await create(cluster, zones(17))).findings.at(-1).message).toMatch(/17 node affinity terms.*more than 16/);
  });
});

test.for([
  ["m7a.large", [{ matchExpressions: [notIn("m7a.medium", "t3.micro")] }]],
  ["m7a.medium", undefined],
])(
  "a pod that wants a local disk, which a %s has shown, is kept off small types only if another has it",
  async ([type, terms]) => {
    const shown = node("n", {
      pods: 29,
      labels: { "karpenter.sh/nodepool": "web", "node.kubernetes.io/instance-type": type },
    });
    const storage = [storageClass("local"), disk("d", "n"), claim("disk", { storageClassName: "local" })];
    const costly = bucket("data", { mountpointContainerResourcesRequestsMemory: "4Gi" });
    const created = await world([nodeClass(), small, shown, storage, costly]).create(
      pod("p", { claims: ["data", "disk"] }),
    );
    expect(termsIn(created.pod)).toEqual(terms);
  },
);

test.for([
  ["Ubuntu", 8],
  ["Custom", 8],
  ["AL2023", 8],
  ["Bottlerocket", 50],
])("a new node of family %s has memory reserved for %i pods", ([amiFamily, pods]) => {
  const { engine } = world([
    nodeClass({ amiFamily, kubelet: { maxPods: 50 }, userData: "#!/bin/sh\nkubelet --max-pods=50" }),
    nodePool(["m7a.medium"]),
  ]);
  const [{ type, room }] = newNodes(engine.context())[0].nodes;
  expect(room.memory).toBe(expectedAllocatable(type, pods).memory);
});
