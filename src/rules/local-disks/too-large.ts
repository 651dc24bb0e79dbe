import { hasClusterAutoscaler } from "../../cluster/autoscalers.ts";
import { advice, type Finding, warned } from "../../cluster/finding.ts";
import { type Demand, localStores, SIZE_PER_NODE } from "../../cluster/storage/classes.ts";
import { footprintOf } from "../../ledger/resources.ts";
import { isTooLarge, listedSizes, storageOf, supplyFor } from "../../ledger/storage.ts";
import type { Pod } from "../../objects/pod.ts";
import { formatSize } from "../../objects/quantity.ts";
import { quote } from "../../plumbing/text.ts";
import { type Ceiling, ceilingOf, mostInstanceStore } from "../../sizing/instance-store.ts";
import { type DiskWant, typesLacking } from "../../sizing/too-small.ts";
import { first } from "../../store/view.ts";
import { exclusionOf } from "../exclusions.ts";
import type { Context, PodFinding } from "../rule.ts";

/** `70Gi (40Gi + 30Gi) of StorageClass "thin"`. */
export function describeDemand({ store, sizes, total }: Demand): string {
  const parts = sizes.length > 1 ? ` (${listedSizes(sizes, " + ")})` : "";
  return `${formatSize(total)}${parts} of StorageClass ${quote(store.name)}`;
}

export function factsOfDemand({ store, sizes, total }: Demand): Finding["facts"] {
  return { storageClass: store.name, claims: sizes.length, neededBytes: total };
}

interface Bounded {
  readonly demand: Demand;
  readonly ceiling: Ceiling;
}

export interface Sizing {
  /** The exclusion of the types that are too small, or a warning. */
  readonly findings: readonly PodFinding[];
  /** It is sure that no launch can help, so no mark should ask for one. */
  readonly isHopeless: boolean;
}

export const NO_TYPE_FITS = "no-type-fits";

export const LARGER_DISKS = "Ask for less, or allow instance types with more local storage. Then delete the pod.";

function diskWant(bounded: readonly Bounded[], context: Context): DiskWant {
  return {
    classes: [...localStores(context.view).keys()],
    key: JSON.stringify(bounded.map(({ demand, ceiling }) => [demand.store, demand.total, ceiling.basis])),
    isMetBy: ({ type }, source) => bounded.every(({ demand, ceiling }) => demand.total <= ceiling.of(type, source)),
    isMetOn: (node) =>
      bounded.every(({ demand }) => {
        const storage = storageOf(node, context);
        return supplyFor(demand.store, storage) !== undefined && !isTooLarge(demand, storage);
      }),
  };
}

/** The autoscaler picks a type without regard to its disks. */
export function sizingOf(pod: Pod, demands: readonly Demand[], context: Context): Sizing {
  const over = demands.find(({ store, total }) => store.declared && total > store.declared);
  if (over) {
    const message = `No node can hold ${describeDemand(over)}: each has ${formatSize(over.store.declared ?? 0)}.`;
    const fixes = advice(`Ask for less, or correct ${SIZE_PER_NODE} on the class. Then delete the pod.`);
    return { findings: [warned(NO_TYPE_FITS, message, { facts: factsOfDemand(over), fixes })], isHopeless: true };
  }
  const sized = first(context.view.list("NodePool")) ? demands.filter(({ total }) => total > 0) : [];
  const bounded = sized
    .map((demand) => ({ demand, ceiling: ceilingOf(demand.store, context) }))
    .filter(({ ceiling }) => ceiling.basis === "sure" || ceiling.basis === "presumed");
  if (!bounded[0]) return { findings: [], isHopeless: false };

  const types = typesLacking(pod, footprintOf(pod), context, diskWant(bounded, context));
  const what = `the local storage for ${bounded.map(({ demand }) => describeDemand(demand)).join(" and ")}`;
  const facts = factsOfDemand(bounded[0].demand);
  if (types !== NO_TYPE_FITS) {
    return { findings: exclusionOf(pod, types, { purpose: "its volumes", what, facts }), isHopeless: false };
  }
  const largest = mostInstanceStore(context);
  const most = largest?.localNvmeGB
    ? `${largest.name} has the most, ${formatSize(largest.localNvmeGB * 1e9)}`
    : "none has any";
  return {
    findings: [
      warned(types, `No instance type that can be launched for it has ${what}. Of all pools' types, ${most}.`, {
        facts,
        fixes: advice(LARGER_DISKS),
      }),
    ],
    isHopeless: bounded.every(({ ceiling }) => ceiling.basis === "sure") && !hasClusterAutoscaler(context),
  };
}
