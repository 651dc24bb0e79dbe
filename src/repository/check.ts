import type { Settings } from "../cluster/facts.ts";
import type { Config } from "../config/schema.ts";
import { formatPlace } from "../input/document.ts";
import { identityOf, isFirst, type Manifest, viewKindOf } from "../input/manifest.ts";
import { signIn } from "../input/relevance.ts";
import type { Kind } from "../objects/kinds.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { kindsJudged } from "../rules/index.ts";
import type { Snapshot } from "../store/store.ts";
import { isReview, templatePathOf } from "./cases.ts";
import { coverageOf } from "./coverage.ts";
import { type Environment, environmentsOf } from "./environments.ts";
import { describesGroups } from "./groups/index.ts";
import { judge, type Outcome, type Trial } from "./judge.ts";
import type { Repository } from "./render.ts";
import { Faults, type Report, type Result } from "./report.ts";
import { hiddenSettings, kindTypos } from "./unjudged.ts";

/** Leaves out what a file that was named cannot mean: a template for a name, or two different objects under one. */
function sound(manifests: readonly Manifest[], { searched }: Repository, faults: Faults): Manifest[] {
  const seen = new Map<string, Manifest>();
  return manifests.filter((manifest, position) => {
    // Anywhere else, objects that clash are of different environments.
    const scope = manifest.build || searched.has(manifest.file) ? `\0${position}` : manifest.file;
    return faults.guard(manifest, () => isFirst(manifest, seen, scope));
  });
}

/** Each object once. The environment's own come first. */
function membersOf({ own, shared, borrowed }: Environment): Manifest[] {
  const seen = new Set<string>();
  return [...own, ...shared, ...borrowed].filter((each) => !each.name || seen.size < seen.add(identityOf(each)).size);
}

interface Sighting extends Outcome {
  readonly environment: string;
  readonly isShared: boolean;
}

/** One result for the environments that agree. What is shared by all, and the same in all, names none. */
function resultsOf(sightings: readonly Sighting[]): Result[] {
  return [...groupsBy(sightings, ({ manifest }) => manifest).values()].flatMap((all) => {
    const alike = groupsBy(all, ({ result }) => JSON.stringify(result));
    return [...alike.values()].map((same) => {
      const named = same.filter(({ environment, isShared }) => environment && !(isShared && alike.size === 1));
      return { ...same[0].result, environments: [...new Set(named.map(({ environment }) => environment))] };
    });
  });
}

/** A shared pool, or a base's, lacks nothing if some environment has its class. */
function reportMissingClasses(sightings: readonly Sighting[], faults: Faults): void {
  const pools = sightings.filter(({ manifest }) => manifest.kind === "NodePool");
  const paired = new Set(pools.flatMap(({ manifest, missingClass }) => (missingClass ? [] : manifest.name)));
  const whole = new Set(pools.flatMap(({ manifest, missingClass }) => (missingClass ? [] : manifest)));
  for (const { manifest, missingClass } of pools) {
    const isCompleted = whole.has(manifest) || (manifest.build?.isBase && paired.has(manifest.name));
    if (missingClass && !isCompleted) faults.doubt(missingClass);
  }
}

/** The config for an environment. What shows a network counts there, or everywhere if it is of no environment. */
function configsOf(
  input: Repository,
  config: Config,
  isWanted: (each: Manifest) => boolean,
): (members: readonly Manifest[]) => Config & Settings {
  const signs = new Map(config.cni ? [] : input.manifests.map((each) => [each, signIn(each)]));
  const common = input.signs[0] ?? [...signs].find(([each, sign]) => sign && !isWanted(each))?.[1];
  return (members) => {
    const sign = members.map((each) => signs.get(each)).find(Boolean) ?? common;
    return sign
      ? {
          ...config,
          againstDefaults: `${formatPlace(sign)} shows ${sign.shows}, so the VPC CNI's defaults are not assumed`,
        }
      : config;
  };
}

