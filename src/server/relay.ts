import { Agent, type RequestOptions, request } from "node:https";
import type { Duplex } from "node:stream";
import { json } from "node:stream/consumers";
import { type ConnectionOptions, connect } from "node:tls";
import type { Logger } from "pino";
import { z } from "zod";
import { type Request, typeOf } from "../engine/request.ts";
import { NO_OBJECTION } from "../engine/verdict.ts";
import { type Clock, sleep } from "../plumbing/clock.ts";
import { faultOf, RemoteError } from "../plumbing/errors.ts";
import type { Address } from "./leader/lease.ts";
import { type Response, type Reviewed, type Reviewer, reviewOf } from "./review.ts";
import type { Certificates } from "./tls/certificates.ts";

/** Marks a review that a replica has forwarded, so that it is never forwarded again. */
export const FORWARDED = "slotkeeper-forwarded";

/** The answer of a replica that was sent a review and is not the leader. */
export const NOT_LEADER = 421;

const CONNECT_TIMEOUT_MS = 1000;

const answerSchema = z.looseObject({ response: z.looseObject({ uid: z.string(), allowed: z.boolean() }) });

/** Hands out a connection only once the peer has shown a replica's certificate. Pod addresses are in none. */
class ReplicaAgent extends Agent {
  readonly #certificates: Certificates;

  constructor(certificates: Certificates) {
    super({ keepAlive: true, timeout: 60_000 });
    this.#certificates = certificates;
  }

  override createConnection(options: RequestOptions, done?: (error: Error | null, socket: Duplex) => void): undefined {
    const { cert, key } = this.#certificates.current;
    const { host, port } = options as ConnectionOptions;
    const socket = connect({ host, port, cert, key, rejectUnauthorized: false, timeout: CONNECT_TIMEOUT_MS });
    const fail = (error: Error): void => {
      socket.destroy();
      done?.(error, socket);
    };
    const late = (): void => fail(new RemoteError("no TLS handshake"));
    socket.once("error", fail).once("timeout", late);
    socket.once("secureConnect", () => {
      socket.off("error", fail).off("timeout", late).setTimeout(0).setNoDelay();
      if (this.#certificates.isReplica(socket.getPeerX509Certificate())) done?.(null, socket);
      else fail(new RemoteError("the holder does not have this install's certificate"));
    });
    return undefined;
  }
}

/** Sends reviews to other replicas. */
export class Peers {
  readonly #agent: Agent;

  constructor(certificates: Certificates) {
    this.#agent = new ReplicaAgent(certificates);
  }

  /** Undefined if that replica says that it is not the leader. Rejects if it does not answer in time. */
  ask(address: Address, review: Request, timeoutMs: number): Promise<Response | undefined> {
    const body = JSON.stringify(reviewOf(review));
    const headers = {
      "content-type": "application/json",
      "content-length": Buffer.byteLength(body),
      [FORWARDED]: "true",
    };
    return new Promise((resolve, reject) => {
      const call = request(
        { ...address, method: "POST", path: `/${review.phase}?timeout=1s`, headers, agent: this.#agent },
        (response) => {
          json(response)
            .then((answer) => {
              if (response.statusCode === NOT_LEADER) return undefined;
              if (response.statusCode !== 200) throw new RemoteError(`the holder answered ${response.statusCode}`);
              return answerSchema.parse(answer).response;
            })
            .then(resolve, reject);
        },
      );
      const timer = setTimeout(() => {
        reject(new RemoteError(`no answer in ${Math.round(timeoutMs)} ms`));
        call.destroy();
      }, timeoutMs);
      call.on("error", reject).on("close", () => clearTimeout(timer));
      call.end(body);
    });
  }

  close(): void {
    this.#agent.destroy();
  }
}

/** Who leads, as far as this replica knows. */
export interface Leadership {
  readonly isLeader: boolean;
  readonly leaderAddress: Address | undefined;
  readonly isHandingOver: boolean;
  poke(): void;
}

export type RelayOutcome = "forwarded" | "alone";

export interface RelayOptions {
  readonly leadership: Leadership;
  readonly peers: Pick<Peers, "ask">;
  readonly clock: Clock;
  readonly log: Logger;
  /** Told of each binding that the leader allowed, so that this replica knows of it should the leader die. */
  onAllowed(request: Request): void;
  count(outcome: RelayOutcome): void;
}

const RETRY_MS = 20;

/** The time that the watch gets to show what a lost leader allowed last, and what passed unjudged as it died. */
const CATCH_UP_MS = 1000;

/** Sends bindings to the one replica whose ledger counts: two that each decide alone give the same room away twice. */
export function withRelay(review: Reviewer, options: RelayOptions): Reviewer {
  const { leadership, peers, clock, log, onAllowed, count } = options;
  let aloneSince: number | undefined;

  /** Undefined if this replica has become the leader meanwhile. Rejects if no leader answers in time. */
  async function askLeader(request: Request, timeoutMs: number): Promise<Response | undefined> {
    const until = clock.elapsed() + timeoutMs;
    while (!leadership.isLeader) {
      const address = leadership.leaderAddress;
      const left = until - clock.elapsed();
      if (left <= 0 || !(address || leadership.isHandingOver)) throw new RemoteError("no replica holds the Lease");
      const response = address && (await peers.ask(address, request, left));
      if (response) return response;
      if (address) leadership.poke();
      await sleep(clock, RETRY_MS);
    }
    return undefined;
  }

  /** Only the leader writes marks, so it gets the pods for which they must change first. Without it, they change after. */
  async function reviewHere(request: Request, deadlineMs: number): Promise<Reviewed> {
    const until = clock.elapsed() + deadlineMs;
    const verdict = await review(request, deadlineMs);
    if (!verdict.expected || request.dryRun || leadership.isLeader) return verdict;
    const relayed = await askLeader(request, until - clock.elapsed()).catch(() => undefined);
    return relayed ? { ...NO_OBJECTION, relayed } : verdict;
  }

  return async (request, deadlineMs) => {
    if (leadership.isLeader || !typeOf(request)?.takesRoom) return reviewHere(request, deadlineMs);
    const latest = clock.elapsed() + deadlineMs;
    const relayed = await askLeader(request, deadlineMs).catch(async (error: unknown) => {
      if (aloneSince === undefined) log.warn(faultOf(error), "deciding bindings without the holder");
      aloneSince ??= clock.elapsed();
      count("alone");
      const waitMs = Math.min(aloneSince + CATCH_UP_MS, latest) - clock.elapsed();
      if (waitMs > 0) await sleep(clock, waitMs);
    });
    if (!relayed) return review(request, deadlineMs / 2);
    if (relayed.allowed && request.kind === "Binding") onAllowed(request);
    aloneSince = undefined;
    count("forwarded");
    return { ...NO_OBJECTION, relayed };
  };
}
