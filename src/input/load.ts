import { InputError } from "../plumbing/errors.ts";
import { Snapshot } from "../store/store.ts";
import { Input } from "./input.ts";
import { attempt, isFirst, type Manifest, manifestsIn, objectOf, viewKindOf } from "./manifest.ts";

const MOST_ERRORS_SHOWN = 20;

function add(snapshot: Snapshot, manifest: Manifest): void {
  const kind = viewKindOf(manifest);
  if (kind) snapshot.view.set(kind, objectOf(manifest, kind));
}

/** Adds a manifest, or the items of a List. Anything that rules do not read is left out. */
export function addManifest(snapshot: Snapshot, raw: unknown): void {
  for (const manifest of manifestsIn({ value: raw, outline: { line: 1 } }, "manifest")) add(snapshot, manifest);
}

export function loadSnapshot(paths: readonly string[]): Snapshot {
  const input = new Input();
  for (const path of paths) input.addPath(path);
  return snapshotOf(input);
}

/** Part of a cluster would give wrong answers, so any fault in the files throws. */
export function snapshotOf(input: Input): Snapshot {
  const snapshot = new Snapshot();
  const seen = new Map<string, Manifest>();
  for (const manifest of input.manifests.filter(viewKindOf)) {
    attempt(input.errors, () => isFirst(manifest, seen) && add(snapshot, manifest));
  }
  if (input.errors.length === 0) return snapshot;
  const lines = input.errors.slice(0, MOST_ERRORS_SHOWN).map(({ message }) => message.replace(/\p{Cc}/gu, "\uFFFD"));
  if (input.errors.length > lines.length) lines.push(`and ${input.errors.length - lines.length} more`);
  throw new InputError(lines.join("\n"));
}
