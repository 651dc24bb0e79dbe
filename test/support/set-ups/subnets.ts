import { event } from "../doctor.ts";
import * as w from "../world.ts";

export const ZONE = "topology.kubernetes.io/zone";

/** A node whose name starts with its zone's. */
export const zoned = (name, { labels, ...rest } = {}) =>
  w.node(name, {
    pods: 29,
    labels: { [ZONE]: name[0], "node.kubernetes.io/instance-type": "m7a.large", ...labels },
    ...rest,
  });

const boundSince = (seconds) => ({ type: "PodScheduled", status: "True", lastTransitionTime: w.ago(seconds) });

/** A replica that was bound so many seconds ago, and has no sandbox. */
export function unstarted(name, on, { seconds = 0, metadata = {}, ...spec } = {}) {
  const conditions = [boundSince(seconds), { type: "PodReadyToStartContainers", status: "False" }];
  const meta = { creationTimestamp: w.ago(seconds), ...w.ownedBy("ReplicaSet", "web"), ...metadata };
  return w.pod(name, { on, phase: "Pending", metadata: meta, status: { conditions }, ...spec });
}

/** The same, with the kubelet's Event. */
export function failing(name, on, options = {}, message = "add cmd: failed to assign an IP address to container") {
  const pod = unstarted(name, on, options);
  const said = event(name, "FailedCreatePodSandBox", message, {
    uid: pod.metadata.uid,
    secondsAgo: options.seconds ?? 0,
  });
  said.involvedObject.namespace = pod.metadata.namespace;
  return [pod, said];
}

export const served = (name, on, seconds = 600) =>
  w.pod(name, { on, status: { podIP: "10.0.0.1", conditions: [boundSince(seconds)] } });
