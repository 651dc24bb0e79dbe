import { Agent, type RequestOptions, request } from "node:https";
import type { Duplex } from "node:stream";
import { json } from "node:stream/consumers";
import { type ConnectionOptions, connect } from "node:tls";
import { z } from "zod";
import type { Request } from "../engine/request.ts";
import { RemoteError } from "../kube/faults.ts";
import type { Address } from "./leader/lease.ts";
import { type Response, reviewOf } from "./review.ts";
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
