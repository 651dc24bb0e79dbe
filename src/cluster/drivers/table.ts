import type { Labels } from "../../objects/labels.ts";
import { MIB } from "../../objects/quantity.ts";
import { NO_REQUESTS, type Requests } from "../../objects/requests.ts";

export const ANY_VALUE = "*";

/** A CSI driver that starts a pod of its own on the workload's node. */
export interface Driver {
  readonly name: string;
  /** How its companions are recognised. */
  readonly namespace?: string;
  readonly labels: Labels;
  /** The label or annotation in which a companion shows its volume, and what of the volume it shows. */
  readonly volumeShownBy?: { readonly key: string; readonly as: "name" | "handle" };
  readonly hostNetwork: boolean;
  readonly requests: Requests;
  /** Volume attributes that replace `requests`. The first one present wins. */
  readonly requestAttributes?: { readonly cpu: readonly string[]; readonly memory: readonly string[] };
  /** The attributes that have a companion claim a volume for its cache, and those that give its class and its size. */
  readonly cacheAttributes?: { readonly onlyWith: Labels; readonly className: string; readonly size: string };
  /** Whether a claim's annotations replace the volume's attributes. */
  readonly readsClaimAnnotations?: boolean;
  /** `identity` is per volume and fsGroup, and with pod-level credentials per service account too. */
  readonly sharing: "volume" | "identity" | "never";
  /** It starts a companion only for volumes with these attributes. */
  readonly onlyWith?: Labels;
  /** It starts none in namespaces where this label is "true". */
  readonly sidecarLabel?: string;
  readonly retiredAnnotation?: string;
  readonly closingAnnotation?: string;
  /** Its own way to make room: the workload's gate and later label, and a label of the placeholder pods. */
  readonly headroom?: {
    readonly gate: string;
    readonly label: string;
    readonly placeholderLabel: string;
    /** How the names of the PriorityClasses start that only its own pods use. */
    readonly priorityClasses?: string;
  };
  /** How to tell the installed release, the first major one with companions, and where those show theirs. */
  readonly release?: { readonly image: RegExp; readonly companionsSince: number; readonly label: string };
  /** The installed release, where it is known. A companion of another takes no new workload. */
  readonly installed?: string;
}

export interface ConfiguredDriver extends Driver {
  /** What the config says of it, which holds whatever its installation shows. */
  readonly stated?: Partial<Pick<Driver, "namespace" | "hostNetwork" | "sharing">> & {
    readonly enabled?: boolean;
    readonly requests?: Partial<Requests>;
  };
}

export const BUILT_IN_DRIVERS: readonly Driver[] = [
  {
    name: "s3.csi.aws.com",
    namespace: "mount-s3",
    labels: { "s3.csi.aws.com/mountpoint-version": ANY_VALUE },
    volumeShownBy: { key: "s3.csi.aws.com/volume-name", as: "name" },
    hostNetwork: false,
    requests: NO_REQUESTS,
    requestAttributes: {
      cpu: ["mountpointContainerResourcesRequestsCpu", "mountpointContainerResourcesLimitsCpu"],
      memory: ["mountpointContainerResourcesRequestsMemory", "mountpointContainerResourcesLimitsMemory"],
    },
    cacheAttributes: {
      onlyWith: { cache: "ephemeral" },
      className: "cacheEphemeralStorageClassName",
      size: "cacheEphemeralStorageResourceRequest",
    },
    sharing: "identity",
    retiredAnnotation: "s3.csi.aws.com/no-new-workload",
    closingAnnotation: "s3.csi.aws.com/needs-unmount",
    headroom: {
      gate: "s3.csi.aws.com/reserve-headroom-for-mppod",
      label: "s3.csi.aws.com/headroom-for-workload",
      placeholderLabel: "s3.csi.aws.com/headroom-for-pod",
      priorityClasses: "mount-s3-",
    },
    release: { image: /s3-csi-driver[:@]/, companionsSince: 2, label: "s3.csi.aws.com/mounted-by-csi-driver-version" },
  },
  {
    name: "csi.juicefs.com",
    labels: { "app.kubernetes.io/name": "juicefs-mount" },
    volumeShownBy: { key: "volume-id", as: "handle" },
    hostNetwork: false,
    requests: { cpu: 1000, memory: 1024 * MIB },
    requestAttributes: { cpu: ["juicefs/mount-cpu-request"], memory: ["juicefs/mount-memory-request"] },
    readsClaimAnnotations: true,
    sharing: "volume",
    sidecarLabel: "juicefs.com/enable-injection",
  },
  {
    name: "ossplugin.csi.alibabacloud.com",
    namespace: "ack-csi-fuse",
    labels: { "csi.alibabacloud.com/fuse-type": ANY_VALUE },
    volumeShownBy: { key: "csi.alibabacloud.com/volume-id", as: "handle" },
    hostNetwork: true,
    requests: { cpu: 0, memory: 50 * MIB },
    sharing: "volume",
  },
  {
    name: "hf.csi.huggingface.co",
    labels: { "hf.csi.huggingface.co/app": "hf-mount" },
    hostNetwork: true,
    requests: { cpu: 10, memory: 32 * MIB },
    sharing: "never",
    onlyWith: { mountMode: "mountpod" },
  },
];
