import { networkInterfaces } from "node:os";
import { modeOf } from "../../cluster/facts.ts";
import { exportReservations, importReservations } from "../../engine/handover.ts";
import type { Api } from "../../kube/api.ts";
import { type Clock, SYSTEM_CLOCK } from "../../plumbing/clock.ts";
import { keptOffReports } from "../../repairs/kept-off.ts";
import { lostClaims } from "../../repairs/lost-claims.ts";
import { missingCompanions } from "../../repairs/missing-companions.ts";
import { moves } from "../../repairs/moves.ts";
import { shortages } from "../../repairs/shortages.ts";
import { type RepairOptions, strandedReports, unplacedReports } from "../../repairs/stranded.ts";
import { companionSlots } from "../../rules/companion-slots/rule.ts";
import { lostDisks } from "../../rules/lost-disks/rule.ts";
import type { Marks } from "../../rules/rule.ts";
import { Election } from "../../server/leader/election.ts";
import { type Address, identityAt, LeaseClient } from "../../server/leader/lease.ts";
import type { Counts, MarkReading } from "../../server/metrics.ts";
import type { Leadership } from "../../server/relay.ts";
import { ExpectedPods } from "../../steering/expected.ts";
import { MARK_KINDS } from "../../steering/index.ts";
import { OwnWrites } from "../../steering/kind.ts";
import { missedOpenings } from "../../steering/missed-openings.ts";
import { NodeChanges } from "../../steering/node-changes.ts";
import { type Controller, Reconciler } from "../../steering/reconciler.ts";
import { countMarks } from "../../steering/standing.ts";
import { leftovers } from "../../steering/sweep.ts";
import type { ClusterView } from "../../store/view.ts";

export interface ControllersOptions extends Omit<RepairOptions, "nodes" | "writes"> {
  /** False from the moment that the Lease may have passed to another replica. */
  mayAct(): boolean;
  readonly clock?: Clock;
}

/** Everything that writes to the cluster by itself. It starts at once, by bringing all marks up to date. */
export class Controllers {
  readonly expected: ExpectedPods;
  readonly #nodes: NodeChanges;
  readonly #reports: ReturnType<typeof strandedReports>;
  readonly #claims: ReturnType<typeof lostClaims> | undefined;
  readonly #missing: ReturnType<typeof missingCompanions> | undefined;
  readonly #keptOff: ReturnType<typeof keptOffReports>;
  readonly #marking: ReadonlyMap<keyof Marks, Reconciler>;
  readonly #reconcilers: readonly Reconciler[];
  readonly #view: ClusterView;

  constructor({ mayAct, clock = SYSTEM_CLOCK, ...given }: ControllersOptions) {
    const { engine, api, log } = given;
    this.#nodes = new NodeChanges(engine, clock);
    const options = { ...given, nodes: this.#nodes, writes: new OwnWrites(api) };
    this.#view = engine.cluster.view;
    this.#reports = strandedReports(options);
    this.#keptOff = keptOffReports(options);
    this.#claims = engine.rules.includes(lostDisks) ? lostClaims(options) : undefined;
    this.#missing = engine.rules.includes(companionSlots) ? missingCompanions(options) : undefined;
    const { config } = engine;
    const makesPods = config.launchAhead !== false && modeOf(config, companionSlots.name) === "enforce";
    const controllers = [
      leftovers(options),
      this.#reports,
      unplacedReports(options),
      this.#keptOff,
      this.#claims,
      this.#missing,
      config.stranded.evict ? moves(options) : undefined,
      makesPods ? missedOpenings(options) : undefined,
      // With the rule off it still takes its records off the nodes.
      shortages(options),
    ];
    const paused = (): boolean => !mayAct() || engine.cluster.staleness() !== undefined;
    const run = (each: Controller): Reconciler => new Reconciler(each, { paused, log, clock });
    this.#marking = new Map(MARK_KINDS.map(({ name, controller }) => [name, run(controller(options))]));
    const marking = [...this.#marking.values()];
    this.#reconcilers = [...marking, ...controllers.filter((each) => each !== undefined).map(run)];
    this.expected = new ExpectedPods(
      engine.cluster,
      clock,
      () => this.#nodes.idle && marking.every(({ idle }) => idle),
    );
  }

  counts(): Counts {
    return {
      slotsOwed: this.#reports.slotsOwed(),
      stranded: [...this.#reports.codes(), ...(this.#claims?.codes() ?? [])],
      missingCompanions: this.#missing?.byDriver,
    };
  }

  marks(): MarkReading[] {
    const [standing, keptOff] = [countMarks(this.#view), this.#keptOff.kinds()];
    return [...this.#marking].map(([kind, { failedWrites, forbidden }]) => ({
      kind,
      standing: standing[kind],
      keptOff: keptOff.filter((each) => each === kind).length,
      failedWrites,
      isForbidden: forbidden !== undefined,
    }));
  }

  /** Why marks cannot be kept as they should be, if the API server forbids it. */
  forbidden(): string | undefined {
    return [...this.#marking.values()].map(({ forbidden }) => forbidden).find(Boolean);
  }

  async stop(): Promise<void> {
    this.#nodes.stop();
    await Promise.all(this.#reconcilers.map((reconciler) => reconciler.stop()));
  }
}

/** The address that was listened on; or if that is all of them, the first that another host could reach. */
export function ownAddress(host: string): string {
  if (host !== "::" && host !== "0.0.0.0") return host === "localhost" ? "127.0.0.1" : host;
  const external = Object.values(networkInterfaces()).flatMap(
    (addresses) => addresses?.filter(({ internal, scopeid }) => !internal && !scopeid) ?? [],
  );
  return external[0]?.address ?? "127.0.0.1";
}

/** Runs the controllers: always in a lone server, and among replicas while this one leads. */
export class Replica implements Leadership {
  readonly #options: ControllersOptions;
  #election: Election | undefined;
  #controllers: Controllers | undefined;

  constructor(options: Omit<ControllersOptions, "mayAct">) {
    this.#options = { ...options, mayAct: () => this.isLeader };
  }

  get isLeader(): boolean {
    return this.#election ? this.#election.isLeader : this.#controllers !== undefined;
  }

  get leaderAddress(): Address | undefined {
    return this.#election?.leaderAddress;
  }

  get isHandingOver(): boolean {
    return this.#election?.isHandingOver ?? false;
  }

  poke(): void {
    this.#election?.poke();
  }

  /** Undefined unless this replica leads. */
  get controllers(): Controllers | undefined {
    return this.#controllers;
  }

  start(): void {
    this.#controllers = new Controllers(this.#options);
  }

  /** Resolves when `signal` is aborted. */
  compete(api: Api, namespace: string, address: Address, signal: AbortSignal): Promise<void> {
    const { engine, log } = this.#options;
    this.#election = new Election({
      lease: new LeaseClient(api, namespace),
      identity: identityAt(address),
      clock: SYSTEM_CLOCK,
      log,
      eligible: () => engine.cluster.staleness() === undefined,
      onElected: async (handover) => {
        await importReservations(engine, handover);
        this.start();
      },
      onDeposed: async () => {
        await Promise.all([engine.settled(), this.stop()]);
        return exportReservations(engine);
      },
    });
    return this.#election.run(signal);
  }

  /** Hands the Lease on, if there is one. A lone server keeps its controllers for as long as it serves. */
  async resign(): Promise<void> {
    await this.#election?.leave();
  }

  async stop(): Promise<void> {
    const controllers = this.#controllers;
    this.#controllers = undefined;
    await controllers?.stop();
  }
}
