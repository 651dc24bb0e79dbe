import { EventEmitter } from "node:events";
import { setImmediate } from "node:timers/promises";
import type { z } from "zod";
import { isDaemon } from "../cluster/daemons.ts";
import type { Mode } from "../cluster/facts.ts";
import { advice, type Finding, noted, subjectOf } from "../cluster/finding.ts";
import { claimsOf } from "../cluster/storage/claims.ts";
import type { Config } from "../config/schema.ts";
import { type Ledger, ledgerOf } from "../ledger/ledger.ts";
import { believedNeed, identityOf, needOf } from "../ledger/needs.ts";
import { Reservations, SELECTION_MS } from "../ledger/reservations.ts";
import { footprintOf, NOTHING } from "../ledger/resources.ts";
import { SpareRoom } from "../ledger/spare-room.ts";
import { keyOf, type Meta, NONE } from "../objects/fields.ts";
import type { NodePool } from "../objects/karpenter.ts";
import { KINDS } from "../objects/kinds.ts";
import type { Node } from "../objects/node.ts";
import { DEFAULT_SCHEDULER, isTerminal, type Pod } from "../objects/pod.ts";
import { parseAs, UnreadableError } from "../objects/unreadable.ts";
import { messageOf } from "../plumbing/errors.ts";
import { quote } from "../plumbing/text.ts";
import { ownTurn } from "../plumbing/turns.ts";
import { activeRules } from "../rules/index.ts";
import type { Binding, Context, Rule, Write } from "../rules/rule.ts";
import type { Change, Cluster, ClusterView } from "../store/view.ts";
import { affectedNodes, isRoutine } from "./affected.ts";
import { checkLimits, LimitError } from "./bounds.ts";
import { Lookup, LookupError } from "./lookup.ts";
import { makesSelected, mayRunOnSelected, modeFor, modeOn } from "./modes.ts";
import { LazyBinding, partiesOfBinding, partiesOfSelection } from "./parties.ts";
import { PoolSizes } from "./pool-sizes.ts";
import { Preemptions } from "./preemptions.ts";
import { Refusals } from "./refusals.ts";
import { type Request, type ReviewType, servedAs, typeOf } from "./request.ts";
import { type Edit, failedOpen, inMode, NO_OBJECTION, objections, type Steering, type Verdict } from "./verdict.ts";

export interface EngineOptions {
  readonly cluster: Cluster;
  readonly config: Config;
  readonly steering: Steering;
  /** Epoch milliseconds. */
  readonly clock?: () => number;
  readonly rules?: readonly Rule[];
}

/** The time for live reads, of the 2 s after which the API server goes on without us. */
export const LOOKUP_DEADLINE_MS = 1000;

/** Runs the rules: fetches what is missing, then decides and reserves in one synchronous step. */
export class Engine extends EventEmitter<{ config: [] }> {
  readonly cluster: Cluster;
  readonly rules: readonly Rule[];
  readonly reservations = new Reservations();
  readonly selections = new Reservations(SELECTION_MS);
  readonly spare = new SpareRoom();
  readonly clock: () => number;
  readonly refusals = new Refusals();
  readonly #undecided = new Set<Promise<unknown>>();
  readonly #preemptions = new Preemptions();
  readonly #steering: Steering;
  readonly #poolSizes: PoolSizes;
  #config: Config;
  #ledgers: WeakMap<Node, Ledger> | undefined;

