import { isDeepStrictEqual } from "node:util";
import { warned } from "../cluster/finding.ts";
import { tolerates } from "../cluster/matching.ts";
import { claimsOf, pinnedNode } from "../cluster/storage/claims.ts";
import type { Engine } from "../engine/engine.ts";
import { Patch } from "../engine/patch.ts";
import type { Request } from "../engine/request.ts";
import type { Edit, Steering, Verdict } from "../engine/verdict.ts";
import type { HiddenNeed } from "../ledger/hidden.ts";
import { mountsOf } from "../ledger/needs.ts";
import { NO_LABELS, NONE } from "../objects/fields.ts";
import { INSTANCE_TYPE, type Labels, type Toleration, ZONE } from "../objects/labels.ts";
import { MARKER, OWN_TAINTS } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import { ownTaintOf } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { termsIn } from "../objects/terms.ts";
import { oncePer } from "../plumbing/cache.ts";
import { printable, quote } from "../plumbing/text.ts";
import { type Path, valueAt } from "../plumbing/values.ts";
import type { Context, PodFinding, Rule } from "../rules/rule.ts";
import { claimKeysOf } from "../store/indexes.ts";
import { type ClusterView, first } from "../store/view.ts";
import { carrierOf, seesCarrier } from "./carriers.ts";
import { isCounted, limitsSteer, markerOf, markersInUse, TAKES_DISK } from "./choice.ts";
import { expectedPod } from "./expected.ts";
import { mayPreempt } from "./opening.ts";
import { taintFor, taintsInUse } from "./taint.ts";
import { termFor } from "./term.ts";

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const ANTI_AFFINITY: Path = ["spec", "affinity", "podAntiAffinity", REQUIRED];
const NODE_TERMS: Path = ["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];
const PREFERENCES: Path = ["spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"];
const LABELS: Path = ["metadata", "labels"];
const ANNOTATIONS: Path = ["metadata", "annotations"];

function firstKey(term: unknown): string {
  const key = valueAt(term, ["labelSelector", "matchExpressions", 0, "key"]);
  return typeof key === "string" ? key : "";
}

/** A node need match only one term, so each gets the exclusion; but an empty one matches no node, and must stay so. */
function excludeTypes(patch: Patch, pod: unknown, values: readonly string[]): void {
  const exclusion = { key: INSTANCE_TYPE, operator: "NotIn", values };
  const terms = (valueAt(pod, NODE_TERMS) ?? []) as readonly unknown[];
  if (terms.length === 0) patch.add([...NODE_TERMS, "-"], { matchExpressions: [exclusion] });
  terms.forEach((term, position) => {
    if (valueAt(term, ["matchExpressions", 0]) ?? valueAt(term, ["matchFields", 0])) {
      patch.add([...NODE_TERMS, position, "matchExpressions", "-"], exclusion);
    }
  });
}

/** Whether it had to be added. Karpenter heeds only the heaviest preference. */
function avoidZones(patch: Patch, pod: unknown, values: readonly string[]): boolean {
  const term = { weight: 100, preference: { matchExpressions: [{ key: ZONE, operator: "NotIn", values }] } };
  const isThere = ((valueAt(pod, PREFERENCES) ?? []) as readonly unknown[]).some((each) =>
    isDeepStrictEqual(each, term),
  );
  if (!isThere) patch.add([...PREFERENCES, "-"], term);
  return !isThere;
}

/** How the keys of a rule's labels and terms start. In a new pod, any that it did not ask for were copied, and go. */
const prefixesOf = oncePer(({ marks }: Rule): readonly string[] => {
  const ofNeed = (kind: HiddenNeed["kind"]): string[] =>
    kind === "room" ? [MARKER.full] : [MARKER.noDisk, TAKES_DISK];
  return marks?.marker ? [MARKER.any, ...marks.marker.flatMap(ofNeed)] : [];
});

/** The tolerations that a pod lacks, of our taints that are in use. */
function tolerationsFor({ placement }: Pod, view: ClusterView): Toleration[] {
  const keys = taintsInUse(view).filter((key) => !tolerates(placement.tolerations, { key, effect: "NoSchedule" }));
  return keys.map((key) => ({ key, operator: "Exists" }));
}

function choose(pod: Pod, findings: readonly PodFinding[], context: Context): readonly PodFinding[] {
  const { view } = context;
  const chosen = findings.filter(({ need, ignoresTaint }) => {
    if (ignoresTaint)
      return (ignoresTaint === "always" || mayPreempt(pod, view)) && tolerationsFor(pod, view).length > 0;
    return need?.kind !== "room" || !limitsSteer(pod, mountsOf(pod, context), context);
  });
  // A term would put the pod under a quota that the user never meant it to fall under.
  const quota = chosen.some(({ need }) => need) && first(view.find("affinityQuotasByNamespace", pod.namespace));
  if (!quota) return chosen;
  const message = `No anti-affinity added: ResourceQuota ${quote(quota.name)} limits CrossNamespacePodAffinity.`;
  return [
    warned("quota-limits-affinity", message, { facts: { quota: quota.name } }),
    ...chosen.filter(({ need }) => !need),
  ];
}

/** One JSON Patch that makes a new pod hold what the rules want, and none of our labels and terms besides. */
function patchFor(
  pod: Pod,
  edits: readonly Edit[],
  { object, uid }: Request,
  context: Context,
): Pick<Verdict, "patch" | "expected"> {
  const patch = new Patch(object);
  const terms = (valueAt(object, ANTI_AFFINITY) ?? []) as readonly unknown[];
  const labels = (valueAt(object, LABELS) ?? {}) as Labels;
  const { term, labels: wantedLabels = NO_LABELS } =
    termFor(
      pod,
      edits.flatMap(({ wanted }) => wanted),
      uid,
      context,
    ) ?? {};
  const explained = new Set<Edit>();
  /** Whether a key is an enforcing rule's. If it is, that rule is about to change the pod, and must say why. */
  const claimed = (key: string): boolean => {
    const isOwner = ({ rule }: Edit): boolean => prefixesOf(rule).some((prefix) => key.startsWith(prefix));
    const owners = key.startsWith("slotkeeper.io/") ? edits.filter(isOwner) : NONE;
    for (const edit of owners) explained.add(edit);
    return owners.length > 0;
  };

  const kept = term ? terms.findIndex((each) => isDeepStrictEqual(each, term)) : -1;
  if (term && kept < 0 && claimed(firstKey(term))) patch.add([...ANTI_AFFINITY, "-"], term);
  for (const key in labels) if (wantedLabels[key] === undefined && claimed(key)) patch.remove([...LABELS, key]);
  for (const [key, value] of Object.entries(wantedLabels)) {
    if (labels[key] !== value && claimed(key)) patch.add([...LABELS, key], value);
  }
  // From the end, so that each removal leaves the positions of the others as they were.
  for (let position = terms.length - 1; position >= 0; position--) {
    if (position !== kept && claimed(firstKey(terms[position]))) patch.remove([...ANTI_AFFINITY, position]);
  }

  for (const edit of edits) {
    for (const { ignoresTaint, excludedTypes, avoidedZones } of edit.wanted) {
      for (const each of ignoresTaint ? tolerationsFor(pod, context.view) : NONE)
        patch.add(["spec", "tolerations", "-"], each);
      if (excludedTypes) excludeTypes(patch, object, excludedTypes);
      const avoids = avoidedZones && avoidZones(patch, object, avoidedZones);
      if (ignoresTaint || excludedTypes || avoids) explained.add(edit);
    }
    const why = edit.wanted.map(({ message }) => printable(message)).join(" ");
    if (explained.has(edit) && (why || !term)) {
      patch.add(
        [...ANNOTATIONS, `slotkeeper.io/${edit.rule.name}`],
        why || "Removed terms that were made for another pod.",
      );
    }
  }
  return { patch: patch.operations, expected: expectedPod(pod, term ? termsIn([term]) : NONE, context) };
}

function limitSteers(pod: Pod, node: Node, context: Context): boolean {
  const { view } = context;
  const mounts = mountsOf(pod, context);
  const present = new Set(
    [...view.find("podsByNode", node.name)].flatMap((other) => (other.nodeName ? claimKeysOf(other) : NONE)),
  );
  const isLimited = view.get("CSINode", node.name)?.limited.includes(mounts[0]?.driver ?? "") ?? false;
  return isLimited && isCounted(mounts, context) && claimKeysOf(pod).some((claim) => !present.has(claim));
}

/** Whether a limit or a marker can keep the pod from this node at its next try, if the node lacks what it needs. */
function steers(pod: Pod, node: Node, need: HiddenNeed, context: Context): boolean {
  const { view } = context;
  if (pinnedNode(pod, claimsOf(pod, view), view)) return false;
  const avoided = pod.terms.flatMap(({ parts }) => parts);
  if (need.kind !== "room")
    return (
      avoided.includes(markerOf(need)) && markersInUse(context).has(markerOf(need)) && seesCarrier(pod, node, context)
    );
  return (
    (avoided.some((part) => part.startsWith(MARKER.full)) && seesCarrier(pod, node, context)) ||
    limitSteers(pod, node, context)
  );
}

/** Whether the marks of a rule would keep the pod's replacement off this node. */
export function steersReplacement(pod: Pod, node: Node, { marks }: Rule, engine: Engine): boolean {
  const context = engine.context();
  if (marks?.taint) {
    // The toleration that we give to a tainted node's pods names a value, and is not in their template.
    const own = pod.placement.tolerations.filter(({ key = "", value }) => !(OWN_TAINTS.includes(key) && value));
    // A node without a free slot is tainted as soon as it has one.
    const closes = !!ownTaintOf(node) || engine.ledgerOf(node).free.slots <= 0;
    return closes && !tolerates(own, taintFor(node, context));
  }
  const mounts = mountsOf(pod, context);
  if (limitsSteer(pod, mounts, context))
    return context.view.get("CSINode", node.name)?.limited.includes(mounts[0]?.driver ?? "") ?? false;
  return !!carrierOf(node, context) && !first(context.view.find("affinityQuotasByNamespace", pod.namespace));
}

/** How new pods and bindings meet the marks. */
export const STEERING: Steering = { choose, patch: patchFor, steers };
