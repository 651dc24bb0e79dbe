import { type Api, hasStatus } from "../kube/api.ts";
import { objectPath } from "../kube/live-cluster.ts";
import { DO_NOT_DISRUPT } from "../objects/labels.ts";
import type { Pod } from "../objects/pod.ts";
import { isDone } from "./stranded.ts";

/** These make a new pod at once. A Job would count the deletion against its backoff limit, and might not. */
const REPLACERS = ["ReplicaSet", "StatefulSet", "ReplicationController"];

export function isReplaceable({ owner, annotations }: Pod): boolean {
  return REPLACERS.includes(owner?.kind ?? "") && annotations[DO_NOT_DISRUPT] !== "true";
}

/** The whole pod, of which the cache keeps a part. Undefined if it is gone. */
export function readWhole(pod: Pod, api: Pick<Api, "call">): Promise<unknown> {
  return api.call("GET", objectPath("Pod", pod)).catch((error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
  });
}

/** The cached version is the one that had not started. If anything has been reported since, nothing is deleted. */
export function deleteUnchanged(pod: Pod, api: Pick<Api, "call">): Promise<boolean> {
  const { uid, resourceVersion } = pod;
  return isDone(api.call("DELETE", objectPath("Pod", pod), { body: { preconditions: { uid, resourceVersion } } }));
}
