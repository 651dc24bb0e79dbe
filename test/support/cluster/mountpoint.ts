import type { V1PersistentVolume, V1Pod } from "@kubernetes/client-node";
import type { Manifest } from "./api.ts";
import { type Caches, keyOf } from "./caches.ts";
import type { StartGate } from "./kubelets.ts";
import { createNamespace, IMAGE, priorityClass, S3_DRIVER } from "./manifests.ts";
import { AS_DAEMON, isFinished, isRunning, isTerminating, isUnschedulable, nodeOf, uidOf, volumesOf } from "./pods.ts";
import { reconcile, type World } from "./stand-in.ts";

export const NAMESPACE = "mount-s3";
export const PRIORITY_CLASS = "mount-s3-critical";
const VERSION = `${S3_DRIVER}/mountpoint-version`;
const VOLUME_NAME = `${S3_DRIVER}/volume-name`;

const NEEDS_UNMOUNT = `${S3_DRIVER}/needs-unmount`;
const RELEASE_LABEL = `${S3_DRIVER}/mounted-by-csi-driver-version`;
const EARLIER_RELEASE = "2.0.0";

export function isCompanion(pod: V1Pod): boolean {
  return pod.metadata?.namespace === NAMESPACE && pod.metadata.labels?.[VERSION] !== undefined;
}

/** Makes a companion look as if an earlier release had started it. The controller then gives it no new workload. */
export async function outdate({ api }: World, companion: V1Pod): Promise<void> {
  await api.patch(companion, { metadata: { labels: { [RELEASE_LABEL]: EARLIER_RELEASE } } });
}

const isOutdated = (companion?: V1Pod): boolean => companion?.metadata?.labels?.[RELEASE_LABEL] === EARLIER_RELEASE;
export const isUnused = (companion: V1Pod): boolean => companion.metadata?.annotations?.[NEEDS_UNMOUNT] === "true";

function bucketsOf(caches: Caches, pod: V1Pod): V1PersistentVolume[] {
  return volumesOf(caches, pod).flatMap((volume) => (volume?.spec?.csi?.driver === S3_DRIVER ? [volume] : []));
}

export function serves(companion: V1Pod, volume: V1PersistentVolume): boolean {
  return isCompanion(companion) && companion.metadata?.annotations?.[VOLUME_NAME] === keyOf(volume);
}

/** Workloads on one node and volume share a companion if this is equal. */
function identity(pod: V1Pod, volume: V1PersistentVolume): string {
  const perPod = volume.spec?.csi?.volumeAttributes?.authenticationSource === "pod";
  const account = perPod ? `${pod.metadata?.namespace}/${pod.spec?.serviceAccountName}` : "";
  return `${pod.spec?.securityContext?.fsGroup ?? ""}:${account}`;
}

/** Holds a workload until its companions run. It reads only pods, so it suits the driver's real controller too. */
export function bucketsMounted(caches: Caches): StartGate {
  return (pod, onNode) =>
    !volumesOf(caches, pod).includes(undefined) &&
    bucketsOf(caches, pod).every((volume) => {
      const users = onNode.filter((other) => bucketsOf(caches, other).includes(volume));
      const startedFirst = [...users.filter(isRunning), ...users];
      const identities = [...new Set(startedFirst.map((user) => identity(user, volume)))];
      const mounts = onNode.filter((other) => serves(other, volume) && isRunning(other) && !isUnused(other));
      return identities.indexOf(identity(pod, volume)) < mounts.length && !mounts.every(isOutdated);
    });
}

/** A companion ignores SIGTERM, and ends only when it is unmounted. */
export const notMounted: StartGate = (pod) => !isCompanion(pod);

function targetOf(companion: V1Pod): string | undefined {
  const required = companion.spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return required?.nodeSelectorTerms[0]?.matchFields?.[0]?.values?.[0];
}

/** Placed workloads that cannot start, because the scheduler found no room for a companion. */
export function strandedPods(caches: Caches): V1Pod[] {
  const pods = caches.pods.all();
  const stuck = pods.filter((pod) => isCompanion(pod) && isUnschedulable(pod));
  return pods.filter(
    (pod) =>
      pod.status?.phase === "Pending" &&
      bucketsOf(caches, pod).some((volume) =>
        stuck.some((companion) => targetOf(companion) === nodeOf(pod) && serves(companion, volume)),
      ),
  );
}

