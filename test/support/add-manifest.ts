import { manifestsIn, objectOf, viewKindOf } from "../../src/input/manifest.ts";
import type { Snapshot } from "../../src/store/store.ts";

/** Adds a manifest, or the items of a List. Anything that rules do not read is left out. */
export function addManifest(snapshot: Snapshot, raw: unknown): void {
  for (const manifest of manifestsIn({ value: raw, outline: { line: 1 } }, "manifest")) {
    const kind = viewKindOf(manifest);
    if (kind) snapshot.view.set(kind, objectOf(manifest, kind));
  }
}
