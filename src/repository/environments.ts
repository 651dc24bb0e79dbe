import { basename, normalize, sep } from "node:path";
import { identityOf, type Manifest } from "../input/manifest.ts";
import { TERRAFORM } from "../input/terraform.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { isFields } from "../plumbing/values.ts";

/** Objects that can stand in one cluster. */
export interface Environment {
  /** The folder or file that sets it apart. Empty if the input is one cluster. */
  readonly name: string;
  readonly own: readonly Manifest[];
  /** From the folders around it that clash with nothing. */
  readonly shared: readonly Manifest[];
  /** From other environments, as context only. */
  readonly borrowed: readonly Manifest[];
}

/** A name that only one thing in a cluster can have, and which thing this is. */
type Stake = readonly [name: string, version: string];

interface Item {
  readonly manifest: Manifest;
  readonly steps: readonly string[];
  /** Only those that something else in the input has a different version of. */
  readonly stakes: readonly Stake[];
}

export function versionOf({ value }: Manifest): string {
  const sorted = (_: string, inner: unknown): unknown =>
    isFields(inner) ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1))) : inner;
  return JSON.stringify(value, sorted);
}

function disputed(stakes: readonly Stake[]): Set<string> {
  const first = new Map<string, string>();
  const names = new Set<string>();
  for (const [name, version] of stakes) {
    if (!first.has(name)) first.set(name, version);
    else if (first.get(name) !== version) names.add(name);
  }
  return names;
}

function itemsOf(manifests: readonly Manifest[]): Item[] {
  const repeated = disputed(manifests.map((manifest, at) => [identityOf(manifest), String(at)]));
  const items = manifests.map((manifest, at): Item => {
    const { file, outline, group, kind, name, build } = manifest;
    const stakes: Stake[] = (build?.bases ?? []).map((base) => [base, build?.file ?? ""]);
    if (name && repeated.has(identityOf(manifest))) stakes.push([identityOf(manifest), versionOf(manifest)]);
    if (group === TERRAFORM || kind === "ClusterConfig") stakes.push(["cluster", group === TERRAFORM ? file : name]);
    return { manifest, stakes, steps: [...normalize(build?.file ?? file).split(sep), `${outline.line}#${at}`] };
  });
  const names = disputed(items.flatMap(({ stakes }) => stakes));
  return items.map((item) => ({ ...item, stakes: item.stakes.filter(([name]) => names.has(name)) }));
}

interface Part {
  readonly name: string;
  readonly own: readonly Item[];
  readonly shared: readonly Item[];
}

function nameAt({ steps }: Item, depth: number): string {
  const path = steps.slice(0, Math.min(depth, steps.length - 1)).join(sep);
  return depth < steps.length ? path : `${path}:${Number.parseInt(steps.at(-1) ?? "", 10)}`;
}

/** Goes down the folders until nothing clashes. The branches that take no part in a clash belong to all that do. */
function split(own: readonly Item[], depth: number, shared: readonly Item[]): Part[] {
  const names = disputed(own.flatMap(({ stakes }) => stakes));
  if (names.size === 0) return [{ name: own[0] ? nameAt(own[0], depth) : "", own, shared }];
  const branches = [...groupsBy(own, ({ steps }) => steps[depth]).values()];
  const clashes = (branch: readonly Item[]): boolean =>
    branch.some(({ stakes }) => stakes.some(([name]) => names.has(name)));
  const common = [...branches.filter((branch) => !clashes(branch)).flat(), ...shared];
  return branches.filter(clashes).flatMap((branch) => split(branch, depth + 1, common));
}

const wordOf = ({ name }: Part): string => basename(name).replace(/\.\w+$/, "");

/** Names that every tool gives its files say nothing of a cluster. */
const NO_NAME = /^(kustomization|values|chart|base|main)$/i;

/** `classes/prod` and `pools/prod` are one cluster, if they do not clash. */
function namesakesOf(part: Part, byWord: ReadonlyMap<string, readonly Part[]>): Item[] {
  const others = NO_NAME.test(wordOf(part)) ? [] : (byWord.get(wordOf(part)) ?? []);
  const fits = (other: Part): boolean =>
    disputed([...part.own, ...other.own].flatMap(({ stakes }) => stakes)).size === 0;
  const items = others.filter((other) => other !== part && fits(other)).flatMap(({ own }) => own);
  const unsure = disputed(items.flatMap(({ stakes }) => stakes));
  return items.filter(({ stakes }) => !stakes.some(([name]) => unsure.has(name)));
}

export function environmentsOf(manifests: readonly Manifest[]): Environment[] {
  const parts = split(itemsOf(manifests), 0, []);
  const byWord = groupsBy(parts, wordOf);
  const of = (items: readonly Item[]): Manifest[] => items.map(({ manifest }) => manifest);
  return parts.map((part) => ({
    name: part.name,
    own: of(part.own),
    shared: of(part.shared),
    borrowed: of(namesakesOf(part, byWord)),
  }));
}
