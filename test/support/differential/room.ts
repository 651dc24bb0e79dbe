import type { V1Node, V1PersistentVolume, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import { keyOf } from "../cluster/caches.ts";
import { bytesOf, CARVER, GI, nodeOfVolume, SELECTED_NODE } from "../cluster/carved-volumes.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { JUICEFS_DRIVER, mountPod } from "../cluster/juicefs.ts";
import { companionFor, isCompanion, isUnused, serves } from "../cluster/mountpoint.ts";
import { INSTANCE_TYPE, labelsOf } from "../cluster/node-types.ts";
import { isFinished, isRunning, isTerminating, nodeOf, shortage, uidOf, volumesOf } from "../cluster/pods.ts";
import { fits, type Host, isEligible } from "../cluster/simulation.ts";
import { isOurs } from "./marks.ts";
import { addressesOf, affinityOf, GIBIBYTES_PER_NODE, launchableTypes, TOPOLOGY, workloadOf } from "./objects.ts";
import type { Domain, Plan } from "./plan.ts";

const NEW_NODE = "a new node";

export const priorityOf = ({ spec }: V1Pod): number => spec?.priority ?? 0;

/** Where pods could go at one moment if there were no marks and no patches. It shares no code with the product. */
export class Room {
  readonly hosts: readonly Host[];
  readonly #cluster: Cluster;
  readonly #plan: Plan;

  constructor(cluster: Cluster, plan: Plan) {
    this.#cluster = cluster;
    this.#plan = plan;
    this.hosts = cluster.nodes.all().map((node) => this.#hostOf(node));
  }

  /** An empty node of each type that the autoscaler has. */
  launchable(): Host[] {
    const pods = this.#cluster.daemonSets.all().map(({ spec }) => ({ spec: spec?.template.spec }));
    return launchableTypes(this.#plan).map((type) => ({
      name: NEW_NODE,
      shape: { labels: labelsOf(type, NEW_NODE), taints: [], allocatable: type.allocatable },
      pods,
    }));
  }

  /** Whether the scheduler would put the pod there. */
  seemsToFit(pod: V1Pod, host: Host): boolean {
    return this.#fitsUnspread(pod, host) && this.#keepsSpread(pod, host);
  }

  /** Whether the scheduler would put the pod there, and it would start. */
  runs(pod: V1Pod, host: Host): boolean {
    return this.runsUnspread(pod, host) && this.#keepsSpread(pod, host);
  }

  /** The same, were it not for its topology spread. */
  runsUnspread(pod: V1Pod, host: Host): boolean {
    if (!this.#fitsUnspread(pod, host)) return false;
    const present = host.pods.reduce((pods, each) => this.#withCompanions(each, { ...host, pods }), host.pods);
    const all = this.#withCompanions(pod, { ...host, pods: [...present, pod] });
    const takesAddress = all.slice(present.length).some(({ spec }) => !spec?.hostNetwork);
    return (
      !shortage(all, host.shape.allocatable) &&
      (this.#addressesLeft(host, all) >= 0 || (!takesAddress && this.#mounts(pod).length === 0))
    );
  }

  /** The node once the scheduler has preempted there: it spares whom it can, from the highest priority down. */
  afterPreemption(pod: V1Pod, host: Host): Host {
    const lower = host.pods.filter((other) => priorityOf(other) < priorityOf(pod));
    const pods = host.pods.filter((other) => !lower.includes(other));
    for (const other of lower.sort((a, b) => priorityOf(b) - priorityOf(a)))
      if (this.seemsToFit(pod, { ...host, pods: [...pods, other] })) pods.push(other);
    return { ...host, pods };
  }

  /** Whether the node has the slot, CPU and memory that others look for, and the pod still could not run there. */
  lures(pod: V1Pod, host: Host): boolean {
    if (nodeOf(pod) === host.name) return true;
    return fits(this.#cluster, this.#unpatched(pod), host.shape, host.pods) && !this.runs(pod, host);
  }

  /** Mountpoint's companions whose workloads have gone, and which are about to follow. */
  idleCompanions(): V1Pod[] {
    return this.hosts.flatMap(({ pods }) => {
      const volumes = pods.flatMap((pod) => this.#mounts(pod));
      return pods.filter((pod) => isCompanion(pod) && !volumes.some((volume) => serves(pod, volume)));
    });
  }

  /** Whether a bound pod lacks something that only another pod's leaving can give it. */
  isStranded(pod: V1Pod): boolean {
    const host = this.hosts.find(({ name }) => name === nodeOf(pod));
    if (!host) return false;
    const missing = this.#mounts(pod).filter((volume) => !isRunning(this.#companionOn(host, volume)));
    const noAddress = this.#addressesLeft(host, host.pods.filter(isRunning)) <= 0;
    return (
      (noAddress && (missing.length > 0 || !pod.spec?.hostNetwork)) ||
      shortage(this.#withCompanions(pod, host), host.shape.allocatable) !== undefined
    );
  }

  #hostOf(node: V1Node): Host {
    const shape = {
      labels: node.metadata?.labels ?? {},
      taints: node.spec?.taints?.filter(({ key }) => !isOurs(key)) ?? [],
      allocatable: node.status?.allocatable ?? {},
    };
    const pods = this.#cluster.podsOn(keyOf(node)).filter((pod) => !isFinished(pod));
    return { name: keyOf(node), shape, pods: pods.map((pod) => this.#unpatched(pod)) };
  }

  #unpatched(pod: V1Pod): V1Pod {
    const workload = workloadOf(this.#plan, pod);
    return { ...pod, spec: { ...pod.spec, affinity: workload && affinityOf(workload) } as V1PodSpec };
  }

  #fitsUnspread(pod: V1Pod, host: Host): boolean {
    const { follows } = workloadOf(this.#plan, pod) ?? {};
    return (
      fits(this.#cluster, this.#unpatched(pod), host.shape, host.pods) &&
      this.#findsDisk(pod, host) &&
      (!follows || this.#near(pod, follows.workload, host, follows.within).length > 0)
    );
  }

  /** The pods of a workload in the pod's namespace and the host's domain. */
  #near(pod: V1Pod, app: string, { shape }: Host, domain: Domain, hosts = this.hosts): V1Pod[] {
    return hosts
      .filter((other) => other.shape.labels[TOPOLOGY[domain]] === shape.labels[TOPOLOGY[domain]])
      .flatMap(({ pods }) => pods)
      .filter(({ metadata }) => metadata?.labels?.app === app && metadata.namespace === pod.metadata?.namespace)
      .filter((other) => uidOf(other) !== uidOf(pod) && !isTerminating(other));
  }

  #keepsSpread(pod: V1Pod, host: Host): boolean {
    const { name = "", spread } = workloadOf(this.#plan, pod) ?? {};
    if (!spread?.required) return true;
    const counted = this.hosts.filter(({ shape }) => isEligible(this.#unpatched(pod), { ...shape, taints: [] }));
    const count = (each: Host): number => this.#near(pod, name, each, spread.over, counted).length;
    return counted.every((other) => count(host) <= count(other));
  }

  #findsDisk(pod: V1Pod, { name }: Host): boolean {
    const { disk, carved } = workloadOf(this.#plan, pod) ?? {};
    if (!disk) return true;
    const own = volumesOf(this.#cluster, pod).find(nodeOfVolume);
    if (own) return nodeOfVolume(own) === name;
    if (carved) {
      const made = this.#cluster.volumes.all().filter((volume) => volume.spec?.csi && nodeOfVolume(volume) === name);
      const used = made.reduce((sum, { spec }) => sum + bytesOf(spec?.capacity?.storage), 0);
      const own = (pod.spec?.volumes ?? []).map(
        (each) => each.persistentVolumeClaim?.claimName ?? `${pod.metadata?.name}-${each.name}`,
      );
      // A claim that is on its way to the node has taken its bytes, though its volume is not there yet.
      const coming = this.#cluster.claims
        .all()
        .filter(({ metadata }) => metadata?.annotations?.[SELECTED_NODE] === name && !own.includes(metadata.name ?? ""))
        .filter(({ metadata }) => !made.some(({ spec }) => spec?.claimRef?.uid === metadata?.uid))
        .reduce((sum, { spec }) => sum + bytesOf(spec?.resources?.requests?.storage), 0);
      return (used + coming) / GI + carved <= GIBIBYTES_PER_NODE;
    }
    const free = this.#cluster.volumes.all().filter(({ spec }) => !spec?.claimRef);
    return name === NEW_NODE || free.some((volume) => nodeOfVolume(volume) === name);
  }

  #mounts(pod: V1Pod): V1PersistentVolume[] {
    return volumesOf(this.#cluster, pod).flatMap((volume) =>
      volume?.spec?.csi && volume.spec.csi.driver !== CARVER ? [volume] : [],
    );
  }

  #companionOn({ name, pods }: Host, volume: V1PersistentVolume): V1Pod | undefined {
    const mount = keyOf(mountPod(name, volume));
    return pods.find((other) => keyOf(other) === mount || (serves(other, volume) && !isUnused(other)));
  }

  /** The host's pods, and those companions of this pod that are still to come. */
  #withCompanions(pod: V1Pod, host: Host): V1Pod[] {
    const coming = this.#mounts(pod)
      .filter((volume) => !this.#companionOn(host, volume))
      .map((volume) => (volume.spec?.csi?.driver === JUICEFS_DRIVER ? mountPod : companionFor)(host.name, volume));
    return [...host.pods, ...coming];
  }

  #addressesLeft({ shape }: Host, pods: readonly V1Pod[]): number {
    const isFull = this.#cluster.kubelets.fullZones.has(shape.labels[TOPOLOGY.zone] ?? "");
    return (
      (isFull ? 0 : addressesOf(shape.labels[INSTANCE_TYPE])) - pods.filter(({ spec }) => !spec?.hostNetwork).length
    );
  }
}
