import type { InstalledDriver } from "../cluster/drivers/installed.ts";
import { patched, type Selected } from "../cluster/drivers/juicefs-patches.ts";
import { ANY_VALUE, type Driver } from "../cluster/drivers/table.ts";
import type { ResolvedClaim } from "../cluster/storage/claims.ts";
import { type Labels, SYSTEM_NAMESPACE } from "../objects/labels.ts";
import type { Pod } from "../objects/pod.ts";
import { parseMillicores, parseUnits } from "../objects/quantity.ts";
import type { Requests } from "../objects/requests.ts";
import type { Volume } from "../objects/storage.ts";
import type { ClusterView } from "../store/view.ts";
import { type Footprint, onePod } from "./resources.ts";
import type { Companion, Mount } from "./tally.ts";

function attribute(attributes: Labels, names: readonly string[], parse: typeof parseUnits): number | undefined {
  const value = names.map((name) => attributes[name]).find(Boolean);
  const parsed = value === undefined ? undefined : parse(value);
  return parsed === undefined || parsed < 0 ? undefined : parsed;
}

export function companionRequests(driver: Driver, attributes: Labels): Requests {
  const { requests, requestAttributes: names } = driver;
  const cpu = (names && attribute(attributes, names.cpu, parseMillicores)) ?? requests.cpu;
  const memory = (names && attribute(attributes, names.memory, parseUnits)) ?? requests.memory;
  return { cpu, memory };
}

export function companionFootprint(driver: Driver, attributes: Labels): Footprint {
  return onePod(companionRequests(driver, attributes), !driver.hostNetwork);
}

/**
 * What must be equal for two pods to share a companion. It names the claim and not the volume, which comes to the same
 * and is known before the claim is bound. The claim also fixes the namespace and the mount options.
 */
export function shareKey(driver: Driver, claim: string, attributes: Labels, workload: Pod): string | undefined {
  if (driver.sharing === "never") return undefined;
  if (driver.sharing === "volume") return claim;
  const account = attributes.authenticationSource === "pod" ? workload.serviceAccount : "";
  return `${claim}/${workload.fsGroup ?? ""}/${account}`;
}

/** The volume that the companion of a volume with these attributes claims for itself. */
export function cacheOf({ cacheAttributes: names }: Driver, attributes: Labels): Mount["cache"] {
  const className = names && attributes[names.className];
  if (!className || Object.entries(names.onlyWith).some(([key, value]) => attributes[key] !== value)) return undefined;
  return { className, size: attribute(attributes, [names.size], parseUnits) ?? 0 };
}

export function groupOf(
  driver: Driver,
  volume: { readonly name: string; readonly handle: string | undefined },
): string {
  return `${driver.name}/${(driver.volumeShownBy && volume[driver.volumeShownBy.as]) ?? ""}`;
}

function isCompanionOf(driver: Driver, pod: Pod): boolean {
  if (driver.namespace !== undefined && driver.namespace !== pod.namespace) return false;
  for (const key in driver.labels) {
    const value = pod.labels[key];
    if (value === undefined || (driver.labels[key] !== ANY_VALUE && driver.labels[key] !== value)) return false;
  }
  return true;
}

/** What a pod serves, if it is a companion. */
export function asCompanion(drivers: readonly Driver[], pod: Pod): Companion | undefined {
  const driver = drivers.find((candidate) => isCompanionOf(candidate, pod));
  if (!driver) return undefined;
  const has = (annotation: string | undefined): boolean => !!annotation && pod.annotations[annotation] === "true";
  const key = driver.volumeShownBy?.key;
  const group = `${driver.name}/${(key && (pod.annotations[key] ?? pod.labels[key])) ?? ""}`;
  if (pod.deleting || has(driver.closingAnnotation)) return { group, state: "closing" };
  const madeBy = driver.release && /\d+\.\d+\.\d+/.exec(pod.labels[driver.release.label] ?? "")?.[0];
  const isOutdated = madeBy && driver.installed && madeBy !== driver.installed;
  return { group, state: isOutdated || has(driver.retiredAnnotation) ? "retired" : "open" };
}

export function isPlaceholder(drivers: readonly Driver[], pod: Pod): boolean {
  return drivers.some(
    ({ namespace, headroom }) =>
      headroom && namespace === pod.namespace && pod.labels[headroom.placeholderLabel] !== undefined,
  );
}

/** Whether a pod is a companion by more than its own labels. A driver from the config may lack a namespace to go by. */
export function isSureCompanion(drivers: readonly Driver[], pod: Pod): boolean {
  return drivers.some(
    (driver) => isCompanionOf(driver, pod) && (driver.namespace ?? SYSTEM_NAMESPACE) === pod.namespace,
  );
}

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
