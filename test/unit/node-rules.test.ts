import { describe, expect, test } from "vitest";
import { textOf } from "../../src/cluster/finding.ts";
import { HOLD } from "../../src/objects/mark-keys.ts";
import { shellWord } from "../../src/plumbing/text.ts";
import { parseDuration } from "../../src/rules/lost-disks/rule.ts";
import { holdPatch } from "../../src/steering/hold.ts";
import {
  ago,
  asking,
  bucket,
  carrier,
  claim,
  csiNode,
  daemonSet,
  disk,
  node,
  nodeClass,
  nodePool,
  plainPods,
  pod,
  S3,
  storageClass,
  validation,
  world,
} from "../support/world.ts";

const messages = ({ findings }) => findings.map(textOf);
const cni = { mode: "vpc-cni" };

describe("node-addresses", () => {
  const labels = { "node.kubernetes.io/instance-type": "m7a.medium", "karpenter.sh/nodepool": "web" };
  const holding = (count, more = [], config = { cni }) =>
    world(
      [node("n", { pods: 58, labels }), csiNode("n", S3), carrier("n"), plainPods("n", count), bucket("a"), more],
      config,
    );
  const branch = { containers: [{ resources: { limits: { "vpc.amazonaws.com/pod-eni": "1" } } }] };

  test("the seventh pod of an m7a.medium is refused, with both numbers", async () => {
    expect((await holding(5).bind(pod("p"), "n")).allowed).toBe(true);
    expect((await holding(6).bind(pod("p"), "n")).message).toContain(
      "advertises 58 pods, and this m7a.medium has 6 addresses",
    );
  });

  test("a companion needs an address too, and the node is marked for it", async () => {
    expect((await holding(5).bind(pod("p", { claims: ["a"] }), "n")).message).toContain("has 1 address free");
    expect(holding(5, asking()).markers("n")).toEqual({ "slotkeeper.io/full.slots-2": "true" });
    expect(holding(5, asking(), { cni, rules: { "node-addresses": "warn" } }).markers("n")).toEqual({});
  });

  test.each([
    ["on the host network", holding(6), { hostNetwork: true }],
    ["on a branch ENI", holding(6), branch],
    ["under an unknown CNI", holding(6, [], {}), {}],
    ["under prefix delegation", holding(6, [], { cni: { ...cni, prefixDelegation: true } }), {}],
    [
      "in a pool that skips the rule",
      holding(6, nodePool([], { annotations: { "slotkeeper.io/skip": "node-addresses" } })),
      {},
    ],
    ["outside the config's nodeSelector", holding(6, [], { cni, nodeSelector: { canary: "true" } }), {}],
  ])("a pod %s is not refused", async (_where, cluster, spec) => {
    expect((await cluster.bind(pod("p", spec), "n")).allowed).toBe(true);
  });

  test.each([
    ["has an address left", false, holding(5)],
    ["has none", true, holding(6)],
    ["has no slot either", false, holding(6, node("n", { pods: 7, labels }))],
  ])("a node that %s is tainted: %s", (_what, tainted, cluster) => {
    expect(cluster.marks("n").tainted).toBe(tainted);
  });

  test.each([
    ["1.0.3", { podsPerCore: 10 }, ["m7a.medium", "m7a.large"], 1],
    ["1.0.4", { podsPerCore: 10 }, ["m7a.medium", "m7a.large"], 0],
    ["1.0.3", { maxPods: 8 }, ["m7a.medium", "m7a.large"], 0],
    ["1.0.3", undefined, ["m7a.medium", "m7a.large"], 0],
    ["1.0.3", { podsPerCore: 10 }, ["m7a.large", "c7a.large"], 0],
  ])(
    "Karpenter %s with the kubelet block %j and the types %j draws %i warnings",
    async (version, kubelet, types, count) => {
      const karpenter = {
        apiVersion: "apps/v1",
        kind: "Deployment",
        metadata: { name: "karpenter", namespace: "kube-system", labels: { "app.kubernetes.io/name": "karpenter" } },
        spec: { template: { spec: { containers: [{ image: `karpenter/controller:${version}@sha256:00` }] } } },
      };
      const verdict = await world([karpenter, nodePool(types)], { cni }).engine.review(
        validation(nodeClass({ kubelet })),
      );
      expect(messages(verdict)).toEqual(Array(count).fill(expect.stringContaining("another type's maxPods")));
    },
  );
});

