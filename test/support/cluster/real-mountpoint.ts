import type { ControlPlane } from "./control-plane.ts";
import { crd, established } from "./karpenter.ts";
import { IMAGE, priorityClass, S3_DRIVER } from "./manifests.ts";
import { type Mountpoint, NAMESPACE, PRIORITY_CLASS } from "./mountpoint.ts";

const PREEMPTING = "mount-s3-preempting-critical";
const HEADROOM = "mount-s3-headroom";

/** The controller always elects a leader, in the namespace that this file names. Only its own process sees the mount. */
const AS_IF_IN_A_POD = `
  account=/var/run/secrets/kubernetes.io/serviceaccount
  mount -t tmpfs tmpfs /var/run && mkdir -p $account && printf kube-system > $account/namespace && exec "$@"`;

/** Runs the driver's own controller. Its headroom option acts only on pods that carry its gate. */
export async function startMountpointController(binary: string, plane: ControlPlane): Promise<Mountpoint> {
  await plane.api.createAll([
    crd(S3_DRIVER, "MountpointS3PodAttachment", "mountpoints3podattachments", "v2"),
    priorityClass(PREEMPTING, 1_000_000_000),
    priorityClass(HEADROOM, -1000),
  ]);
  await established(plane);
  const service = plane.startPeer("aws-s3-csi-controller", "unshare", [
    ...["--map-root-user", "--mount", "sh", "-c", AS_IF_IN_A_POD, "sh", binary],
    `--mountpoint-namespace=${NAMESPACE}`,
    "--mountpoint-version=1.21.0",
    `--mountpoint-image=${IMAGE}`,
    `--headroom-image=${IMAGE}`,
    `--mountpoint-priority-class-name=${PRIORITY_CLASS}`,
    `--mountpoint-preempting-priority-class-name=${PREEMPTING}`,
    `--mountpoint-headroom-priority-class-name=${HEADROOM}`,
    "--mountpoint-pod-labels={}",
    "--mountpoint-headroom-pod-labels={}",
  ]);
  await service.until("start its worker", async () => service.lines.some((line) => line.includes("Starting workers")));
  return {
    set paused(paused: boolean) {
      service.signal(paused ? "SIGSTOP" : "SIGCONT");
    },
  };
}
