import type { Node } from "../objects/node.ts";
import { NO_REQUESTS } from "../objects/requests.ts";
import type { Ledger } from "./ledger.ts";
import { type Footprint, fits, onePod, plus } from "./resources.ts";
import { type Need, withCompanions } from "./tally.ts";

/** A node with this much left is far from any mark but a limit, which may drift. */
const AMPLE = plus(onePod(NO_REQUESTS, true), onePod(NO_REQUESTS, true), 7);

interface Figure {
  readonly node: Node;
  until: number;
  room: Footprint;
}

/**
 * For each node, room that is surely free: a ledger's figure, less the most that each later binding can take. A need
 * that fits it lacks nothing, and takes no ledger to judge. Its owner forgets a figure when the cluster changes under it.
 */
export class SpareRoom {
  readonly #figures = new Map<string, Figure>();

  /** The ledger must have left no pod out. */
  note({ node, surelyFree, changesAt }: Ledger): void {
    if (surelyFree) this.#figures.set(node.name, { node, until: changesAt, room: surelyFree });
    else this.forget(node.name);
  }

  take(node: string, { footprint, mounts }: Need): void {
    const figure = this.#figures.get(node);
    if (figure) figure.room = plus(figure.room, withCompanions(footprint, mounts), -1);
  }

  holds(node: Node, { footprint, mounts }: Need, now: number): boolean {
    const figure = this.#figures.get(node.name);
    return figure?.node === node && now < figure.until && fits(withCompanions(footprint, mounts), figure.room);
  }

  /** After a routine change the figure judges no binding, but still tells that the node is far from full. */
  outdate(node: string, arriving: Footprint): void {
    const figure = this.#figures.get(node);
    if (figure) [figure.until, figure.room] = [0, plus(figure.room, arriving, -1)];
  }

  /** `marked` is the room for the lack of which a node would be marked, which may take any amount of CPU and memory. */
  isAmple(node: string, marked: readonly Footprint[]): boolean {
    const figure = this.#figures.get(node);
    return figure !== undefined && [AMPLE, ...marked].every((room) => fits(room, figure.room));
  }

  forget(node: string): void {
    this.#figures.delete(node);
  }

  forgetAll(): void {
    if (this.#figures.size > 0) this.#figures.clear();
  }
}
