import { claimsOf } from "../cluster/storage/claims.ts";
import { FORECAST } from "../objects/mark-keys.ts";
import type { Pod } from "../objects/pod.ts";
import { isTerminal } from "../objects/pod.ts";
import type { ClusterView } from "../store/view.ts";
import type { Evidence } from "./evidence.ts";
import type { Event, Statement } from "./evidence-readers.ts";

/** Once a pod is bound, these are history. */
const OF_SCHEDULING = /^(FailedScheduling|Nominated|NotTriggerScaleUp|TriggeredScaleUp|FailedScaleUp)$/;

/** Every container says one of these until the pod is set up. */
const SETTING_UP = /^(ContainerCreating|PodInitializing)$/;

export interface Nomination {
  readonly nodeClaim: string | undefined;
  readonly node: string | undefined;
}

/** Where Karpenter expects the pod to go, if that is the last that it has said. */
export function nominationOf(pod: Pod, evidence: Evidence): Nomination | undefined {
  const isKarpenters = ({ by, reason }: Event): boolean => reason === "Nominated" || /karpenter|eks-auto-mode/.test(by);
  const last = evidence.eventsOf("Pod", pod).find(isKarpenters);
  if (pod.nodeName || last?.reason !== "Nominated") return undefined;
  const nodeClaim = /\b(?:nodeclaim|machine)\/([^\s,]+)/.exec(last.message)?.[1];
  const node = /(?:\bnode\/|schedule on (?:node: )?)([^\s,]+)/.exec(last.message)?.[1];
  return { nodeClaim, node: node ?? evidence.nodeClaims.get(nodeClaim ?? "")?.nodeName };
}

function ofLaunch(pod: Pod, evidence: Evidence): Statement[] {
  const name = nominationOf(pod, evidence)?.nodeClaim;
  if (name === undefined) return [];
  const { unfinished } = evidence.nodeClaims.get(name) ?? {};
  return [...evidence.eventsOf("NodeClaim", { namespace: "", name, uid: "" }), ...(unfinished ? [unfinished] : [])];
}

function ofClaims(pod: Pod, view: ClusterView, evidence: Evidence): Statement[] {
  return claimsOf(pod, view).flatMap(({ key, bound }) => {
    const claim = key && !bound ? view.get("PersistentVolumeClaim", key) : undefined;
    return claim ? evidence.eventsOf("PersistentVolumeClaim", claim) : [];
  });
}

/** What the cluster says of a pod that waits: the newest word of each component for each reason, the most telling first. */
export function saidOf(pod: Pod, view: ClusterView, evidence: Evidence): Statement[] {
  const { unscheduled, containers } = evidence.ofPod(pod);
  const isOver = ({ by, reason }: Event): boolean =>
    pod.nodeName
      ? OF_SCHEDULING.test(reason) || (pod.hasAddress && reason === "FailedCreatePodSandBox")
      : by === "scheduler" && !!unscheduled?.message;
  const node = view.get("Node", pod.nodeName ?? "");
  const gated = pod.gates.length > 0 && { by: "scheduler", reason: "SchedulingGated", message: pod.gates.join(", ") };
  const all = [
    gated || (!pod.nodeName && unscheduled),
    ...containers.filter(({ reason }) => !SETTING_UP.test(reason)),
    ...evidence.eventsOf("Pod", pod).filter((event) => !isOver(event)),
    ...ofLaunch(pod, evidence),
    ...ofClaims(pod, view, evidence),
    node && evidence.ofNode(node).notReady,
  ];
  const distinct = new Map<string, Statement>();
  for (const each of all.some(Boolean) ? all : containers) {
    if (!each || distinct.has(`${each.by} ${each.reason}`)) continue;
    distinct.set(`${each.by} ${each.reason}`, { by: each.by, reason: each.reason, message: each.message });
  }
  return [...distinct.values()];
}

/** Whether some container of the pod should run and does not. A forecast is not meant to. */
export function waits(pod: Pod, evidence: Evidence): boolean {
  if (pod.deleting || isTerminal(pod) || FORECAST in pod.labels) return false;
  const { containers, lacksSandbox } = evidence.ofPod(pod);
  return pod.phase === "Pending" || containers.length > 0 || lacksSandbox;
}