function wantedBy(config: Config): Record<"isContext" | "isWanted", (each: Manifest) => boolean> {
  const read = new Set<Kind | undefined>(kindsJudged(config));
  const isContext = (each: Manifest): boolean => read.has(viewKindOf(each)) || describesGroups(each);
  return { isContext, isWanted: (each) => isContext(each) || isReview(each) || templatePathOf(each) !== undefined };
}

/** The context of each environment, with its config. */
export function contextsOf(input: Repository, config: Config): Pick<Trial, "manifests" | "config">[] {
  const { isContext, isWanted } = wantedBy(config);
  const configOf = configsOf(input, config, isWanted);
  return environmentsOf(sound(input.manifests.filter(isWanted), input, new Faults(input.searched)))
    .map(membersOf)
    .map((members) => ({ manifests: members.filter(isContext), config: configOf(members) }));
}

/** The findings that say that a maxPods was not judged after all. */
const NOT_JUDGED = new Set(["unknown-cni", "unjudged-expression"]);

/** Judges each environment of the input apart, and says what it could not judge. */
export async function check(input: Repository, config: Config, cluster?: Snapshot): Promise<Report> {
  const faults = new Faults(input.searched);
  for (const error of input.errors) faults.errors.push(error);
  for (const doubt of input.doubts) faults.doubt(doubt);
  const { isContext, isWanted } = wantedBy(config);
  const context = new Set(input.manifests.filter(isContext));
  const configOf = configsOf(input, config, isWanted);
  const numbers = new Map(input.manifests.map((manifest, position) => [manifest, position]));

  const sightings: Sighting[] = [];
  // Most environments differ only in their workloads, and a shared object need not be judged in each of those.
  const judgedBeside = new Map<string, Set<Manifest>>();
  for (const environment of environmentsOf(sound(input.manifests.filter(isWanted), input, faults))) {
    const manifests = membersOf(environment);
    const surroundings = manifests.flatMap((each) => (context.has(each) ? (numbers.get(each) ?? []) : [])).join();
    const judged = judgedBeside.get(surroundings) ?? new Set();
    const shared = new Set(environment.shared.filter((each) => !judged.has(each)));
    for (const manifest of shared) judged.add(manifest);
    judgedBeside.set(surroundings, judged);
    const subjects = new Set([...environment.own, ...shared]);
    for (const outcome of await judge({ manifests, subjects, config: configOf(manifests), cluster, faults })) {
      sightings.push({ ...outcome, environment: environment.name, isShared: shared.has(outcome.manifest) });
    }
  }
  reportMissingClasses(sightings, faults);
  for (const manifest of input.manifests) {
    const typos = kindTypos(manifest);
    const isOther = typos.length === 0 && !isWanted(manifest) && !viewKindOf(manifest);
    for (const doubt of isOther ? hiddenSettings(manifest) : typos) faults.doubt(doubt);
  }
  if (sightings.length === 0 && faults.all().length === 0) {
    const file = input.manifests[0]?.file ?? input.skipped[0]?.file ?? ".";
    faults.doubt({
      file,
      code: "nothing-judged",
      message: "Nothing was judged: the input holds no pod, workload, pool, class or node group.",
    });
  }
  const problems = faults.all();
  const isDoubted = ({ result }: Sighting): boolean => result.findings.some(({ code }) => NOT_JUDGED.has(code));
  const judged = sightings.flatMap((each) => (each.missingClass || isDoubted(each) ? [] : each.manifest));
  const doubted = sightings.filter(isDoubted).map(({ manifest }) => manifest.file);
  const troubled = [...problems.map(({ file }) => file), ...doubted, ...(input.unrendered ?? [])];
  const coverage = coverageOf(judged, input.manifests, troubled);
  return { results: resultsOf(sightings), problems, skipped: input.skipped, coverage };
}
