import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Api, ApiError, type Call } from "./api.ts";

const MOST_TRIES = 6;

/** For a command that runs once. It waits as long as a 429 asks, where the server's loops back off by themselves. */
export class PatientApi extends Api {
  override async open(method: string, path: string, call: Call): Promise<IncomingMessage> {
    for (let tries = 1; ; tries++) {
      try {
        return await super.open(method, path, call);
      } catch (error) {
        if (!(error instanceof ApiError) || error.status !== 429 || tries === MOST_TRIES) throw error;
        // The caller's deadline ends the wait, and the 429 is then the better message.
        await sleep(error.retryAfterMs || 1000, undefined, { signal: call.signal }).catch(() => Promise.reject(error));
      }
    }
  }
}
