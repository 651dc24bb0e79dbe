import jsonPatch from "fast-json-patch";
import { textOf } from "../../src/cluster/finding.ts";
import { configSchema } from "../../src/engine/config.ts";
import { Engine } from "../../src/engine/engine.ts";
import { objections } from "../../src/engine/verdict.ts";
import { heldUntil } from "../../src/steering/hold.ts";
import { STEERING } from "../../src/steering/new-pod.ts";
import { wantedMarkers } from "../../src/steering/passes.ts";
import { taintedBy } from "../../src/steering/taint.ts";
import { Snapshot, Store } from "../../src/store/store.ts";
import { addManifest } from "./add-manifest.ts";

export const NOW = Date.parse("2026-06-01T12:00:00Z");
export const ago = (seconds) => new Date(NOW - seconds * 1000).toISOString();
export const HOSTNAME = "kubernetes.io/hostname";
export const S3 = "s3.csi.aws.com";

const object = (apiVersion, kind, name, metadata, rest) => ({
  apiVersion,
  kind,
  metadata: { name, uid: `uid-${name}`, creationTimestamp: ago(3600), ...metadata },
  ...rest,
});

export function node(
  name,
  { pods = 4, cpu = "4", memory = "8Gi", labels = {}, taints = [], ready = true, ...metadata } = {},
) {
  return object(
    "v1",
    "Node",
    name,
    { labels: { [HOSTNAME]: name, ...labels }, ...metadata },
    {
      spec: { taints },
      status: {
        allocatable: { pods: String(pods), cpu, memory },
        conditions: [{ type: "Ready", status: ready ? "True" : "False" }],
      },
    },
  );
}

export const csiNode = (name, ...drivers) =>
  object("storage.k8s.io/v1", "CSINode", name, {}, { spec: { drivers: drivers.map((driver) => ({ name: driver })) } });

export function pod(name, { on, phase, claims = [], requests, metadata = {}, status = {}, ...spec } = {}) {
  const volumes = claims.map((claimName, position) => ({ name: `v${position}`, persistentVolumeClaim: { claimName } }));
  return object(
    "v1",
    "Pod",
    name,
    { namespace: "default", creationTimestamp: ago(10), ...metadata },
    {
      spec: { nodeName: on, containers: [{ name: "app", resources: { requests } }], volumes, ...spec },
      status: { phase: phase ?? (on ? "Running" : "Pending"), ...status },
    },
  );
}

export const plainPods = (on, count) => Array.from({ length: count }, (_, each) => pod(`${on}-plain-${each}`, { on }));

export const ownedBy = (kind, name) => ({ ownerReferences: [{ kind, name, controller: true }] });

export const aimedAt = (name) => ({
  nodeAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: {
      nodeSelectorTerms: [{ matchFields: [{ key: "metadata.name", operator: "In", values: [name] }] }],
    },
  },
});

export function carrier(on, metadata = {}) {
  return pod(`proxy-${on}`, {
    on,
    hostNetwork: true,
    priority: 2_000_001_000,
    metadata: { namespace: "kube-system", ...ownedBy("DaemonSet", "proxy"), ...metadata },
  });
}

export function daemonSet(name, spec = {}, metadata = {}) {
  const template = { spec: { containers: [{ name }], ...spec } };
  return object("apps/v1", "DaemonSet", name, { namespace: "kube-system", ...metadata }, { spec: { template } });
}

export function companion(name, volumeName, { annotations = {}, labels = {}, metadata = {}, ...rest } = {}) {
  return pod(name, {
    ...rest,
    metadata: {
      namespace: "mount-s3",
      labels: { "s3.csi.aws.com/mountpoint-version": "1.19.0", ...labels },
      annotations: { "s3.csi.aws.com/volume-name": volumeName, ...annotations },
      ...metadata,
    },
  });
}

export const claim = (name, spec = {}, metadata = {}) =>
  object("v1", "PersistentVolumeClaim", name, { namespace: "default", ...metadata }, { spec });

export const volume = (name, spec) => object("v1", "PersistentVolume", name, {}, { spec });

/** A claim `name`, bound to the volume `pv-<name>`. */
export const bucket = (name, volumeAttributes = {}, driver = S3) => [
  claim(name, { storageClassName: "", volumeName: `pv-${name}` }),
  volume(`pv-${name}`, {
    csi: { driver, volumeHandle: `handle-${name}`, volumeAttributes },
    claimRef: { namespace: "default", name },
  }),
];

export const storageClass = (name, { annotations = {}, ...rest } = {}) =>
  object(
    "storage.k8s.io/v1",
    "StorageClass",
    name,
    { annotations },
    {
      provisioner: "kubernetes.io/no-provisioner",
      volumeBindingMode: "WaitForFirstConsumer",
      ...rest,
    },
  );

