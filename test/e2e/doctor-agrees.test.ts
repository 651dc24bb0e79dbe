import { expect } from "vitest";
import { CAUSES, sceneOf } from "../../src/diagnose/causes/index.ts";
import { launchesFor } from "../../src/diagnose/launches.ts";
import { surveyOf } from "../../src/diagnose/survey.ts";
import { newNodesOf } from "../../src/sizing/new-nodes.ts";
import { keyOf } from "../support/cluster/caches.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { nodeClass, nodePool } from "../support/cluster/karpenter.ts";
import { createNamespace, pod } from "../support/cluster/manifests.ts";
import { INSTANCE_TYPE, inZone, NODE_POOL, ZONE } from "../support/cluster/node-types.ts";
import { isKarpenterReal } from "../support/cluster/peers.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";
import { Dice } from "../support/differential/dice.ts";
import { seedsIn } from "../support/differential/seeds.ts";
import { evidenceIn } from "../support/doctor.ts";
import { DRIVER, drawNeighbour, drawNode, drawProbe, sentinel, ZONAL_VOLUMES } from "../support/drawn-cluster.ts";
import { world } from "../support/world.ts";

const sceneIn = (objects) => sceneOf(world(objects).engine, CAUSES, evidenceIn(objects));

async function sceneNow({ plane }: Cluster) {
  const { stdout } = await plane.kubectl(["get", "nodes,pods,namespaces,pv,pvc,csinodes", "-A", "-o", "json"]);
  return sceneIn(JSON.parse(stdout).items);
}

/** The scheduler's words for each of doctor's obstacles. */
const WORDS = {
  cordon: /were unschedulable/,
  taint: /untolerated taint/,
  selector: /didn't match Pod's node affinity/,
  "host-port": /free ports/,
  slots: /Too many pods/,
  "volume-count": /exceed max volume count/,
  "volume-reach": /PersistentVolume's node affinity|volume node affinity conflict/,
  "spread-label": /missing required label/,
  spread: /topology spread constraints$/,
  "pod-affinity": /pod affinity rules/,
  "pod-anti-affinity": /match pod anti-affinity rules/,
  unwelcome: /existing pods anti-affinity rules/,
};

/** One entry for each node and reason. */
function saidBy({ status }): string[] {
  const [, list = ""] =
    /available: (.*?)\.( no new claims| preemption|$)/.exec(status?.conditions?.[0]?.message ?? "") ?? [];
  return [...list.matchAll(/(?:^|, )(\d+) ([^,]+)/g)]
    .flatMap(([, count, words]) => {
      const reason = Object.keys(WORDS).find((kind) => WORDS[kind].test(words)) ?? words.replace("Insufficient ", "");
      return Array(Number(count)).fill(reason);
    })
    .sort();
}

// The scheduler only counts its reasons. Nodes are opened one by one, so each change in a count is that node's.
test.for(seedsIn(process.env.SLOTKEEPER_SEEDS || "1-3"))(
  "in the cluster of seed %i, doctor and the scheduler reject each node for the same reason",
  async (seed, { cluster }) => {
    const [{ api }, dice] = [cluster, new Dice(`doctor ${seed}`)];
    await Promise.all([createNamespace(api, "other"), api.createAll(ZONAL_VOLUMES)]);
    const nodes: string[] = [];
    while (nodes.length < 6) nodes.push(...(await cluster.addNodes(drawNode(dice))));
    const cordon = (name: string, unschedulable: boolean) =>
      api.patch(cluster.nodes.get(name), { spec: { unschedulable } });
    for (const node of nodes)
      await Promise.all([cordon(node, true), cluster.kubelets.registerDriver(node, DRIVER, dice.between(1, 2))]);
    // Each node has room for two, so that its kubelet fails none.
    const places = [...nodes, ...nodes.slice(1)].filter(() => dice.percent(75));
    await api.createAll([
      sentinel(nodes[0]),
      ...places.map((node, at) => drawNeighbour(dice, `neighbour-${at}`, node)),
    ]);
    const isSettled = () =>
      cluster.workloads().filter(({ status }) => status.phase === "Running").length === places.length + 1;
    await waitFor(
      "the neighbours and the claims",
      () => isSettled() && cluster.claims.all().filter(({ status }) => status.phase === "Bound").length === 3,
    );
    const probes = Array.from({ length: 40 }, (_, at) => drawProbe(dice, `probe-${at}`));
    const seen = new Set<string>();

    for (const [opened, node] of nodes.entries()) {
      await cordon(node, false);
      if (opened === 0) await api.createAll(probes);
      const isCurrent = (said: string[]) =>
        said.length > 0 && said.filter((each) => each === "cordon").length === nodes.length - opened - 1;
      await waitFor("the scheduler to judge every probe", () =>
        probes.every((each) => isCurrent(saidBy(cluster.pods.get(keyOf(each)) ?? {}))),
      );
      const scene = await sceneNow(cluster);
      for (const probe of probes) {
        const { rejected } = surveyOf(scene.view.get("Pod", keyOf(probe)), scene);
        const found = rejected.flatMap(({ obstacle }) => obstacle.resources ?? obstacle.kind).sort();
        expect(found, JSON.stringify({ node, probe })).toEqual(saidBy(cluster.pods.get(keyOf(probe))));
        for (const reason of found) seen.add(reason);
      }
    }
    console.log(`Seed ${seed} met: ${[...seen].sort().join(", ")}`);
    expect(seen.size).toBeGreaterThan(8);
  },
);

