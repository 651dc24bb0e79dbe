import type { Finding } from "../../cluster/finding.ts";
import type { Demand } from "../../cluster/storage/classes.ts";
import { listedSizes } from "../../ledger/storage.ts";
import { formatSize } from "../../objects/quantity.ts";
import { quote } from "../../plumbing/text.ts";

/** `70Gi (40Gi + 30Gi) of StorageClass "thin"`. */
export function describeDemand({ store, sizes, total }: Demand): string {
  const parts = sizes.length > 1 ? ` (${listedSizes(sizes, " + ")})` : "";
  return `${formatSize(total)}${parts} of StorageClass ${quote(store.name)}`;
}

export function factsOfDemand({ store, sizes, total }: Demand): Finding["facts"] {
  return { storageClass: store.name, claims: sizes.length, neededBytes: total };
}