  constructor({ cluster, config, steering, clock = Date.now, rules = activeRules(config) }: EngineOptions) {
    super();
    this.cluster = cluster;
    this.#config = config;
    this.clock = clock;
    this.rules = rules;
    this.#steering = steering;
    this.#poolSizes = new PoolSizes(cluster);
    cluster.subscribe((change) => this.#follow(change));
    for (const reserved of [this.reservations, this.selections]) {
      reserved.subscribe(({ node: name }) => {
        const node = cluster.view.get("Node", name);
        if (node) this.#ledgers?.delete(node);
      });
    }
  }

  get config(): Config {
    return this.#config;
  }

  /** Takes the API server's answer to what the config left open. A new config has all that was derived worked out again. */
  learn(volumeLimits: boolean): void {
    if (this.#config.volumeLimits === volumeLimits) return;
    this.#config = { ...this.#config, volumeLimits };
    this.#poolSizes.outdate();
    this.emit("config");
  }

  /** Never rejects: whatever goes wrong, the write is allowed and the verdict says why. */
  async review(request: Request, deadlineMs = LOOKUP_DEADLINE_MS): Promise<Verdict> {
    if (request.unread) return { ...NO_OBJECTION, failOpen: request.unread };
    try {
      checkLimits(request);
      const type = typeOf(request);
      if (!type || !this.rules.some(({ decides }) => decides[type.hook])) return NO_OBJECTION;
      const staleness = this.cluster.staleness();
      return staleness
        ? failedOpen("stale", staleness)
        : await this.#judge(type, request, new Lookup(this.cluster, deadlineMs));
    } catch (error) {
      if (error instanceof LimitError) return failedOpen("limit", error.message);
      if (error instanceof LookupError) return failedOpen("lookup", error.message);
      if (error instanceof UnreadableError) return failedOpen("unreadable", error.message);
      return failedOpen("error", messageOf(error), error);
    }
  }

  /** Enters a binding that another replica has allowed. If it cannot be looked up, the watch will show it soon. */
  async enter(request: Request): Promise<void> {
    const lookup = new Lookup(this.cluster, LOOKUP_DEADLINE_MS / 4);
    const parties = request.dryRun ? undefined : await partiesOfBinding(request, lookup, true).catch(() => undefined);
    if (!parties) return;
    this.#reserve({ ...parties.pod, nodeName: undefined }, parties.node, this.context(lookup.view));
  }

  /** Undefined if the pools' nodes are sized already. */
  sizePools(): Promise<void> | undefined {
    return this.#poolSizes.prepare({ view: this.cluster.view, config: this.#config });
  }

  /** Resolves once the bindings that are under review have been decided. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#undecided);
    await setImmediate();
  }

  context(view: ClusterView = this.cluster.view): Context {
    const now = this.clock();
    const { reservations, selections, refusals } = this;
    const context: Context = {
      view,
      config: this.#config,
      now,
      reservations,
      selections,
      refusals,
      hasPreempted: (pod, node) => this.#preemptions.has(pod, node, now),
      steers: (pod, node, need) => this.#steering.steers(pod, node, need, context),
    };
    return context;
  }

  /** A node's ledger as the cache shows it. Every kind of mark asks after the same change, and shares the answer. */
  ledgerOf(node: Node): Ledger {
    const known = this.#ledgers?.get(node);
    if (known && this.clock() < known.changesAt) return known;
    const ledger = ledgerOf(node, this.context());
    this.#ledgers ??= new WeakMap();
    this.#ledgers.set(node, ledger);
    this.spare.note(ledger);
    return ledger;
  }

  #judge(type: ReviewType, request: Request, lookup: Lookup): Verdict | Promise<Verdict> {
    if (type.hook === "pod") return this.#admit(request, lookup);
    if (type.hook === "binding") return this.#bind(request, lookup);
    return type.hook === "selection" ? this.#select(request) : this.#judgeWrite(type, type.hook, request, lookup);
  }

  async #judgeWrite(
    type: ReviewType,
    hook: "nodePool" | "nodeClass" | "daemonSet",
    request: Request,
    lookup: Lookup,
  ): Promise<Verdict> {
    const write = writeOf(request, servedAs(type).schema as z.ZodType<Meta>);
    if (write.object.deleting) return NO_OBJECTION;
    await Promise.all((type.refreshes ?? NONE).map((kind) => lookup.refreshAll(kind))).then(ownTurn);
    const context = this.context(lookup.view);
    const poolOf = ({ facts }: Finding): NodePool | undefined =>
      hook === "nodePool" ? (write.object as NodePool) : context.view.get("NodePool", String(facts.nodePool ?? ""));
    // The row's kind is the one that its hook takes.
    const decide = ({ name, decides }: Rule): Finding[] | undefined =>
      decides[hook]?.(write as never, context).map((each) =>
        each.level !== "denied" || makesSelected(poolOf(each), context) ? each : inMode(name, "warn", each),
      );
    return { findings: this.#ask(write.object, context, decide), patch: [] };
  }

  #ask(
    object: Meta,
    context: Context,
    decide: (rule: Rule, mode: Mode) => readonly Finding[] | undefined,
    node?: Node,
  ): Finding[] {
    const findings: Finding[] = [];
    for (const rule of this.rules) {
      const mode =
        node && rule.guardsOthers ? modeOn(rule.name, node, context) : modeFor(rule.name, object, context, node);
      const decision = mode === "off" ? undefined : decide(rule, mode);
      for (const finding of decision ?? NONE) findings.push(inMode(rule.name, mode, finding));
    }
    return findings;
  }

