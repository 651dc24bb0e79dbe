import { AUTOSCALER_READS } from "../../cluster/autoscalers.ts";
import type { Finding } from "../../cluster/finding.ts";
import { ALLOWED, refused } from "../../cluster/finding.ts";
import { claimsOf } from "../../cluster/storage/claims.ts";
import type { HiddenNeed } from "../../ledger/hidden.ts";
import {
  cachesOf,
  cameAfter,
  freeDisksOn,
  lacks,
  lacksSpace,
  storageNeeds,
  wantingVolumes,
} from "../../ledger/hidden.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { LEDGER_READS } from "../../ledger/ledger.ts";
import { supplyFor } from "../../ledger/storage.ts";
import { unshared } from "../../ledger/tally.ts";
import { NONE } from "../../objects/fields.ts";
import { SELECTED_NODE } from "../../objects/labels.ts";
import { counted, quote } from "../../plumbing/text.ts";
import type { ClusterView } from "../../store/view.ts";
import { DEADLINE_MS, isExempt } from "../room.ts";
import type { Binding, Context, Rule } from "../rule.ts";
import { noFreeDisk } from "./no-free-disk.ts";
import { noLocalStorage } from "./no-space.ts";
import { steer } from "./steer.ts";
import { claimTooLarge } from "./too-large.ts";
import { describeDemand, describeSupply, factsOfDemand } from "./wording.ts";

function refusalFor(need: HiddenNeed, { node, storage }: Ledger, whose: string, view: ClusterView): Finding[] {
  const refuse = (code: string, has: string, needs: string, facts: Finding["facts"]): Finding[] => [
    refused(code, `Node ${quote(node.name)} has ${has}, and ${whose} ${needs}.`, {
      facts: { node: node.name, ...facts },
      deadlineMs: DEADLINE_MS,
    }),
  ];
  if (need.kind === "disks") {
    const { className, count } = need;
    const free = Math.max(0, freeDisksOn(node, className, view) ?? 0);
    const has = `${counted(free, "free disk")} of StorageClass ${quote(className)}`;
    return refuse(noFreeDisk.code, has, String(count), { storageClass: className, needed: count, free });
  }
  const supply = need.kind === "space" && supplyFor(need.demand.store, storage);
  if (!supply) return [];
  const facts = { ...factsOfDemand(need.demand), freeBytes: supply.free };
  return refuse(noLocalStorage.code, describeSupply(supply), describeDemand(need.demand), facts);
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
    need.kind === "space" && cameAfter(pod, node, context) && lacksSpace(need.demand, ledger.storage, "empty");
  const short = storageNeeds(claims, view).find(
    (need) => lacks(need, ledger, context) && context.steers(pod, node, need) && !isInVain(need),
  );
  return short ? refusalFor(short, ledger, "the pod needs", view) : ALLOWED;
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
  return short
    ? refusalFor(short, ledger, "with this pod, the caches of companions to come need", context.view)
    : ALLOWED;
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
  causes: [claimTooLarge, noFreeDisk, noLocalStorage],
};