describe("node-readiness", () => {
  const SECRETS = "secrets-store.csi.k8s.io";
  const reader = pod("reader", { volumes: [{ name: "s", csi: { driver: SECRETS } }] });
  const young = (rest = {}) => world([node("n", { creationTimestamp: ago(20), ...rest }), csiNode("n"), bucket("a")]);

  test("a pod waits for its driver, and the node is held while it does", async () => {
    const cluster = young();
    expect(cluster.marks("n").held).toBe(false);
    expect((await cluster.bind(reader, "n")).message).toContain(
      `"${SECRETS}". It is new, and has 280 s of its 300 s left.`,
    );
    expect(cluster.marks("n")).toMatchObject({ held: true, tainted: false });
    cluster.add(csiNode("n", SECRETS));
    expect((await cluster.bind(reader, "n")).findings).toEqual([]);
    cluster.add({ ...reader, spec: { ...reader.spec, nodeName: "n" } });
    expect(cluster.marks("n").held).toBe(false);
  });

  test("past the deadline the pod is bound with an Event", async () => {
    expect(await young({ creationTimestamp: ago(300) }).bind(reader, "n")).toMatchObject({
      allowed: true,
      reasons: ["NodeNeverReady"],
    });
  });

  test.each([
    ["a claim's driver counts", young(), pod("p", { claims: ["a"] }), false],
    ["a plain pod waits for a node that is not ready", young({ ready: false }), pod("p"), false],
    ["a pod on the host network does not", young({ ready: false }), pod("p", { hostNetwork: true }), true],
    ["Fargate registers no driver", young({ labels: { "eks.amazonaws.com/compute-type": "fargate" } }), reader, true],
  ])("%s", async (_sentence, cluster, raw, allowed) => {
    expect((await cluster.bind(raw, "n")).allowed).toBe(allowed);
  });

  test("a do-not-disrupt annotation that is not ours is neither taken over nor removed", () => {
    const parsed = (annotations) => world([node("n", { annotations })]).cluster.view.get("Node", "n");
    const users = { "karpenter.sh/do-not-disrupt": "true" };
    for (const held of [true, false]) expect(holdPatch(parsed(users), held)).toBeUndefined();
    const { metadata } = holdPatch(parsed({ ...users, [HOLD]: "true" }), false);
    expect(metadata.annotations).toEqual({ "karpenter.sh/do-not-disrupt": null, [HOLD]: null });
  });

  const EBS = "ebs.csi.aws.com/agent-not-ready";
  const taints = (key) => [{ key, effect: "NoExecute" }];
  const ebs = daemonSet("ebs-csi-node", {
    containers: [{ image: "aws-ebs-csi-driver:v1.50.0" }],
    tolerations: [{ operator: "Exists" }],
  });
  test.each([
    ["missing", ebs, {}, `Add to startupTaints: {key: ${EBS}, effect: NoExecute}`],
    ["under taints", ebs, { taints: taints(EBS) }, "from taints to startupTaints"],
    [
      "of a driver that is not installed",
      [],
      { startupTaints: taints(EBS) },
      "its DaemonSet does not run on this pool",
    ],
    [
      "that its driver does not tolerate",
      daemonSet("ebs-csi-node"),
      { startupTaints: taints(EBS) },
      "does not tolerate it",
    ],
    ["of a driver that removes none", [], { startupTaints: taints(`${SECRETS}/agent-not-ready`) }, "removes none"],
    ["misspelt", [], { startupTaints: taints("ebs.csi.aws.com/agent-notready") }, `did you mean "${EBS}"?`],
    ["as it should be", ebs, { startupTaints: taints(EBS) }, undefined],
    ["of the user's own", [], { startupTaints: taints("example.com/booting") }, undefined],
  ])("a pool's startup taint that is %s", async (_what, installed, spec, warning) => {
    const verdict = await world([installed]).engine.review(validation(nodePool(["m7a.large"], spec)));
    expect(messages(verdict)).toEqual(warning ? [expect.stringContaining(warning)] : []);
  });
});

describe("lost-disks", () => {
  const warningsFor = async (manifests, metadata = {}) =>
    (
      await world(manifests, { rules: { "local-disks": "off" } }).create(pod("db-0", { claims: ["data"], metadata }))
    ).findings.map(textOf);
  const on = (name, key = undefined) => disk("d", name, { takenBy: "data", key });

  test.each([
    ["a vanished node", [on("gone")], true],
    ["a vanished node, by a driver's key", [on("gone", "topology.topolvm.io/node")], true],
    ["a node that is only NotReady", [node("n", { ready: false }), on("n")], false],
    ["a node that the driver has not labelled yet", [node("n"), on("n", "topology.topolvm.io/node")], false],
    ["a zone without nodes", [on("us-east-1a", "topology.ebs.csi.aws.com/zone")], false],
    ["a vanished node, whose claim was made again", [on("gone"), claim("data")], false],
  ])("a volume on %s is reported only if it is lost", async (_where, manifests, lost) => {
    expect(await warningsFor(manifests)).toEqual(
      lost ? [expect.stringContaining("kubectl delete pvc -n default data")] : [],
    );
  });

  test("a grace time without a unit is named, and releases nothing", async () => {
    const annotations = { "slotkeeper.io/release-after-node-loss": "300" };
    expect((await warningsFor([on("gone"), storageClass("local", { annotations })]))[0]).toContain(
      'is "300", not a time',
    );
    expect(["90s", "1h30m", "300", "5 m", "-1s", "1d"].map(parseDuration)).toEqual([90_000, 5_400_000, ...Array(4)]);
  });

  test("under Karpenter, a pod with a local disk is told to protect its node", async () => {
    const manifests = [node("n"), on("n"), nodePool(["m7a.large"])];
    expect(await warningsFor(manifests)).toEqual([expect.stringContaining("karpenter.sh/do-not-disrupt")]);
    expect(await warningsFor(manifests, { annotations: { "karpenter.sh/do-not-disrupt": "true" } })).toEqual([]);
  });

  test("a name stays one word in the suggested command", () => {
    expect(["data-db.0", "a; rm $(x) 'y'"].map(shellWord)).toEqual(["data-db.0", "'a; rm $(x) '\\''y'\\'''"]);
  });
});