  async #admit(request: Request, lookup: Lookup): Promise<Verdict> {
    const parsed = parseAs("Pod", KINDS.Pod.schema, request.object);
    if (parsed.excess) return failedOpen("limit", parsed.excess);
    const pod =
      request.namespace && request.namespace !== parsed.namespace
        ? { ...parsed, namespace: request.namespace }
        : parsed;
    const sizing = pod.claims.length + pod.inlineVolumes.length > 0 && this.sizePools();
    const reading = lookup.storageOf(pod, "creation");
    // Many reviews can get their reads answered at once, and must not all be judged in that one turn.
    if (reading || sizing) await Promise.all([reading, sizing]).then(ownTurn);
    const context = this.context(lookup.view);
    const claims = claimsOf(pod, context.view);
    const edits: Edit[] = [];
    const findings = this.#ask(pod, context, (rule, mode) => {
      const decision = this.#steering.choose(pod, rule.decides.pod?.(pod, context, claims) ?? NONE, context);
      if (mode !== "enforce") return decision;
      const wanted = decision.filter(({ level }) => level === "patched");
      if (wanted.length > 0 && !mayRunOnSelected(pod, context))
        return decision.map((each) => inMode(rule.name, "warn", each));
      edits.push({ rule, wanted });
      return decision;
    });
    return { findings, ...this.#steering.patch(pod, edits, request, context) };
  }

  async #bind(request: Request, lookup: Lookup): Promise<Verdict> {
    const finding = partiesOfBinding(request, lookup);
    this.#undecided.add(finding);
    const parties = await finding.finally(() => this.#undecided.delete(finding));
    if (!parties) return NO_OBJECTION;

    // From here to the reservation nothing may be awaited, or two pods could be given the same room.
    const { pod, node } = parties;
    const context = this.context(lookup.view);
    const verdict = this.#judgeRoom("binding", parties, context, request.dryRun);
    if (!request.dryRun && objections(verdict).length === 0) this.#reserve(pod, node, context);
    return verdict;
  }

  #reserve(pod: Pod, node: Node, context: Context): void {
    const need = believedNeed(pod, node, context);
    this.spare.take(node.name, need);
    this.reservations.add(keyOf(pod), node.name, need, context.now, isDaemon(pod, context.view) ? pod : undefined);
  }

  #select(request: Request): Verdict {
    const context = this.context();
    const parties = partiesOfSelection(writeOf(request, KINDS.PersistentVolumeClaim.schema), context.view);
    if (!parties) return NO_OBJECTION;
    const { pod, node } = parties;
    const verdict = this.#judgeRoom("selection", parties, context, request.dryRun);
    const isSelected = !request.dryRun && objections(verdict).length === 0;
    if (isSelected) this.selections.add(keyOf(pod), node.name, needOf(pod, context), context.now);
    return verdict;
  }

  #judgeRoom(
    hook: "binding" | "selection",
    { pod, node }: Pick<Binding, "pod" | "node">,
    context: Context,
    dryRun = false,
  ): Verdict {
    if (pod.excess) return failedOpen("limit", pod.excess);
    const need = needOf(pod, context);
    // What was read past the cache is in no figure.
    const hasPlenty = context.view === this.cluster.view && this.spare.holds(node, need, context.now);
    const binding = new LazyBinding({ pod, node, need, hasPlenty }, context);
    const decide = (rule: Rule, mode: Mode): readonly Finding[] | undefined =>
      rule.decides[hook]?.(binding, context).flatMap((finding) =>
        this.#withDeadline(finding, rule, mode, binding, context, dryRun),
      );
    return { findings: this.#ask(pod, context, decide, node), patch: [] };
  }

  #withDeadline(
    finding: Finding,
    rule: Rule,
    mode: Mode,
    binding: Binding,
    context: Context,
    dryRun: boolean,
  ): Finding | Finding[] {
    const { pod, node } = binding;
    if (finding.level !== "refused") return finding;
    const { message, facts, deadlineMs = 0 } = finding;
    if (pod.scheduler !== DEFAULT_SCHEDULER && !this.config.retryingSchedulers.includes(pod.scheduler)) {
      const why = `Allowed: its scheduler, ${quote(pod.scheduler)}, is not known to try a refused binding again.`;
      const fixes = advice("If it does, list it under retryingSchedulers in the config.");
      return noted("SchedulerDoesNotRetry", subjectOf("Pod", pod), `${message} ${why}`, { facts, fixes });
    }
    if (mode === "warn") return [finding, noted("WouldRefuse", subjectOf("Pod", pod), message, { facts })];
    const refusal = { rule: rule.name, pod: keyOf(pod), uid: identityOf(pod), node: node.name, at: context.now };
    const waited = this.refusals.waited(refusal);
    if (waited >= deadlineMs) {
      const why = `Allowed: it has been refused for ${Math.round(waited / 1000)} s.`;
      return noted("RefusalExpired", subjectOf("Pod", pod), `${message} ${why}`, { facts });
    }
    if (!dryRun) this.refusals.record(refusal);
    return finding;
  }

  #outdateSpare(change: Change): void {
    if (KINDS[change.kind].setup) this.spare.forgetAll();
    else if (isRoutine(change)) {
      const { before, after } = change;
      const node = after?.nodeName ?? before?.nodeName;
      const arrives = after && !before?.nodeName && this.reservations.of(identityOf(after))?.node !== node;
      if (node) this.spare.outdate(node, arrives ? footprintOf(after) : NOTHING);
    } else for (const node of affectedNodes(change, this.cluster.view)) this.spare.forget(node);
  }

  #follow(change: Change): void {
    const { kind, before, after } = change;
    this.#ledgers = undefined;
    this.#outdateSpare(change);
    this.#preemptions.follow(change, this.clock());
    this.refusals.follow(change, this.clock());
    if (kind !== "Pod") return;
    if (before && (before.uid !== after?.uid || after.nodeName))
      for (const reserved of [this.reservations, this.selections]) reserved.settle(identityOf(before));
    if (before && before.uid !== after?.uid) this.reservations.release(identityOf(before));
    if (!after?.nodeName) return;
    const reserved = this.reservations.of(identityOf(after));
    if (reserved && (reserved.node !== after.nodeName || isTerminal(after)))
      this.reservations.release(identityOf(after));
  }
}

function writeOf<T>({ kind, object, oldObject }: Request, schema: z.ZodType<T>): Write<T> {
  return {
    object: parseAs(kind, schema, object),
    previous: oldObject ? parseAs(`old ${kind}`, schema, oldObject) : undefined,
  };
}
