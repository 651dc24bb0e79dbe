import { describe, expect, test } from "vitest";
import { textOf } from "../../src/cluster/finding.ts";
import { causes, connected, creating, event, old, reportOn, unschedulable } from "../support/doctor.ts";
import * as w from "../support/world.ts";

const TYPE = "node.kubernetes.io/instance-type";
const ZONE = "topology.kubernetes.io/zone";
const EBS = "ebs.csi.aws.com";
const NO_IP = 'plugin type="aws-cni" failed (add): add cmd: failed to assign an IP address to container';

const m5 = (name, labels = {}, pods = 29) => w.node(name, { pods, labels: { [TYPE]: "m5.large", ...labels } });
const awsNode = (settings = {}) => {
  const env = Object.entries(settings).map(([name, value]) => ({ name, value }));
  return w.daemonSet("aws-node", { hostNetwork: true, containers: [{ name: "aws-node", env }] });
};
const sandboxFails = (name, on, message = NO_IP, options = {}) => [
  creating(name, on, options),
  event(name, "FailedCreatePodSandBox", message),
];
const asking = (resource) => ({ requests: { [resource]: "1" } });
const offering = (node, resource, count) => {
  node.status.allocatable[resource] = String(count);
  return node;
};

/** The one stuck pod's finding, with its message and fixes as `text`. */
function findingIn(manifests, config = {}) {
  const { stuckPods } = reportOn(manifests, config);
  expect(stuckPods).toHaveLength(1);
  return { ...stuckPods[0].finding, text: textOf(stuckPods[0].finding) };
}

