import { existsSync, realpathSync } from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join, relative, resolve, sep } from "node:path";
import { MAX_PODS } from "../ec2/user-data.ts";
import { type FileError, readText } from "../input/document.ts";
import { CHART, CHART_TEMPLATES, type Doubt, Input, type Skip } from "../input/input.ts";
import { attempt, type Build, type Manifest } from "../input/manifest.ts";
import { bearsOnNodes } from "../input/relevance.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { fewAtATime } from "../plumbing/turns.ts";
import { isPoolOrClass, textIn } from "./coverage.ts";
import { type Closure, closureOf, isComponent, kustomize, recipesIn } from "./kustomize.ts";
import {
  filesOfChart,
  helm,
  otherValuesOf,
  overridesOf,
  type Rendering,
  standsAlone,
  templatesByLine,
} from "./programs.ts";

/** What there is to judge, and what is known to be missing from it. */
export type Repository = Pick<Input, "manifests" | "errors" | "doubts" | "skipped" | "searched" | "signs"> & {
  /** The sources of the builds that failed, by absolute path. */
  readonly unrendered?: ReadonlySet<string>;
};

interface Job {
  readonly build: Build;
  /** The files, by absolute path, that its output takes the place of. */
  readonly replaces: Iterable<string>;
  run(): Promise<Rendering>;
  /** The files that it is made from. */
  sources(): string[];
  /** Gives the objects of its output the places where they are written. */
  place(objects: readonly Manifest[], output: string): Manifest[];
}

type Spot = Pick<Manifest, "file" | "outline">;

/** The first line of these files that speaks of maxPods. */
function mentionIn(files: readonly string[]): Spot | undefined {
  for (const file of files) {
    const lines = attempt([], () => readText(file).split(/\r\n?|\n/)) ?? [];
    const line = lines.findIndex((each) => MAX_PODS.test(each.split("#", 1)[0] ?? "")) + 1;
    if (line > 0) return { file, outline: { line } };
  }
  return undefined;
}

/** A base is not at fault for what an overlay makes of it, so only the overlay's own files are pointed to. */
function placeInOverlay(object: Manifest, file: string, own: readonly Manifest[], patch: Spot | undefined): Manifest {
  const sources = own.filter(({ kind, name }) => kind === object.kind && object.name.includes(name));
  const exact = sources.filter(({ name }) => name === object.name);
  const likely = exact.length > 0 ? exact : sources;
  const source =
    (object.kind === "EC2NodeClass" ? patch : undefined) ??
    likely.findLast(({ value }) => MAX_PODS.test(JSON.stringify(value))) ??
    likely[0];
  return { ...object, file: source?.file ?? file, outline: source?.outline ?? { line: 1 } };
}

function kustomizeJob(
  file: string,
  closure: Closure,
  isBase: boolean,
  byFile: ReadonlyMap<string, readonly Manifest[]>,
): Job {
  const { folders, resources, fragments } = closure;
  const folder = dirname(file);
  const isOwn = (path: string): boolean => path.startsWith(resolve(folder) + sep);
  const own = [...resources, ...fragments].filter(isOwn).flatMap((path) => byFile.get(path) ?? []);
  const jsonPatches = [...fragments].filter((path) => isOwn(path) && !byFile.has(path) && /\.(ya?ml|json)$/.test(path));
  return {
    build: { file, bases: [...folders], isBase },
    replaces: resources,
    run: () => kustomize(file, closure),
    sources: () => [...recipesIn(folders), ...resources, ...fragments],
    place(objects) {
      const patch = mentionIn([file, ...jsonPatches.map((path) => join(folder, relative(folder, path)))]);
      return objects.map((object) => placeInOverlay(object, file, own, patch));
    },
  };
}

function helmJobs(chart: string, isExcluded: (path: string) => boolean): Job[] {
  const defaults = join(dirname(chart), "values.yaml");
  return [undefined, ...otherValuesOf(chart).filter((file) => !isExcluded(file))].map((values) => ({
    build: { file: values ?? (existsSync(defaults) ? defaults : chart), bases: [resolve(chart)], isBase: false },
    replaces: [resolve(defaults), resolve(values ?? defaults), resolve(dirname(chart), "templates")],
    run: () => helm(chart, values),
    sources: () => filesOfChart(chart),
    place(objects, output) {
      const templates = templatesByLine(chart, output);
      const outline = { line: 1 };
      return objects.map((each) => ({
        ...each,
        file: templates[each.outline.line - 1] ?? chart,
        outline,
        isGenerated: true,
      }));
    },
  }));
}

