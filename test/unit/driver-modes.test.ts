import { expect, test } from "vitest";
import { driversOf } from "../../src/cluster/drivers/installed.ts";
import { Compactor } from "../../src/kube/compact.ts";
import { ledgerOf } from "../../src/ledger/ledger.ts";
import { claimSchema } from "../../src/objects/storage.ts";
import { bucket, claim, daemonSet, node, pod, S3, volume, world } from "../support/world.ts";

const JUICEFS = "csi.juicefs.com";
const REFERENCE = { configMapKeyRef: { name: "settings", key: "value" } };

const plugin =
  (name, image) =>
  (variables = {}, { args = undefined, spec = {}, ...metadata } = {}) => {
    const env = Object.entries(variables).map(([name, value]) =>
      typeof value === "string" ? { name, value } : { name, valueFrom: value },
    );
    return daemonSet(name, { containers: [{ name: "plugin", image, env, args }], ...spec }, metadata);
  };
const mountpoint = plugin("s3-csi-node", "aws-s3-csi-driver:v2.8.0");
const mounter = plugin("s3-csi-daemonset-mounter", "aws-s3-csi-driver:v2.8.0");
const juiceFs = plugin("juicefs-csi-node", "juicedata/juicefs-csi-driver:v0.32.4");
const huggingFace = plugin("hf-csi-node", "huggingface/hf-csi-driver:v0.4.3");
const oss = plugin("csi-plugin", "acs/csi-plugin:v1.34.1");

const starting = (name, ...claims) => pod(name, { on: "n", phase: "Pending", claims });
const provisioned = (name, storageClassName = "jfs", metadata = {}) => [
  claim(name, { storageClassName, volumeName: `pvc-${name}` }, metadata),
  volume(`pvc-${name}`, { storageClassName, csi: { driver: JUICEFS, volumeHandle: `pvc-${name}` } }),
];
const mountPod = (id) =>
  pod("mount", {
    on: "n",
    metadata: { namespace: "kube-system", labels: { "app.kubernetes.io/name": "juicefs-mount", "volume-id": id } },
  });
const storageClass = (parameters = {}) => ({
  apiVersion: "storage.k8s.io/v1",
  kind: "StorageClass",
  metadata: { name: "jfs" },
  provisioner: JUICEFS,
  parameters,
});
const configMap = (mountPodPatch, namespace = "kube-system") => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: "juicefs-csi-driver-config", namespace },
  data: { "config.yaml": typeof mountPodPatch === "string" ? mountPodPatch : JSON.stringify({ mountPodPatch }) },
});

/** Slots, addresses, millicores and mebibytes. */
function owed(manifests, drivers = {}) {
  const { engine, cluster } = world([node("n"), manifests], { drivers });
  const { slots, addresses, cpu, memory } = ledgerOf(cluster.view.get("Node", "n"), engine.context()).owed;
  return [slots, addresses, cpu, memory / 2 ** 20];
}
const NONE = [0, 0, 0, 0];
const ONE = [1, 1, 1000, 1024];
const TWO = [2, 2, 2000, 2048];
const ON_HOST = { volumes: [{ name: "kubelet", hostPath: { path: "/var/lib/kubelet" } }] };
const confined = {
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name: "a", labels: { "pod-security.kubernetes.io/enforce": "baseline" } },
};
const DAEMONSET = { MOUNTER_MODE: "daemonset" };

test.each([
  ["the variable", mountpoint(DAEMONSET), false],
  ["the mounter", [mountpoint(), mounter()], false],
  ["only the mounter", mounter(), false],
  ["the variable on one of two DaemonSets", [mountpoint(), mountpoint(DAEMONSET, { name: "s3-csi-node-b" })], false],
  ["a mode from a reference", mountpoint({ MOUNTER_MODE: REFERENCE }), false],
  ["release 3", plugin("s3-csi-node", "aws-s3-csi-driver:v3.0.0")(), false],
  ["the mounter under its later name", [mountpoint(), mounter({}, { name: "s3-csi-mounter" })], false],
  ["one of several mounters", [mountpoint(), mounter({}, { name: "s3-csi-mounter-large" })], false],
  ["the variable in a namespace of its own", mountpoint(DAEMONSET, { namespace: "s3", spec: ON_HOST }), false],
  ["only a tenant's copy", mountpoint(DAEMONSET, { namespace: "a" }), true],
  ["only a tenant's mounter", mounter({}, { namespace: "a" }), true],
  [
    "a tenant's copy whose pods are forbidden",
    [mountpoint(DAEMONSET, { namespace: "a", spec: ON_HOST }), confined],
    true,
  ],
  ["another mode", mountpoint({ MOUNTER_MODE: "pod" }), true],
  [
    "a tenant's copies",
    [mountpoint(), mounter({}, { namespace: "a" }), mountpoint(DAEMONSET, { namespace: "a" })],
    true,
  ],
])("with %s, Mountpoint's pods are patched and owed room only if companions come", async (_what, daemons, come) => {
  expect(owed([daemons, bucket("a"), starting("w", "a")])).toEqual(come ? [1, 1, 0, 0] : NONE);
  const { patch } = await world([daemons, bucket("a")]).create(pod("w", { claims: ["a"] }));
  expect(patch.length > 0).toBe(come);
});

