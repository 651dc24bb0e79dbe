import { modeOf } from "../cluster/facts.ts";
import { advice, type FieldPath, type Finding, warned } from "../cluster/finding.ts";
import type { Config } from "../config/schema.ts";
import { ReviewSize } from "../engine/bounds.ts";
import { Engine } from "../engine/engine.ts";
import type { FailOpen } from "../engine/request.ts";
import { failedOpen, objections, type Verdict } from "../engine/verdict.ts";
import { FileError, outlineAt } from "../input/document.ts";
import type { Doubt } from "../input/input.ts";
import { type Manifest, parseAt, placeOf, titleOf, viewKindOf } from "../input/manifest.ts";
import { KINDS, type Kind, kindOf } from "../objects/kinds.ts";
import { activeRules, kindsJudged } from "../rules/index.ts";
import { judgeGroup } from "../rules/max-pods/groups.ts";
import { ASSUMED_CNI } from "../rules/max-pods/judge.ts";
import { maxPods } from "../rules/max-pods/rule.ts";
import { STEERING } from "../steering/new-pod.ts";
import { copyOf, Snapshot, type Store } from "../store/store.ts";
import { apply, prerequisitesOf, replacing } from "./applied.ts";
import { type Case, caseOf } from "./cases.ts";
import { isPoolOrClass } from "./coverage.ts";
import { diffOf } from "./diff.ts";
import type { Written } from "./groups/group.ts";
import { awsNodeIn, groupsIn } from "./groups/index.ts";
import type { Faults, Placed, Result } from "./report.ts";
import { loneClaimWarnings, missingClass } from "./unjudged.ts";

/** One cluster's worth of objects. */
export interface Trial {
  readonly manifests: readonly Manifest[];
  /** Those of them to report on. */
  readonly subjects: ReadonlySet<Manifest>;
  readonly config: Config;
  readonly cluster: Snapshot | undefined;
  readonly faults: Faults;
}

export interface Outcome {
  readonly manifest: Manifest;
  readonly result: Omit<Result, "environments">;
  /** Of a pool. */
  readonly missingClass?: Doubt | false;
}

function placed(finding: Finding, manifest: Manifest, root: FieldPath = []): Placed {
  const { isGenerated } = manifest;
  const { code, level, path = [], fixes, remedies } = finding;
  return {
    ...finding,
    ...placeOf(manifest, [...root, ...path]),
    // Files seldom hold the CNI, so here that guess is no cause for a warning.
    level: code === ASSUMED_CNI ? "noted" : level,
    fixes: code === "unknown-cni" ? advice("Describe the network with --cni and its flags, or in the config.") : fixes,
    remedies: isGenerated || root.length > 0 ? undefined : remedies,
  };
}

function resultOf(judged: Case, verdict: Verdict, more: readonly Placed[]): Outcome["result"] {
  const { manifest, request, root } = judged;
  const { file, outline, kind, namespace, name } = manifest;
  const allowed = objections(verdict).length === 0;
  const patch = allowed ? verdict.patch : [];
  const findings = verdict.findings
    // A pod that already holds what a rule wants is left alone.
    .filter(({ level }) => level !== "patched" || patch.length > 0)
    .map((finding) => placed(finding, manifest, root));
  const values = manifest.isGenerated && isPoolOrClass(manifest) && manifest.build?.file;
  if (values) {
    const message = `Judged as its chart renders with ${values}. Values that are given at the install were not seen.`;
    findings.push(placed({ ...warned("chart-values", message, { rule: "input" }), level: "noted" }, manifest));
  }
  const { operation } = request;
  const subject = { file, line: outline.line, kind, namespace, name, operation };
  return { ...subject, allowed, findings: [...findings, ...more], patch, diff: diffOf(judged, patch) };
}

/** The server would let it pass, but a check that did so would hide the fault. */
function failUnjudged({ manifest, request, root }: Case, { message }: FailOpen): never {
  const kind = kindOf(request.group, request.kind);
  if (kind) parseAt<unknown>(manifest, KINDS[kind].schema, request.object, root);
  if (kind && request.oldObject) {
    parseAt<unknown>(manifest, KINDS[kind].schema, request.oldObject, ["request", "oldObject"]);
  }
  throw new FileError(placeOf(manifest, root), `${titleOf(manifest)} could not be judged: ${message}`);
}

/** For an object that is allowed once all is applied: what `first`, which knows only the cluster, says to it. */
async function orderWarnings({ manifest, request }: Case, first: Engine, last: Engine): Promise<Placed[]> {
  if (request.phase !== "validate" || !manifest.name) return [];
  const [objection] = objections(await first.review(request));
  if (!objection) return [];
  const others = prerequisitesOf(manifest, first.cluster.view, last.cluster.view);
  const lead = `Apply ${others.join(", ") || "the other objects"} before ${titleOf(manifest)}, which the cluster as it stands would deny:`;
  const details = { rule: "apply-order", facts: { ...objection.facts, applyFirst: others } };
  return [placed(warned("apply-order", `${lead}\n${objection.message}`, details), manifest)];
}

