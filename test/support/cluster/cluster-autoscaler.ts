import { setTimeout as sleep } from "node:timers/promises";
import type { CoreV1Event, V1Node, V1Pod } from "@kubernetes/client-node";
import type { Manifest } from "./api.ts";
import { keyOf } from "./caches.ts";
import type { Cluster } from "./cluster.ts";
import { isReady, NOT_READY } from "./kubelets.ts";
import { HOSTNAME, labelsOf, type NodeType } from "./node-types.ts";
import { AS_DAEMON, daemonSetOf, isRunning, isTerminating, isUnschedulable, nodeOf, podsByNode } from "./pods.ts";
import { flags, freePort } from "./processes.ts";
import { fits, type Host } from "./simulation.ts";
import { reconcile } from "./stand-in.ts";
import { waitFor } from "./wait.ts";

/** Cluster Autoscaler leaves a taint with this prefix out of the nodes that it plans. */
export const STATUS_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/";

const BINARY = process.env.SLOTKEEPER_CLUSTER_AUTOSCALER;
const GROUP = "workers";
const GROUP_LABEL = "eks.amazonaws.com/nodegroup";
const STATUS = "cluster-autoscaler-status";
const SCAN_MS = 1000;
/** It waits for more pods while the oldest is younger than this. */
const POD_AGE_MS = 2000;

/** A node as the kwok provider creates it. */
function member(type: NodeType, name: string): Manifest {
  const labels = { ...labelsOf(type, name), [GROUP_LABEL]: GROUP };
  const { allocatable } = type;
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name, labels, annotations: { "cluster-autoscaler.kwok.nodegroup/name": GROUP } },
    spec: { providerID: `kwok:${name}`, taints: type.taints },
    status: { capacity: allocatable, allocatable, conditions: [{ type: "Ready", status: "False" }] },
  };
}

function configMap(name: string, data: Record<string, string>): Manifest {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name, namespace: "kube-system" }, data };
}

/** One node group of Cluster Autoscaler's. */
export class NodeGroup {
  readonly #cluster: Cluster;
  readonly #type: NodeType;
  readonly #declined = new Set<string>();

  constructor(cluster: Cluster, type: NodeType) {
    this.#cluster = cluster;
    this.#type = type;
    const adopted = new Set<string>();
    reconcile(cluster, "node group", async () => {
      for (const node of this.nodes().filter((each) => !adopted.has(keyOf(each)))) {
        // The kwok provider gives every node the hostname of its template.
        await cluster.api.patch(node, { metadata: { labels: { [HOSTNAME]: keyOf(node) } } });
        await cluster.kubelets.adopt(type, node);
        adopted.add(keyOf(node));
      }
    });
  }

  nodes(): V1Node[] {
    return this.#cluster.nodes.all().filter(({ metadata }) => metadata?.labels?.[GROUP_LABEL] === GROUP);
  }

