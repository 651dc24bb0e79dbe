import type { V1Pod } from "@kubernetes/client-node";
import { tolerate } from "./api.ts";
import { keyOf } from "./caches.ts";
import type { Cluster } from "./cluster.ts";
import { uidOf } from "./pods.ts";
import { waitFor } from "./wait.ts";

/** Deletes a node and then its pods, which the pod garbage collector would do only after a minute. */
export async function loseNode(cluster: Cluster, name: string): Promise<void> {
  const { api } = cluster;
  await api.delete({ kind: "Node", metadata: { name } });
  await api.delete({ apiVersion: "storage.k8s.io/v1", kind: "CSINode", metadata: { name } }).catch(tolerate(404));
  await waitFor("the node to go", () => !cluster.nodes.get(name));
  const pods = cluster.podsOn(name);
  for (const pod of pods) {
    await api.delete(pod, { gracePeriodSeconds: 0, preconditions: { uid: uidOf(pod) } }).catch(tolerate(404, 409));
  }
  const isGone = (pod: V1Pod): boolean => uidOf(cluster.pods.get(keyOf(pod)) ?? {}) !== uidOf(pod);
  await waitFor("its pods to go", () => pods.every(isGone));
}