/** A DaemonSet is reviewed twice: its pod, and then itself against the nodes that there are. */
async function daemonWarnings({ manifest }: Case, engine: Engine): Promise<Placed[]> {
  const { group, kind, namespace, value: object } = manifest;
  if (kind !== "DaemonSet") return [];
  const { findings } = await engine.review({ phase: "validate", operation: "CREATE", group, kind, namespace, object });
  return findings.map((finding) => placed(finding, manifest));
}

function ofGroup({ manifest, path, group }: Written, engine: Engine): Outcome {
  const { file, outline, kind, name } = manifest;
  const isEnforced = modeOf(engine.config, maxPods.name) === "enforce";
  const findings = (group ? judgeGroup(group, engine.context()) : []).map((finding) => {
    const softened = finding.level === "denied" && !isEnforced && ({ level: "warned", would: "denied" } as const);
    return placed({ ...finding, rule: maxPods.name, ...softened }, manifest);
  });
  const subject = { file, line: outlineAt(outline, path).line, kind, namespace: "", name, operation: "CREATE" };
  const allowed = findings.every(({ level }) => level !== "denied");
  return { manifest, result: { ...subject, allowed, findings, patch: [], diff: [] } };
}

/** The cluster that applying all of the objects would make, and those of them that can be read. */
export function appliedIn({ manifests, config, cluster, faults }: Trial): { applied: Store; readable: Manifest[] } {
  const read = new Set<Kind | undefined>(kindsJudged(config));
  const applied = copyOf(cluster?.view);
  const { guard } = faults;
  const awsNode = awsNodeIn(manifests, faults);
  if (awsNode) applied.set("DaemonSet", awsNode);
  const readable = manifests.filter((manifest) =>
    guard(manifest, () => {
      const kind = viewKindOf(manifest);
      if (kind && read.has(kind)) apply(applied, manifest, kind);
      return true;
    }),
  );
  return { applied, readable };
}

/** Judges objects in the cluster that applying all of them would make. */
export async function judge(trial: Trial): Promise<Outcome[]> {
  const { manifests, subjects, config, cluster, faults } = trial;
  const { guard } = faults;
  const { applied, readable: all } = appliedIn(trial);
  const readable = all.filter((manifest) => subjects.has(manifest));
  const cases = readable.flatMap((manifest) => guard(manifest, () => caseOf(manifest, applied, cluster?.view)) ?? []);

  const rules = cluster && replacing(cluster.view, activeRules(config));
  const asSaved = new Engine({ steering: STEERING, cluster: new Snapshot(applied), config });
  const last = new Engine({ steering: STEERING, cluster: asSaved.cluster, config, rules });
  const first = cluster && new Engine({ steering: STEERING, cluster, config, rules });
  const judgesMaxPods = modeOf(config, maxPods.name) !== "off";
  const outcomes: Outcome[] = [];
  for (const each of cases) {
    const { manifest, request, root } = each;
    const isSaved = root[0] === "request";
    const { excess } = new ReviewSize().add(Buffer.from(JSON.stringify(request)));
    const verdict = excess ? failedOpen("limit", excess) : await (isSaved ? asSaved : last).review(request);
    const { failOpen } = verdict;
    if (failOpen?.cause === "limit") {
      const message = `${titleOf(manifest)} was not judged, and the server would admit it unchecked: ${failOpen.message}.`;
      faults.doubt({ ...placeOf(manifest, root), code: "past-limit", message });
    } else if (failOpen) guard(manifest, () => failUnjudged(each, failOpen));
    else {
      const mayDependOnOrder = first && !isSaved && objections(verdict).length === 0;
      const ofOrder = mayDependOnOrder ? await orderWarnings(each, first, last) : [];
      const result = resultOf(each, verdict, [...ofOrder, ...(isSaved ? [] : await daemonWarnings(each, last))]);
      outcomes.push({ manifest, result, missingClass: judgesMaxPods && missingClass(manifest, last.context()) });
    }
  }
  for (const written of judgesMaxPods ? groupsIn(manifests, faults) : []) {
    const { manifest, title, path, doubt } = written;
    if (!subjects.has(manifest)) continue;
    const place = placeOf(manifest, path);
    if (doubt) faults.doubt({ ...place, code: "unjudged-group", message: `${title} was not judged: ${doubt}.` });
    else outcomes.push(ofGroup(written, last));
  }
  for (const warning of loneClaimWarnings(readable, cases, last)) faults.add(warning);
  return outcomes;
}
