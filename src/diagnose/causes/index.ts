import { type Finding, subjectOf } from "../../cluster/finding.ts";
import { findingOf } from "../../engine/causes.ts";
import { modeFor, modeOn } from "../../engine/modes.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { causeOf } from "../../rules/index.ts";
import { NO_CARRIER } from "../../steering/no-carrier.ts";
import { attachmentLimit } from "./attachments.ts";
import { daemonWithoutRoom } from "./daemons.ts";
import { headroomDeadlock } from "./headroom.ts";
import { nominationRejected } from "./nomination.ts";
import { markLeftBehind } from "./own-marks.ts";
import { enisFull, rangeExhausted, subnetExhausted } from "./sandboxes.ts";
import type { Diagnosis, Scene } from "./scene.ts";
import { noBranchEni, noWindowsAddress } from "./scheduled-addresses.ts";
import { driverMissing, driverNeverRegisters, startupTaintLeftOn } from "./startup.ts";

/** The first that explains a pod is the one shown. */
export const DIAGNOSES: readonly Diagnosis[] = [
  headroomDeadlock,
  driverNeverRegisters,
  driverMissing,
  noBranchEni,
  noWindowsAddress,
  rangeExhausted,
  enisFull,
  subnetExhausted,
  daemonWithoutRoom,
  markLeftBehind,
  startupTaintLeftOn,
  attachmentLimit,
  nominationRejected,
];

/** Stands in a finding for the rule of a cause that is near none. */
const NO_RULE = "doctor";

export function titleOf({ code }: Finding): string {
  return (causeOf(code) ?? DIAGNOSES.find((each) => each.code === code) ?? NO_CARRIER).title;
}

/** Why a pod waits. What a rule has found stands, unless the evidence tells it more exactly. */
export function diagnosePod(pod: Pod, byRule: Finding | undefined, scene: Scene): Finding | undefined {
  const node = scene.view.get("Node", pod.nodeName ?? "");
  if (pod.nodeName && !node) return byRule;
  for (const diagnosis of DIAGNOSES) {
    const { rule, refines } = diagnosis;
    if ((byRule && byRule.code !== refines) || (rule && modeFor(rule, pod, scene, node) === "off")) continue;
    // No scheduler has looked at a gated pod.
    if (pod.gates.length > 0 && diagnosis !== headroomDeadlock) continue;
    const explanation = node ? diagnosis.ofBoundPod?.(pod, node, scene) : diagnosis.ofUnplacedPod?.(pod, scene);
    if (explanation) return findingOf(rule ?? NO_RULE, diagnosis, subjectOf("Pod", pod), explanation);
  }
  return byRule;
}

export function diagnoseNode(node: Node, scene: Scene): Finding[] {
  return DIAGNOSES.flatMap((diagnosis) => {
    const { rule } = diagnosis;
    const explanation = rule && modeOn(rule, node, scene) === "off" ? undefined : diagnosis.ofNode?.(node, scene);
    return explanation ? findingOf(rule ?? NO_RULE, diagnosis, subjectOf("Node", node), explanation) : [];
  });
}
