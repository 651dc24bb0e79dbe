import { claimsOf } from "../cluster/storage/claims.ts";
import { demandsIn } from "../cluster/storage/classes.ts";
import type { Engine } from "../engine/engine.ts";
import { outlineAt } from "../input/document.ts";
import { type Manifest, viewKindOf } from "../input/manifest.ts";
import { keyOf } from "../objects/fields.ts";
import { podSchema } from "../objects/pod.ts";
import { localDisks } from "../rules/local-disks/rule.ts";
import { NO_TYPE_FITS, sizingOf } from "../rules/local-disks/too-large.ts";
import { claimKeysOf } from "../store/indexes.ts";
import type { Case } from "./cases.ts";
import type { Placed } from "./report.ts";

/** Warns of the claims that no type can hold and no pod in the input uses. The others are judged with their pods. */
export function loneClaimWarnings(manifests: readonly Manifest[], cases: readonly Case[], engine: Engine): Placed[] {
  const claims = manifests.filter((each) => viewKindOf(each) === "PersistentVolumeClaim");
  if (claims.length === 0 || !engine.rules.includes(localDisks)) return [];
  const pods = cases.flatMap(({ request }) => podSchema.safeParse(request.object).data ?? []);
  const used = new Set(pods.flatMap(claimKeysOf));
  const context = engine.context();
  return claims.flatMap(({ file, outline, namespace, name }) => {
    if (used.has(keyOf({ namespace, name }))) return [];
    const volumes = [{ name: "claim", persistentVolumeClaim: { claimName: name } }];
    const pod = podSchema.parse({ metadata: { namespace }, spec: { volumes, tolerations: [{ operator: "Exists" }] } });
    const unbound = claimsOf(pod, context.view).filter(({ bound }) => !bound);
    const { line } = outlineAt(outline, ["spec", "resources", "requests", "storage"]);
    return sizingOf(pod, demandsIn(unbound, context.view), context)
      .findings.filter(({ code }) => code === NO_TYPE_FITS)
      .map((finding) => ({ ...finding, rule: localDisks.name, fixes: [], file, line }));
  });
}
