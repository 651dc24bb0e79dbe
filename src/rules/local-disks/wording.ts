import type { Finding } from "../../cluster/finding.ts";
import type { Demand } from "../../cluster/storage/classes.ts";
import type { Supply } from "../../ledger/storage.ts";
import { formatSize } from "../../objects/quantity.ts";
import { counted, quote } from "../../plumbing/text.ts";

const MOST_LISTED = 4;

function listed(sizes: readonly number[], separator: string): string {
  const largest = sizes.slice(-MOST_LISTED).reverse().map(formatSize);
  return [...largest, ...(sizes.length > MOST_LISTED ? ["..."] : [])].join(separator);
}

/** `70Gi (40Gi + 30Gi) of StorageClass "thin"`. */
export function describeDemand({ store, sizes, total }: Demand): string {
  const parts = sizes.length > 1 ? ` (${listed(sizes, " + ")})` : "";
  return `${formatSize(total)}${parts} of StorageClass ${quote(store.name)}`;
}

export function factsOfDemand({ store, sizes, total }: Demand): Finding["facts"] {
  return { storageClass: store.name, claims: sizes.length, neededBytes: total };
}

/** `20Gi free (100Gi - 40Gi used - 40Gi being provisioned)`, or `2 free disks (400Gi, 50Gi)`. */
export function describeSupply({ store, disks, free, largest, used, pending }: Supply): string {
  const sized = disks.filter(Number.isFinite);
  const whole = counted(disks.length, "free disk") + (sized.length > 0 ? ` (${listed(sized, ", ")})` : "");
  if (store.isStatic) return whole;
  if (!Number.isFinite(free)) return `room for volumes of up to ${formatSize(largest)}`;
  const taken = [used > 0 && `${formatSize(used)} used`, pending > 0 && `${formatSize(pending)} being provisioned`];
  const sum = [formatSize(free + used + pending), ...taken.filter(Boolean)];
  return [
    `${formatSize(free)} free${sum.length > 1 ? ` (${sum.join(" - ")})` : ""}`,
    largest < free && `at most ${formatSize(largest)} in one volume`,
    disks.length > 0 && whole,
  ]
    .filter(Boolean)
    .join(", ");
}