test("the config keeps Mountpoint on in any mode", () => {
  expect(owed([mountpoint(DAEMONSET), bucket("a"), starting("w", "a")], { [S3]: { enabled: true } })[0]).toBe(1);
});

const byClass = juiceFs({ STORAGE_CLASS_SHARE_MOUNT: "true" });
const byFileSystem = juiceFs({ FS_SHARE_MOUNT: "true" });
const unsure = juiceFs({ STORAGE_CLASS_SHARE_MOUNT: REFERENCE });
const statics = [bucket("a", {}, JUICEFS), bucket("b", {}, JUICEFS)];
const serverless = {
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name: "default", labels: { "juicefs.com/enable-serverless-injection": "true" } },
};

test.each([
  ["has one for each by default", juiceFs(), TWO],
  ["has none in process mode", juiceFs({}, { args: ["--by-process=true"] }), NONE],
  ["has none with the bare switch", juiceFs({}, { args: ["--by-process", "--v=1"] }), NONE],
  ["has both with the switch off", juiceFs({ P: "false" }, { args: ["--by-process=$(P)"] }), TWO],
  ["has none in a serverless namespace", serverless, NONE],
  ["takes no address if the plugin takes none", juiceFs({}, { spec: { hostNetwork: true } }), [2, 0, 2000, 2048]],
  ["shares one across a class", byClass, ONE],
  ["matches a shared one by its class", [byClass, mountPod("jfs")], NONE],
  ["does not match that of another class", [byClass, mountPod("other")], ONE],
  [
    "is owed none for claims that are not bound yet",
    [byClass, storageClass(), ["a", "b"].map((name) => claim(name, { storageClassName: "jfs" }))],
    NONE,
  ],
  ["shares none between classes", [byClass, provisioned("b", "other")], TWO],
  ["shares none between static volumes of a class", [byClass, statics], TWO],
  [
    "shares none if the Secret is a template",
    [byClass, storageClass({ "csi.storage.k8s.io/node-publish-secret-name": `$\{pvc.name}` })],
    TWO,
  ],
  [
    "shares none between different requests",
    [byClass, provisioned("b", "jfs", { annotations: { "juicefs/mount-cpu-request": "3" } })],
    [2, 2, 4000, 2048],
  ],
  ["shares one across a file system", [byFileSystem, statics], ONE],
  ["matches a file system's by count", [byFileSystem, mountPod("files")], NONE],
  ["is taken to share if the switch is a reference", unsure, ONE],
  ["then matches one that shows a volume", [unsure, mountPod("pvc-a")], NONE],
  ["ignores an installation under another driver name", juiceFs({ DRIVER_NAME: "b", FS_SHARE_MOUNT: "true" }), TWO],
])("for two claims, JuiceFS %s", (_sentence, manifests, expected) => {
  expect(owed([provisioned("a"), provisioned("b"), starting("v", "a"), starting("w", "b"), manifests])).toEqual(
    expected,
  );
});

test("a pod whose two claims share a mount pod is steered as one with a single claim", async () => {
  const patchFor = async (...claims) =>
    (await world([byClass, provisioned("a"), provisioned("b")]).create(pod("w", { claims }))).patch;
  expect(await patchFor("a")).not.toEqual([]);
  expect(await patchFor("a", "b")).toEqual(await patchFor("a"));
});

