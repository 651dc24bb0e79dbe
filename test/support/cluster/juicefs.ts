import type { V1Pod } from "@kubernetes/client-node";
import type { Manifest } from "./api.ts";
import type { Cluster } from "./cluster.ts";
import { bucket, pod as podManifest } from "./manifests.ts";
import { isRunning, nodeOf, volumesOf } from "./pods.ts";
import { reconcile } from "./stand-in.ts";
import { waitFor } from "./wait.ts";

const DRIVER = "csi.juicefs.com";
const NAMESPACE = "kube-system";
const APP = "app.kubernetes.io/name";

export function isMountPod(pod: V1Pod): boolean {
  return pod.metadata?.labels?.[APP] === "juicefs-mount";
}

function mountPodName(node: string | undefined, handle: string): string {
  return `juicefs-${node}-${handle}`;
}

/** It names its node, so only the kubelet judges whether it fits. */
function mountPod(nodeName: string, handle: string): Manifest {
  const name = mountPodName(nodeName, handle);
  const spec = { nodeName, priorityClassName: "system-node-critical" };
  return {
    ...podManifest(name, { requests: { cpu: "1", memory: "1Gi" }, spec }),
    metadata: { name, namespace: NAMESPACE, labels: { [APP]: "juicefs-mount", "volume-id": handle } },
  };
}

/** Plays the JuiceFS CSI driver on nodes that register from now on, with a volume and a claim called `name`. */
export async function startJuiceFs(cluster: Cluster, name: string): Promise<void> {
  const { api, kubelets } = cluster;
  const handlesOf = (pod: V1Pod): string[] =>
    volumesOf(cluster, pod).flatMap((volume) =>
      volume?.spec?.csi?.driver === DRIVER ? volume.spec.csi.volumeHandle : [],
    );

  kubelets.driversAtBoot = [...kubelets.driversAtBoot, DRIVER];
  kubelets.startGates.push((pod) =>
    handlesOf(pod).every((handle) => isRunning(cluster.pod(mountPodName(nodeOf(pod), handle), NAMESPACE))),
  );
  reconcile(cluster, "juicefs", async () => {
    for (const pod of cluster.pods.all()) {
      const node = nodeOf(pod);
      if (!node) continue;
      for (const handle of handlesOf(pod)) {
        if (!cluster.pod(mountPodName(node, handle), NAMESPACE)) await api.create(mountPod(node, handle));
      }
    }
  });

  const csi = { driver: DRIVER, volumeHandle: name };
  await api.createAll(
    bucket(name).map((object) =>
      object.kind === "PersistentVolume" ? { ...object, spec: { ...(object.spec as object), csi } } : object,
    ),
  );
  await waitFor(
    "the JuiceFS claim to be bound",
    () => cluster.claims.get(`default/${name}`)?.status?.phase === "Bound",
  );
}
