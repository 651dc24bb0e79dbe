import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { CoreV1Event } from "@kubernetes/client-node";
import type { Manifest, Ref } from "./api.ts";
import { type Autoscaler, type AutoscalerOptions, BOOT_MS, type Launch } from "./autoscaler.ts";
import { Cache, keyOf } from "./caches.ts";
import type { ControlPlane } from "./control-plane.ts";
import { crd, installKarpenterCrds } from "./karpenter.ts";
import type { Kubelets } from "./kubelets.ts";
import { INSTANCE_TYPE, NODE_POOL, type NodeType, ZONE } from "./node-types.ts";
import { KARPENTER_ROUND_MS } from "./peers.ts";
import { isUnschedulable, thousandths } from "./pods.ts";
import { freePort } from "./processes.ts";
import { reconcile, type World } from "./stand-in.ts";
import { waitFor } from "./wait.ts";

const PROVIDER = "kwok://";

const only = (key: string, value: string): object => ({ key, operator: "In", values: [value] });
const ON_DEMAND = only("karpenter.sh/capacity-type", "on-demand");

interface Reported extends Ref {
  readonly metadata?: { readonly name?: string; readonly labels?: Record<string, string> };
  readonly status?: { readonly providerID?: string; readonly conditions?: { type: string; status: string }[] };
}

const zoneOf = (labels: NodeType["labels"]): string => labels?.[ZONE] ?? "a";

/** The kwok provider keeps 100m and 10Mi of each type for the kubelet. */
function kwokType(inZones: readonly NodeType[]): object {
  const [{ name, allocatable }] = inZones as [NodeType];
  return {
    name,
    architecture: "amd64",
    operatingSystems: ["linux"],
    resources: {
      pods: allocatable.pods,
      cpu: `${thousandths(allocatable.cpu) + 100}m`,
      memory: `${thousandths(allocatable.memory) / 1000 + 10 * 2 ** 20}`,
    },
    offerings: inZones.map((each) => ({
      Price: each.price,
      Requirements: [ON_DEMAND, only(ZONE, zoneOf(each.labels))],
    })),
  };
}

/** The CRDs here have no defaults, so this states Karpenter's. */
function kwokPool({ types: [type], consolidates }: AutoscalerOptions): Manifest {
  const { [NODE_POOL]: _, [ZONE]: __, ...labels } = type?.labels ?? {};
  const nodeClassRef = { group: "karpenter.kwok.sh", kind: "KWOKNodeClass", name: "kwok" };
  return {
    apiVersion: "karpenter.sh/v1",
    kind: "NodePool",
    metadata: { name: "kwok" },
    spec: {
      template: {
        metadata: { labels },
        spec: { nodeClassRef, requirements: [ON_DEMAND], taints: type?.taints, expireAfter: "720h" },
      },
      disruption: {
        consolidationPolicy: "WhenEmptyOrUnderutilized",
        consolidateAfter: consolidates ? "0s" : "Never",
        budgets: [{ nodes: "10%" }],
      },
    },
  };
}

/** With nothing to consolidate, Karpenter rests until something changes. In a real cluster something soon does. */
function keepReconsidering(world: World, pool: Manifest): void {
  let limit = 1_000_000;
  reconcile(world, "changes for Karpenter", async () => {
    await world.api.patch(pool, { spec: { limits: { cpu: String(limit++) } } });
    await sleep(10_000, undefined, { ref: false });
  });
}

/** Runs Karpenter with its kwok provider. That creates the Nodes, and the stand-in kubelets take them from there. */
export async function startKarpenter(
  binary: string,
  plane: ControlPlane,
  world: World,
  kubelets: Kubelets,
  options: AutoscalerOptions,
): Promise<Autoscaler> {
  const { api, signal } = world;
  const { types, bootMs = BOOT_MS } = options;
  await api.create(crd("karpenter.kwok.sh", "KWOKNodeClass", "kwoknodeclasses", "v1alpha1"));
  await installKarpenterCrds(plane);
  const nodeClass = { apiVersion: "karpenter.kwok.sh/v1alpha1", kind: "KWOKNodeClass", metadata: { name: "kwok" } };
  await api.create({ ...nodeClass, spec: { nodeRegistrationDelay: `${bootMs}ms` } });
  const ready = { type: "Ready", status: "True", reason: "Ready", message: "", lastTransitionTime: new Date() };
  await api.patch(nodeClass, { status: { conditions: [ready] } }, "status");
  const pool = kwokPool(options);
  await api.create(pool);

  const typeOf = ({ metadata }: Reported): NodeType | undefined =>
    types.find(
      ({ name, labels }) => name === metadata?.labels?.[INSTANCE_TYPE] && zoneOf(labels) === zoneOf(metadata.labels),
    );
  const launches: Launch[] = [];
  const claims = new Cache<Reported>("karpenter.sh/v1", "NodeClaim");
  claims.listen((claim) => {
    const [name, type] = [claim.status?.providerID?.slice(PROVIDER.length), typeOf(claim)];
    if (name && type && !launches.some((launch) => launch.name === name)) {
      launches.push({ name, type, at: Date.now() });
    }
  });
  const events = new Cache<CoreV1Event>("v1", "Event");
  await Promise.all([claims.follow(api, signal), events.follow(api, signal)]);

  const adopted = new Set<string>();
  reconcile(world, "kwok nodes", async () => {
    for (const node of world.nodes.all()) {
      const type = typeOf(node);
      if (!type || !node.spec?.providerID?.startsWith(PROVIDER) || adopted.has(keyOf(node))) continue;
      await kubelets.adopt(type, node);
      adopted.add(keyOf(node));
    }
  });

  const typesFile = join(plane.folder, "instance-types.json");
  writeFileSync(
    typesFile,
    JSON.stringify(
      [...new Set(types.map(({ name }) => name))].map((name) => kwokType(types.filter((each) => each.name === name))),
    ),
  );
  const service = plane.startPeer("karpenter", binary, [
    "--disable-leader-election",
    `--instance-types-file-path=${typesFile}`,
    `--metrics-port=${await freePort()}`,
    `--health-probe-port=${await freePort()}`,
  ]);
  await service.until("accept its NodePool", async () => {
    const { status } = await api.get<Reported>("/apis/karpenter.sh/v1/nodepools/kwok");
    return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  });

  if (options.consolidates) keepReconsidering(world, pool);

  return {
    launches,
    get expected() {
      const nominations = events.all().flatMap(({ reason, involvedObject, message }): [string, string][] => {
        const [pod, node] = [keyOf({ metadata: involvedObject }), / node\/(\S+)/.exec(message ?? "")?.[1]];
        return reason === "Nominated" && node && isUnschedulable(world.pods.get(pod)) ? [[pod, node]] : [];
      });
      return new Map(nominations);
    },
    // Karpenter writes nothing for a round in which it finds nothing to do.
    reconsidered: (rounds) => sleep(rounds * KARPENTER_ROUND_MS),
    async drift() {
      await api.patch(pool, { spec: { template: { metadata: { labels: { generation: "next" } } } } });
      await waitFor("a NodeClaim to drift", () =>
        claims.all().some(({ status }) => status?.conditions?.some(({ type }) => type === "Drifted")),
      );
    },
  };
}
