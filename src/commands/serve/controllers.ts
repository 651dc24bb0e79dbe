import type { Clock } from "../../plumbing/clock.ts";
import { SYSTEM_CLOCK } from "../../plumbing/clock.ts";
import { evictions } from "../../repairs/eviction.ts";
import { LostClaims } from "../../repairs/lost-claims.ts";
import { missingCompanions } from "../../repairs/missing-companions.ts";
import { strandedReports } from "../../repairs/stranded.ts";
import { unplacedReports } from "../../repairs/unplaced.ts";
import { companionSlots } from "../../rules/companion-slots/rule.ts";
import { lostDisk, lostDisks } from "../../rules/lost-disks/rule.ts";
import { ExpectedPods } from "../../steering/expected.ts";
import { MARK_KINDS } from "../../steering/index.ts";
import type { ControllerOptions } from "../../steering/kind.ts";
import { NodeChanges } from "../../steering/node-changes.ts";
import { OwnWrites } from "../../steering/own-writes.ts";
import type { Controller } from "../../steering/reconciler.ts";
import { Reconciler } from "../../steering/reconciler.ts";
import { leftovers } from "../../steering/sweep.ts";

export interface ControllersOptions extends Omit<ControllerOptions, "nodes" | "writes"> {
  /** False from the moment that the Lease may have passed to another replica. */
  mayAct(): boolean;
  readonly clock?: Clock;
}

/** What only the replica that runs the controllers knows. */
export interface Counts {
  readonly slotsOwed: number;
  /** One cause for each stranded pod. */
  readonly stranded: readonly string[];
  /** By driver, the pods that have run without a predicted companion since this replica began to lead. */
  readonly missingCompanions: ReadonlyMap<string, number> | undefined;
}

/** Everything that writes to the cluster by itself. It starts at once, by bringing all marks up to date. */
export class Controllers {
  readonly expected: ExpectedPods;
  readonly #nodes: NodeChanges;
  readonly #reports: ReturnType<typeof strandedReports>;
  readonly #claims: LostClaims | undefined;
  readonly #missing: ReturnType<typeof missingCompanions> | undefined;
  readonly #reconcilers: readonly Reconciler[];

  constructor({ mayAct, clock = SYSTEM_CLOCK, ...given }: ControllersOptions) {
    const { engine, api, log } = given;
    this.#nodes = new NodeChanges(engine, clock);
    const options = { ...given, nodes: this.#nodes, writes: new OwnWrites(api) };
    this.#reports = strandedReports(options);
    this.#claims = engine.rules.includes(lostDisks) ? new LostClaims(options) : undefined;
    this.#missing = engine.rules.includes(companionSlots) ? missingCompanions(options) : undefined;
    const controllers = [
      leftovers(options),
      this.#reports,
      unplacedReports(options),
      this.#claims,
      this.#missing,
      engine.config.stranded.evict ? evictions(options) : undefined,
    ];
    const paused = (): boolean => !mayAct() || engine.cluster.staleness() !== undefined;
    const run = (each: Controller | undefined): Reconciler[] =>
      each ? [new Reconciler(each, { paused, log, clock })] : [];
    const marking = MARK_KINDS.flatMap((kind) => run(kind.controller(options)));
    this.#reconcilers = [...marking, ...controllers.flatMap(run)];
    this.expected = new ExpectedPods(
      engine.cluster,
      clock,
      () => this.#nodes.idle && marking.every(({ idle }) => idle),
    );
  }

  counts(): Counts {
    const lost = this.#claims?.stranded() ?? [];
    return {
      slotsOwed: this.#reports.slotsOwed(),
      stranded: [...this.#reports.codes(), ...lost.map(() => lostDisk.code)],
      missingCompanions: this.#missing?.byDriver,
    };
  }

  async stop(): Promise<void> {
    this.#nodes.stop();
    await Promise.all(this.#reconcilers.map((reconciler) => reconciler.stop()));
  }
}
