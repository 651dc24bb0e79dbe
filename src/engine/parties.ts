import { z } from "zod";
import { type Ledger, ledgerOf } from "../ledger/ledger.ts";
import type { Moment } from "../ledger/reservations.ts";
import type { Need } from "../ledger/tally.ts";
import { keyOf } from "../objects/fields.ts";
import { SELECTED_NODE } from "../objects/labels.ts";
import type { Node } from "../objects/node.ts";
import { isTerminal, isWaiting, type Pod } from "../objects/pod.ts";
import type { Claim } from "../objects/storage.ts";
import { parseAs } from "../objects/unreadable.ts";
import type { Binding, Write } from "../rules/rule.ts";
import type { ClusterView } from "../store/view.ts";
import type { Lookup } from "./lookup.ts";
import type { Request } from "./request.ts";

/** The node that a claim has just been given, and the pod for which. Only a pod with a term could be sent elsewhere. */
export function partiesOfSelection(
  { object, previous }: Write<Claim>,
  view: ClusterView,
): Pick<Binding, "pod" | "node"> | undefined {
  if (object.volumeName || previous?.annotations[SELECTED_NODE]) return undefined;
  const node = view.get("Node", object.annotations[SELECTED_NODE] ?? "");
  for (const pod of node ? view.find("podsByClaim", keyOf(object)) : []) {
    if (node && isWaiting(pod) && pod.gates.length === 0 && pod.terms.length > 0) return { pod, node };
  }
  return undefined;
}

const bindingSchema = z.object({
  metadata: z
    .object({ name: z.string().optional(), namespace: z.string().optional(), uid: z.string().optional() })
    .optional(),
  target: z.object({ name: z.string() }),
});

function exceeds({ requests }: Pod, { allocatable }: Node): boolean {
  return requests.cpu > (allocatable.cpu ?? Infinity) || requests.memory > (allocatable.memory ?? Infinity);
}

/**
 * Finds the binding's pod and node. Undefined for one that the API server will reject, or that was forged. One that
 * another replica allowed `mayBeDone` by now, and still be missing from the cache.
 */
export async function partiesOfBinding(
  request: Request,
  lookup: Lookup,
  mayBeDone = false,
): Promise<Pick<Binding, "pod" | "node"> | undefined> {
  const { metadata, target } = parseAs("Binding", bindingSchema, request.object);
  const key = `${request.namespace || metadata?.namespace || "default"}/${request.name || metadata?.name}`;
  const isMeant = (pod: Pod | undefined): pod is Pod =>
    !!pod && (!metadata?.uid || !pod.uid || pod.uid === metadata.uid);
  const cached = lookup.view.get("Pod", key);
  const pod = isMeant(cached) && cached.gates.length === 0 ? cached : await lookup.refresh("Pod", key);
  if (!isMeant(pod) || pod.gates.length > 0) return undefined;
  if (!isWaiting(pod) && !(mayBeDone && pod.nodeName === target.name && !isTerminal(pod))) return undefined;
  const node = lookup.view.get("Node", target.name) ?? (await lookup.refresh("Node", target.name));
  // No scheduler sends a pod to a node that it exceeds alone, and its reservation would close that node.
  if (!node || exceeds(pod, node)) return undefined;
  const reading = lookup.storageOf(pod, "binding");
  if (reading) await reading;
  return { pod, node };
}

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
