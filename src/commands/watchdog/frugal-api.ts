import { Api, type Call } from "../../kube/api.ts";
import { collectGarbage } from "./small-heap.ts";

/** About what a call leaves behind, besides its answer. */
const CALL_BYTES = 8 * 1024;
const GARBAGE_BYTES = 256 * 1024;

/** Collects garbage as answers come in. V8 would let 10 MiB of them pile up first, and the allocator would keep that. */
export class FrugalApi extends Api {
  #garbage = 0;

  override async bytes(method: string, path: string, call: Call, mostBytes?: number): Promise<Buffer> {
    if (this.#garbage > GARBAGE_BYTES) {
      this.#garbage = 0;
      collectGarbage();
    }
    this.#garbage += CALL_BYTES;
    const answer = await super.bytes(method, path, call, mostBytes);
    this.#garbage += answer.length;
    return answer;
  }
}
