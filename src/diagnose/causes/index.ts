import { type Finding, type Subject, subjectOf } from "../../cluster/finding.ts";
import type { Engine } from "../../engine/engine.ts";
import { modeFor, modeOn } from "../../engine/modes.ts";
import type { Node } from "../../objects/node.ts";
import { isWaiting, type Pod } from "../../objects/pod.ts";
import type { Explanation } from "../../rules/rule.ts";
import type { Cause, Scene } from "../cause.ts";
import { Evidence } from "../evidence.ts";
import { eniConfigMissing, noAddress, overstatedAddresses, rangeExhausted, subnetExhausted } from "./addresses.ts";
import { claimTooLarge, lostDisk, noFreeDisk, noLocalStorage } from "./disks.ts";
import { maxPodsTooCostly, maxPodsTooLow } from "./max-pods.ts";
import { launchFails, launchLoop, nodeOnItsWay, nodesWithoutNetwork } from "./new-nodes.ts";
import { noNodeFits, noScheduler } from "./no-node.ts";
import { nominationRejected } from "./nomination.ts";
import { keptOffByMark, markLeftBehind, noCarrier } from "./own-marks.ts";
import { rejectedByKubelet } from "./rejected.ts";
import { attachmentLimit, daemonWithoutRoom, headroomDeadlock, noCompanionRoom } from "./room.ts";
import { noBranchEni, noWindowsAddress, typeWithoutTrunk } from "./scheduled-addresses.ts";
import { blockedBehindPod, driverNeverRegisters, nodeNotReady, startupTaintLeftOn } from "./startup.ts";
import { claimNotBound, sameHandle, volumeHeldElsewhere } from "./volumes.ts";

/** The first that explains a pod is the one shown. */
export const CAUSES: readonly Cause[] = [
  rejectedByKubelet,
  lostDisk,
  sameHandle,
  noCompanionRoom,
  claimTooLarge,
  launchLoop,
  noFreeDisk,
  noLocalStorage,
  noAddress,
  headroomDeadlock,
  driverNeverRegisters,
  nodeNotReady,
  typeWithoutTrunk,
  noBranchEni,
  noWindowsAddress,
  rangeExhausted,
  eniConfigMissing,
  subnetExhausted,
  overstatedAddresses,
  daemonWithoutRoom,
  claimNotBound,
  volumeHeldElsewhere,
  markLeftBehind,
  nodesWithoutNetwork,
  startupTaintLeftOn,
  keptOffByMark,
  attachmentLimit,
  nominationRejected,
  launchFails,
  nodeOnItsWay,
  maxPodsTooLow,
  maxPodsTooCostly,
  noNodeFits,
  noScheduler,
  blockedBehindPod,
  noCarrier,
];

/** Stands in a finding for the rule of a cause that is near none. */
const NO_RULE = "doctor";

const NO_EVIDENCE = new Evidence();

export function sceneOf(engine: Engine, causes: readonly Cause[], evidence = NO_EVIDENCE): Scene {
  return { ...engine.context(), engine, causes, evidence };
}

export function causeOf({ code }: Finding): Cause | undefined {
  return CAUSES.find((cause) => cause.code === code);
}

export function findingOf({ code, rule, reason }: Cause, subject: Subject, explanation: Explanation): Finding {
  const { message, facts, fixes } = explanation;
  return { rule: rule ?? explanation.rule ?? NO_RULE, code, level: "noted", facts, message, fixes, subject, reason };
}

function explain(cause: Cause, pod: Pod, node: Node | undefined, scene: Scene): Explanation | undefined {
  if (node) return pod.deleting ? undefined : cause.ofBoundPod?.(pod, node, scene);
  // A pod stays bound to a deleted node for about a minute.
  if (cause.isFinal) return cause.ofUnplacedPod?.(pod, scene);
  if (!isWaiting(pod)) return undefined;
  return pod.gates.length > 0 ? cause.ofGatedPod?.(pod, scene) : cause.ofUnplacedPod?.(pod, scene);
}

/** Why a pod cannot start, if that is known. */
export function whyWaiting(pod: Pod, scene: Scene): Finding | undefined {
  const node = scene.view.get("Node", pod.nodeName ?? "");
  for (const cause of scene.causes) {
    if (cause.rule && modeFor(cause.rule, pod, scene, node) === "off") continue;
    const explanation = explain(cause, pod, node, scene);
    if (explanation) return findingOf(cause, subjectOf("Pod", pod), explanation);
  }
  return undefined;
}

/** What is wrong with a node itself. */
export function problemsOf(node: Node, scene: Scene): Finding[] {
  return scene.causes.flatMap((cause) => {
    const isAsked = cause.ofNode && !(cause.rule && modeOn(cause.rule, node, scene) === "off");
    const explanation = isAsked && cause.ofNode?.(node, scene);
    return explanation ? findingOf(cause, subjectOf("Node", node), explanation) : [];
  });
}