export function companionFor(node: string, volume: V1PersistentVolume): Manifest {
  const attributes = volume.spec?.csi?.volumeAttributes ?? {};
  const resources = (side: string): object => ({
    cpu: attributes[`mountpointContainerResources${side}Cpu`],
    memory: attributes[`mountpointContainerResources${side}Memory`],
  });
  const cache = {
    storageClassName: attributes.cacheEphemeralStorageClassName,
    accessModes: ["ReadWriteOnce"],
    resources: { requests: { storage: attributes.cacheEphemeralStorageResourceRequest } },
  };
  const onThatNode = { matchFields: [{ key: "metadata.name", operator: "In", values: [node] }] };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      generateName: "mp-",
      namespace: NAMESPACE,
      labels: { [VERSION]: "1.21.0", [RELEASE_LABEL]: "2.7.0" },
      annotations: {
        [VOLUME_NAME]: keyOf(volume),
        [`${S3_DRIVER}/volume-id`]: volume.spec?.csi?.volumeHandle,
        [AS_DAEMON]: "true",
      },
    },
    spec: {
      priorityClassName: PRIORITY_CLASS,
      restartPolicy: "OnFailure",
      terminationGracePeriodSeconds: 600,
      nodeSelector: { "kubernetes.io/os": "linux" },
      affinity: {
        nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onThatNode] } },
      },
      tolerations: [{ operator: "Exists" }],
      volumes:
        attributes.cache === "ephemeral"
          ? [{ name: "local-cache", ephemeral: { volumeClaimTemplate: { spec: cache } } }]
          : [],
      containers: [
        {
          name: "mountpoint",
          image: IMAGE,
          resources: { requests: resources("Requests"), limits: resources("Limits") },
        },
      ],
    },
  };
}

export interface Mountpoint {
  /** While true the controller does nothing, which makes it lose the race against the scheduler every time. */
  paused: boolean;
}

/** Installs the driver without its controller, and plays its node plugin: that unmounts, and the companion exits. */
export async function installMountpoint(world: World): Promise<void> {
  await createNamespace(world.api, NAMESPACE);
  await world.api.create({ ...priorityClass(PRIORITY_CLASS, 1_000_000_000), preemptionPolicy: "Never" });
  reconcile(world, "mountpoint's node plugin", async () => {
    const unmounted = world.pods.all().filter((pod) => isUnused(pod) && nodeOf(pod) && !isFinished(pod));
    await Promise.all(unmounted.map((pod) => world.api.patch(pod, { status: { phase: "Succeeded" } }, "status")));
  });
}

interface Attachment {
  readonly key: string;
  readonly companion: V1Pod;
  readonly workloads: Set<string>;
}

/** Plays the driver's controller. */
export class StandInMountpoint implements Mountpoint {
  paused = false;
  readonly #world: World;
  readonly #attachments = new Set<Attachment>();

  constructor(world: World) {
    this.#world = world;
    reconcile(world, "mountpoint", () => this.#pass());
  }

  async #pass(): Promise<void> {
    if (this.paused) return;
    const { api, pods } = this.#world;
    const active = pods.all().filter((pod) => nodeOf(pod) && !isFinished(pod));
    // One at a time, like the real controller's single worker.
    for (const pod of active.filter((each) => each.status?.phase === "Pending" && !isTerminating(each))) {
      for (const volume of bucketsOf(this.#world, pod)) await this.#attach(pod, volume);
    }
    const uids = new Set(active.map(uidOf));
    for (const attachment of this.#attachments) {
      if ([...attachment.workloads].some((uid) => uids.has(uid))) continue;
      this.#attachments.delete(attachment);
      await api.patch(attachment.companion, { metadata: { annotations: { [NEEDS_UNMOUNT]: "true" } } });
    }
    for (const pod of pods.all()) if (isCompanion(pod) && isFinished(pod) && !isTerminating(pod)) await api.delete(pod);
  }

  async #attach(pod: V1Pod, volume: V1PersistentVolume): Promise<void> {
    const { api, pods } = this.#world;
    const node = nodeOf(pod) ?? "";
    const key = `${node}:${keyOf(volume)}:${identity(pod, volume)}`;
    const shared = [...this.#attachments]
      .filter((attachment) => attachment.key === key)
      .find(({ companion, workloads }) => workloads.has(uidOf(pod)) || !isOutdated(pods.get(keyOf(companion))));
    const attachment = shared ?? { key, companion: await api.create(companionFor(node, volume)), workloads: new Set() };
    attachment.workloads.add(uidOf(pod));
    this.#attachments.add(attachment);
  }
}
