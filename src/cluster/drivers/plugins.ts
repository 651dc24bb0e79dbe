import type { Container, DaemonSet } from "../../objects/daemon-set.ts";
import { versionOfImage } from "../../objects/installation.ts";
import { SYSTEM_NAMESPACE } from "../../objects/labels.ts";
import type { ClusterView } from "../../store/view.ts";
import { mayRunDrivers } from "../daemons.ts";

/** How to tell the DaemonSet that runs a driver on each node. Either sign is enough. */
export interface Signs {
  readonly name?: RegExp;
  /** Matches an image without its registry and folders, which a mirror changes. */
  readonly image: RegExp;
  /** Tells it from a DaemonSet that runs the same image for another job. */
  is?(plugin: Plugin): boolean;
}

/** A driver's DaemonSet, and the driver's own container in it. */
export interface Plugin {
  readonly daemon: DaemonSet;
  readonly container: Container;
  /** Known only from the driver's own image: the sidecars have releases of their own. */
  readonly release: string | undefined;
}

export const MOUNTPOINT_MOUNTER = /s3-csi-(daemonset-)?mounter/;

export const MOUNTPOINT: Signs = {
  name: /s3-csi-(node|driver)/,
  image: /s3-csi-driver($|[:@])/,
  is: ({ daemon }) => !MOUNTPOINT_MOUNTER.test(daemon.name),
};

function asPlugin(daemon: DaemonSet, signs: Signs): Plugin | undefined {
  const own = daemon.containers.find(({ image }) => signs.image.test(image.slice(image.lastIndexOf("/") + 1)));
  const container = own ?? (signs.name?.test(daemon.name) ? daemon.containers[0] : undefined);
  const plugin = container && { daemon, container, release: own && versionOfImage(own.image) };
  return plugin && !daemon.deleting && signs.is?.(plugin) !== false ? plugin : undefined;
}

/** Every DaemonSet that looks like the driver's, and is no tenant's. */
export function lookalikesOf(signs: Signs, view: ClusterView): Plugin[] {
  return [...view.list("DaemonSet")]
    .flatMap((daemon) => asPlugin(daemon, signs) ?? [])
    .filter(({ daemon }) => mayRunDrivers(daemon.namespace, view));
}

/** A driver is installed in one namespace: kube-system, or else that of the oldest. */
export function believed(plugins: readonly Plugin[]): Plugin[] {
  const namespaces = plugins
    .map(({ daemon }) => daemon)
    .sort((a, b) => a.createdAt - b.createdAt || a.namespace.localeCompare(b.namespace))
    .map(({ namespace }) => namespace);
  const home = namespaces.includes(SYSTEM_NAMESPACE) ? SYSTEM_NAMESPACE : namespaces[0];
  return plugins.filter(({ daemon }) => daemon.namespace === home);
}

/** A setting's value. Null if it is set to something that cannot be seen, and undefined if it is not set. */
export type Setting = string | null | undefined;

function expanded(value: Setting, { env }: Container): Setting {
  const name = value && /^\$\((\w+)\)$/.exec(value)?.[1];
  const result = name ? (env[name] ?? null) : value;
  return result?.includes("$(") ? null : result;
}

export function variable({ container }: Plugin, name: string): Setting {
  const value = container.env[name];
  return value === undefined && container.envFrom ? null : expanded(value, container);
}

/** A flag as Go reads it: the last one wins, and a switch takes a value only after "=". */
export function flag({ container }: Plugin, name: string, kind: "switch" | "text"): Setting {
  const words = container.args.flatMap((arg) => arg.trim().split(/\s+/));
  const at = words.findLastIndex((word) => [`-${name}`, `--${name}`].includes(word.split("=", 1)[0] ?? ""));
  const word = words[at];
  if (word === undefined) return undefined;
  if (word.includes("=")) return expanded(word.slice(word.indexOf("=") + 1), container);
  return kind === "switch" ? "true" : expanded(words[at + 1], container);
}

/** The spellings of true are those of Go's strconv.ParseBool. */
export function mayBeOn(setting: Setting): boolean {
  return setting === null || /^(1|t|true)$/i.test(setting ?? "");
}

/** The one value that all have, if it is known. */
export function agreed(settings: readonly Setting[]): string | undefined {
  return new Set(settings).size === 1 ? (settings[0] ?? undefined) : undefined;
}

export function isBefore(release: string, other: string): boolean {
  return release.localeCompare(other, "en", { numeric: true }) < 0;
}