test.skipIf(!isKarpenterReal)(
  "doctor and the real Karpenter agree on which pools could launch a node",
  async ({ cluster }) => {
    const dice = new Dice("pools");
    const names = ["m7a.medium", "m7a.large", "m7a.xlarge"];
    const pools = Array.from({ length: 6 }, (_, at) => {
      const types = dice.oneOf([names, names.slice(0, 1), names.slice(0, 2)]);
      const made = nodePool(`pool-${at}`, "default", types, { limits: dice.maybe(30, { cpu: "0" }) });
      const zones = { key: ZONE, operator: "In", values: dice.oneOf([["a"], ["a", "b"]]) };
      Object.assign(made.spec.template, { metadata: { labels: dice.maybe(50, { team: "red" }) } });
      Object.assign(made.spec.template.spec, { taints: dice.maybe(40, [{ key: "batch", effect: "NoSchedule" }]) });
      made.spec.template.spec.requirements.push(zones);
      return made;
    });
    const probes = pools.flatMap(({ metadata: { name } }) =>
      Array.from({ length: 10 }, (_, at) =>
        pod(`${name}-probe-${at}`, {
          requests: { cpu: dice.oneOf(["100m", "100m", "1500m", "3", "8"]), memory: dice.oneOf(["1Gi", "1Gi", "5Gi"]) },
          spec: {
            nodeSelector: {
              [NODE_POOL]: name,
              ...dice.oneOf([{}, {}, { team: "red" }, { [ZONE]: "b" }, { [INSTANCE_TYPE]: "m7a.large" }]),
            },
            tolerations: dice.maybe(60, [{ key: "batch", operator: "Exists" }]),
          },
        }),
      ),
    );
    const scene = sceneIn(
      JSON.parse(JSON.stringify([nodeClass("default", undefined), nodePool("all", "default", names), pools, probes])),
    );

    // Karpenter's provider is told the sizes that doctor reckons with, and no node arrives to change the answers.
    const types = newNodesOf(scene.view.get("NodePool", "all"), scene).nodes.flatMap(({ type, room }) =>
      ["a", "b"].map((zone) =>
        inZone(
          {
            name: type.name,
            price: type.vcpus,
            allocatable: { pods: `${room.slots}`, cpu: `${room.cpu}m`, memory: `${room.memory}` },
          },
          zone,
        ),
      ),
    );
    await cluster.startAutoscaler({ types, bootMs: 600_000 });
    const nodeClassRef = { group: "karpenter.kwok.sh", kind: "KWOKNodeClass", name: "kwok" };
    for (const { spec, ...rest } of pools) {
      const template = { ...spec.template, spec: { ...spec.template.spec, nodeClassRef, expireAfter: "720h" } };
      await cluster.api.create({ ...rest, spec: { ...spec, template, disruption: { consolidateAfter: "Never" } } });
    }
    await waitFor("the pools", async () => {
      const { items } = await cluster.api.get("/apis/karpenter.sh/v1/nodepools");
      return items.every(({ status }) =>
        status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True"),
      );
    });
    const answers = new Map();
    // Karpenter records ten nominations at once, and drops the rest.
    for (let from = 0; from < probes.length; from += 10) {
      const some = probes.slice(from, from + 10);
      await cluster.api.createAll(some);
      await waitFor("Karpenter's answer for each probe", async () => {
        const { items } = await cluster.api.get("/api/v1/namespaces/default/events?fieldSelector=source=karpenter");
        for (const { involvedObject, reason } of items) answers.set(involvedObject.name, reason === "Nominated");
        return some.every(({ metadata }) => answers.has(metadata.name));
      });
    }
    const could = (probe) =>
      launchesFor(scene.view.get("Pod", keyOf(probe)), scene).some(({ hindrance }) => !hindrance);
    expect(probes.map((each) => [each.metadata.name, could(each)])).toEqual(
      probes.map(({ metadata: { name } }) => [name, answers.get(name)]),
    );
    console.log(`Karpenter could launch for ${probes.filter(could).length} of ${probes.length} probes`);
    expect(new Set(probes.map(could)).size).toBe(2);
  },
);
