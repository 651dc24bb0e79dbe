import { describe, expect, test } from "vitest";
import { textOf } from "../../src/cluster/finding.ts";
import { reportOn } from "../support/doctor.ts";
import * as w from "../support/world.ts";

async function warnings(objects, object, oldObject?) {
  const [group] = object.apiVersion.split("/");
  const request = {
    phase: "validate",
    operation: oldObject ? "UPDATE" : "CREATE",
    group,
    kind: object.kind,
    object,
    oldObject,
  };
  const { findings } = await w.world(objects).engine.review(request);
  expect(findings.filter(({ level }) => level !== "warned")).toEqual([]);
  return findings;
}

describe("a DaemonSet", () => {
  const agent = (cpu, spec = {}) =>
    w.daemonSet("agent", { containers: [{ name: "a", resources: { requests: { cpu } } }], ...spec });
  const cluster = [
    [w.node("busy"), w.pod("large", { on: "busy", requests: { cpu: "3900m" } })],
    [w.node("crowded", { pods: 1 }), w.plainPods("crowded", 1)],
    [w.node("empty"), w.node("tainted", { pods: 0, taints: [{ key: "gpu", effect: "NoSchedule" }] })],
  ];

  test("is told on how many of its nodes it will not fit, and for lack of what", async () => {
    expect((await warnings(cluster, agent("200m"))).map(textOf)).toEqual([
      expect.stringMatching(
        /will not fit on 2 of 3 nodes\. It needs 200m CPU, .* 100m at most\. It needs 1 slot.*priority class/,
      ),
    ]);
  });

  test("that can preempt its way in draws no warning", async () => {
    expect(await warnings(cluster, agent("200m", { priorityClassName: "system-node-critical" }))).toEqual([]);
  });

  test("that grows is judged without the pods that it replaces, and one that does not is left alone", async () => {
    const own = w.pod("agent-a", {
      on: "n",
      requests: { cpu: "3" },
      metadata: { namespace: "kube-system", ...w.ownedBy("DaemonSet", "agent") },
    });
    expect(await warnings([w.node("n"), own], agent("4"), agent("3"))).toEqual([]);
    expect(await warnings([w.node("n"), own], agent("5"), agent("3"))).toHaveLength(1);
    expect(await warnings(cluster, agent("200m"), agent("200m"))).toEqual([]);
  });
});

describe("an EBS driver that never counts again", () => {
  const driver = (spec) => ({
    apiVersion: "storage.k8s.io/v1",
    kind: "CSIDriver",
    metadata: { name: "ebs.csi.aws.com" },
    spec,
  });
  const isStale = ({ code }) => code === "stale-attachment-count";

  test.for([
    ["m6i.large", {}, true],
    ["m7g.large", {}, true],
    ["m6i.large", { nodeAllocatableUpdatePeriodSeconds: 10 }, false],
    ["m7i.large", {}, false],
    ["c8g.large", {}, false],
    ["m4.large", {}, false],
  ])("beside %s with %j is warned of: %s", async ([type, spec, isWarned]) => {
    expect((await warnings([driver(spec), w.nodeClass()], w.nodePool([type]))).some(isStale)).toBe(isWarned);
    const node = w.node("of-a-group", { labels: { "node.kubernetes.io/instance-type": type } });
    expect(reportOn([driver(spec), node]).warnings.some(isStale)).toBe(isWarned);
  });
});
