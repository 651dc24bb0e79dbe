import { defaultClass } from "../cluster/storage/claims.ts";
import { localClasses } from "../cluster/storage/classes.ts";
import { mountsOf } from "../ledger/needs.ts";
import { type Expression, HOSTNAME, type Labels } from "../objects/labels.ts";
import { MARKER } from "../objects/mark-keys.ts";
import { type Pod, SYSTEM_CRITICAL } from "../objects/pod.ts";
import { anyOf, MOST_PARTS, mountPass, naming, podPassPrefix, UNSHARED } from "../objects/terms.ts";
import { digest } from "../plumbing/digest.ts";
import type { Context, PodFinding } from "../rules/rule.ts";
import { carrierNamespaces, mayLackCarriers } from "./carriers.ts";
import { labelName, markerOf, TAKES_DISK } from "./choice.ts";

/** A required anti-affinity term, as it stands in a pod. */
export interface PodTerm {
  readonly topologyKey: string;
  readonly labelSelector: { readonly matchExpressions: readonly Expression[] };
  readonly namespaces: readonly string[];
}

/** Past this, pods of different namespaces may be planned onto one node, and are then parted by its marker. */
const MOST_RIVALS = 32;

/** The namespaces are listed. A selector would let any tenant forge the marker, and the scheduler would retry no pod. */
export function markerTerm(marker: string, more: readonly Expression[], namespaces: readonly string[]): PodTerm {
  const labelSelector = { matchExpressions: [{ key: marker, operator: "Exists" }, ...more] };
  return { labelSelector, namespaces, topologyKey: HOSTNAME };
}

/** A pod has no uid yet, and perhaps no name. Then the first review of it names the pass, and a second keeps that. */
function podPassOf({ namespace, name, generateName, terms }: Pod, review: string | undefined): string {
  const prefix = podPassPrefix(namespace);
  const present = name ? undefined : terms.flatMap(({ passes }) => passes).find((pass) => pass.startsWith(prefix));
  return present ?? prefix + digest(name || generateName + (review ?? ""));
}

/**
 * The value with which a pod that takes a node's only disk shows the marker itself, so that the autoscaler plans a node
 * for each such pod. Pods that want the disk through one claim have the same, and may share it.
 */
export function takenAs(pod: Pod, { takes }: PodFinding, context: Context): string | undefined {
  // Where only these labels part two pods, one could preempt the other, to no avail: the disk would still be taken.
  const isOnDemand = localClasses(context.view).get(takes?.className ?? "")?.onDemand;
  if (!takes || (isOnDemand && pod.priority !== 0 && mayLackCarriers(context))) return undefined;
  return takes.ephemeral || !takes.key ? UNSHARED : digest(takes.key);
}

/** The namespaces that wait for a disk of the class. Of two pods, it is enough that the later one lists the other's. */
function rivalsOf({ namespace }: Pod, className: string, { view, config }: Context): string[] {
  if (!config.localDisks.acrossNamespaces) return [namespace];
  const others = [...view.values("claimsByClassAndNamespace")].flatMap((value) => {
    const [asked = "", waiting = ""] = value.split(" ");
    return (asked || defaultClass(view)?.name) === className ? waiting : [];
  });
  return [namespace, ...others.sort().slice(0, MOST_RIVALS)];
}

/** The pass of the nodes that run its companion, if sharing that is all that the pod needs. */
function sharingPass(pod: Pod, wanted: readonly PodFinding[], context: Context): string[] {
  const [mount, ...others] = mountsOf(pod, context);
  const isEnough =
    others.length === 0 && (pod.claims.length === 1 || wanted.every(({ need }) => need?.kind === "room"));
  return mount?.key && isEnough ? [mountPass(mount.key)] : [];
}

/**
 * The one term that says all that a pod is to avoid, and the labels that it shows to pods that are planned along with
 * it. With a second term, the scheduler would not retry the pod when a marker lifts. Its own pass keeps the descheduler
 * from evicting the pod once its node is marked.
 */
export function termFor(
  pod: Pod,
  findings: readonly PodFinding[],
  review: string | undefined,
  context: Context,
): { readonly term: PodTerm; readonly labels: Labels } | undefined {
  const avoided = findings
    .map((finding) => finding.need && { finding, marker: markerOf(finding.need) })
    .filter((each) => each !== undefined)
    .slice(0, MOST_PARTS);
  const parts = avoided.map(({ marker }) => marker).sort();
  const isJoint = parts.length > 1;
  const marker = isJoint ? anyOf(parts) : parts[0];
  if (marker === undefined) return undefined;
  const labels: Record<string, string> = {};
  const namespaces =
    pod.priority >= SYSTEM_CRITICAL ? [context.config.markers.namespace] : [...carrierNamespaces(context)];
  for (const { finding, marker: part } of avoided.sort((a, b) => (a.marker < b.marker ? -1 : 1))) {
    const [value, className = ""] = [takenAs(pod, finding, context), finding.takes?.className];
    if (!value) continue;
    Object.assign(labels, {
      [TAKES_DISK + labelName(className)]: value,
      [part]: value,
      [marker]: labels[marker] ?? value,
    });
    namespaces.push(...rivalsOf(pod, className, context));
  }
  const own = labels[marker];
  const passes = [
    ...sharingPass(
      pod,
      avoided.map(({ finding }) => finding),
      context,
    ),
    podPassOf(pod, review),
    ...(pod.priority > 0 ? [MARKER.preemptible] : []),
  ];
  const more = [
    ...(own && own !== UNSHARED ? [{ key: marker, operator: "NotIn", values: [own] }] : []),
    ...passes.map((key) => ({ key, operator: "DoesNotExist" })),
    ...(isJoint ? parts.map(naming) : []),
  ];
  return { term: markerTerm(marker, more, [...new Set(namespaces)]), labels };
}
