import { isDeepStrictEqual } from "node:util";
import type { FieldPath } from "../../cluster/finding.ts";
import type { Config } from "../../config/schema.ts";
import { formatPlace } from "../../input/document.ts";
import { identityOf, type Manifest, titleOf } from "../../input/manifest.ts";
import { groupsBy } from "../../plumbing/groups.ts";
import { fieldsOf, isFields } from "../../plumbing/values.ts";
import type { Snapshot } from "../../store/store.ts";
import { contextsOf } from "../check.ts";
import { describesGroups } from "../groups/index.ts";
import { judge, type Trial } from "../judge.ts";
import type { Repository } from "../render.ts";
import { Faults, type Placed, type Report } from "../report.ts";
import { Drafts } from "./draft.ts";
import { type Edit, Editor, offers, textsAfter, WAYS, type Way, withEdits } from "./edits.ts";
import { areAlike, areOfUse, lossOf, type Nodes, nodesIn, titleIn } from "./nodes.ts";

type Found = readonly [Manifest, Placed];

/** The nodes of one pool or group in one environment, which lack addresses. A pool and its class each have a finding. */
export interface Denial {
  readonly title: string;
  readonly findings: readonly [Found, ...Found[]];
}

interface Judged {
  readonly trial: Trial;
  readonly nodes: ReadonlyMap<string, Nodes>;
  readonly denials: ReadonlyMap<string, Denial>;
  /** By place and code. */
  readonly harms: ReadonlyMap<string, Placed>;
}

/** Edits that keep to the rule. */
export interface Fix {
  readonly edits: readonly Edit[];
  readonly cured: ReadonlySet<Denial>;
  readonly loss: number;
}

const NO_FIX: Fix = { edits: [], cured: new Set(), loss: 0 };

/** What these leave unread may hold the network's settings, or a pool that an edit would change. */
const UNREAD = /^(unreadable-input|not-rendered|template|embedded-object|other-format|unknown-kind)$/;

/** Warnings that nodes will not get the maxPods that they seem to, or one that they cannot hold. */
const HARM = /^(capped-by-one-type|kubelet-overridden|default-too-high)$/;

const isDenial = ({ code }: Placed): boolean => code === "too-few-addresses";

async function judged(trial: Trial): Promise<Judged> {
  const all = (await judge(trial)).flatMap(({ manifest, result }) =>
    result.findings.map((each): Found => [manifest, each]),
  );
  const found = all.filter(([, finding]) => isDenial(finding));
  const harms = all.flatMap(([, each]) =>
    HARM.test(each.code) ? [[formatPlace(each) + each.code, each] as const] : [],
  );
  const byTitle = [...groupsBy(found, ([, { facts }]) => titleIn(facts))];
  return {
    trial,
    nodes: nodesIn(trial),
    harms: new Map(harms),
    denials: new Map(byTitle.map(([title, findings]) => [title, { title, findings }])),
  };
}

/** The fields that differ. A map that is gone counts as empty. */
function changesOf(before: unknown, after: unknown, path: FieldPath = []): FieldPath[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length)
    return before.flatMap((item, at) => changesOf(item, after[at], [...path, at]));
  if (!isFields(before ?? {}) || !isFields(after ?? {})) return [path];
  const [old, now] = [fieldsOf(before), fieldsOf(after)];
  return Object.keys({ ...old, ...now }).flatMap((key) => changesOf(old[key], now[key], [...path, key]));
}

/** Finds fixes by one rule: edits are made in memory, and stand only if judging the result shows them to be harmless. */
export class Fixer {
  readonly denials: readonly Denial[];
  readonly #environments: readonly Judged[];
  readonly #unread: Placed | undefined;
  readonly #drafts: Drafts;
  readonly #editor = new Editor();
  /** Each object that was judged, with the copies of it that were passed over. They must stay alike. */
  readonly #copies: (manifest: Manifest) => Manifest[];

  static async of(input: Repository, report: Report, config: Config, cluster?: Snapshot): Promise<Fixer> {
    const numbers = new Map(input.manifests.map((manifest, position) => [manifest, position]));
    const contexts = report.results.some(({ findings }) => findings.some(isDenial)) ? contextsOf(input, config) : [];
    const environments: Judged[] = [];
    for (const [context] of groupsBy(contexts, ({ manifests }) =>
      manifests.map((each) => numbers.get(each)).join(),
    ).values()) {
      const subjects = new Set(
        context.manifests.filter((each) => each.group.startsWith("karpenter.") || describesGroups(each)),
      );
      if (subjects.size > 0)
        environments.push(await judged({ ...context, subjects, cluster, faults: new Faults(input.searched) }));
    }
    return new Fixer(contexts.length > 0 ? input.manifests : [], report, environments);
  }

