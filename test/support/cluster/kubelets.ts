import type { V1CSINode, V1Node, V1Pod } from "@kubernetes/client-node";
import { objectPath } from "./api.ts";
import { keyOf } from "./caches.ts";
import { labelsOf, type NodeType, ZONE } from "./node-types.ts";
import { daemonSetOf, isRunning, isTerminating, podsByNode, shortage, uidOf } from "./pods.ts";
import { reconcile, type World } from "./stand-in.ts";

export const NOT_READY = "node.kubernetes.io/not-ready";

/** Whether a pod can start, given every pod on its node. */
export type StartGate = (pod: V1Pod, onNode: readonly V1Pod[], node: V1Node) => boolean;
export type ReadyGate = (node: V1Node, onNode: readonly V1Pod[]) => boolean;

export function isReady(node: V1Node): boolean {
  const reported = node.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  return reported === true && !node.spec?.taints?.some(({ key }) => key === NOT_READY);
}

function condition(type: string, holds: boolean): object {
  return { type, status: holds ? "True" : "False", lastTransitionTime: new Date().toISOString() };
}

/** A kubelet admits a new pod against what it has allocated to the others, whatever a resize asks for. */
function asAllocated(pod: V1Pod): V1Pod {
  const containers = (pod.spec?.containers ?? []).map((container) => {
    const requests = pod.status?.containerStatuses?.find(({ name }) => name === container.name)?.allocatedResources;
    return requests ? { ...container, resources: { requests } } : container;
  });
  return { ...pod, spec: { ...pod.spec, containers } };
}

/** The patch with which a kubelet reports a pod whose sandbox it has not made. */
export function withoutSandbox({ metadata, spec, status }: V1Pod): object {
  const state = { waiting: { reason: "ContainerCreating" } };
  const containerStatuses = spec?.containers.map(({ name, image }) => ({ name, image, state, ready: false }));
  const conditions = [...(status?.conditions ?? []), condition("PodReadyToStartContainers", false)];
  return { metadata: { resourceVersion: metadata?.resourceVersion }, status: { conditions, containerStatuses } };
}

/** The Event with which a kubelet passes on that the VPC CNI has no address. */
export function sandboxFailure({ metadata: { name, namespace, uid } = {} }: V1Pod) {
  return {
    apiVersion: "v1",
    kind: "Event",
    metadata: { name: `${name}.${uid}`, namespace },
    involvedObject: { kind: "Pod", name, namespace, uid },
    type: "Warning",
    reason: "FailedCreatePodSandBox",
    message:
      'Failed to create pod sandbox: plugin type="aws-cni" failed (add): add cmd: failed to assign an IP address to container',
    source: { component: "kubelet" },
    lastTimestamp: new Date().toISOString(),
  };
}

/** Plays the kubelet of every node. */
export class Kubelets {
  /** A pod stays Pending until all of these pass. */
  readonly startGates: StartGate[] = [];
  /** A running pod that is being deleted stays until all of these pass. */
  readonly stopGates: StartGate[] = [];
  /** A new node stays NotReady until all of these pass. */
  readonly readyGates: ReadyGate[] = [];
  /** The CSI drivers that a node has registered by the time it appears. */
  driversAtBoot: readonly string[] = ["s3.csi.aws.com"];
  /** The zones whose subnets have no address left to give. */
  readonly fullZones = new Set<string>();
  readonly #world: World;
  readonly #failed = new Set<string>();
  readonly #booting = new Set<string>();
  readonly #admitted = new Set<string>();
  readonly #reported = new Set<string>();
  readonly #drivers = new Map<string, readonly string[]>();
  /** By node, the uid of the pod that last had each address. */
  readonly #leases = new Map<string, (string | undefined)[]>();
  #named = 0;

  constructor(world: World) {
    this.#world = world;
    // A real node turns Ready once its network daemon runs, which may be before its other daemons have come.
    this.readyGates.push(
      (_, onNode) =>
        world.daemonSets.all().length === 0 || onNode.some((pod) => daemonSetOf(pod) !== undefined && isRunning(pod)),
    );
    this.startGates.push((pod, _, node) =>
      (pod.spec?.volumes ?? []).every(({ csi }) => !csi || this.#drivers.get(keyOf(node))?.includes(csi.driver)),
    );
    reconcile(world, "kubelets", () => this.#pass());
  }

  nextName(): string {
    return `node-${++this.#named}`;
  }

  async register(type: NodeType, name = this.nextName()): Promise<string> {
    await this.#start(type, name);
    await this.#world.api.create({
      apiVersion: "v1",
      kind: "Node",
      metadata: { name, labels: labelsOf(type, name) },
      spec: {
        providerID: `stand-in://${name}`,
        taints: [...(type.taints ?? []), { key: NOT_READY, effect: "NoSchedule" }],
      },
      status: { capacity: type.allocatable, allocatable: type.allocatable, conditions: [condition("Ready", false)] },
    });
    return name;
  }

  /** Plays the kubelet of a Node that another has created. */
  async adopt(type: NodeType, node: V1Node): Promise<void> {
    await this.#start(type, keyOf(node));
  }

