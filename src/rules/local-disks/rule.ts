import { AUTOSCALER_READS } from "../../cluster/autoscalers.ts";
import { ALLOWED, type Finding, refused } from "../../cluster/finding.ts";
import { claimsOf } from "../../cluster/storage/claims.ts";
import type { HiddenNeed } from "../../ledger/hidden.ts";
import { cachesOf, cameAfter, entryLacking, lacks, storageNeeds, wantingVolumes } from "../../ledger/hidden.ts";
import { LEDGER_READS, type Ledger } from "../../ledger/ledger.ts";
import { isSupply, isTooLarge } from "../../ledger/storage.ts";
import { unshared } from "../../ledger/tally.ts";
import { NONE } from "../../objects/fields.ts";
import { SELECTED_NODE } from "../../objects/labels.ts";
import { quote } from "../../plumbing/text.ts";
import { DEADLINE_MS, isExempt } from "../room.ts";
import type { Binding, Context, Rule } from "../rule.ts";
import { steer } from "./steer.ts";
import { describeDemand, factsOfDemand } from "./wording.ts";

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
  reads: [
    ...LEDGER_READS,
    ...AUTOSCALER_READS,
    "CSIStorageCapacity",
    "ResourceQuota",
    "NodePool",
    "EC2NodeClass",
    "NodeClass",
  ],
  decides: { pod: steer, selection: guardSelection, binding: guardCaches },
  marks: { marker: ["disks", "space"] },
};
