import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { objections } from "../../src/engine/verdict.ts";
import { fits, footprint, NOTHING, plus, RESOURCE_NAMES } from "../../src/ledger/resources.ts";
import { newNodes } from "../../src/sizing/new-nodes.ts";
import { controlled } from "../support/controllers.ts";
import {
  aimedAt,
  binding,
  bucket,
  carrier,
  companion,
  csiNode,
  daemonSet,
  node,
  nodeClass,
  nodePool,
  pod,
  S3,
  world,
} from "../support/world.ts";

test.each(RESOURCE_NAMES)("%s count in sums and in what fits", (name) => {
  const one = footprint((resource) => Number(resource === name));
  expect(plus(one, one, 2)).toEqual({ ...NOTHING, [name]: 3 });
  expect([fits(one, one), fits(one, NOTHING)]).toEqual([true, false]);
});

describe("a node's spare room", () => {
  const NODES = ["n0", "n1"];
  const ACTIONS = ["bind", "bind", "bind", "plan", "plan", "show", "show", "aim", "place", "delete", "daemon", "wait"];
  const spec = fc.record({ claims: fc.subarray(["a", "b", "c"], { maxLength: 2 }), cpu: fc.nat(1) });
  const histories = fc.record({
    slots: fc.integer({ min: 4, max: 12 }),
    specs: fc.array(spec, { minLength: 12, maxLength: 12 }),
    script: fc.array(fc.tuple(fc.constantFrom(...ACTIONS), fc.nat(11), fc.constantFrom(...NODES)), {
      minLength: 40,
      maxLength: 80,
    }),
  });

  /** Only planning marks leaves a figure, so an engine that never plans judges each binding by its ledger. */
  async function play({ slots, specs, script }, plans) {
    const rawOf = (number, rest = {}) =>
      pod(`w${number}`, { claims: specs[number].claims, requests: { cpu: specs[number].cpu }, ...rest });
    const { engine, cluster, add, remove, pass } = world([
      NODES.map((name) => node(name, { pods: slots, cpu: "6" })),
      ["a", "b", "c"].map((name, cpu) => bucket(name, { mountpointContainerResourcesRequestsCpu: `${cpu}` })),
      specs.map((_, number) => rawOf(number)),
    ]);
    const { holds } = engine.spare;
    let shortcuts = 0;
    engine.spare.holds = (...args) => holds.apply(engine.spare, args) && ++shortcuts > 0;
    const answers = [];
    const boundTo = new Map();
    for (const [action, number, target] of script) {
      const [on, [claim]] = [boundTo.get(number), specs[number].claims];
      if (action === "bind" && !cluster.view.get("Pod", `default/w${number}`).nodeName) {
        const verdict = await engine.review(binding(rawOf(number), target));
        answers.push(verdict);
        if (objections(verdict).length === 0) boundTo.set(number, target);
      }
      if (action === "plan" && plans) engine.ledgerOf(cluster.view.get("Node", target));
      if (action === "show" && on) add(rawOf(number, { on, phase: "Pending" }));
      if (action === "aim" && on && claim) add(companion(`c${number}`, `pv-${claim}`, { affinity: aimedAt(on) }));
      if (action === "place" && on && claim) add(companion(`c${number}`, `pv-${claim}`, { on }));
      if (action === "daemon" && number < 3)
        add(daemonSet(`d${number}`, {}, { creationTimestamp: new Date(engine.clock()).toISOString() }));
      if (action === "wait") pass(number * 3);
      if (action === "delete" && boundTo.delete(number)) {
        remove("Pod", `default/w${number}`);
        add(rawOf(number));
      }
    }
    return { answers, shortcuts };
  }

  test("gives every binding the answer that its ledger gives", async () => {
    const seen = { shortcuts: 0, refusals: 0 };
    const property = fc.asyncProperty(histories, async (history) => {
      const [quick, exact] = [await play(history, true), await play(history, false)];
      expect(quick.answers).toEqual(exact.answers);
      expect(exact.shortcuts).toBe(0);
      seen.shortcuts += quick.shortcuts;
      seen.refusals += exact.answers.filter((verdict) => objections(verdict).length > 0).length;
    });
    await fc.assert(property, { seed: 3, numRuns: 200 });
    expect(Math.min(seen.shortcuts, seen.refusals)).toBeGreaterThan(100);
  });
});

