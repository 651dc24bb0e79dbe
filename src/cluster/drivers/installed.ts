import { NONE } from "../../objects/fields.ts";
import { SYSTEM_NAMESPACE } from "../../objects/labels.ts";
import type { ClusterView } from "../../store/view.ts";
import { mayRunDrivers } from "../daemons.ts";
import { derivedFacts } from "../facts.ts";
import { type Patch, patchesIn, UNREADABLE } from "./juicefs-patches.ts";
import {
  agreed,
  believed,
  flag,
  isBefore,
  lookalikesOf,
  MOUNTPOINT,
  MOUNTPOINT_MOUNTER,
  mayBeOn,
  type Plugin,
  type Setting,
  type Signs,
  variable,
} from "./plugins.ts";
import { BUILT_IN_DRIVERS, type ConfiguredDriver, type Driver } from "./table.ts";

/**
 * What a driver's installation shows. A pod is judged before its node is known, so where DaemonSets differ or a
 * setting cannot be seen, this is the mode that takes the least room.
 */
export interface Mode {
  readonly startsCompanions?: boolean;
  /** Present but undefined where the companions' namespace is set and cannot be told. */
  readonly namespace?: string | undefined;
  readonly hostNetwork?: boolean;
  /** It starts none in namespaces where this label is "true". */
  readonly serverlessLabel?: string;
  /** The volumes that were provisioned from one class share a companion. */
  readonly sharesByClass?: boolean;
  /** Other volumes share one if they are of one file system. */
  readonly sharesByFileSystem?: boolean;
  /** What a companion shows cannot be traced to a volume or a class, so companions are matched by count alone. */
  readonly matchedByCount?: boolean;
  readonly patches?: readonly Patch[];
}

interface Reader {
  readonly signs: Signs;
  read(plugins: readonly Plugin[], view: ClusterView, driver: Driver): Mode;
}

function namespaceIn(plugins: readonly Plugin[], read: (plugin: Plugin) => Setting): Mode {
  return plugins.length > 0 ? { namespace: agreed(plugins.map(read)) } : {};
}

function orElse(setting: Setting, fallback: string | undefined): Setting {
  return setting === null ? null : setting || fallback;
}

const mountpoint: Reader = {
  signs: MOUNTPOINT,
  read(plugins, view, driver) {
    const home = plugins[0]?.daemon.namespace;
    const hasMounter = [...view.list("DaemonSet")].some(
      ({ name, namespace, deleting }) =>
        MOUNTPOINT_MOUNTER.test(name) && !deleting && (home ? namespace === home : mayRunDrivers(namespace, view)),
    );
    // The mode cannot work without the mounter, so `envFrom` alone is no sign of it.
    const isSet = plugins.some((plugin) => {
      const mode = "MOUNTER_MODE" in plugin.container.env ? variable(plugin, "MOUNTER_MODE") : undefined;
      return mode === null || mode?.toLowerCase() === "daemonset";
    });
    const hasNoOtherMode = plugins.some(({ release }) => release && !isBefore(release, "3.0.0"));
    return {
      startsCompanions: !hasMounter && !isSet && !hasNoOtherMode,
      ...namespaceIn(plugins, (plugin) => orElse(variable(plugin, "MOUNTPOINT_NAMESPACE"), driver.namespace)),
    };
  },
};

function juiceFsPatches(plugins: readonly Plugin[], view: ClusterView, driver: Driver): readonly Patch[] {
  const isGiven = plugins.some((plugin) => orElse(flag(plugin, "config", "text"), undefined) !== undefined);
  // A real plugin always has arguments. One without any has been cut short for a file.
  if (!isGiven && plugins.some(({ container }) => container.args.length > 0)) return NONE;
  const home = plugins[0]?.daemon.namespace ?? driver.namespace ?? SYSTEM_NAMESPACE;
  const config = view.get("JuiceFsConfig", `${home}/juicefs-csi-driver-config`);
  if (config) return patchesIn(config);
  return isGiven ? UNREADABLE : NONE;
}

const juiceFs: Reader = {
  signs: {
    name: /juicefs-csi-node/,
    image: /juicefs-csi-driver($|[:@])/,
    is: (plugin) => (variable(plugin, "DRIVER_NAME") || "csi.juicefs.com") === "csi.juicefs.com",
  },
  read(plugins, view, driver) {
    const mayBe = (name: string): boolean =>
      plugins.map((plugin) => variable(plugin, name)).some((value) => value === "true" || value === null);
    const mayShareByClass = mayBe("STORAGE_CLASS_SHARE_MOUNT");
    const surelyByClass = agreed(plugins.map((plugin) => variable(plugin, "STORAGE_CLASS_SHARE_MOUNT"))) === "true";
    const sharesByFileSystem = mayBe("FS_SHARE_MOUNT");
    return {
      startsCompanions: !plugins.some((plugin) => mayBeOn(flag(plugin, "by-process", "switch"))),
      ...namespaceIn(plugins, (plugin) => orElse(variable(plugin, "JUICEFS_MOUNT_NAMESPACE"), plugin.daemon.namespace)),
      // A mount pod inherits the plugin's network.
      hostNetwork: plugins.some(({ daemon }) => !daemon.needsAddress),
      serverlessLabel: "juicefs.com/enable-serverless-injection",
      sharesByClass: surelyByClass || (mayShareByClass && !sharesByFileSystem),
      sharesByFileSystem,
      matchedByCount: sharesByFileSystem || (mayShareByClass && !surelyByClass),
      patches: juiceFsPatches(plugins, view, driver),
    };
  },
};

/** Its companions' namespace is fixed in its source. */
const oss: Reader = {
  signs: { image: /^csi-(oss)?plugin($|[:@])/, is: (plugin) => /\boss/.test(flag(plugin, "driver", "text") ?? "") },
  read: () => ({}),
};

const huggingFace: Reader = {
  signs: { name: /hf-csi-(driver-)?node/, image: /hf-csi-driver($|[:@])/ },
  read: (plugins) => ({
    ...namespaceIn(plugins, (plugin) => orElse(flag(plugin, "namespace", "text"), SYSTEM_NAMESPACE)),
    hostNetwork:
      plugins.length === 0 ||
      plugins.some((plugin) => mayBeOn(orElse(flag(plugin, "mount-host-network", "switch"), "true"))),
  }),
};

const READERS = new Map<string, Reader>([
  ["s3.csi.aws.com", mountpoint],
  ["csi.juicefs.com", juiceFs],
  ["ossplugin.csi.alibabacloud.com", oss],
  ["hf.csi.huggingface.co", huggingFace],
]);

/** A driver as this cluster runs it. */
export interface InstalledDriver extends ConfiguredDriver, Omit<Mode, "namespace" | "hostNetwork"> {
  /** Whether its node DaemonSet was found. That of a driver which the config adds never is. */
  readonly daemonSeen: boolean;
  /** One that starts none stays listed, because those that it started in another mode are still companions. */
  readonly startsCompanions: boolean;
}

function asInstalled(driver: ConfiguredDriver, view: ClusterView): InstalledDriver {
  const reader = READERS.get(driver.name);
  const plugins = reader ? believed(lookalikesOf(reader.signs, view)) : NONE;
  const mode = reader?.read(plugins, view, driver) ?? {};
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