/** The input, with each Kustomization and chart built, and in the place of the files that it is made from. */
export async function rendered(input: Input, isExcluded: (path: string) => boolean = () => false): Promise<Repository> {
  const errors: FileError[] = [];
  const recipes = [...new Map(input.recipes.map((file) => [resolve(file), file])).values()];
  const closures = new Map(recipes.filter((file) => !CHART.test(file)).map((file) => [file, closureOf(file)]));
  const byFile = groupsBy(closures.size > 0 ? input.manifests : [], ({ file }) => resolve(file));
  const bases = new Set([...closures.values()].flatMap(({ folders }) => [...folders].slice(1)));
  const jobsOf = (file: string): Job[] => {
    const closure = closures.get(file);
    if (!closure) return standsAlone(file) ? helmJobs(file, isExcluded) : [];
    return isComponent(file) ? [] : [kustomizeJob(file, closure, bases.has(realpathSync(dirname(file))), byFile)];
  };
  const jobs = recipes.flatMap((file) => attempt(errors, () => jobsOf(file)) ?? []);

  const replaced = new Set([...closures.values()].flatMap(({ fragments }) => [...fragments]));
  const [built, doubts]: [Manifest[], Doubt[]] = [[], []];
  const [skipped, failures, unrendered]: [Skip[], Set<string>, Set<string>] = [[], new Set(), new Set()];
  const builds = new Set(jobs.map(({ build }) => build.file));
  for (const [file, { fragments }] of closures) {
    if (builds.has(file) || bases.has(realpathSync(dirname(file))) || !mentionIn([file, ...fragments])) continue;
    const message = "This Component bears on maxPods, and was not judged: no Kustomization in the input uses it.";
    doubts.push({ file, line: 1, code: "not-rendered", message });
  }
  const renderings = new Map<Job, Rendering>();
  await fewAtATime(availableParallelism(), jobs, async (job) => renderings.set(job, await job.run()));
  for (const job of jobs) {
    const { text = "", problem: failure } = renderings.get(job) ?? {};
    const [{ build }, output] = [job, new Input()];
    output.addOutput("its output", text);
    const problem = failure ?? output.errors[0]?.message;
    if (problem) {
      // A chart mostly fails alike with each of its files of values.
      const key = `${build.bases[0]} ${problem}`;
      if (failures.has(key)) continue;
      failures.add(key);
      const texts = job.sources().map(textIn);
      const message = `This was not rendered, so what it makes was not judged: ${problem}.`;
      if (texts.some(bearsOnNodes)) doubts.push({ file: build.file, line: 1, code: "not-rendered", message });
      else
        skipped.push({ file: build.file, reason: `it names no pool, class or CNI, and was not rendered: ${problem}` });
      for (const file of job.sources()) unrendered.add(resolve(file));
      continue;
    }
    for (const path of job.replaces) replaced.add(path);
    for (const manifest of job.place(output.manifests, text)) built.push({ ...manifest, build });
    const [chart = ""] = build.bases;
    if (CHART.test(chart) && output.manifests.some(isPoolOrClass)) doubts.push(...overridesOf(dirname(chart)));
  }
  const attempted = new Set(jobs.flatMap(({ replaces }) => [...replaces]));
  const stands = ({ file }: { readonly file: string }): boolean => replaced.size === 0 || !replaced.has(resolve(file));
  return {
    manifests: [...input.manifests.filter(stands), ...built],
    errors: [...input.errors.filter(({ place }) => stands(place)), ...errors],
    doubts: [...input.doubts.filter(stands), ...doubts],
    skipped: [
      ...input.skipped.filter(({ file, reason }) => reason !== CHART_TEMPLATES || !attempted.has(resolve(file))),
      ...skipped,
    ],
    unrendered,
    searched: input.searched,
    signs: input.signs.filter(stands),
  };
}
