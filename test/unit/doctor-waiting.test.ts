import { describe, expect, test } from "vitest";
import { textOf } from "../../src/cluster/finding.ts";
import { causes, connected, creating, event, old, reportOn, text, unschedulable } from "../support/doctor.ts";
import * as w from "../support/world.ts";

const [POOL, TYPE, ZONE] = ["karpenter.sh/nodepool", "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"];
const GROUP = "eks.amazonaws.com/nodegroup";
const waiting = (spec = {}) => unschedulable("p", "0/1 nodes are available", spec);
const cni = (env = {}) =>
  w.daemonSet("aws-node", {
    hostNetwork: true,
    containers: [{ name: "aws-node", env: Object.entries(env).map(([name, value]) => ({ name, value })) }],
  });

/** The cause and the words for the one pod that is stuck. */
function verdict(...objects) {
  const { stuckPods, healthy } = reportOn(objects);
  expect([stuckPods.length, healthy]).toEqual([1, false]);
  return `${stuckPods[0].finding.code}: ${textOf(stuckPods[0].finding)}`;
}

const withStatus = (object, status) => ({ ...object, status: { ...object.status, ...status } });

describe("why a pod is on no node", () => {
  test("each group has its first obstacle, and the nearest miss has its numbers", () => {
    const nodes = [
      w.node("node-7", { cpu: "1880m", labels: { [POOL]: "web" } }),
      w.node("node-8", { cpu: "1", labels: { [POOL]: "web" } }),
      w.node("system", {
        labels: { [GROUP]: "system" },
        taints: [{ key: "CriticalAddonsOnly", effect: "NoSchedule" }],
      }),
    ];
    expect(verdict(nodes, waiting({ requests: { cpu: "2" } })).split("\n")).toEqual([
      "no-node-fits: None of 3 nodes takes it. The nearest miss: node-7 lacks 120m CPU.",
      'NodePool "web", 2 nodes: short of CPU (node-7: it lacks 120m CPU).',
      expect.stringContaining('Node group "system", 1 node: the taint "CriticalAddonsOnly:NoSchedule".'),
    ]);
  });

  test.for([
    [{ team: "mll" }, 'No node has "team=mll". Did you mean "ml"?'],
    [{ taem: "ml" }, 'No node has the label "taem". Change'],
    [{ nodepool: "web" }, 'Did you mean "karpenter.sh/nodepool"?'],
    [{ [ZONE]: "eu-west-1b" }, "Change the pod's selector"],
  ])("the selector %j gets the fix that suits it", ([nodeSelector, fix]) => {
    const node = w.node("a", { labels: { team: "ml", [POOL]: "web", [ZONE]: "eu-west-1a" } });
    expect(verdict(node, waiting({ nodeSelector }))).toContain(fix);
  });

  const taints = [{ key: "dedicated", effect: "NoSchedule" }];

  test("a tainted group that the pod selects is nearer than one that it does not", () => {
    const nodes = [w.node("ml", { labels: { team: "ml" }, taints }), w.node("web")];
    expect(verdict(nodes, waiting({ nodeSelector: { team: "ml" } }))).toContain("give it that toleration");
  });

  const inZoneC = [
    w.claim("data", { volumeName: "pv" }),
    w.volume("pv", {
      nodeAffinity: {
        required: { nodeSelectorTerms: [{ matchExpressions: [{ key: ZONE, operator: "In", values: ["c"] }] }] },
      },
    }),
    waiting({ claims: ["data"], requests: { cpu: "2" } }),
  ];

  test("the nearest miss is in the volume's zone, and a full node elsewhere is not to be freed", () => {
    const node = (zone, cpu) => w.node(zone, { cpu, labels: { [ZONE]: zone } });
    expect(verdict(node("a", "4"), node("c", "1"), inZoneC)).toContain("The nearest miss: c lacks 1000m CPU");
    expect(verdict(node("a", "1"), inZoneC)).toMatch(/would not do anyway: its volume needs.*where the volume is/);
  });

  test("a pod whose devices are not modelled is left to the scheduler's words, and a note says so", () => {
    const { otherPods, notes } = reportOn([w.node("a"), waiting({ resourceClaims: [{ name: "gpu" }] })]);
    expect([otherPods.length, notes.join()]).toEqual([1, expect.stringContaining("(DRA) is not modelled")]);
  });

  test("TopoLVM's resource is traced to the extender that EKS lacks", () => {
    const node = w.node("a", { annotations: { "capacity.topolvm.io/ssd": "1000" } });
    expect(verdict(node, waiting({ requests: { "topolvm.io/capacity": "1" } }))).toMatch(
      /free bytes.*extender.*capacity tracking/s,
    );
  });

  test("a pod that asks for a scheduler which has not looked at it is stuck", () => {
    expect(verdict(w.node("a"), w.pod("p", { metadata: old, schedulerName: "volcano" }))).toMatch(
      /^no-scheduler.*"volcano"/,
    );
  });
});

