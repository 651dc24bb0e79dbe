import { ALLOWED, type Finding, patched, warned } from "../../cluster/finding.ts";
import { pinnedNode, type ResolvedClaim } from "../../cluster/storage/claims.ts";
import type { Demand } from "../../cluster/storage/classes.ts";
import {
  declaredPerNode,
  declaredSize,
  demandsIn,
  localClasses,
  SIZE_PER_NODE,
  VOLUMES_PER_NODE,
} from "../../cluster/storage/classes.ts";
import { cachesOf, type HiddenNeed, storageNeeds, wantingVolumes } from "../../ledger/hidden.ts";
import { mountsOf } from "../../ledger/needs.ts";
import type { Pod } from "../../objects/pod.ts";
import type { StorageClass } from "../../objects/storage.ts";
import { quote } from "../../plumbing/text.ts";
import type { ClusterView } from "../../store/view.ts";
import { derived } from "../../store/view.ts";
import type { Context, PodFinding } from "../rule.ts";
import { sizingOf } from "./too-large.ts";
import { describeDemand, factsOfDemand } from "./wording.ts";

const FOR_CACHE = ", counting its companions' caches";

const smallestDisks = derived((view): ReadonlyMap<string, number> => {
  const smallest = new Map<string, number>();
  for (const name of localClasses(view).keys()) {
    for (const { size = Number.POSITIVE_INFINITY } of view.find("volumesByClass", name))
      smallest.set(name, Math.min(size, smallest.get(name) ?? size));
  }
  return smallest;
});

/** Where every disk would do, the marker that only counts them is enough, and it stands before any pod asks. */
function needsSizes({ store, sizes }: Demand, view: ClusterView): boolean {
  return store.isStatic && (sizes.at(-1) ?? 0) > (smallestDisks(view).get(store.name) ?? Number.POSITIVE_INFINITY);
}

function keepOffTakenDisks(
  need: HiddenNeed & { readonly kind: "disks" },
  claims: readonly ResolvedClaim[],
  demands: readonly Demand[],
  view: ClusterView,
): PodFinding {
  const { className, count, isForCache } = need;
  const perNode = localClasses(view).get(className)?.perNode;
  const sized = demands.find((demand) => demand.store.name === className && needsSizes(demand, view));
  const disks = count === 1 ? "a free disk" : `${count} free disks`;
  const what = sized ? `for ${describeDemand(sized)}` : `of StorageClass ${quote(className)}`;
  const message = `Keeps off nodes that lack ${disks} ${what} (up to ${perNode} per node)${isForCache ? FOR_CACHE : ""}.`;
  return {
    ...patched("avoids-taken-disks", message, { facts: { storageClass: className, disks: count, perNode } }),
    need: sized ? { kind: "space", demand: sized } : need,
    takes: perNode === 1 && !isForCache ? claims.find((claim) => claim.className === className) : undefined,
  };
}

function keepOffFullStores(demand: Demand): PodFinding {
  const message = `Keeps off nodes that lack ${describeDemand(demand)}.`;
  return {
    ...patched("avoids-used-up-storage", message, { facts: factsOfDemand(demand) }),
    need: { kind: "space", demand },
  };
}

const ANNOTATIONS = [
  { annotation: VOLUMES_PER_NODE, read: declaredPerNode, expected: "a count from 1" },
  { annotation: SIZE_PER_NODE, read: declaredSize, expected: "a size such as 100Gi" },
];

function badAnnotations(storageClass: StorageClass): Finding[] {
  const { name, annotations } = storageClass;
  return ANNOTATIONS.filter(({ read }) => Number.isNaN(read(storageClass))).map(({ annotation, expected }) =>
    warned(
      "unreadable-annotation",
      `StorageClass ${JSON.stringify(name)}: ${annotation} is ${JSON.stringify(annotations[annotation])}, not ${expected}; ignored.`,
      { facts: { storageClass: name, annotation } },
    ),
  );
}

export function steer(pod: Pod, context: Context, claims: readonly ResolvedClaim[]): readonly PodFinding[] {
  const { view } = context;
  const wanting = [...wantingVolumes(claims, view), ...cachesOf(mountsOf(pod, context, claims))];
  if (wanting.length === 0) return ALLOWED;
  const names = [...new Set(wanting.map(({ className = "" }) => className))];
  const warnings = names.flatMap((name) => view.get("StorageClass", name) ?? []).flatMap(badAnnotations);
  const counted = storageNeeds(wanting, view).filter((need) => need.kind === "disks");
  // A static class with a volume that several nodes can use is not local.
  const demands = demandsIn(wanting, view).filter(({ store }) => !store.isStatic || localClasses(view).has(store.name));
  if (counted.length + demands.length === 0 || pinnedNode(pod, claims, view)) return warnings;

  const { findings, isHopeless } = sizingOf(pod, demands, context);
  if (isHopeless) return [...warnings, ...findings];
  return [
    ...warnings,
    ...counted.map((need) => keepOffTakenDisks(need, wanting, demands, view)),
    ...demands.filter(({ store }) => !store.isStatic).map(keepOffFullStores),
    ...findings,
  ];
}