  private constructor(manifests: readonly Manifest[], { problems }: Report, environments: readonly Judged[]) {
    this.#environments = environments;
    this.denials = environments.flatMap(({ denials }) => [...denials.values()]);
    this.#unread = problems.find(({ code }) => UNREAD.test(code));
    this.#drafts = new Drafts(manifests);
    const members = new Set(environments.flatMap(({ trial }) => trial.manifests));
    const others = groupsBy(
      manifests.filter((each) => !members.has(each) && !each.isGenerated),
      identityOf,
    );
    this.#copies = (manifest) => [
      manifest,
      ...(others.get(identityOf(manifest)) ?? []).filter(({ value }) => isDeepStrictEqual(value, manifest.value)),
    ];
  }

  /** The objects that the edits change, or why they must not be made: only a denied field may change. */
  async #changedBy(edits: readonly Edit[]): Promise<Map<Manifest, Manifest> | string> {
    const denied = this.denials.flatMap(({ findings }) => findings);
    const texts = new Map([...textsAfter(edits)].map(([{ inode }, text]) => [inode, text]));
    const changed = new Map<Manifest, Manifest>();
    for (const [before, after] of await this.#drafts.revised(texts)) {
      if (!after) return `${titleOf(before)} could no longer be read`;
      for (const field of changesOf(before.value, after.value)) {
        const isMeant = ([manifest, { path = [] }]: Found): boolean =>
          path.every((step, at) => step === field[at]) && this.#copies(manifest).includes(before);
        if (!denied.some(isMeant))
          return `it would change ${field.join(".")} of ${titleOf(before)} in ${before.file}, which is not denied`;
        changed.set(before, after);
      }
    }
    return changed;
  }

  /** The fix that the edits make, or why they make none. */
  async #tried(edits: readonly Edit[], goals: Iterable<Denial>): Promise<Fix | string> {
    const changed = await this.#changedBy(edits);
    if (typeof changed === "string") return changed;
    const cured = new Set<Denial>();
    let loss = 0;
    for (const before of this.#environments) {
      const subjects = new Set(before.trial.manifests.flatMap((each) => changed.get(each) ?? []));
      if (subjects.size === 0) continue;
      const manifests = before.trial.manifests.map((each) => changed.get(each) ?? each);
      const faults = new Faults(new Set());
      const after = await judged({ ...before.trial, manifests, subjects, faults });
      if (faults.errors.length > 0) return `the result could not be read (${faults.errors[0]?.message})`;
      for (const [key, { code }] of after.harms)
        if (!before.harms.has(key)) return `it would bring the warning ${code}`;
      for (const [title, old] of before.nodes) {
        const [denial, now] = [before.denials.get(title), after.nodes.get(title)];
        if (areAlike(old, now)) continue;
        if (!denial) return `it would change the nodes of ${title}, where they are not denied`;
        if (now && !areOfUse(now)) return `it would leave the nodes of ${title} no slot beside their daemons`;
        if (!after.denials.has(title)) cured.add(denial);
        loss += lossOf(old, now);
      }
    }
    return [...goals].every((goal) => cured.has(goal)) ? { edits, cured, loss } : "the denial would remain";
  }

  async #fixBy(way: Way, denial: Denial, base: Fix): Promise<Fix | string> {
    const reasons: string[] = [];
    for (const [manifest, finding] of denial.findings) {
      const choices = this.#copies(manifest).map((each) =>
        this.#editor.editsFor(way, finding, each, this.#drafts.patchesOf(each)),
      );
      for (const position of choices[0]?.keys() ?? []) {
        const edits = choices.flatMap((each) => each[position] ?? []);
        const fix = await this.#tried(withEdits(base.edits, edits), [denial, ...base.cured]);
        if (typeof fix !== "string") return fix;
        reasons.push(fix);
      }
    }
    const isOffered = denial.findings.some(([, { remedies }]) => !remedies || offers(remedies, way));
    return (
      reasons[0] ?? (isOffered ? "it is not written where it can be edited" : "no such fix suits these instance types")
    );
  }

  /** The fixes of one denial on top of `base`, the one that loses least first, and why the other ways give none. */
  async fixesOf(
    denial: Denial,
    ways: readonly Way[] = WAYS,
    base = NO_FIX,
  ): Promise<{ fixes: Fix[]; reasons: string[] }> {
    const [fixes, reasons]: [Fix[], string[]] = [[], []];
    if (this.#unread)
      return {
        fixes,
        reasons: [
          `${formatPlace(this.#unread)} was not read, and may bear on it. Mend it, or leave it out with --exclude.`,
        ],
      };
    for (const way of ways) {
      const fix = await this.#fixBy(way, denial, base);
      if (typeof fix === "string") reasons.push(`By "${way}": ${fix}.`);
      else fixes.push(fix);
    }
    return { fixes: fixes.sort((a, b) => a.loss - b.loss), reasons };
  }

  /** The edits for all denials together, and why each of the rest has none. */
  async plan(way?: Way): Promise<{ edits: readonly Edit[]; unfixed: (readonly [Denial, readonly string[]])[] }> {
    let plan = NO_FIX;
    const unfixed = new Map<Denial, readonly string[]>();
    for (const denial of this.denials) {
      if (plan.cured.has(denial)) continue;
      const { fixes, reasons } = await this.fixesOf(denial, way && [way], plan);
      plan = fixes[0] ?? plan;
      unfixed.set(denial, reasons);
    }
    // A later edit to a class can make an earlier one to a pool needless.
    for (const edit of plan.edits.filter((each) => each.way === "narrow")) {
      const shorter = await this.#tried(
        plan.edits.filter((each) => each !== edit),
        plan.cured,
      );
      if (typeof shorter !== "string") plan = shorter;
    }
    return { edits: plan.edits, unfixed: [...unfixed].filter(([denial]) => !plan.cured.has(denial)) };
  }
}