describe("why a pool launches no node", () => {
  const full = w.node("full", { pods: 1, cpu: "1m" });
  const pool = w.nodePool(["m7a.large"]);
  const atLimit = { ...pool, spec: { ...pool.spec, limits: { cpu: "5" } }, status: { resources: { cpu: "4" } } };
  const unready = { ...w.nodeClass(), status: { conditions: [{ type: "Ready", status: "False" }] } };
  const scratch = { requests: { cpu: "1", "ephemeral-storage": "900Gi" } };

  test.for([
    [
      "a taint",
      [w.nodeClass(), w.nodePool(["m7a.large"], { taints: [{ key: "gpu", effect: "NoSchedule" }] })],
      {},
      /does not tolerate "gpu:NoSchedule"/,
    ],
    [
      "its requirements",
      [w.nodeClass(), pool],
      { nodeSelector: { "kubernetes.io/arch": "arm64" } },
      /rule out "kubernetes.io\/arch=arm64"/,
    ],
    ["its limits", [w.nodeClass(), atLimit], {}, /uses 4000m CPU of its limit of 5000m CPU.*Raise limits.cpu/s],
    ["its class", [unready, pool], {}, /EC2NodeClass "default" is not ready/],
    ["a missing class", [pool], {}, /EC2NodeClass "default" does not exist/],
    ["its sizes", [w.nodeClass(), pool], { requests: { cpu: "3" } }, /the largest, m7a.large, has 1930m CPU/],
    [
      "its root volume",
      [w.nodeClass(), w.nodePool(["i3en.xlarge"])],
      scratch,
      /root volume of 20Gi.*instanceStorePolicy: RAID0/s,
    ],
    [
      "nothing",
      [w.nodeClass({ instanceStorePolicy: "RAID0" }), w.nodePool(["i3en.xlarge"])],
      scratch,
      /could launch one/,
    ],
  ])("is %s", ([_why, objects, spec, said]) => {
    expect(verdict(full, objects, waiting({ requests: { cpu: "1" }, ...spec }))).toMatch(said);
  });

  test("a pool that lacks only a toleration is nearer than one without the device", () => {
    const gpu = w.nodePool(["g5.xlarge"], { taints: [{ key: "gpu", effect: "NoSchedule" }] });
    const pools = [w.nodeClass(), pool, { ...gpu, metadata: { name: "gpu" } }];
    expect(verdict(full, pools, waiting({ requests: { "nvidia.com/gpu": "1" } }))).toContain(
      'If the pod belongs in NodePool "gpu", give it that toleration',
    );
  });

  test("a cordoned node without a network does not hide a pool's limit", () => {
    const conditions = [{ type: "Ready", status: "False", message: "NetworkReady=false reason:NetworkPluginNotReady" }];
    const dead = withStatus(w.node("dead", old), { conditions });
    const rest = [full, w.nodeClass(), atLimit, waiting({ requests: { cpu: "1" } })];
    expect(verdict(dead, rest)).toMatch(/^nodes-without-network/);
    expect(verdict({ ...dead, spec: { unschedulable: true } }, rest)).toContain("Raise limits.cpu");
  });

  const nominated = (claim, secondsAgo) =>
    event("p", "Nominated", `Pod should schedule on: nodeclaim/${claim}`, { by: "karpenter", secondsAgo });
  const claim = (name, seconds, status) => ({
    apiVersion: "karpenter.sh/v1",
    kind: "NodeClaim",
    metadata: { name, creationTimestamp: w.ago(seconds) },
    status,
  });
  const unregistered = { conditions: [{ type: "Registered", status: "Unknown", reason: "NodeNotFound" }] };

  test("a lack of CPU while a node is on its way is no problem, however long the pod has waited", () => {
    const report = reportOn([
      full,
      waiting({ requests: { cpu: "1" } }),
      nominated("new", 30),
      claim("new", 30, unregistered),
    ]);
    expect([report.healthy, causes(report.startingPods)]).toEqual([true, ["p node-on-its-way"]]);
  });

  test("another pod's node is not on its way for one that Karpenter has turned down", () => {
    const objects = [full, w.nodeClass(), pool, claim("other", 30), waiting({ requests: { cpu: "1" } })];
    expect(reportOn(objects).healthy).toBe(true);
    const failed = event("p", "FailedScheduling", "unsatisfiable topology constraint", { by: "karpenter" });
    expect(verdict(objects, failed)).toMatch(/^no-node-fits/);
  });

  test("an instance that has not joined after five minutes is one", () => {
    expect(
      verdict(full, waiting({ requests: { cpu: "1" } }), nominated("new", 30), claim("new", 400, unregistered)),
    ).toMatch(/^launch-fails.*access entry/);
  });

  const launched = [400, 30].map((seconds) =>
    w.node(`new-${seconds}`, {
      cpu: "2",
      memory: "1392Mi",
      creationTimestamp: w.ago(seconds),
      labels: { [POOL]: "web", [TYPE]: "c6g.medium" },
    }),
  );

  test("a loop is noticed while the newest node is young, and no further node is advised", () => {
    const claims = launched.map(({ metadata: { name } }) =>
      claim(name, 30, { nodeName: name, allocatable: { memory: "1421Mi" } }),
    );
    const said = verdict(launched, claims, waiting({ requests: { memory: "1410Mi" } }), nominated("new-30", 30));
    expect(said).toMatch(/^launch-loop.*2 nodes.*1421Mi.*VM_MEMORY_OVERHEAD_PERCENT.*exclude c6g.medium/);
    expect(said).not.toMatch(/add a node/i);
  });

  test("new nodes of a pool that could launch none for the pod are no loop", () => {
    const web = { ...pool, metadata: { name: "web" } };
    expect(verdict(launched, w.nodeClass(), web, waiting({ requests: { cpu: "64" } }))).toMatch(
      /^no-node-fits.*the largest/s,
    );
  });

  test("a loop that comes from a daemon's real requests names its template", () => {
    const daemons = launched.map(({ metadata: { name } }) =>
      w.pod(`agent-${name}`, {
        on: name,
        requests: { cpu: "1" },
        metadata: { namespace: "kube-system", ...w.ownedBy("DaemonSet", "agent") },
      }),
    );
    expect(verdict(launched, w.daemonSet("agent"), daemons, waiting({ requests: { cpu: "1500m" } }))).toMatch(
      /more than its DaemonSet's template/,
    );
  });
});

