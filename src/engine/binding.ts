import { type Ledger, ledgerOf } from "../ledger/ledger.ts";
import type { Moment } from "../ledger/reservations.ts";
import type { Need } from "../ledger/tally.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import type { Binding } from "../rules/rule.ts";

/** A binding whose ledger is added up only if a rule asks for it. */
export class LazyBinding implements Binding {
  readonly pod: Pod;
  readonly node: Node;
  readonly need: Need;
  readonly hasPlenty: boolean;
  readonly #moment: Moment;
  #ledger: Ledger | undefined;

  constructor({ pod, node, need, hasPlenty }: Omit<Binding, "ledger">, moment: Moment) {
    this.pod = pod;
    this.node = node;
    this.need = need;
    this.hasPlenty = hasPlenty;
    this.#moment = moment;
  }

  get ledger(): Ledger {
    this.#ledger ??= ledgerOf(this.node, this.#moment, this.pod);
    return this.#ledger;
  }
}
