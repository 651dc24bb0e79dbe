import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { keyOf } from "./caches.ts";
import { disrupt } from "./disruption.ts";
import { type Kubelets, NOT_READY } from "./kubelets.ts";
import { labelsOf, type NodeType } from "./node-types.ts";
import { daemonSetOf, isForecast, isTerminating, isUnschedulable, podsByNode, uidOf } from "./pods.ts";
import { fits, type Host, isEligible, limitsOn, type Shape, selects } from "./simulation.ts";
import { reconcile, type World } from "./stand-in.ts";
import { waitFor } from "./wait.ts";

// Karpenter's batch: it closes after a second without a new pod, or after ten in all.
const BATCH_IDLE_MS = 1000;
const BATCH_MAX_MS = 10_000;

export const BOOT_MS = 500;

export interface AutoscalerOptions {
  readonly types: readonly NodeType[];
  /** From a launch until the node registers. */
  readonly bootMs?: number;
  /** Whether it removes nodes whose pods seem to fit elsewhere. */
  readonly consolidates?: boolean;
}

export interface Launch {
  readonly name: string;
  readonly type: NodeType;
  /** Epoch milliseconds. */
  readonly at: number;
}

export interface Autoscaler {
  readonly launches: readonly Launch[];
  /** By `namespace/name`, the node on which a waiting pod seemed to fit, so that none was launched. */
  readonly expected: ReadonlyMap<string, string>;
  /** Outdates every node that it has launched, so that each is replaced. Karpenter's CRDs must be installed. */
  drift(): Promise<void>;
  /** Waits for so many whole rounds, in each of which it would have launched or removed a node if it saw a reason. */
  reconsidered(rounds: number): Promise<void>;
}

/** A node still to launch, with the types that hold all its pods so far, cheapest first. */
interface Draft {
  types: readonly NodeType[];
  readonly pods: V1Pod[];
}

function shapeOf(type: NodeType, name = "draft"): Shape {
  return { labels: labelsOf(type, name), taints: type.taints ?? [], allocatable: type.allocatable };
}

/** Plays Karpenter. */
export class StandInAutoscaler implements Autoscaler {
  readonly launches: Launch[] = [];
  expected: ReadonlyMap<string, string> = new Map();
  readonly #world: World;
  readonly #kubelets: Kubelets;
  readonly #types: readonly NodeType[];
  readonly #bootMs: number;
  readonly #inFlight = new Set<Launch>();
  readonly #drifted = new Set<string>();
  /** Karpenter reads a CSINode only when its Node changes. */
  readonly #limits = new Map<string, Shape["limits"]>();
  readonly #rounds: () => number;
  #batch: { readonly opened: number; grew: number; readonly pods: Set<string> } | undefined;