describe("the root of a wait", () => {
  test("a workload behind a mount pod behind a cache claim is reported once, at the claim", () => {
    const labels = { "app.kubernetes.io/name": "juicefs-mount", "volume-id": "handle-data" };
    const report = reportOn([
      [
        w.node("a", { pods: 10 }),
        w.csiNode("a", "csi.juicefs.com"),
        w.bucket("data", {}, "csi.juicefs.com"),
        creating("train", "a", { claims: ["data"] }),
      ],
      [
        w.storageClass("gp3", { provisioner: "ebs.csi.aws.com" }),
        w.claim("cache", { storageClassName: "gp3" }, { namespace: "kube-system" }),
      ],
      creating("mount", "a", { claims: ["cache"], metadata: { namespace: "kube-system", labels } }),
    ]);
    expect(causes(report.stuckPods)).toEqual(["train claim-not-bound", "mount claim-not-bound"]);
    expect(text(report).match(/WaitForFirstConsumer/g)).toHaveLength(1);
    expect(text(report)).toContain("default/train waits for kube-system/mount");
  });

  test("pods behind NotReady nodes are traced to aws-node in one zone, and no taint is to be declared", () => {
    const conditions = [{ type: "Ready", status: "False", message: "NetworkReady=false reason:NetworkPluginNotReady" }];
    const taints = [{ key: "node.kubernetes.io/not-ready", effect: "NoSchedule" }];
    const broken = withStatus(w.node("c1", { taints, labels: { [ZONE]: "c" } }), { conditions });
    const agent = w.pod("aws-node-c1", {
      on: "c1",
      metadata: { namespace: "kube-system", ...w.ownedBy("DaemonSet", "aws-node") },
    });
    const said = verdict(
      w.node("a1", { cpu: "1", labels: { [ZONE]: "a" } }),
      broken,
      agent,
      waiting({ requests: { cpu: "2" } }),
    );
    expect(said).toMatch(/^nodes-without-network.*aws-node does not become ready.*subnet in c/);
    expect(said).not.toMatch(/taint/);
  });

  const ofClass = (provisioner) => [
    w.storageClass("disk", { provisioner, volumeBindingMode: "Immediate" }),
    w.claim("data", { storageClassName: "disk" }),
  ];
  const onClaim = (reason, message) =>
    event("data", reason, message, { kind: "PersistentVolumeClaim", by: "provisioner" });
  const auto = w.node("a", { labels: { "eks.amazonaws.com/compute-type": "auto" } });

  test.for([
    ["does not exist", [w.node("a")], /Claim "default\/data" does not exist/],
    [
      "names a misspelt class",
      [w.node("a"), w.storageClass("gp3"), w.claim("data", { storageClassName: "gp33" })],
      /Did you mean "gp3"/,
    ],
    ["has no class", [w.node("a"), w.claim("data")], /no default class/],
    [
      "has no provisioner",
      [w.node("a"), ofClass("ebs.csi.aws.com"), onClaim("ExternalProvisioning", "Waiting")],
      /Install the driver/,
    ],
    ["has the wrong one for Auto Mode", [auto, ofClass("ebs.csi.aws.com")], /provisioner: ebs.csi.eks.amazonaws.com/],
    [
      "finds no access point",
      [w.node("a"), ofClass("efs.csi.aws.com"), onClaim("ProvisioningFailed", "AccessPointLimitExceeded")],
      /limit of access points/,
    ],
    [
      "is refused by AWS",
      [w.node("a"), ofClass("ebs.csi.aws.com"), onClaim("ProvisioningFailed", "UnauthorizedOperation")],
      /Pod Identity or IRSA/,
    ],
  ])("a pod whose claim %s is stuck", ([_what, objects, said]) => {
    expect(verdict(objects, waiting({ claims: ["data"] }))).toMatch(said);
  });

  test("two volumes with one handle are named, and the handle is not", () => {
    const twins = ["in", "out"].map((name) => [
      w.claim(name, { volumeName: name }),
      w.volume(name, { csi: { driver: "example.com", volumeHandle: "hunter2" } }),
    ]);
    const said = verdict(w.node("a"), twins, creating("p", "a", { claims: ["in", "out"] }));
    expect([said, said.includes("hunter2")]).toEqual([
      expect.stringMatching(/"in" and "out" have the same volumeHandle/),
      false,
    ]);
  });

  test("a node without its ENIConfig is told from a full subnet, where the ENIConfigs are known", () => {
    const settings = cni({ AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG: "true", ENI_CONFIG_LABEL_DEF: ZONE });
    const objects = [
      settings,
      w.node("a", { labels: { [ZONE]: "1a", [TYPE]: "m5.large" } }),
      creating("p", "a"),
      event("p", "FailedCreatePodSandBox", "failed to assign an IP address"),
    ];
    const config = (name) => ({ apiVersion: "crd.k8s.amazonaws.com/v1alpha1", kind: "ENIConfig", metadata: { name } });
    expect(verdict(objects, config("1c"))).toMatch(/^eni-config-missing.*Create an ENIConfig named "1a"/);
    expect(verdict(objects, config("1a"))).not.toMatch(/missing ENIConfig|^eni-config/);
    expect(verdict(objects)).toMatch(/^subnet-exhausted.*A missing ENIConfig looks the same/s);
  });

  test("a type that gets no trunk is known by its node's Event", () => {
    const said = event("a", "Unsupported", "The instance type r8a.xlarge is not supported yet", {
      kind: "Node",
      by: "vpc-resource-controller",
    });
    const node = w.node("a", { labels: { [POOL]: "web", [TYPE]: "r8a.xlarge" } });
    expect(verdict(node, said, waiting({ requests: { "vpc.amazonaws.com/pod-eni": "1" } }))).toMatch(
      /^type-without-trunk.*NotIn, values: \["r8a"\]/s,
    );
  });
});

