import { expect } from "vitest";
import { keyOf } from "../../support/cluster/caches.ts";
import type { Cluster } from "../../support/cluster/cluster.ts";
import { markersOn } from "../../support/cluster/diagnosis.ts";
import { pod, S3_DRIVER } from "../../support/cluster/manifests.ts";
import { C6A_LARGE, HOSTNAME, inPool, withSlots } from "../../support/cluster/node-types.ts";
import { daemonSetOf, isRunning, isUnschedulable, nodeOf } from "../../support/cluster/pods.ts";
import { selects } from "../../support/cluster/simulation.ts";
import { DO_NOT_DISRUPT } from "../../support/cluster/traces.ts";
import { test } from "../../support/cluster/vitest.ts";
import { waitFor } from "../../support/cluster/wait.ts";
import { limitIs, nodeWith, reader, running } from "../../support/set-ups/limits.ts";
import { isTainted, TAINT } from "../../support/set-ups/node-addresses.ts";

const FULL = "slotkeeper.io/full.slots-2";
const MOUNT = { resident: "slotkeeper.io/mount.1bb07f64eab82159", waiting: "slotkeeper.io/mount.da8fb28ef778f18c" };
const OWN = {
  resident: "slotkeeper.io/pod.ebada5168620c5fe.0055064bfc919621",
  waiting: "slotkeeper.io/pod.ebada5168620c5fe.eac9afef1a00b5e8",
};

/** What each release wrote for the pods "resident" and "waiting". Its terms stay for as long as those pods do. */
const RELEASES = [
  { release: "the first release", passes: [MOUNT], wroteLimits: false },
  { release: "the second release", passes: [MOUNT, OWN], wroteLimits: true },
];
type Release = (typeof RELEASES)[number];

function selectorOf({ passes }: Release, name: keyof typeof MOUNT) {
  const absent = passes.map((pass) => ({ key: pass[name], operator: "DoesNotExist" }));
  return { matchExpressions: [{ key: FULL, operator: "Exists" }, ...absent] };
}

function steered(release: Release, name: keyof typeof MOUNT) {
  const term = { labelSelector: selectorOf(release, name), namespaces: ["kube-system"], topologyKey: HOSTNAME };
  return reader(name, { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } } });
}

async function close(cluster: Cluster, name: string, { passes, wroteLimits }: Release, volumesInUse: number) {
  const { api } = cluster;
  const keys = [FULL, ...(volumesInUse > 0 ? passes.map(({ resident }) => resident) : [])];
  const labels = Object.fromEntries(keys.map((key) => [key, "true"]));
  await api.patch(cluster.podsOn(name).find(daemonSetOf) ?? {}, { metadata: { labels } });
  const annotations = {
    [DO_NOT_DISRUPT]: "true",
    "slotkeeper.io/holds-node": "true",
    ...(wroteLimits && { "slotkeeper.io/volume-limits": `${S3_DRIVER}=${volumesInUse}` }),
  };
  const taints = volumesInUse > 0 ? [] : [{ key: TAINT, effect: "NoSchedule" }];
  await api.patch(cluster.nodes.get(name) ?? {}, { metadata: { annotations }, spec: { taints } });
  if (!wroteLimits) return;
  await api.patch(cluster.csiNodes.get(name) ?? {}, {
    metadata: { annotations: { [`volume-limit.slotkeeper.io/${S3_DRIVER}`]: String(volumesInUse) } },
    spec: { drivers: [{ name: S3_DRIVER, nodeID: name, allocatable: { count: volumesInUse } }] },
  });
}

test.for(RELEASES)(
  "of the marks of $release, a full node's are brought up to date and a freed node's are lifted",
  async (release, { cluster }) => {
    const { api } = cluster;
    const full = await nodeWith(cluster, 3, ["resident", "waiting"]);
    await api.create(steered(release, "resident"));
    await running(cluster, 1);
    const [freed = ""] = await cluster.addNodes(inPool(withSlots(C6A_LARGE, 8), "web"));
    await Promise.all([close(cluster, full, release, 1), close(cluster, freed, release, 0)]);
    await waitFor("the old marks", () => markersOn(cluster, full).length && isTainted(cluster.nodes.get(freed)));
    await api.create(steered(release, "waiting"));
    await waitFor("the pod to wait", () => isUnschedulable(cluster.pod("waiting")));

    // The descheduler would evict the resident if its term matched a neighbour.
    const repelling = new Set<string>();
    const selector = selectorOf(release, "resident");
    cluster.pods.listen(
      (each) => nodeOf(each) === full && selects(selector, each.metadata?.labels) && repelling.add(keyOf(each)),
    );
    await cluster.startSlotkeeper();
    await waitFor("the waiting pod to run", () => isRunning(cluster.pod("waiting")));
    await Promise.all([limitIs(cluster, full, 0), limitIs(cluster, freed, 3)]);
    expect(nodeOf(cluster.pod("waiting"))).toBe(freed);
    expect([[...repelling], [...cluster.lostPods.values()]]).toEqual([[], []]);

    await Promise.all(["resident", "waiting"].map((name) => api.delete(pod(name))));
    const isClear = (name: string) =>
      markersOn(cluster, name).length === 0 && !cluster.nodes.get(name)?.metadata?.annotations?.[DO_NOT_DISRUPT];
    await waitFor("the markers and holds to go", () => [full, freed].every(isClear));
  },
);