const configured = (metadata = {}) => juiceFs({}, { args: ["--config", "/etc/config/config.yaml"], ...metadata });
const small = { resources: { requests: { cpu: "100m", memory: "64Mi" } } };
const SMALL = [1, 1, 100, 64];
const ANNOTATED = [1, 1, 2000, 1024];
const SLOT = [1, 0, 0, 0];
const selecting = (pvcSelector) => configMap([{ ...small, pvcSelector }]);

test.each([
  ["has no patch", configMap("enableNodeSelector: false"), ANNOTATED],
  ["overrules the claim's annotation", configMap([small]), SMALL],
  [
    "replaces all resources, last patch last",
    configMap([small, { resources: { limits: { cpu: 3 } } }]),
    [1, 1, 3000, 0],
  ],
  ["sets the host network", configMap("mountPodPatch:\n- hostNetwork: yes"), [1, 0, 2000, 1024]],
  ["selects by label", selecting({ matchLabels: { tier: "small" } }), SMALL],
  ["selects others by label", selecting({ matchExpressions: [{ key: "tier", operator: "DoesNotExist" }] }), ANNOTATED],
  [
    "selects by class, whatever the labels",
    selecting({ matchStorageClassName: "jfs", matchLabels: { a: "b" } }),
    SMALL,
  ],
  ["selects another name", selecting({ matchName: "b" }), ANNOTATED],
  [
    "depends on the node",
    configMap([{ nodeSelector: { matchLabels: { a: "b" } }, resources: { requests: { cpu: 4, memory: "64Mi" } } }]),
    [1, 1, 2000, 64],
  ],
  ["is not YAML", configMap("mountPodPatch: ["), SLOT],
  ["is too long", configMap("#".repeat(131_073)), SLOT],
  ["cannot be seen", [], SLOT],
  [
    "has a namesake in a tenant's namespace",
    [configMap([]), configMap([small], "default"), configured({ namespace: "default" })],
    ANNOTATED,
  ],
  ["is not given to the driver", [configMap([small]), juiceFs({}, { args: ["--v=1"] })], ANNOTATED],
])("a mount pod's room is right where JuiceFS's ConfigMap %s", (_sentence, manifests, expected) => {
  const metadata = { labels: { tier: "small" }, annotations: { "juicefs/mount-cpu-request": "2" } };
  expect(owed([configured(), provisioned("a", "jfs", metadata), starting("w", "a"), manifests])).toEqual(expected);
});

test("requests in our config win over JuiceFS's", () => {
  const manifests = [configured(), configMap([small]), provisioned("a"), starting("w", "a")];
  expect(owed(manifests, { [JUICEFS]: { requests: { cpu: "300m" } } })).toEqual([1, 1, 300, 64]);
});

test("the server's cache keeps the labels by which a claim may be selected", () => {
  const labelled = claimSchema.parse(claim("a", {}, { labels: { tier: "small" } }));
  expect(new Compactor(() => false).compact("PersistentVolumeClaim", labelled).labels).toEqual({ tier: "small" });
});

const OWN = { fieldRef: { fieldPath: "metadata.namespace" } };
test.each([
  [S3, "no DaemonSet", [], {}, "mount-s3", false],
  [S3, "its variable", mountpoint({ MOUNTPOINT_NAMESPACE: "mp" }), {}, "mp", true],
  [S3, "the config", mountpoint({ MOUNTPOINT_NAMESPACE: "mp" }), { namespace: "mount-s3" }, "mount-s3", true],
  [JUICEFS, "its variable", juiceFs({ JUICEFS_MOUNT_NAMESPACE: "mounts" }), {}, "mounts", true],
  [JUICEFS, "its own", juiceFs({ JUICEFS_MOUNT_NAMESPACE: OWN }, { namespace: "jfs", spec: ON_HOST }), {}, "jfs", true],
  [JUICEFS, "a reference", juiceFs({ JUICEFS_MOUNT_NAMESPACE: REFERENCE }), {}, "kube-system", true],
  ["hf.csi.huggingface.co", "its flag", huggingFace({}, { args: ["--namespace=hf"] }), {}, "hf", true],
  ["ossplugin.csi.alibabacloud.com", "its plugin", oss({}, { args: ["--driver=disk,oss"] }), {}, "ack-csi-fuse", true],
])("the namespace of %s's companions follows from %s", (name, _what, manifests, stated, namespace, daemonSeen) => {
  const { engine } = world([manifests], { drivers: { [name]: stated } });
  expect(driversOf(engine.context()).find((driver) => driver.name === name)).toMatchObject({ namespace, daemonSeen });
});
