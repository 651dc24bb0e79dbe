import { copiesLimits } from "../cluster/autoscalers.ts";
import { driversOf, type InstalledDriver } from "../cluster/drivers/installed.ts";
import { derivedFacts, type Facts } from "../cluster/facts.ts";
import { asCompanion, installedFootprint } from "../ledger/companions.ts";
import { mountsOf } from "../ledger/needs.ts";
import { type Footprint, RESOURCE_NAMES, RESOURCES } from "../ledger/resources.ts";
import type { Mount } from "../ledger/tally.ts";
import { NONE } from "../objects/fields.ts";
import type { Pod } from "../objects/pod.ts";
import { first, summary } from "../store/derived.ts";
import { claimKeysOf } from "../store/indexes.ts";

const showsLimits = summary((view) => first(view.values("limitedNodesByDriver")) !== undefined);

/** What else fits beside such a companion depends on each pod's own requests, which no count of volumes can follow. */
function hasRequests(companion: Footprint): boolean {
  return RESOURCE_NAMES.some((resource) => RESOURCES[resource].requested && companion[resource] > 0);
}

/** A limit applies to every pod with one of the driver's claims, so each volume must bring one companion to a node. */
function hasOneForEachVolume(driver: InstalledDriver): boolean {
  const { startsCompanions, onlyWith, sidecarLabel, serverlessLabel, sharesByClass, sharesByFileSystem } = driver;
  const hasExceptions = onlyWith || sidecarLabel || serverlessLabel || sharesByClass || sharesByFileSystem;
  return startsCompanions && !hasExceptions && driver.sharing !== "never";
}

/** The drivers whose volumes get limits. Where no server has asked the API server, the limits that stand are the answer. */
export const limitedDrivers = derivedFacts((facts): readonly InstalledDriver[] => {
  if (!(facts.config.volumeLimits ?? showsLimits(facts.view))) return NONE;
  return driversOf(facts).filter((each) => hasOneForEachVolume(each) && !hasRequests(installedFootprint(each, {})));
});

/** Whether one driver's limit says exactly where these mounts fit, as long as each volume has one companion. */
export function isCounted(mounts: readonly Mount[], facts: Facts): boolean {
  const driver = limitedDrivers(facts).find(({ name }) => name === mounts[0]?.driver);
  return mounts.every((mount) => mount.driver === driver?.name && !mount.inline && !hasRequests(mount.companion));
}

/** After an upgrade of a driver all its companions are retired, so a few nodes speak for the rest. */
const MOST_NODES_ASKED = 16;

/**
 * Whether some node has one of the pod's volumes, or will, and no companion that the pod could share. A volume that is
 * on a node already passes any limit.
 */
function needsSecondCompanion(pod: Pod, mounts: readonly Mount[], facts: Facts): boolean {
  const { view } = facts;
  const identities = new Map<string, Pod>();
  const nodes = new Set<string>();
  for (const claim of claimKeysOf(pod)) {
    for (const other of view.find("podsByClaim", claim)) {
      if (other.fsGroup !== pod.fsGroup || other.serviceAccount !== pod.serviceAccount)
        identities.set(`${claim} ${other.fsGroup} ${other.serviceAccount}`, other);
      if (other.nodeName && nodes.size < MOST_NODES_ASKED) nodes.add(other.nodeName);
      if (identities.size > MOST_NODES_ASKED) return true;
    }
  }
  const isOtherwise = ({ group, key }: Mount): boolean => mounts.some((own) => own.group === group && own.key !== key);
  const isRetired = (other: Pod): boolean => {
    const serves = asCompanion(driversOf(facts), other);
    return serves?.state === "retired" && mounts.some(({ group }) => group === serves.group);
  };
  return (
    [...identities.values()].some((other) => mountsOf(other, facts).some(isOtherwise)) ||
    [...nodes].some((node) => [...view.find("podsByNode", node)].some(isRetired))
  );
}

/** Whether limits steer a pod's companions, so that it needs no term. Nothing that another namespace does changes this. */
export function limitsSteer(pod: Pod, mounts: readonly Mount[], facts: Facts): boolean {
  return isCounted(mounts, facts) && !copiesLimits(facts) && !needsSecondCompanion(pod, mounts, facts);
}
