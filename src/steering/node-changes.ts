import { localClasses, localStores } from "../cluster/storage/classes.ts";
import { affectedNodes } from "../engine/affected.ts";
import type { Engine } from "../engine/engine.ts";
import type { Footprint } from "../ledger/resources.ts";
import { SPREAD_RECHECK_MS, spreadReplicas } from "../ledger/spread.ts";
import { NONE } from "../objects/fields.ts";
import { ALL_KINDS, KINDS } from "../objects/kinds.ts";
import type { Pod } from "../objects/pod.ts";
import type { Clock } from "../plumbing/clock.ts";
import type { Change } from "../store/view.ts";
import { carrierNamespaces } from "./carriers.ts";
import { markersInUse } from "./choice.ts";
import { driversInUse, tightRoom } from "./counts.ts";
import { contenders } from "./opening.ts";
import type { Controller, Touch } from "./reconciler.ts";
import { together } from "./reconciler.ts";

/** A node with plenty of room is planned this much later, and so once for a pod's binding and the steps of its start. */
const AMPLE_MS = 2000;

/** A key that is touched along with every node. No node's name has a slash. */
export const WHOLE_CLUSTER = "/cluster";

/** Changes whenever the marks of every node must be planned again. */
function clusterState(engine: Engine): string {
  const context = engine.context();
  const { view } = context;
  return JSON.stringify([
    ALL_KINDS.filter((kind) => KINDS[kind].setup).map((kind) => view.revision(kind)),
    driversInUse(context).map(({ name }) => name),
    tightRoom(context),
    [...markersInUse(context).keys()],
    carrierNamespaces(context),
    [...localClasses(view).values(), ...localStores(view).values()],
  ]);
}

function roomsMarked(engine: Engine): Footprint[] {
  return [...markersInUse(engine.context()).values()].flat().flatMap((need) => (need.kind === "room" ? need.room : []));
}

/** Works out once, for all the controllers whose keys are nodes, which nodes to plan again. */
export class NodeChanges implements Pick<Controller, "keys" | "follow"> {
  readonly #engine: Engine;
  readonly #clock: Clock;
  readonly #followers = new Set<Touch>();
  readonly #unsubscribe: () => void;
  /** By node, what cancels its late planning. Each has its own time, since a batch would hold up the reviews. */
  readonly #later = new Map<string, () => void>();
  readonly #mayOpen = new Set<string>();
  #state: string;
  #marked: readonly Footprint[];
  #contenders: readonly Pod[] = NONE;
  #cancelCheck: (() => void) | undefined;
  #cancelRecheck: (() => void) | undefined;

  constructor(engine: Engine, clock: Clock) {
    this.#engine = engine;
    this.#clock = clock;
    this.#state = clusterState(engine);
    this.#marked = roomsMarked(engine);
    const touch: Touch = (node) => this.#touch(node);
    const check = (): void => this.#checkState();
    engine.refusals.changes.on("node", touch);
    engine.on("config", check);
    this.#unsubscribe = together(
      engine.cluster.subscribe((change) => this.#see(change)),
      engine.reservations.subscribe(({ node }) => this.#touchUnlessAmple(node)),
      engine.selections.subscribe(({ node }) => touch(node)),
      () => engine.refusals.changes.off("node", touch),
      () => engine.off("config", check),
    );
    this.#recheckSpread();
  }

  readonly keys = (): string[] => [
    WHOLE_CLUSTER,
    ...[...this.#engine.cluster.view.list("Node")].map(({ name }) => name),
  ];

  readonly follow = (touch: Touch): (() => void) => {
    this.#followers.add(touch);
    return () => this.#followers.delete(touch);
  };

  /** Whether every change that was seen has been passed on. */
  get idle(): boolean {
    return this.#cancelCheck === undefined;
  }

  /** Has a marked node planned again when there are other pods that it might open for. */
  mayOpen(node: string): void {
    this.#mayOpen.add(node);
  }

  stop(): void {
    this.#unsubscribe();
    this.#cancelCheck?.();
    for (const cancel of this.#later.values()) cancel();
    this.#cancelRecheck?.();
  }

  #touchUnlessAmple(node: string): void {
    if (!this.#engine.spare.isAmple(node, this.#marked)) this.#touch(node);
    else if (!this.#later.has(node)) {
      const cancel = this.#clock.after(AMPLE_MS, () => this.#touch(node));
      this.#later.set(node, cancel);
    }
  }

  #touch(node: string): void {
    this.#later.get(node)?.();
    this.#later.delete(node);
    this.#mayOpen.delete(node);
    for (const touch of this.#followers) touch(node);
  }

  #see(change: Change): void {
    // Only a routine change leaves a node its figure of spare room.
    for (const node of affectedNodes(change, this.#engine.cluster.view)) this.#touchUnlessAmple(node);
    const { kind, before, after } = change;
    if (kind === "Node" || kind === "NodeClaim") return;
    const pod = kind === "Pod" ? (after ?? before) : undefined;
    const wasUnschedulable = kind === "Pod" && before?.unschedulable;
    if (!pod || wasUnschedulable || pod.unschedulable || pod.terms.length + pod.claims.length > 0) this.#checkState();
  }

  #checkState(): void {
    // In the next turn, so that a batch of changes costs one look.
    this.#cancelCheck ??= this.#clock.after(0, () => {
      this.#cancelCheck = undefined;
      const state = clusterState(this.#engine);
      const waiting = contenders(this.#engine.context());
      const areSame =
        waiting.length === this.#contenders.length && waiting.every((pod, at) => pod === this.#contenders[at]);
      const affected = state === this.#state ? (areSame ? NONE : [...this.#mayOpen]) : this.keys();
      [this.#state, this.#contenders, this.#marked] = [state, waiting, roomsMarked(this.#engine)];
      for (const node of affected) this.#touch(node);
      if (spreadReplicas(this.#engine.cluster.view).length > 0) this.#recheckSpread();
    });
  }

  /** A spread comes to hold replicas back by time alone. */
  #recheckSpread(): void {
    this.#cancelRecheck ??= this.#clock.after(SPREAD_RECHECK_MS, () => {
      this.#cancelRecheck = undefined;
      for (const node of [...this.#mayOpen]) this.#touch(node);
      this.#checkState();
    });
  }
}
