import type { Facts } from "../cluster/facts.ts";
import { classOf, isAutoMode } from "../cluster/pools/pools.ts";
import { claimsOf } from "../cluster/storage/claims.ts";
import { demandsIn } from "../cluster/storage/classes.ts";
import type { Engine } from "../engine/engine.ts";
import { outlineAt } from "../input/document.ts";
import type { Doubt } from "../input/input.ts";
import { type Manifest, placeOf, titleOf, viewKindOf } from "../input/manifest.ts";
import { mentionOfMaxPods } from "../input/relevance.ts";
import { TERRAFORM } from "../input/terraform.ts";
import { keyOf } from "../objects/fields.ts";
import { classNameOf } from "../objects/karpenter.ts";
import { ALL_KINDS, KINDS, kindOf } from "../objects/kinds.ts";
import { KARPENTER_AWS } from "../objects/labels.ts";
import { podSchema } from "../objects/pod.ts";
import { didYouMean, quote } from "../plumbing/text.ts";
import { localDisks } from "../rules/local-disks/rule.ts";
import { NO_TYPE_FITS, sizingOf } from "../rules/local-disks/too-large.ts";
import { claimKeysOf } from "../store/indexes.ts";
import type { Case } from "./cases.ts";
import type { Placed } from "./report.ts";

/** The server lets such a pool pass, and judges it when its class comes. */
export function missingClass(manifest: Manifest, facts: Facts): Doubt | undefined {
  const { group, kind, name } = manifest;
  const pool = kindOf(group, kind) === "NodePool" ? facts.view.get("NodePool", name) : undefined;
  if (!pool || classOf(pool, facts) || isAutoMode(pool)) return undefined;
  const className = classNameOf(pool);
  const others = [...facts.view.list("EC2NodeClass")].map((each) => each.name);
  const why =
    className === undefined
      ? `its nodeClassRef names no EC2NodeClass in the group ${quote(KARPENTER_AWS)}.`
      : `its EC2NodeClass ${quote(className)} is missing.${didYouMean(className, others) || " Name its file too, or a cluster with --kubeconfig."}`;
  const place = placeOf(manifest, ["spec", "template", "spec", "nodeClassRef", "name"]);
  const message = `The maxPods of ${titleOf(manifest)} was not judged: ${why}`;
  return { ...place, code: "missing-class", message, facts: { nodePool: name, nodeClass: className } };
}

/** These describe or select classes and pools, and make none. */
const ABOUT_OTHERS =
  /^(CustomResourceDefinition|Event|NodeClaim|NodeOverlay|(Cluster)?Role|\w+WebhookConfiguration|\w+AdmissionPolicy)$/;

/** Argo CD names kinds in these, and sets nothing in them. */
function withoutSelectors(key: string, value: unknown): unknown {
  return /^(ignoreDifferences|\w+Resource(White|Black)list)$/.test(key) ? undefined : value;
}

/** For an object of a kind that is not judged: a class or a maxPods inside it, such as in a HelmRelease's values. */
export function hiddenSettings(manifest: Manifest): Doubt[] {
  const { group, kind, name, value } = manifest;
  const doubt = (code: string, message: string): Doubt[] => [{ ...placeOf(manifest), code, message }];
  if (group === TERRAFORM && kind.endsWith("_manifest"))
    return doubt("other-format", `${quote(name)} was not judged: its manifest is known only after the apply.`);
  const { apiVersion, kind: _, metadata, status, ...content } = value;
  const text = ABOUT_OTHERS.test(kind) ? "" : JSON.stringify(content, withoutSelectors);
  if (mentionOfMaxPods(text) < 0) return [];
  const held = /\b(EC2NodeClass|NodePool|Provisioner)\b/.exec(text)?.[1];
  const what = held ? `holds ${held === "EC2NodeClass" ? "an" : "a"} ${held}` : "sets maxPods";
  return doubt("embedded-object", `${titleOf(manifest)} ${what}, which was not judged. Check what it renders to.`);
}

/** A misspelt kind would otherwise pass as one that no rule reads. */
export function kindTypos({ file, outline, group, kind }: Manifest): Doubt[] {
  const nearReview = group === "admission.k8s.io" && kind !== "AdmissionReview";
  if (!nearReview && (!group.startsWith("karpenter.") || kindOf(group, kind))) return [];
  const ours = ALL_KINDS.filter((known) => KINDS[known].custom);
  const home = ours.find((known) => known === kind);
  const hint = home
    ? ` Did you mean the group "${KINDS[home].group}"?`
    : didYouMean(kind, [...ours, "AdmissionReview"]);
  const message = `${JSON.stringify(group)} has no kind ${JSON.stringify(kind)}, so it was not checked.${hint}`;
  const { line } = outlineAt(outline, ["kind"]);
  return hint ? [{ file, line, code: "unknown-kind", message, facts: { group, kind } }] : [];
}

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
