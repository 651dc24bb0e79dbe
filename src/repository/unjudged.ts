import type { Facts } from "../cluster/facts.ts";
import { classOf, isAutoMode } from "../cluster/pools/pools.ts";
import { outlineAt } from "../input/document.ts";
import type { Doubt } from "../input/input.ts";
import { type Manifest, titleOf } from "../input/manifest.ts";
import { mentionOfMaxPods } from "../input/relevance.ts";
import { TERRAFORM } from "../input/terraform.ts";
import { classNameOf } from "../objects/karpenter.ts";
import { ALL_KINDS, KINDS, kindOf } from "../objects/kinds.ts";
import { KARPENTER_AWS } from "../objects/labels.ts";
import { didYouMean, quote } from "../plumbing/text.ts";

/** The server lets such a pool pass, and judges it when its class comes. */
export function missingClass(manifest: Manifest, facts: Facts): Doubt | undefined {
  const { file, outline, group, kind, name } = manifest;
  const pool = kindOf(group, kind) === "NodePool" ? facts.view.get("NodePool", name) : undefined;
  if (!pool || classOf(pool, facts) || isAutoMode(pool)) return undefined;
  const className = classNameOf(pool);
  const others = [...facts.view.list("EC2NodeClass")].map((each) => each.name);
  const why =
    className === undefined
      ? `its nodeClassRef names no EC2NodeClass in the group ${quote(KARPENTER_AWS)}.`
      : `its EC2NodeClass ${quote(className)} is missing.${didYouMean(className, others) || " Name its file too, or a cluster with --kubeconfig."}`;
  const { line } = outlineAt(outline, ["spec", "template", "spec", "nodeClassRef", "name"]);
  const message = `The maxPods of ${titleOf(manifest)} was not judged: ${why}`;
  return { file, line, code: "missing-class", message, facts: { nodePool: name, nodeClass: className } };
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
  const { file, outline, group, kind, name, value } = manifest;
  const place = { file, line: outline.line };
  if (group === TERRAFORM && kind.endsWith("_manifest")) {
    return [
      {
        ...place,
        code: "other-format",
        message: `${quote(name)} was not judged: its manifest is known only after the apply.`,
      },
    ];
  }
  const { apiVersion, kind: _, metadata, status, ...content } = value;
  const text = ABOUT_OTHERS.test(kind) ? "" : JSON.stringify(content, withoutSelectors);
  if (mentionOfMaxPods(text) < 0) return [];
  const held = /\b(EC2NodeClass|NodePool|Provisioner)\b/.exec(text)?.[1];
  const what = held ? `holds ${held === "EC2NodeClass" ? "an" : "a"} ${held}` : "sets maxPods";
  return [
    {
      ...place,
      code: "embedded-object",
      message: `${titleOf(manifest)} ${what}, which was not judged. Check what it renders to.`,
    },
  ];
}

/** A misspelt kind would otherwise pass as one that no rule reads. */
export function kindTypos({ file, outline, group, kind }: Manifest): Doubt[] {
  const nearReview = group === "admission.k8s.io" && kind !== "AdmissionReview";
  if (!nearReview && (!group.startsWith("karpenter.") || kindOf(group, kind))) return [];
  const ours = ALL_KINDS.filter((known) => KINDS[known].custom);
  const home = ours.find((known) => known === kind);
  const hint = home
    ? ` Did you mean the group "${KINDS[home].group}"?`
    : didYouMean(kind.normalize("NFKC"), [...ours, "AdmissionReview"]);
  const message = `${JSON.stringify(group)} has no kind ${JSON.stringify(kind)}, so it was not checked.${hint}`;
  const { line } = outlineAt(outline, ["kind"]);
  return hint ? [{ file, line, code: "unknown-kind", message, facts: { group, kind } }] : [];
}
