import type { Finding } from "../cluster/finding.ts";
import { strandedOn, whyUnplaced } from "../engine/causes.ts";
import { needOf } from "../ledger/needs.ts";
import { isTerminal, type Pod } from "../objects/pod.ts";
import { FORECAST } from "../steering/forecast.ts";
import { diagnosePod } from "./causes/index.ts";
import type { Scene } from "./causes/scene.ts";
import type { Evidence } from "./evidence.ts";
import type { Waiting } from "./report.ts";

/** Whether some container of the pod should run and does not. A forecast is not meant to. */
export function waits(pod: Pod, evidence: Evidence): boolean {
  if (pod.deleting || isTerminal(pod) || FORECAST in pod.labels) return false;
  const { containers, lacksSandbox } = evidence.ofPod(pod);
  return pod.phase === "Pending" || containers.length > 0 || lacksSandbox;
}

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

/** Every pod that waits, by name, with its cause where one is found. */
export function waitingPods(
  scene: Scene,
  isWanted: (pod: Pod) => boolean,
  onProgress?: (nodes: number) => void,
): Waiting[] {
  const { engine, view, nodes, now } = scene;
  const byRule = new Map<Pod, Finding>();
  nodes.forEach((node, position) => {
    for (const { pod, finding } of strandedOn(node, engine)) byRule.set(pod, finding);
    onProgress?.(position + 1);
  });
  // A companion that finds no room is reported through its workload.
  const owing = new Set(
    [...byRule].flatMap(([pod, { rule }]) => (rule === "companion-slots" && isWanted(pod) ? pod.nodeName : [])),
  );
  const isSpokenFor = (pod: Pod): boolean => !pod.nodeName && owing.has(pod.targetNode) && !!needOf(pod, scene).serves;

  const found = [...view.list("Pod")].filter(isWanted).flatMap((pod): Waiting | [] => {
    const [known, said] = [byRule.get(pod) ?? whyUnplaced(pod, engine), scene.waiting.get(pod)];
    if (!known && (!said || isSpokenFor(pod))) return [];
    const finding = said ? diagnosePod(pod, known, scene) : known;
    return { pod, finding, said: said ?? [], workload: workloadOf(pod), waitedSeconds: secondsWaited(pod, now) };
  });
  const { compare } = new Intl.Collator("en", { numeric: true });
  return found.sort((a, b) => compare(a.pod.namespace, b.pod.namespace) || compare(a.pod.name, b.pod.name));
}