  async #start(type: NodeType, name: string): Promise<void> {
    this.#drivers.set(name, this.driversAtBoot);
    if (type.addresses !== undefined) this.#leases.set(name, Array.from({ length: type.addresses }));
    const drivers = this.driversAtBoot.map((driver) => ({ name: driver, nodeID: name }));
    await this.#world.api.create({
      apiVersion: "storage.k8s.io/v1",
      kind: "CSINode",
      metadata: { name },
      spec: { drivers },
    });
    this.#booting.add(name);
  }

  /** Plays a CSI driver that comes up late, or again. Its entry is then written afresh, with the driver's own count. */
  async registerDriver(node: string, driver: string, count?: number, topologyKeys?: string[]): Promise<void> {
    const csiNode = { apiVersion: "storage.k8s.io/v1", kind: "CSINode", metadata: { name: node } };
    const others = (await this.#world.api.get<V1CSINode>(objectPath(csiNode))).spec.drivers ?? [];
    const drivers = [
      ...others.filter(({ name }) => name !== driver),
      { name: driver, nodeID: node, topologyKeys, allocatable: count && { count } },
    ];
    await this.#world.api.patch(csiNode, { spec: { drivers } });
    this.#drivers.set(
      node,
      drivers.map(({ name }) => name),
    );
  }

  async #pass(): Promise<void> {
    const { nodes, pods } = this.#world;
    const byNode = podsByNode(this.#world);
    const writes = nodes.all().flatMap((node) => {
      const onNode = byNode.get(keyOf(node)) ?? [];
      if (!this.#drivers.has(keyOf(node))) return [];
      return [this.#boot(node, onNode), ...onNode.map((pod) => this.#run(pod, onNode, node))];
    });
    const deletions = pods
      .all()
      .filter(isTerminating)
      .map((pod) => {
        const node = nodes.get(pod.spec?.nodeName ?? "");
        return node && this.#stop(pod, byNode.get(keyOf(node)) ?? [], node);
      });
    await Promise.all([...writes, ...deletions]);
  }

  /** A kubelet reports a pod's end before it removes the pod. Mountpoint's controller unmounts only on seeing that. */
  async #stop(pod: V1Pod, onNode: readonly V1Pod[], node: V1Node): Promise<void> {
    if (pod.status?.phase !== "Running") {
      await this.#world.api.delete(pod, { gracePeriodSeconds: 0, preconditions: { uid: uidOf(pod) } });
    } else if (this.stopGates.every((gate) => gate(pod, onNode, node))) await this.#report(pod, { phase: "Succeeded" });
  }

  async #boot(node: V1Node, onNode: readonly V1Pod[]): Promise<void> {
    if (!this.#booting.has(keyOf(node)) || !this.readyGates.every((gate) => gate(node, onNode))) return;
    const { api } = this.#world;
    const ready = await api.patch<V1Node>(node, { status: { conditions: [condition("Ready", true)] } }, "status");
    await api.patch(node, {
      metadata: { resourceVersion: ready.metadata?.resourceVersion },
      spec: { taints: ready.spec?.taints?.filter(({ key }) => key !== NOT_READY) },
    });
    this.#booting.delete(keyOf(node));
  }

  async #run(pod: V1Pod, onNode: readonly V1Pod[], node: V1Node): Promise<void> {
    if (pod.status?.phase !== "Pending" || isTerminating(pod) || this.#reported.has(uidOf(pod))) return;
    if (!this.#admitted.has(uidOf(pod))) {
      const admitted = onNode.filter((other) => this.#admitted.has(uidOf(other)));
      const lacking = shortage([...admitted.map(asAllocated), pod], node.status?.allocatable);
      if (lacking) return this.#report(pod, { phase: "Failed", reason: `OutOf${lacking}` });
      this.#admitted.add(uidOf(pod));
    }
    if (!this.startGates.every((gate) => gate(pod, onNode, node))) return;
    if (!pod.spec?.hostNetwork && this.fullZones.has(node.metadata?.labels?.[ZONE] ?? ""))
      return this.#failSandbox(pod);
    const network = this.#connect(pod, onNode, node);
    if (!network) return;
    const conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"].map((type) => condition(type, true));
    const cleared = this.#failed.has(uidOf(pod)) && { containerStatuses: null };
    await this.#report(pod, {
      phase: "Running",
      startTime: new Date().toISOString(),
      conditions,
      ...network,
      ...cleared,
    });
  }

  async #failSandbox(pod: V1Pod): Promise<void> {
    if (this.#failed.has(uidOf(pod))) return;
    await this.#world.api.patch(pod, withoutSandbox(pod), "status");
    await this.#world.api.create(sandboxFailure(pod));
    this.#failed.add(uidOf(pod));
  }

  /** The pod's address, as part of its status. Undefined while the node has none left. */
  #connect(pod: V1Pod, onNode: readonly V1Pod[], node: V1Node): { podIP?: string } | undefined {
    const leases = this.#leases.get(keyOf(node));
    if (!leases || pod.spec?.hostNetwork) return {};
    const own = leases.indexOf(uidOf(pod));
    const present = new Set<string | undefined>(onNode.map(uidOf));
    const position = own >= 0 ? own : leases.findIndex((uid) => !present.has(uid));
    if (position < 0) return undefined;
    leases[position] = uidOf(pod);
    return { podIP: `10.0.${[...this.#leases.keys()].indexOf(keyOf(node))}.${position + 1}` };
  }

  async #report(pod: V1Pod, status: object): Promise<void> {
    const { resourceVersion } = pod.metadata ?? {};
    await this.#world.api.patch(pod, { metadata: { resourceVersion }, status }, "status");
    this.#reported.add(uidOf(pod));
  }
}