  constructor(world: World, kubelets: Kubelets, options: AutoscalerOptions) {
    const { types, bootMs = BOOT_MS, consolidates = false } = options;
    this.#world = world;
    this.#kubelets = kubelets;
    this.#types = types.toSorted((a, b) => a.price - b.price);
    this.#bootMs = bootMs;
    const readLimits = (node: V1Node): void => void this.#limits.set(keyOf(node), limitsOn(world, keyOf(node)));
    world.nodes.all().forEach(readLimits);
    world.nodes.listen(readLimits);
    reconcile(world, "autoscaler", async () => {
      const pending = world.pods.all().filter(wantsNode);
      if (this.#batchCloses(pending)) this.#provision(pending);
      await this.#registerBooted();
    });
    const launched = (): string[] => this.launches.map(({ name }) => name);
    const cheaperThan = (name: string): Host[] =>
      this.#types
        .filter(({ price }) => this.launches.some((launch) => launch.name === name && launch.type.price > price))
        .map((type) => ({ name: "draft", shape: shapeOf(type), pods: this.#withDaemons(shapeOf(type), []) }));
    this.#rounds = disrupt(world, {
      launched,
      cheaperThan,
      hosts: () => this.#hosts(),
      drifted: this.#drifted,
      consolidates,
    });
  }

  async reconsidered(rounds: number): Promise<void> {
    // The round under way began too early to count. A round is longer than a batch takes to close.
    const last = this.#rounds() + 1 + rounds;
    await waitFor(`${rounds} rounds of the autoscaler`, () => this.#rounds() >= last);
  }

  async drift(): Promise<void> {
    for (const { name } of [...this.launches]) {
      const claim = { apiVersion: "karpenter.sh/v1", kind: "NodeClaim", metadata: { name: `claim-of-${name}` } };
      await this.#world.api.create(claim);
      const status = { nodeName: name, conditions: [{ type: "Drifted", status: "True" }] };
      await this.#world.api.patch(claim, { status }, "status");
      this.#drifted.add(name);
    }
  }

  #batchCloses(pending: readonly V1Pod[]): boolean {
    if (pending.length === 0) {
      this.#batch = undefined;
      return false;
    }
    const now = Date.now();
    const batch = this.#batch ?? { opened: now, grew: now, pods: new Set() };
    if (pending.some((pod) => !batch.pods.has(uidOf(pod)))) batch.grew = now;
    for (const pod of pending) batch.pods.add(uidOf(pod));
    const closes = now - batch.grew >= BATCH_IDLE_MS || now - batch.opened >= BATCH_MAX_MS;
    this.#batch = closes ? undefined : batch;
    return closes;
  }

  #provision(pending: readonly V1Pod[]): void {
    const hosts = this.#hosts();
    const drafts: Draft[] = [];
    const expected = new Map<string, string>();
    const planned = (): V1Pod[] => [...hosts, ...drafts].flatMap(({ pods }) => pods);
    const place = (pod: V1Pod): boolean => {
      const host = hosts.find(({ shape, pods }) => fits(this.#world, pod, shape, pods));
      host?.pods.push(pod);
      if (host) expected.set(keyOf(pod), host.name);
      if (host || drafts.some((draft) => this.#join(draft, pod))) return true;
      const draft = { types: this.#types, pods: [] };
      return this.#join(draft, pod) && drafts.push(draft) > 0;
    };
    // A forecast waits for its workload to be planned.
    for (const pod of pending.toSorted((a, b) => Number(isForecast(a)) - Number(isForecast(b)))) {
      if (isForecast(pod) && !hasWorkloadAmong(pod, planned())) continue;
      relaxationsOf(pod).some(place);
    }
    this.expected = expected;

    for (const type of drafts.flatMap(({ types }) => types.slice(0, 1))) {
      const launch = { name: this.#kubelets.nextName(), type, at: Date.now() };
      this.launches.push(launch);
      this.#inFlight.add(launch);
    }
  }

  #join(draft: Draft, pod: V1Pod): boolean {
    const types = draft.types.filter((type) =>
      fits(this.#world, pod, shapeOf(type), this.#withDaemons(shapeOf(type), draft.pods)),
    );
    if (types.length === 0) return false;
    draft.types = types;
    draft.pods.push(pod);
    return true;
  }

  #hosts(): Host[] {
    const { nodes } = this.#world;
    const byNode = podsByNode(this.#world);
    const shapes = new Map([...this.#inFlight].map(({ name, type }) => [name, shapeOf(type, name)]));
    for (const node of nodes.all()) {
      shapes.set(keyOf(node), {
        labels: node.metadata?.labels ?? {},
        taints: node.spec?.taints?.filter(({ key }) => key !== NOT_READY) ?? [],
        allocatable: node.status?.allocatable ?? {},
        limits: this.#limits.get(keyOf(node)),
      });
    }
    return [...shapes]
      .filter(([name]) => !nodes.get(name)?.spec?.unschedulable)
      .map(([name, shape]) => ({ name, shape, pods: this.#withDaemons(shape, byNode.get(name) ?? []) }));
  }

  #withDaemons(shape: Shape, pods: readonly V1Pod[]): V1Pod[] {
    const present = new Set(pods.map(daemonSetOf));
    const toCome = this.#world.daemonSets
      .all()
      .filter(({ metadata }) => !present.has(metadata?.uid))
      .map(({ metadata, spec }) => ({
        metadata: { ...spec?.template.metadata, namespace: metadata?.namespace },
        spec: spec?.template.spec,
      }));
    return [...pods, ...toCome.filter((daemon) => isEligible(daemon, shape))];
  }

  async #registerBooted(): Promise<void> {
    for (const launch of this.#inFlight) {
      // It stays in flight until the cache shows it, or the next batch would launch it again.
      if (this.#world.nodes.get(launch.name)) this.#inFlight.delete(launch);
      else if (Date.now() >= launch.at + this.#bootMs) await this.#kubelets.register(launch.type, launch.name);
    }
  }
}

/** Karpenter first takes a preferred node affinity for a required one. */
function relaxationsOf(pod: V1Pod): V1Pod[] {
  const { affinity } = pod.spec ?? {};
  const preferred = affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution?.[0]?.preference;
  if (!preferred) return [pod];
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [{}];
  const nodeSelectorTerms = terms.map((term) => ({
    ...term,
    matchExpressions: [...(term.matchExpressions ?? []), ...(preferred.matchExpressions ?? [])],
  }));
  const nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
  return [{ ...pod, spec: { ...pod.spec, affinity: { ...affinity, nodeAffinity } } } as V1Pod, pod];
}

function hasWorkloadAmong({ spec }: V1Pod, pods: readonly V1Pod[]): boolean {
  return (spec?.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).every((term) =>
    pods.some(
      ({ metadata }) =>
        term.namespaces?.includes(metadata?.namespace ?? "") && selects(term.labelSelector, metadata?.labels),
    ),
  );
}

function wantsNode(pod: V1Pod): boolean {
  const preempting = Boolean(pod.status?.nominatedNodeName);
  return isUnschedulable(pod) && !pod.spec?.nodeName && !preempting && !isTerminating(pod) && !daemonSetOf(pod);
}