  /** Adds nodes that seem to have been ready for an hour, because Cluster Autoscaler copies none in its first minute. */
  async addNodes(count: number): Promise<string[]> {
    const { api, nodes, daemonSets, podsOn } = this.#cluster;
    const names = await Promise.all(Array.from({ length: count }, () => this.#launch()));
    const isUp = (name: string): boolean =>
      isReady(nodes.get(name) ?? {}) &&
      podsOn(name).filter(daemonSetOf).filter(isRunning).length === daemonSets.all().length;
    await waitFor("the group's nodes to run their daemons", () => names.every(isUp));
    const conditions = [{ type: "Ready", status: "True", lastTransitionTime: new Date(Date.now() - 3_600_000) }];
    for (const name of names) await api.patch(member(this.#type, name), { status: { conditions } }, "status");
    return names;
  }

  /** Starts Cluster Autoscaler, and waits for its status ConfigMap. */
  async autoscale(): Promise<void> {
    if (BINARY) return this.#startReal(BINARY);
    await this.#cluster.api.create(configMap(STATUS, { status: "autoscalerStatus: Running" }));
    reconcile(this.#cluster, "Cluster Autoscaler", async () => {
      await sleep(SCAN_MS, undefined, { ref: false });
      await Promise.all(Array.from({ length: this.#nodesWanted() }, () => this.#launch()));
    });
  }

  /** By `namespace/name`, the pods that it has found no new node would help. */
  async declined(): Promise<string[]> {
    if (!BINARY) return [...this.#declined];
    const path = "/api/v1/events?fieldSelector=reason%3DNotTriggerScaleUp";
    const { items } = await this.#cluster.api.get<{ items: CoreV1Event[] }>(path);
    return [...new Set(items.map(({ involvedObject }) => keyOf({ metadata: involvedObject })))];
  }

  async #launch(): Promise<string> {
    const { api, kubelets, nodes } = this.#cluster;
    const name = kubelets.nextName();
    await api.create(member(this.#type, name));
    await waitFor("the node to show", () => nodes.get(name));
    return name;
  }

  /** Tries the waiting pods on the nodes that exist, and then on copies of one of the group. */
  #nodesWanted(): number {
    const cluster = this.#cluster;
    const waiting = cluster.pods.all().filter((pod) => isUnschedulable(pod) && !nodeOf(pod) && !daemonSetOf(pod));
    const isOld = (pod: V1Pod): boolean => Date.now() - +new Date(pod.metadata?.creationTimestamp ?? 0) > POD_AGE_MS;
    const model = this.nodes().find(isReady);
    if (!model || !waiting.some(isOld)) return 0;

    const byNode = podsByNode(cluster);
    const hostOf = (node: V1Node): Host => ({
      name: keyOf(node),
      shape: {
        labels: node.metadata?.labels ?? {},
        taints: node.spec?.taints ?? [],
        allocatable: node.status?.allocatable ?? {},
      },
      pods: [...(byNode.get(keyOf(node)) ?? [])],
    });
    const arriving = this.nodes().filter((node) => !isReady(node));
    const hosts = [...cluster.nodes.all().filter(isReady).map(hostOf), ...arriving.map(() => copyOf(hostOf(model)))];
    const known = hosts.length;
    for (const pod of waiting) {
      const host = [...hosts, copyOf(hostOf(model))].find(({ shape, pods }) => fits(cluster, pod, shape, pods));
      host?.pods.push(pod);
      if (!host) this.#declined.add(keyOf(pod));
      else if (!hosts.includes(host)) hosts.push(host);
    }
    return hosts.length - known;
  }

  async #startReal(binary: string): Promise<void> {
    const { api, plane } = this.#cluster;
    const config = {
      readNodesFrom: "configmap",
      configmap: { name: "kwok-provider-templates" },
      nodegroups: { fromNodeLabelKey: GROUP_LABEL },
      nodes: { skipTaint: true },
    };
    const templates = { apiVersion: "v1", kind: "List", items: [member(this.#type, "template")] };
    await api.createAll([
      configMap("kwok-provider-config", { config: JSON.stringify(config) }),
      configMap(config.configmap.name, { templates: JSON.stringify(templates) }),
    ]);
    const service = plane.startPeer("cluster-autoscaler", "env", [
      ...["KWOK_PROVIDER_MODE=local", "POD_NAMESPACE=kube-system", binary],
      ...flags({
        "cloud-provider": "kwok",
        kubeconfig: plane.kubeconfig,
        address: `127.0.0.1:${await freePort()}`,
        "leader-elect": false,
        "scan-interval": `${SCAN_MS}ms`,
      }),
    ]);
    await service.until("report that it runs", async () => {
      const { data } = await api.get<{ data: { status: string } }>(
        `/api/v1/namespaces/kube-system/configmaps/${STATUS}`,
      );
      return data.status.includes("autoscalerStatus: Running");
    });
  }
}

/** A planned node keeps its model's taints, and with their labels its daemons, mirror pods and those annotated as daemons. */
function copyOf({ shape, pods }: Host): Host {
  const isMirror = (pod: V1Pod): boolean => pod.metadata?.annotations?.["kubernetes.io/config.mirror"] !== undefined;
  const isDaemon = (pod: V1Pod): boolean => !!daemonSetOf(pod) || pod.metadata?.annotations?.[AS_DAEMON] === "true";
  return {
    name: "planned",
    shape: { ...shape, taints: shape.taints.filter(({ key }) => key !== NOT_READY && !key.startsWith(STATUS_TAINT)) },
    pods: pods.filter((pod) => (isDaemon(pod) || isMirror(pod)) && !isTerminating(pod)),
  };
}
