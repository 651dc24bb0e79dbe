import { believed, lookalikesOf } from "../../cluster/drivers/plugins.ts";
import { advice } from "../../cluster/finding.ts";
import { selects, tolerates } from "../../cluster/matching.ts";
import { claimsOf } from "../../cluster/storage/claims.ts";
import type { DaemonSet } from "../../objects/daemon-set.ts";
import { keyOf } from "../../objects/fields.ts";
import { NODE_POOL, SELECTED_NODE, type Taint } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { age, quote, shellWord } from "../../plumbing/text.ts";
import { REMOVERS, removalBy } from "../../rules/node-readiness/removers.ts";
import { missingDrivers, wantOf } from "../../rules/node-readiness/rule.ts";
import type { Explanation } from "../../rules/rule.ts";
import { type Cause, heard, lackedOn, nodesOf, once, type Scene, suits } from "../cause.ts";
import { onceForAlike, surveyOf } from "../survey.ts";

/** Startup taints by their name alone. Kubernetes's own `not-ready` is the node's state, and no startup taint. */
const STARTUP =
  /^(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io\/|^readiness\.k8s\.io\/|^node\.cloudprovider\.kubernetes\.io\/uninitialized$|^karpenter\.sh\/unregistered$|^(?!node\.kubernetes\.io\/).*not-ready$/;

/** Why the DaemonSet controller makes no pod for the node, as the end of a sentence. */
function whyAbsent(daemon: DaemonSet, node: Node): string | undefined {
  const name = `DaemonSet ${quote(keyOf(daemon))}`;
  if (!selects(daemon.placement, node)) return `${name} does not select the node`;
  const isOpen = (taint: Taint): boolean =>
    taint.key.startsWith("node.kubernetes.io/") || tolerates(daemon.placement.tolerations, taint);
  const taint = node.taints.find((each) => !isOpen(each));
  return taint && `${name} does not tolerate its taint ${quote(`${taint.key}:${taint.effect}`)}`;
}

/** Of several DaemonSets, such as one for each operating system, one is enough. */
function whyAllAbsent(daemons: readonly DaemonSet[], node: Node): string | undefined {
  const reasons = daemons.map((daemon) => whyAbsent(daemon, node));
  return reasons.every(Boolean) ? (reasons.find((reason) => reason?.includes("tolerate")) ?? reasons[0]) : undefined;
}

const lingeringOn = once((node: Node, scene: Scene): readonly Taint[] => {
  const { view, now, config } = scene;
  const own = [
    ...(scene.evidence.startupTaints.get(node.name) ?? []),
    ...(view.get("NodePool", node.labels[NODE_POOL] ?? "")?.startupTaints ?? []),
  ];
  return node.taints.filter(({ key, effect, timeAdded }) => {
    const isOld =
      now - Math.max(node.createdAt, Date.parse(timeAdded ?? "") || 0) > config.nodeReadiness.timeoutSeconds * 1000;
    return (
      isOld &&
      !node.deleting &&
      effect !== "PreferNoSchedule" &&
      (STARTUP.test(key) || own.some((each) => each.key === key))
    );
  });
});

function whyLeft({ key }: Taint, node: Node, { view }: Scene): string | undefined {
  const remover = REMOVERS.find(({ taint }) => taint === key);
  if (!remover) return undefined;
  const plugins = believed(lookalikesOf(remover.signs, view));
  if (plugins.length === 0) return view.source === "live" ? "No DaemonSet is installed that removes it." : undefined;
  const absent = whyAllAbsent(
    plugins.map(({ daemon }) => daemon),
    node,
  );
  const removals = plugins.map((plugin) => removalBy(plugin, remover, view));
  return absent ? `${absent}.` : removals.find((removal) => typeof removal === "object")?.never;
}

function explainTaint(node: Node, taint: Taint, scene: Scene): Explanation {
  const since = node.createdAt ? `, ${age(Math.floor((scene.now - node.createdAt) / 1000))} after its launch` : "";
  const pool = node.labels[NODE_POOL];
  const why = whyLeft(taint, node, scene);
  return {
    message: `Node ${quote(node.name)} still has the startup taint ${quote(taint.key)}${since}.${why ? ` ${why}` : ""}${pool ? " Karpenter expects it to go, and counts on the node for pods that wait." : ""}`,
    facts: { node: node.name, taint: taint.key, nodePool: pool },
    fixes: [
      {
        text: `Repair the daemon that should remove it, or take it out of ${pool ? `the startupTaints of NodePool ${quote(pool)}` : "the node group's taints"}. To open this node now:`,
        command: `kubectl taint node ${shellWord(node.name)} ${shellWord(`${taint.key}:${taint.effect}-`)}`,
      },
    ],
  };
}

const tainted = once((scene: Scene) => nodesOf(scene).filter((node) => lingeringOn(node, scene).length > 0));

export const startupTaintLeftOn: Cause = {
  code: "startup-taint-left-on",
  title: "A startup taint was never removed",
  rule: "node-readiness",
  ofNode(node, scene) {
    const [taint] = lingeringOn(node, scene);
    return taint && explainTaint(node, taint, scene);
  },
  ofUnplacedPod: onceForAlike((pod, scene) => {
    for (const node of tainted(scene)) {
      const taints = lingeringOn(node, scene);
      const taint = taints.find((each) => !tolerates(pod.placement.tolerations, each));
      const isLeft = (key: string): boolean => taints.some((each) => each.key === key);
      if (taint && suits(pod, node, scene, isLeft) && lackedOn(pod, node, scene).length === 0)
        return explainTaint(node, taint, scene);
    }
    return undefined;
  }),
};

/** A driver's DaemonSets name it in the path of the socket that they register. */
export function daemonsOf(driver: string, { view }: Scene): DaemonSet[] {
  const signs = REMOVERS.find(({ taint }) => taint.startsWith(`${driver}/`))?.signs;
  const known = signs ? believed(lookalikesOf(signs, view)).map(({ daemon }) => daemon) : [];
  const short = driver.split(".")[0] ?? driver;
  const registers = ({ name, containers }: DaemonSet): boolean =>
    (name.includes(`${short}-csi`) && !name.includes("provider")) ||
    containers.some(({ args, env }) =>
      [...args, ...Object.values(env)].some((word) => word?.includes(`/plugins/${driver}/`)),
    );
  return known.length > 0 ? known : [...view.list("DaemonSet")].filter(registers);
}

const UNREGISTERED =
  /driver name (\S+) not found in the list of registered CSI drivers|CSINode \S+ does not contain driver ([\w.-]*\w)/;

/** In a snapshot without CSINodes, only the kubelet's message shows them. */
export function unregisteredOn(pod: Pod, node: Node, scene: Scene): string[] {
  const [, ofKubelet, ofController] = heard(pod, UNREGISTERED, scene) ?? [];
  const said = ofKubelet ?? ofController;
  const hasSince = scene.view.get("CSINode", node.name)?.drivers.includes(said ?? "");
  return [...new Set([...missingDrivers(pod, node, scene), ...(said && !hasSince ? [said] : [])])];
}

function neverRegisters(
  pod: Pod,
  node: Node,
  scene: Scene,
  drivers = unregisteredOn(pod, node, scene),
): Explanation | undefined {
  for (const driver of drivers) {
    const why = whyAllAbsent(daemonsOf(driver, scene), node);
    if (!why) continue;
    return {
      message: `The CSI driver ${quote(driver)} will never register on node ${quote(node.name)}: ${why}.`,
      facts: { node: node.name, drivers: [driver] },
      fixes: advice(
        `Give that DaemonSet ${why.includes("tolerate") ? "a toleration of the taint" : "a node selector that covers the node"}, or keep the pod off such nodes.`,
      ),
    };
  }
  return undefined;
}

export const driverNeverRegisters: Cause = {
  code: "driver-never-registers",
  title: "The driver does not run on the node",
  rule: "node-readiness",
  ofBoundPod: neverRegisters,
  ofUnplacedPod(pod, scene) {
    const chosen = claimsOf(pod, scene.view).find(({ bound, annotations }) => !bound && annotations?.[SELECTED_NODE]);
    const node = scene.view.get("Node", chosen?.annotations?.[SELECTED_NODE] ?? "");
    if (node) return neverRegisters(pod, node, scene);
    const survey = pod.unschedulable && pod.claims.length > 0 ? surveyOf(pod, scene) : undefined;
    const { node: nearest, obstacle } = (survey?.open.length === 0 && survey.rejected[0]) || {};
    return nearest && obstacle?.kind === "driver"
      ? neverRegisters(pod, nearest, scene, [obstacle.driver ?? ""])
      : undefined;
  },
};

export const nodeNotReady: Cause = {
  code: "node-not-ready",
  title: "Node or driver not ready",
  rule: "node-readiness",
  reason: "NodeNotReadyForPod",
  ofBoundPod(pod, node, scene) {
    const drivers = unregisteredOn(pod, node, scene);
    const want = wantOf(pod, node, scene, drivers);
    if (want === undefined || (pod.started && drivers.length === 0)) return undefined;
    return {
      message: `Node ${quote(node.name)} ${want}.`,
      facts: { node: node.name, drivers },
      fixes: advice(
        "Check that the network's and the driver's DaemonSets run on the node, and give its NodePool their startup taints.",
      ),
    };
  },
};

/** Found by following the chain, where the pod at its end has no known cause. */
export const blockedBehindPod: Cause = { code: "behind-another-pod", title: "The driver's pod does not start" };
