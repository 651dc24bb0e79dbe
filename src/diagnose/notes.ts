import { modeOf } from "../cluster/facts.ts";
import { addressesInUse, addressesOfNode } from "../cluster/pools/cni.ts";
import type { Config } from "../config/schema.ts";
import { keyOf } from "../objects/fields.ts";
import { counted, quote } from "../plumbing/text.ts";
import { RULE_NAMES } from "../rules/index.ts";
import { first } from "../store/view.ts";
import { nodesOf, type Scene, someOf } from "./cause.ts";
import { WINDOWS_ADDRESS } from "./evidence.ts";

/** What the account may not list, by plural. The value is the one namespace in which it may, if there is one. */
export type Unread = ReadonlyMap<string, string | undefined>;

const OF_VOLUMES = ["nodes", "persistentvolumeclaims", "persistentvolumes", "storageclasses"];

/** Without these, a rule would take what it cannot see for missing. */
const NEEDS: Readonly<Record<string, readonly string[]>> = {
  "companion-slots": [...OF_VOLUMES, "pods"],
  "local-disks": OF_VOLUMES,
  "lost-disks": OF_VOLUMES,
};

export function blindRules(unread: Unread): string[] {
  // Claims that are known for the same one namespace as the pods are all that those pods refer to.
  const lacks = (plural: string): boolean =>
    unread.has(plural) && (plural !== "persistentvolumeclaims" || !unread.get(plural) || !unread.has("pods"));
  return RULE_NAMES.filter((rule) => NEEDS[rule]?.some(lacks));
}

function onRights(unread: Unread): (string | false)[] {
  const forbidden = [...unread].flatMap(([plural, namespace]) => (namespace ? [] : plural));
  const narrowed = [...unread].flatMap(([plural, namespace]) => (namespace ? `${plural} in ${quote(namespace)}` : []));
  const blind = blindRules(unread);
  return [
    forbidden.length > 0 && `This account may not list: ${forbidden.join(", ")}.`,
    narrowed.length > 0 && `This account may list only: ${narrowed.join(", ")}.`,
    blind.length > 0 && `Not asked for lack of those rights: ${blind.join(", ")}.`,
  ];
}

function onAddresses(scene: Scene): (string | false)[] {
  const unchecked = nodesOf(scene).filter(
    (node) => !scene.engine.ledgerOf(node).addresses && !node.allocatable[WINDOWS_ADDRESS],
  );
  const outgrown = unchecked.filter(
    (node) => addressesInUse(node, scene.view) > (addressesOfNode(node, scene)?.count ?? Infinity),
  );
  const unknown = unchecked.length - outgrown.length;
  return [
    unknown > 0 &&
      `Addresses were not checked on ${counted(unknown, "node")}: the CNI or the instance type is unknown. See --cni.`,
    outgrown.length > 0 &&
      `More pods have an address than the CNI's settings would allow, so no limit is assumed on: ${someOf(outgrown)}.`,
  ];
}

/** What the report cannot speak for. */
export function notesOn(scene: Scene, config: Config, unread: Unread): string[] {
  const { view } = scene;
  const lacks = (kind: "Pod" | "CSINode" | "PersistentVolume"): boolean =>
    view.source === "files" && unread.size === 0 && !first(view.list(kind));
  const off = RULE_NAMES.filter((name) => modeOf(config, name) === "off");
  const hasClaims = [...view.list("Pod")].some(({ claims }) => claims.length > 0);
  const withDevices = [...view.find("waitingPods", "unschedulable")].filter(
    (pod) => scene.evidence.asksOf(pod).claimsDevices,
  );
  const huge = [...view.list("Pod")].filter(({ excess }) => excess);
  return [
    huge[0] !== undefined &&
      `Past a limit, and so counted by requests alone: ${counted(huge.length, "pod")}, such as ${quote(keyOf(huge[0]))} (${huge[0].excess}).`,
    withDevices.length > 0 &&
      `Dynamic resource allocation (DRA) is not modelled, so whether a node has the devices of ${counted(withDevices.length, "waiting pod")} is left to the scheduler's words.`,
    ...onRights(unread),
    ...(off.includes("node-addresses") ? [] : onAddresses(scene)),
    lacks("Pod") && "The snapshot holds no Pod, so every node looks empty.",
    lacks("CSINode") && "The snapshot holds no CSINode, so missing drivers show only in Events.",
    hasClaims &&
      lacks("PersistentVolume") &&
      "The snapshot holds no PersistentVolume, so mounts and disks are unknown.",
    off.length > 0 && `Off in the config: ${off.join(", ")}.`,
  ].filter((note) => note !== false);
}
