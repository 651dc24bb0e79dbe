import type { InstalledDriver } from "../cluster/drivers/installed.ts";
import { patched, type Selected } from "../cluster/drivers/juicefs-patches.ts";
import type { ResolvedClaim } from "../cluster/storage/claims.ts";
import type { Labels } from "../objects/placement.ts";
import type { Volume } from "../objects/storage.ts";
import type { ClusterView } from "../store/view.ts";
import { companionRequests } from "./companions.ts";
import { type Footprint, onePod } from "./resources.ts";

export function selectedAs({ key, className, annotations }: ResolvedClaim, view: ClusterView): Selected {
  // Only a claim that exists has annotations, however few.
  const labels = key && annotations ? view.get("PersistentVolumeClaim", key)?.labels : undefined;
  return { name: key?.slice(key.indexOf("/") + 1), className, labels };
}

/** What a companion takes, once the driver's own config has had its say. */
export function installedFootprint(driver: InstalledDriver, attributes: Labels, claim?: Selected): Footprint {
  const { patches = [], stated } = driver;
  const own = companionRequests(driver, attributes);
  const { requests, hostNetwork } = patched({ requests: own, hostNetwork: driver.hostNetwork }, patches, claim);
  const cpu = (stated?.requests?.cpu === undefined ? requests : own).cpu;
  const memory = (stated?.requests?.memory === undefined ? requests : own).memory;
  return onePod({ cpu, memory }, !(stated?.hostNetwork ?? hostNetwork));
}

const PUBLISH_SECRET = ["name", "namespace"].map((part) => `csi.storage.k8s.io/node-publish-secret-${part}`);

/**
 * What a companion serves if that is more than one volume: a class, by its name, or "" for a file system. A file
 * system is named only in a Secret, so all volumes may be of the same one.
 */
export function sharedAcross(
  driver: InstalledDriver,
  source: Pick<Volume, "name" | "handle">,
  claim: ResolvedClaim | undefined,
  view: ClusterView,
): string | undefined {
  // JuiceFS finds the class through the volume that is named like the handle, as a provisioned one is.
  const className = driver.sharesByClass && source.name === source.handle ? claim?.className : undefined;
  if (!className) return driver.sharesByFileSystem ? "" : undefined;
  const parameters = view.get("StorageClass", className)?.parameters;
  return PUBLISH_SECRET.some((key) => parameters?.[key]?.includes("$")) ? undefined : className;
}
