import { networkInterfaces } from "node:os";
import { exportReservations, importReservations } from "../../engine/handover.ts";
import type { Api } from "../../kube/api.ts";
import type { Pod } from "../../objects/pod.ts";
import { SYSTEM_CLOCK } from "../../plumbing/clock.ts";
import { Election } from "../../server/leader/election.ts";
import { type Address, identityAt, LeaseClient } from "../../server/leader/lease.ts";
import type { Leadership } from "../../server/relay.ts";
import type { ControllersOptions, Counts } from "./controllers.ts";
import { Controllers } from "./controllers.ts";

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

  counts(): Counts | undefined {
    return this.#controllers?.counts();
  }

  /** Resolves once the marks are ready for a pod that is being created. Only the leader can see to that. */
  async prepareFor(pod: Pod): Promise<void> {
    await this.#controllers?.expected.prepareFor(pod);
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