describe("a sandbox that gets no address", () => {
  test("points to the subnet where the ENIs have room, with the nodes of its zone, and no slot is drawn free", () => {
    const zones = Object.entries({ a: "eu-west-1a", b: "eu-west-1a", c: "eu-west-1b" });
    const nodes = zones.map(([name, zone]) => [m5(name, { [ZONE]: zone }), sandboxFails(`on-${name}`, name)]);
    const report = reportOn([awsNode(), nodes, connected("a", 5), m5("well")]);
    expect(report.stuckPods[0].finding).toMatchObject({
      code: "subnet-exhausted",
      facts: { zone: "eu-west-1a", nodes: ["a", "b"], inUse: 5, addresses: 27, takesPrefixes: false },
    });
    expect(report.nodes.map(({ slots }) => slots.free)).toEqual([0, 0, 0, 27]);
  });

  test("leaves no slot drawn free, even while the pod is new or is not the one asked about", () => {
    const freeWith = (metadata, options) =>
      reportOn([awsNode(), m5("a"), connected("a", 1), sandboxFails("p", "a", NO_IP, { metadata })], {}, options)
        .nodes[0].slots.free;
    expect(freeWith({ creationTimestamp: w.ago(10) }, {})).toBe(0);
    expect(freeWith({}, { isWanted: ({ name }) => name === "a-0" })).toBe(0);
  });

  test("holds a pod that is still Running after a restart of its node", () => {
    const status = { conditions: [{ type: "PodReadyToStartContainers", status: "False" }] };
    const pod = [w.pod("p", { on: "a", metadata: old, status }), event("p", "FailedCreatePodSandBox", NO_IP)];
    expect(findingIn([awsNode(), m5("a"), pod])).toMatchObject({ code: "subnet-exhausted", facts: { inUse: 0 } });
  });

  test("points to whole prefixes under prefix delegation", () => {
    const manifests = [awsNode({ ENABLE_PREFIX_DELEGATION: "true" }), m5("a"), sandboxFails("p", "a")];
    expect(findingIn(manifests).text).toContain("no whole /28 prefix left");
  });

  test("points to the ENIs where they are full, even if the CNI is only assumed", () => {
    const manifests = [m5("a", {}, 58), connected("a", 27), sandboxFails("p", "a")];
    expect(findingIn(manifests)).toMatchObject({ code: "no-address", facts: { addresses: 27 } });
  });

  test("points to the ENIs where Cilium's own addresses make up the rest", () => {
    const failure = sandboxFails("p", "a", "unable to allocate IP via local cilium agent: No more IPs available");
    expect(findingIn([m5("a"), connected("a", 25), failure])).toMatchObject({ code: "no-address" });
    expect(findingIn([m5("a"), connected("a", 12), failure]).text).toMatch(/subnet.*Cilium's/s);
  });

  test("points to the ENI that is kept for a trunk on a type without one", () => {
    const t3 = [awsNode({ ENABLE_POD_ENI: "true" }), m5("a", { [TYPE]: "t3.medium" }, 17), sandboxFails("p", "a")];
    expect(findingIn([t3, connected("a", 10)]).text).toContain("all 10 addresses of this t3.medium (ENABLE_POD_ENI");
    expect(findingIn([t3, connected("a", 9)]).code).toBe("subnet-exhausted");
  });

  test("is history once the pod has one", () => {
    const [pod, failure] = sandboxFails("p", "a");
    pod.status.podIP = "10.0.0.9";
    expect(reportOn([awsNode(), m5("a"), pod, failure]).stuckPods).toEqual([]);
  });

  test.for([
    "failed to allocate for range 0: no IP addresses available in range set: 10.244.1.1-10.244.1.14",
    "unable to allocate IP via local cilium agent: [POST /ipam][502] postIpamFailure range is full",
  ])("points to an overlay's range for %j, and offers no prefixes", (message) => {
    const node = m5("a");
    node.spec.podCIDR = "10.244.1.0/28";
    const { code, facts, text } = findingIn([node, connected("a", 14), sandboxFails("p", "a", message)]);
    expect({ code, facts }).toMatchObject({ code: "node-range-exhausted", facts: { inUse: 14 } });
    expect(text).not.toContain("prefix delegation");
  });

  test("does not point to an overlay where Cilium uses ENIs, whatever its words", () => {
    const metadata = { name: "cilium-config", namespace: "kube-system" };
    const causeWith = (ipam, inUse) =>
      findingIn([
        { apiVersion: "v1", kind: "ConfigMap", metadata, data: { ipam } },
        m5("a"),
        connected("a", inUse),
        sandboxFails("p", "a", 'cilium agent: postIpamFailure "all CIDR ranges are exhausted"'),
      ]).code;
    expect(causeWith("eni", 5)).toBe("subnet-exhausted");
    expect(causeWith("eni", 25)).toBe("no-address");
    expect(causeWith("multi-pool", 5)).toBe("node-range-exhausted");
  });

  test("is the branch ENI's fault for a pod that asks for one", () => {
    const pod = sandboxFails("p", "a", NO_IP, asking("vpc.amazonaws.com/pod-eni"));
    expect(findingIn([awsNode(), m5("a"), pod]).code).toBe("no-branch-eni");
    const trunked = offering(m5("a"), "vpc.amazonaws.com/pod-eni", 9);
    expect(findingIn([awsNode(), trunked, pod]).text).not.toContain("supports a trunk");
  });

  test("is not explained by a rule that is off", () => {
    const report = reportOn([m5("a"), sandboxFails("p", "a")], { rules: { "node-addresses": "off" } });
    expect(report).toMatchObject({ stuckPods: [], otherPods: [{ said: [{ message: NO_IP }] }] });
  });
});

test.for([
  ["vpc.amazonaws.com/pod-eni", "no-branch-eni"],
  ["vpc.amazonaws.com/PrivateIPv4Address", "no-windows-address"],
])("a pod lacks %s only where every node has given out its own", ([resource, code]) => {
  const full = [offering(m5("a"), resource, 1), w.pod("first", { on: "a", ...asking(resource) })];
  const pod = unschedulable("p", "", asking(resource));
  expect(findingIn([full, pod])).toMatchObject({ code, facts: { offered: 1 } });
  expect(findingIn([m5("a"), pod])).toMatchObject({ code, facts: { offered: 0 } });
  expect(reportOn([full, offering(m5("b"), resource, 1), pod]).stuckPods).toEqual([]);
});

describe("what the cluster shows outranks the formula", () => {
  const reserved = awsNode({ ENABLE_POD_ENI: "true" });
  const m6i = w.node("a", { pods: 29, labels: { [TYPE]: "m6i.large" } });

  test("in the report", () => {
    expect(reportOn([reserved, m6i, connected("a", 5)]).nodes[0].addresses).toBe(18);
    const { healthy, nodes } = reportOn([reserved, m6i, connected("a", 25)]);
    expect(healthy).toBe(true);
    expect(nodes[0].slots).toMatchObject({ used: 25, usedWithoutAddress: 0 });
  });

  test("and for the server, which neither taints nor refuses", async () => {
    const outcomeWith = async (pods) => {
      const { bind, marks } = w.world([
        reserved,
        m6i,
        w.carrier("a", w.ownedBy("DaemonSet", "aws-node")),
        connected("a", pods),
      ]);
      return { tainted: marks("a").tainted, allowed: (await bind(w.pod("p"), "a")).allowed };
    };
    expect(await outcomeWith(18)).toEqual({ tainted: true, allowed: false });
    expect(await outcomeWith(19)).toEqual({ tainted: false, allowed: true });
  });
});

describe("a fix fits the set-up", () => {
  const fixFor = (labels, config = {}) =>
    textOf(reportOn([awsNode(), m5("a", labels, 110), w.nodePool(["m5.large"])], config).nodes[0].problems[0]);

  test.for([
    [{ "karpenter.sh/nodepool": "web" }, 'EC2NodeClass "default"'],
    [{ "eks.amazonaws.com/nodegroup": "workers" }, 'managed node group "workers"'],
    [{ "eks.amazonaws.com/compute-type": "auto", "eks.amazonaws.com/nodeclass": "own" }, 'Auto Mode NodeClass "own"'],
  ])("of a node with %j", ([labels, name]) => {
    const manifests = [awsNode(), m5("a", labels), w.nodePool(["m5.large"]), sandboxFails("p", "a")];
    expect(findingIn(manifests).text).toContain(name);
  });

  test("prefixes are offered only where they exist", () => {
    expect(fixFor({})).toContain("ENABLE_PREFIX_DELEGATION");
    expect(fixFor({}, { cni: { mode: "cilium-eni" } })).toContain("eni.awsEnablePrefixDelegation");
    expect(fixFor({ [TYPE]: "m4.large" })).not.toContain("prefix");
    expect(fixFor({}, { cni: { mode: "overlay", maskSize: 27 } })).not.toContain("prefix");
  });

  test.for([
    ["StatefulSet", false],
    ["Cluster", true],
  ])("with a lost claim, a %s's pod is deleted too: %s", ([kind, isDeleted]) => {
    const pod = w.pod("db", { claims: ["data"], metadata: w.ownedBy(kind, "db") });
    const { text } = findingIn([m5("a"), w.storageClass("local"), w.disk("d", "gone", { takenBy: "data" }), pod]);
    expect(text.includes("kubectl delete pod -n default db")).toBe(isDeleted);
  });
});

describe("a daemon on a full node", () => {
  const daemon = (spec = {}) =>
    unschedulable("logs-x", "", { affinity: w.aimedAt("a"), metadata: w.ownedBy("DaemonSet", "logs"), ...spec });

  test("is given a priority class", () => {
    const { code, text } = findingIn([w.node("a"), w.plainPods("a", 4), daemon()]);
    expect(code).toBe("daemon-without-room");
    expect(text).toMatch(/4 of the node's 4 are taken.*system-node-critical/s);
  });

  test("counts in its node's row", () => {
    expect(reportOn([w.node("a"), w.plainPods("a", 4), daemon()]).nodes[0].stuckPods).toBe(1);
  });

  test("is given a larger type if it has the class already", () => {
    const { text } = findingIn([w.node("a"), daemon({ priority: 2_000_001_000, requests: { cpu: "5" } })]);
    expect(text).toContain("Use a larger type");
  });
});

describe("an attachment limit", () => {
  const limited = (name, count) => {
    const csiNode = w.csiNode(name, EBS);
    csiNode.spec.drivers[0].allocatable = { count };
    return [m5(name), csiNode];
  };
  const volumes = ["x", "y"].map((name) => w.bucket(name, {}, EBS));
  const full = [limited("a", 1), volumes, w.pod("first", { on: "a", claims: ["x"] })];

  test("holds a pod only if no other node has room, and the volume is not attached already", () => {
    const pod = (claim) => unschedulable("p", "", { claims: [claim] });
    expect(findingIn([full, pod("y")]).facts).toMatchObject({ driver: EBS, limit: 1, attached: 1, needed: 1 });
    expect(reportOn([full, limited("b", 1), pod("y")]).stuckPods).toEqual([]);
    expect(reportOn([full, pod("x")]).stuckPods).toEqual([]);
  });

  test("shows in an attachment that hangs, but only near the limit", () => {
    const failure = event("p", "FailedAttachVolume", "expected device to be attached but was attaching");
    const stuck = (limit) =>
      causes(reportOn([limited("a", limit), volumes, creating("p", "a", { claims: ["x", "y"] }), failure]).stuckPods);
    expect(stuck(2)).toEqual(["p attachment-limit"]);
    expect(stuck(26)).toEqual([]);
  });

  test("shows in EC2's error where the driver advertises too many", () => {
    const failure = event("p", "FailedAttachVolume", "rpc error: code = Internal desc = AttachmentLimitExceeded");
    const { code, facts } = findingIn([limited("a", 26), volumes, creating("p", "a", { claims: ["y"] }), failure]);
    expect({ code, facts }).toMatchObject({ code: "attachment-limit", facts: { limit: 26 } });
  });
});

describe("a startup taint", () => {
  const tainted = (key, seconds = 3600) =>
    w.node("a", {
      taints: [{ key, effect: "NoSchedule" }],
      labels: { "karpenter.sh/nodepool": "web" },
      creationTimestamp: w.ago(seconds),
    });
  const pool = w.nodePool(["m5.large"], { startupTaints: [{ key: "example.com/warming", effect: "NoSchedule" }] });
  const problems = (node) => reportOn([pool, node]).nodes[0].problems.map(({ code }) => code);

  test("is a problem long after launch, if the pool declares it or its name says so", () => {
    expect(problems(tainted("example.com/warming"))).toEqual(["startup-taint-left-on"]);
    expect(problems(tainted("node.cilium.io/agent-not-ready"))).toEqual(["startup-taint-left-on"]);
    expect(problems(tainted("example.com/warming", 30))).toEqual([]);
    expect(problems(tainted("example.com/team"))).toEqual([]);
  });

  test("explains the pod that it alone keeps off", () => {
    const stuck = (spec) =>
      causes(reportOn([pool, tainted("example.com/warming"), unschedulable("p", "", spec)]).stuckPods);
    expect(stuck({})).toEqual(["p startup-taint-left-on"]);
    expect(stuck({ nodeSelector: { gpu: "yes" } })).toEqual(["p no-node-fits"]);
  });
});

test.for([
  [{}, "node-not-ready", "has not registered"],
  [{ tolerations: [] }, "driver-never-registers", 'does not tolerate its taint "gpu:NoSchedule"'],
  [{ nodeSelector: { storage: "yes" } }, "driver-never-registers", "does not select the node"],
])("a missing driver whose DaemonSet has %j is %s", ([spec, code, why]) => {
  const finding = findingIn([
    w.node("a", { taints: [{ key: "gpu", effect: "NoSchedule" }] }),
    w.csiNode("a"),
    w.daemonSet("ebs-csi-node", { tolerations: [{ operator: "Exists" }], ...spec }),
    w.bucket("x", {}, EBS),
    creating("p", "a", { claims: ["x"] }),
  ]);
  expect(finding).toMatchObject({ code, text: expect.stringContaining(why) });
});

test("the headroom gate is a deadlock only beside a claim that waits for a consumer", () => {
  const stuck = (volumeBindingMode) =>
    reportOn([
      w.node("a"),
      w.bucket("data"),
      w.storageClass("gp3", { provisioner: EBS, volumeBindingMode }),
      w.claim("scratch", { storageClassName: "gp3" }),
      w.pod("p", {
        claims: ["data", "scratch"],
        metadata: old,
        schedulingGates: [{ name: "s3.csi.aws.com/reserve-headroom-for-mppod" }],
      }),
    ]).stuckPods;
  expect(causes(stuck("WaitForFirstConsumer"))).toEqual(["p headroom-gate-deadlock"]);
  expect(stuck("Immediate")).toEqual([]);
});

describe("a nominated pod", () => {
  const nominated = event("p", "Nominated", "Pod should schedule on: nodeclaim/web-x, node/a", { by: "karpenter" });

  test.for([
    [{ taints: [{ key: "team", effect: "NoSchedule" }] }, {}, 'the taint "team"'],
    [{}, { nodeSelector: { tier: "web" } }, "lacks a label"],
    [{ memory: "7Gi" }, { requests: { memory: "7400Mi" } }, "VM_MEMORY_OVERHEAD_PERCENT"],
  ])("is told why a node with %j rejects it", ([node, spec, why]) => {
    const finding = findingIn([w.node("a", node), unschedulable("p", "0/1 nodes are available", spec), nominated]);
    expect(finding).toMatchObject({ code: "nomination-rejected", text: expect.stringContaining(why) });
  });

  test("is told that a new node does not reach its volume, once the driver has labelled that node", () => {
    const storage = [w.bucket("data", {}, EBS)].flat();
    const matchExpressions = [{ key: `topology.${EBS}/zone`, operator: "In", values: ["eu-west-1b"] }];
    storage.find(({ kind }) => kind === "PersistentVolume").spec.nodeAffinity = {
      required: { nodeSelectorTerms: [{ matchExpressions }] },
    };
    const pod = unschedulable("p", "0/1 nodes are available", { claims: ["data"] });
    const manifests = [w.node("a", { creationTimestamp: w.ago(50) }), storage, pod, nominated];
    expect(findingIn([manifests, w.csiNode("a", EBS)]).text).toContain("does not admit the node");
    expect(reportOn(manifests).stuckPods).toEqual([]);
  });

  test("may wait for a node that is still starting", () => {
    const node = w.node("a", { creationTimestamp: w.ago(20), ready: false });
    expect(reportOn([node, unschedulable("p", "0/1 nodes are available"), nominated]).stuckPods).toEqual([]);
  });
});

test("a mark is left behind only once no replica renews the Lease", () => {
  const node = w.node("a", { taints: [{ key: "slotkeeper.io/no-addresses", effect: "NoSchedule" }] });
  const stuck = (seconds) => {
    const spec = { holderIdentity: "one", leaseDurationSeconds: 15, renewTime: w.ago(seconds) };
    const metadata = { name: "slotkeeper", namespace: "ops" };
    const lease = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata, spec };
    return reportOn([node, lease, unschedulable("p", "")]).stuckPods;
  };
  expect(stuck(5)).toMatchObject([
    { finding: { code: "kept-off-by-mark", facts: { mark: "taint", isWanted: false } } },
  ]);
  expect(stuck(600)).toMatchObject([
    { finding: { code: "mark-left-behind", fixes: [{ command: "slotkeeper cleanup --namespace ops" }] } },
  ]);
});

test("a virtual node, which mounts without a registered driver, is not said to lack one", () => {
  const causesOn = (labels) => {
    const objects = [w.node("a", { labels }), w.csiNode("a"), w.bucket("x", {}, EBS)];
    return reportOn([objects, creating("p", "a", { claims: ["x"] })]).stuckPods.map(({ finding }) => finding.code);
  };
  expect(causesOn({})).toEqual(["node-not-ready"]);
  expect(causesOn({ "eks.amazonaws.com/compute-type": "fargate" })).toEqual([]);
});
