import { SYSTEM_NAMESPACE } from "../../objects/labels.ts";
import type { ClusterView } from "../../store/view.ts";
import { derivedFacts } from "../facts.ts";
import { installationOf, type Mode } from "./modes.ts";
import { agreed } from "./plugins.ts";
import type { ConfiguredDriver } from "./table.ts";
import { BUILT_IN_DRIVERS } from "./table.ts";

/** A driver as this cluster runs it. */
export interface InstalledDriver extends ConfiguredDriver, Omit<Mode, "namespace" | "hostNetwork"> {
  /** Whether its node DaemonSet was found. That of a driver which the config adds never is. */
  readonly daemonSeen: boolean;
  /** One that starts none stays listed, because those that it started in another mode are still companions. */
  readonly startsCompanions: boolean;
}

function asInstalled(driver: ConfiguredDriver, view: ClusterView): InstalledDriver {
  const { plugins, mode } = installationOf(driver, view);
  const { release, stated } = driver;
  const releases = plugins.map((plugin) => plugin.release);
  const isTooOld = releases.some((each) => each && Number.parseInt(each, 10) < (release?.companionsSince ?? 0));
  const isBuiltIn = BUILT_IN_DRIVERS.some(({ name }) => name === driver.name);
  const installed = { ...driver, ...mode };
  return {
    ...installed,
    ...(stated?.sharing && { sharesByClass: false, sharesByFileSystem: false }),
    // Anyone can label a pod, so the companions of a driver that we know are believed in one namespace only.
    namespace:
      stated?.namespace ??
      installed.namespace ??
      (isBuiltIn ? (plugins[0]?.daemon.namespace ?? SYSTEM_NAMESPACE) : undefined),
    hostNetwork: stated?.hostNetwork ?? installed.hostNetwork,
    volumeShownBy: mode.matchedByCount ? undefined : driver.volumeShownBy,
    installed: release && agreed(releases),
    daemonSeen: plugins.length > 0,
    startsCompanions: stated?.enabled ?? (!isTooOld && mode.startsCompanions !== false),
  };
}

/** The configured drivers, each in the mode that its installation shows. What the config states still holds. */
export const driversOf = derivedFacts(({ view, config }): readonly InstalledDriver[] =>
  config.drivers.map((driver) => asInstalled(driver, view)),
);
