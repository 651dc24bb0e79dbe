import type { V1PodSpec } from "@kubernetes/client-node";
import { type Api, type Manifest, tolerate } from "./api.ts";

/** Nothing pulls it. */
export const IMAGE = "pause";
export const S3_DRIVER = "s3.csi.aws.com";

export interface PodOptions {
  readonly namespace?: string;
  readonly claims?: readonly string[];
  readonly requests?: Readonly<Record<string, string>>;
  /** Laid over the generated spec. */
  readonly spec?: Partial<V1PodSpec>;
}

function podSpec({ claims = [], requests = { cpu: "10m", memory: "16Mi" }, spec }: PodOptions): object {
  return {
    containers: [{ name: "main", image: IMAGE, resources: { requests } }],
    volumes: claims.map((claimName, index) => ({ name: `claim-${index}`, persistentVolumeClaim: { claimName } })),
    ...spec,
  };
}

function controller(kind: string, name: string, options: PodOptions, spec: object): Manifest {
  const labels = { app: name };
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name, namespace: options.namespace ?? "default" },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec(options) }, ...spec },
  };
}

export function pod(name: string, options: PodOptions = {}): Manifest {
  const metadata = { name, namespace: options.namespace ?? "default" };
  return { apiVersion: "v1", kind: "Pod", metadata, spec: podSpec(options) };
}

export function deployment(name: string, replicas: number, options: PodOptions = {}): Manifest {
  return controller("Deployment", name, options, { replicas });
}

function diskRequest(storageClassName: string, gibibytes = 1): object {
  return { storageClassName, accessModes: ["ReadWriteOnce"], resources: { requests: { storage: `${gibibytes}Gi` } } };
}

export function claim(name: string, storageClass: string, namespace = "default"): Manifest {
  const metadata = { name, namespace };
  return { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata, spec: diskRequest(storageClass) };
}

export function sizedClaim(name: string, storageClass: string, gibibytes: number): Manifest {
  return { ...claim(name, storageClass), spec: diskRequest(storageClass, gibibytes) };
}

/** With `storageClass`, each replica gets a claim `data-<pod>` of its own. */
export function statefulSet(name: string, replicas: number, options: PodOptions & { storageClass?: string }): Manifest {
  const { storageClass } = options;
  return controller("StatefulSet", name, options, {
    replicas,
    serviceName: name,
    podManagementPolicy: "Parallel",
    volumeClaimTemplates: storageClass ? [{ metadata: { name: "data" }, spec: diskRequest(storageClass) }] : [],
  });
}

/** A critical daemon comes first, as it tolerates a node that is not ready. Others race the workloads for a slot. */
export function daemonSet(name: string, critical: boolean, image?: string): Manifest {
  const spec = critical ? { priorityClassName: "system-node-critical", tolerations: [{ operator: "Exists" }] } : {};
  const running = image ? { containers: [{ name, image }] } : {};
  return controller("DaemonSet", name, { namespace: "kube-system", spec: { ...spec, ...running } }, {});
}

/** The VPC CNI's DaemonSet, from which slotkeeper reads the CNI's settings. */
export function awsNode(settings: Readonly<Record<string, string>> = {}): Manifest {
  const env = Object.entries(settings).map(([name, value]) => ({ name, value }));
  const spec = {
    hostNetwork: true,
    priorityClassName: "system-node-critical",
    tolerations: [{ operator: "Exists" }],
    containers: [{ name: "aws-node", image: "amazon-k8s-cni:v1.20.0", env }],
  };
  return controller("DaemonSet", "aws-node", { namespace: "kube-system", spec }, {});
}

export function priorityClass(name: string, value: number): Manifest {
  return { apiVersion: "scheduling.k8s.io/v1", kind: "PriorityClass", metadata: { name }, value };
}

/** Such as most clusters have. */
export const PRIORITY_CLASSES = [
  priorityClass("batch", -10),
  priorityClass("service", 100),
  priorityClass("urgent", 1000),
];

/** A Mountpoint volume and its claim, both called `name`. */
export function bucket(name: string, attributes: Record<string, string> = {}, namespace = "default"): Manifest[] {
  const common = { storageClassName: "", accessModes: ["ReadWriteMany"] };
  const size = { storage: "1Ti" };
  const csi = { driver: S3_DRIVER, volumeHandle: name, volumeAttributes: { bucketName: name, ...attributes } };
  return [
    {
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name },
      spec: { ...common, capacity: size, claimRef: { namespace, name }, csi },
    },
    {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      metadata: { name, namespace },
      spec: { ...common, volumeName: name, resources: { requests: size } },
    },
  ];
}

/** Creates a namespace that takes pods at once, without the wait for its service account. */
export async function createNamespace(api: Api, name: string): Promise<void> {
  await api.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
  const metadata = { name: "default", namespace: name };
  await api.create({ apiVersion: "v1", kind: "ServiceAccount", metadata }).catch(tolerate(409));
}