describe("the limit of a node with plenty of room", () => {
  async function roomy() {
    const manifests = [node("n", { pods: 21 }), csiNode("n", S3), carrier("n"), bucket("a")];
    const cluster = controlled(manifests, { volumeLimits: true });
    await cluster.pass(3);
    return { cluster, limit: () => cluster.get("CSINode", "n").spec.drivers[0].allocatable.count };
  }
  const plain = (length) => Array.from({ length }, (_, each) => pod(`plain-${each}`, { on: "n" }));

  test("follows plain pods a little later, with one write for all", async () => {
    const { cluster, limit } = await roomy();
    const writes = () => cluster.calls.filter(({ path }) => path.includes("/csinodes/")).length;
    const before = writes();
    for (const each of plain(6)) {
      cluster.add(each);
      await cluster.pass(0.25);
    }
    expect(limit()).toBe(10);
    await cluster.pass(1);
    expect([limit(), writes() - before]).toEqual([7, 1]);
  });

  test.each([
    ["they leave little room", plain(14), 3],
    ["a pod with a volume comes", [...plain(6), pod("reader", { on: "n", claims: ["a"], phase: "Pending" })], 7],
  ])("follows at once when %s", async (_what, pods, count) => {
    const { cluster, limit } = await roomy();
    cluster.add(pods);
    await cluster.pass(0.1);
    expect(limit()).toBe(count);
  });
});

describe("pools that share their nodes' sizes", () => {
  const TYPES = ["t3.micro", "m7a.medium", "m7a.large"];
  const withLabels = (raw, labels) => {
    raw.spec.template.metadata = { labels };
    return raw;
  };
  const daemons = [
    daemonSet("everywhere", { tolerations: [{ operator: "Exists" }] }),
    daemonSet("untainted"),
    daemonSet("for-gold", { nodeSelector: { tier: "gold" } }),
    daemonSet("for-spot", { nodeSelector: { "karpenter.sh/capacity-type": "spot" } }),
    daemonSet("for-one-pool", { nodeSelector: { "karpenter.sh/nodepool": "named" } }),
  ];
  const onDemand = nodePool(TYPES, { name: "on-demand" });
  onDemand.spec.template.spec.requirements.push({
    key: "karpenter.sh/capacity-type",
    operator: "In",
    values: ["on-demand"],
  });
  const spot = nodePool(TYPES, { name: "spot" });
  spot.spec.template.spec.requirements.push({ key: "karpenter.sh/capacity-type", operator: "In", values: ["spot"] });
  const pools = [
    nodePool(TYPES, { name: "plain" }),
    nodePool(TYPES.slice(1), { name: "fewer-types" }),
    nodePool(TYPES, { name: "tainted", taints: [{ key: "gpu", effect: "NoSchedule" }] }),
    withLabels(nodePool(TYPES, { name: "gold" }), { tier: "gold" }),
    nodePool(TYPES, { name: "named" }),
    nodePool(TYPES, { name: "auto", group: "eks.amazonaws.com" }),
    onDemand,
    spot,
  ];
  const sizesIn = ({ engine }) =>
    Object.fromEntries(
      newNodes(engine.context()).map(({ pool, nodes }) => [
        pool.name,
        nodes.map(({ type, room }) => [type.name, room]),
      ]),
    );
  const alone = (pool, nodeClassSpec) => sizesIn(world([nodeClass(nodeClassSpec), daemons, pool]));

  test("each get what they would get alone", () => {
    const expected = Object.assign({}, ...pools.map((pool) => alone(pool)));
    const slotsOf = (name) => expected[name].find(([type]) => type === "m7a.large")[1].slots;
    expect(["tainted", "gold", "named", "spot"].map((name) => slotsOf(name) - slotsOf("on-demand"))).toEqual([
      1, -2, -2, -1,
    ]);
    for (const order of [pools, pools.toReversed()])
      expect(sizesIn(world([nodeClass(), daemons, order]))).toEqual(expected);
  });

  test("follow a change to one of them, or to their class", async () => {
    const cluster = world([nodeClass(), daemons, pools]);
    await cluster.engine.sizePools();
    const before = sizesIn(cluster);
    const changed = withLabels(nodePool(TYPES, { name: "plain" }), { tier: "gold" });
    cluster.add(changed);
    await cluster.engine.sizePools();
    expect(sizesIn(cluster)).toEqual({ ...before, plain: before.gold });

    const smaller = { kubelet: { maxPods: 7, kubeReserved: { cpu: "500m" } } };
    cluster.add(nodeClass(smaller));
    expect(sizesIn(cluster).gold).toEqual(alone(changed, smaller).plain);
  });
});