/** A local volume; and if it is `takenBy` a claim, that claim too. */
export function disk(name, on, { takenBy, storageClassName = "local", key = HOSTNAME } = {}) {
  const nodeAffinity = {
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: "In", values: [on] }] }] },
  };
  const claimRef = takenBy && { namespace: "default", name: takenBy };
  const claims = takenBy ? [claim(takenBy, { storageClassName, volumeName: name })] : [];
  return [volume(name, { storageClassName, nodeAffinity, claimRef }), ...claims];
}

export const creation = (raw) => ({
  phase: "mutate",
  operation: "CREATE",
  group: "",
  kind: "Pod",
  namespace: raw.metadata.namespace,
  object: raw,
});

export const binding = ({ metadata: { name, namespace, uid } }, target, rest = {}) => ({
  phase: "validate",
  operation: "CREATE",
  group: "",
  kind: "Binding",
  subResource: "binding",
  namespace,
  name,
  object: { metadata: { name, namespace, uid }, target: { kind: "Node", name: target } },
  ...rest,
});

export const applied = (raw, patch) => jsonPatch.applyPatch(JSON.parse(JSON.stringify(raw)), patch, true).newDocument;

export const termsOf = (raw) =>
  raw.spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];

/** A pod that waits with a term against a marker. No marker stands without one. */
export function avoiding(key, claimName) {
  const term = { labelSelector: { matchExpressions: [{ key, operator: "Exists" }] }, namespaces: ["kube-system"] };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  return pod(`avoiding-${claimName}`, { claims: [claimName], affinity });
}

/** The same, for the plainest need of a pod with a bucket. */
export const asking = () => [bucket("asked"), avoiding("slotkeeper.io/full.slots-2", "asked")];

export const UNSCHEDULABLE = { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] };

/** Whether a pod's anti-affinity objects to another pod with these labels. */
export const repels = (raw, labels) =>
  termsOf(raw).some(({ labelSelector }) =>
    labelSelector.matchExpressions.every(({ key, operator, values }) => {
      if (operator === "NotIn") return !values.includes(labels[key]);
      return key in labels === (operator === "Exists");
    }),
  );

/** The engine over a cluster made of manifests, with a clock that the test moves. */
export function world(manifests = [], config = {}, cluster = new Snapshot(new Store("live"))) {
  let now = NOW;
  const engine = new Engine({ steering: STEERING, cluster, config: configSchema.parse(config), clock: () => now });
  const add = (...more) => {
    for (const manifest of more.flat(Number.POSITIVE_INFINITY)) addManifest(cluster, manifest);
  };
  add(manifests);
  const marks = (name) => {
    const host = cluster.view.get("Node", name);
    return {
      markers: wantedMarkers(host, engine),
      tainted: taintedBy(host, engine) !== undefined,
      held: heldUntil(host, engine) !== undefined,
    };
  };
  return {
    engine,
    cluster,
    add,
    marks,
    markers: (name) => marks(name).markers,
    remove: (kind, key) => cluster.view.delete(kind, key),
    pass: (seconds) => {
      now += seconds * 1000;
    },
    /** The pod as the API server would store it, with the verdict on it. */
    async create(raw) {
      const { uid, creationTimestamp, ...metadata } = raw.metadata;
      const sent = JSON.parse(JSON.stringify({ ...raw, metadata }));
      const verdict = await engine.review(creation(sent));
      const stored = applied(sent, verdict.patch);
      Object.assign(stored.metadata, { uid, creationTimestamp });
      return { ...verdict, pod: stored };
    },
    async bind(raw, target, rest = {}) {
      add(raw);
      const verdict = await engine.review(binding(raw, target, rest));
      if (verdict.failOpen) throw new Error(verdict.failOpen.message);
      const [refusal] = objections(verdict);
      const reasons = verdict.findings.flatMap(({ reason }) => reason ?? []);
      return { ...verdict, allowed: !refusal, message: refusal && textOf(refusal), reasons };
    },
  };
}

export const nodeClass = (spec = {}) =>
  object(
    "karpenter.k8s.aws/v1",
    "EC2NodeClass",
    "default",
    {},
    { spec: { amiSelectorTerms: [{ alias: "al2023@latest" }], ...spec } },
  );

export function nodePool(types, { name = "web", annotations = {}, group = "karpenter.k8s.aws", ...spec } = {}) {
  const nodeClassRef = { group, kind: group === "karpenter.k8s.aws" ? "EC2NodeClass" : "NodeClass", name: "default" };
  const requirements = [{ key: "node.kubernetes.io/instance-type", operator: "In", values: types }];
  return object(
    "karpenter.sh/v1",
    "NodePool",
    name,
    { annotations },
    { spec: { template: { spec: { nodeClassRef, requirements, ...spec } } } },
  );
}

export const validation = (raw) => ({
  phase: "validate",
  operation: "CREATE",
  group: raw.apiVersion.split("/")[0],
  kind: raw.kind,
  object: raw,
});
