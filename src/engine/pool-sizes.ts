import type { Facts } from "../cluster/facts.ts";
import { KINDS } from "../objects/kinds.ts";
import { inSlices } from "../plumbing/turns.ts";
import { newNodesOf } from "../sizing/new-nodes.ts";
import type { Cluster } from "../store/view.ts";

/** So few are sized in one turn, by whichever rule asks first. */
const FEW_POOLS = 4;

/** Sizes the nodes that pools could launch a few pools at a time, so that no other review waits for it. */
export class PoolSizes {
  #isOutdated = true;
  #sizing: Promise<void> | undefined;

  constructor(cluster: Cluster) {
    cluster.subscribe(({ kind }) => {
      if (KINDS[kind].setup) this.outdate();
    });
  }

  outdate(): void {
    this.#isOutdated = true;
  }

  /** Undefined if there is nothing to wait for. Never rejects: a rule that meets the same fault reports it. */
  prepare(facts: Facts): Promise<void> | undefined {
    if (this.#sizing || !this.#isOutdated) return this.#sizing;
    this.#isOutdated = false;
    const pools = [...facts.view.list("NodePool")];
    if (pools.length <= FEW_POOLS) return undefined;
    const end = (): void => {
      this.#sizing = undefined;
    };
    this.#sizing = inSlices(pools, (pool) => newNodesOf(pool, facts)).then(end, end);
    return this.#sizing;
  }
}
