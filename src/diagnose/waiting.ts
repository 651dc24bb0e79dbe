import { needOf } from "../ledger/needs.ts";
import { isTerminal, type Pod } from "../objects/pod.ts";
import type { Scene } from "./cause.ts";
import { saidTo } from "./cause.ts";
import { whyWaiting } from "./causes/index.ts";
import type { Waiting } from "./report.ts";
import { waits } from "./said.ts";

function workloadOf({ owner, labels }: Pod): string | null {
  if (!owner) return null;
  const suffix = `-${labels["pod-template-hash"]}`;
  const isDeployments = owner.kind === "ReplicaSet" && owner.name.endsWith(suffix);
  return isDeployments ? `Deployment/${owner.name.slice(0, -suffix.length)}` : `${owner.kind}/${owner.name}`;
}

function secondsWaited({ boundAt, createdAt }: Pod, now: number): number | null {
  const since = boundAt || createdAt;
  return since ? Math.max(0, Math.floor((now - since) / 1000)) : null;
}

/** Each of the pods that waits, by name, with its cause where one is found. */
export function waitingPods(pods: readonly Pod[], scene: Scene): Waiting[] {
  const found = pods.flatMap((pod): Waiting | [] => {
    const isListed = waits(pod, scene.evidence);
    const hasLostNode = !!pod.nodeName && !isTerminal(pod) && !scene.view.get("Node", pod.nodeName);
    const finding = isListed || hasLostNode ? whyWaiting(pod, scene) : undefined;
    if (!isListed && !finding) return [];
    return {
      pod,
      finding,
      said: saidTo(pod, scene),
      workload: workloadOf(pod),
      waitedSeconds: secondsWaited(pod, scene.now),
    };
  });
  // A companion that finds no room is reported through its workload, unless it lacks a disk of its own.
  const owing = new Set(
    found.flatMap(({ pod, finding }) => (finding?.rule === "companion-slots" && pod.nodeName) || []),
  );
  const isSpokenFor = ({ pod, finding }: Waiting): boolean =>
    !pod.nodeName &&
    owing.has(pod.targetNode ?? "") &&
    !!needOf(pod, scene).serves &&
    !finding?.rule.endsWith("-disks");
  const { compare } = new Intl.Collator("en", { numeric: true });
  return found
    .filter((each) => !isSpokenFor(each))
    .sort((a, b) => compare(a.pod.namespace, b.pod.namespace) || compare(a.pod.name, b.pod.name));
}
