import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { Call } from "../../kube/api.ts";
import { Api } from "../../kube/api.ts";

/** A young generation that does not grow, and none of the compilers, whose code and scratch space take several MiB. */
const FLAGS = [
  "--semi-space-growth-factor=1",
  "--optimize-for-size",
  "--no-opt",
  "--no-maglev",
  "--no-sparkplug",
  "--expose-gc",
];

/** About what a call leaves behind, besides its answer. */
const CALL_BYTES = 8 * 1024;
const GARBAGE_BYTES = 512 * 1024;

/** Node itself takes 45 of the watchdog's 64 MiB. Returns the function that collects garbage. */
function keepHeapSmall(): () => void {
  for (const flag of FLAGS) setFlagsFromString(flag);
  return runInNewContext("gc") as () => void;
}

/** Collects garbage as answers come in. V8 would let 10 MiB of them pile up first, and the allocator would keep that. */
export class FrugalApi extends Api {
  readonly #collect = keepHeapSmall();
  #garbage = 0;

  override async bytes(method: string, path: string, call: Call, mostBytes?: number): Promise<Buffer> {
    if (this.#garbage > GARBAGE_BYTES) {
      this.#garbage = 0;
      this.#collect();
    }
    this.#garbage += CALL_BYTES;
    const answer = await super.bytes(method, path, call, mostBytes);
    this.#garbage += answer.length;
    return answer;
  }
}