describe("a pod that its kubelet has failed", () => {
  const failed = (reason, rest = {}) =>
    w.pod("p", { on: "a", phase: "Failed", requests: { cpu: "8" }, status: { reason }, metadata: old, ...rest });

  test.for([
    ["OutOfcpu", /needs 8000m CPU of the node's 4000m CPU.*nodeName/],
    ["VolumeAttachmentLimitExceeded", /attachment limit/],
  ])("with %s is stuck", ([reason, said]) => {
    expect(verdict(w.node("a"), failed(reason))).toMatch(said);
  });

  test("that would fit the empty node may have been scheduled, and gets both fixes", () => {
    expect(verdict(w.node("a"), failed("OutOfcpu", { requests: { cpu: "1" } }))).toMatch(
      /Either.*nodeName.*systemReserved/s,
    );
  });

  test("is history after a rollout", () => {
    const of = (hash) => ({ labels: { "pod-template-hash": hash }, ...w.ownedBy("ReplicaSet", `web-${hash}`) });
    const pods = [
      failed("OutOfcpu", { metadata: { ...old, ...of("x") } }),
      w.pod("next", { on: "a", metadata: of("y") }),
    ];
    expect(reportOn([w.node("a"), pods]).healthy).toBe(true);
  });

  test("is history once its controller has made another, and so is one that ran", () => {
    const metadata = w.ownedBy("ReplicaSet", "web");
    const replaced = [failed("OutOfcpu", { metadata: { ...old, ...metadata } }), w.pod("next", { on: "a", metadata })];
    for (const pods of [replaced, failed("Evicted")])
      expect(reportOn([w.node("a"), pods])).toMatchObject({ healthy: true, otherPods: [] });
  });
});

describe("maxPods", () => {
  const t3 = (labels) => [w.node("a", { pods: 17, labels: { [TYPE]: "t3.medium", ...labels } }), connected("a", 17)];
  const prefixes = cni({ ENABLE_PREFIX_DELEGATION: "true" });

  test("that is the old default beside prefixes gets the number to set, and where", () => {
    expect(verdict(prefixes, t3({ [GROUP]: "infra" }), waiting())).toMatch(
      /^max-pods-too-low.*Raise maxPods to 110 in .*node group "infra"/,
    );
  });

  test("that the addresses justify is not blamed", () => {
    const [node, pods] = t3({ [GROUP]: "infra" });
    expect(verdict(cni(), node, pods, waiting())).toMatch(/^no-node-fits/);
  });

  test("in a userData that the image ignores is traced to the class", () => {
    const ignored = w.nodeClass({
      amiSelectorTerms: [{ alias: "bottlerocket@latest" }],
      userData: "[settings.kubernetes]\nmax-pods = 60\n",
    });
    expect(verdict(prefixes, ignored, w.nodePool(["t3.medium"]), t3({ [POOL]: "web" }), waiting())).toMatch(
      /asks for 60.*does not reach the kubelet.*Set maxPods to 60 in spec.kubelet/,
    );
  });

  test("that reserves the memory is named only if the node shows that reservation", () => {
    const node = (whole) =>
      withStatus(w.node("a", { pods: 110, memory: "288Mi", labels: { [TYPE]: "t4g.small" } }), {
        capacity: { memory: whole },
      });
    const pod = waiting({ requests: { memory: "300Mi" } });
    expect(verdict(node("1853Mi"), pod)).toMatch(/^max-pods-too-costly.*reserves 1,465 MiB.*Lower maxPods to 23/);
    expect(verdict(node("800Mi"), pod)).toMatch(/^no-node-fits/);
  });

  test("that a class does not set is not to be lowered there", () => {
    const objects = [
      cni({ ENABLE_POD_ENI: "true" }),
      w.nodeClass(),
      w.nodePool(["m5.large"]),
      w.node("a", { pods: 29, labels: { [POOL]: "web", [TYPE]: "m5.large" } }),
    ];
    expect(textOf(reportOn(objects).nodes[0].problems[0])).toMatch(
      /Set Karpenter's RESERVED_ENIS to 1, or set maxPods to \d+ in spec.kubelet/,
    );
  });
});

test("a report on 1,000 waiting pods of ten workloads fits on two screens, and shows every workload", () => {
  const nodes = Array.from({ length: 60 }, (_, at) => w.node(`node-${at}`, { labels: { [POOL]: `pool-${at % 2}` } }));
  const pools = [w.nodeClass(), ...[0, 1].map((at) => w.nodePool(["m7a.large"], { name: `pool-${at}` }))];
  const pods = Array.from({ length: 1000 }, (_, at) =>
    unschedulable(`app-${at % 10}-${at}`, "0/60 nodes are available", {
      requests: { cpu: String(5 + (at % 10)) },
      metadata: w.ownedBy("StatefulSet", `app-${at % 10}`),
    }),
  );
  const page = text(reportOn([nodes, pools, pods]));
  expect(page.match(/StatefulSet\/app-\d/g)).toHaveLength(10);
  expect(page.split("\n").length).toBeLessThanOrEqual(100);
});
