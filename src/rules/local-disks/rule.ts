import { ALLOWED, type Finding, patched, refused, warned } from "../../cluster/finding.ts";
import { claimsOf, pinnedNode, type ResolvedClaim } from "../../cluster/storage/claims.ts";
import {
  type Demand,
  declaredPerNode,
  declaredSize,
  demandsIn,
  localClasses,
  SIZE_PER_NODE,
  VOLUMES_PER_NODE,
} from "../../cluster/storage/classes.ts";
import {
  cachesOf,
  cameAfter,
  entryLacking,
  type HiddenNeed,
  lacks,
  storageNeeds,
  wantingVolumes,
} from "../../ledger/hidden.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { mountsOf } from "../../ledger/needs.ts";
import { isSupply, isTooLarge } from "../../ledger/storage.ts";
import { unshared } from "../../ledger/tally.ts";
import { NONE } from "../../objects/fields.ts";
import { SELECTED_NODE } from "../../objects/labels.ts";
import type { Pod } from "../../objects/pod.ts";
import type { StorageClass } from "../../objects/storage.ts";
import { quote } from "../../plumbing/text.ts";
import { type ClusterView, derived } from "../../store/view.ts";
import { DEADLINE_MS, isExempt, ROOM_READS } from "../room.ts";
import type { Binding, Context, PodFinding, Rule } from "../rule.ts";
import { describeDemand, factsOfDemand, sizingOf } from "./too-large.ts";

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

function steer(pod: Pod, context: Context, claims: readonly ResolvedClaim[]): readonly PodFinding[] {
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

function refusalFor(need: HiddenNeed, ledger: Ledger, whose: string, context: Context): Finding[] {
  const entry = entryLacking(need, ledger, context);
  if (!entry) return [];
  const refuse = (code: string, of: string, needs: string, facts: Finding["facts"]): Finding[] => [
    refused(code, `Node ${quote(ledger.node.name)} has ${entry.describe()}${of}, and ${whose} ${needs}.`, {
      facts: { node: ledger.node.name, ...facts },
      deadlineMs: DEADLINE_MS,
    }),
  ];
  if (need.kind === "disks") {
    const facts = { storageClass: need.className, needed: need.count, free: Math.max(0, entry.left) };
    return refuse("no-free-disk", ` of StorageClass ${quote(need.className)}`, String(need.count), facts);
  }
  if (need.kind !== "space" || !isSupply(entry)) return [];
  const facts = { ...factsOfDemand(need.demand), freeBytes: entry.free };
  return refuse("no-local-storage", "", describeDemand(need.demand), facts);
}

/**
 * The scheduler weighs each claim alone, against a figure that lags. Once one of a pod's volumes is made, the pod can go
 * nowhere else, so its binding would be too late to refuse.
 */
function guardSelection({ pod, node, ledger }: Binding, context: Context): readonly Finding[] {
  const { view } = context;
  const claims = wantingVolumes(claimsOf(pod, view), view);
  if (claims.some(({ annotations }) => annotations?.[SELECTED_NODE])) return ALLOWED;
  const isInVain = (need: HiddenNeed): boolean =>
    need.kind === "space" && cameAfter(pod, node, context) && isTooLarge(need.demand, ledger.storage);
  const short = storageNeeds(claims, view).find(
    (need) => lacks(need, ledger, context) && context.steers(pod, node, need) && !isInVain(need),
  );
  return short ? refusalFor(short, ledger, "the pod needs", context) : ALLOWED;
}

/** A companion claims its cache only after its workload is bound, and can then go to no other node. */
function guardCaches(binding: Binding, context: Context): readonly Finding[] {
  const { pod, node, need } = binding;
  if (!need.mounts.some(({ cache }) => cache) || isExempt(binding, context)) return ALLOWED;
  const { ledger } = binding;
  const own = unshared(need.mounts, ledger);
  if (cachesOf(own).length === 0 || context.hasPreempted(pod, node.name)) return ALLOWED;
  const starting = ledger.needs.flatMap(({ stage, mounts }) => (stage === "starting" ? mounts : NONE));
  const owed = new Map(
    starting.filter(({ group }) => ledger.unserved.has(group)).map((mount) => [mount.key ?? mount, mount]),
  );
  const short = storageNeeds(cachesOf([...own, ...owed.values()]), context.view).find((each) =>
    lacks(each, ledger, context),
  );
  return short ? refusalFor(short, ledger, "with this pod, the caches of companions to come need", context) : ALLOWED;
}

export const localDisks: Rule = {
  name: "local-disks",
  reads: [...ROOM_READS, "CSIStorageCapacity", "ResourceQuota"],
  decides: { pod: steer, selection: guardSelection, binding: guardCaches },
  marks: { marker: ["disks", "space"] },
};
