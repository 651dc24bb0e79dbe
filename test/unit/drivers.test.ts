import { expect, test } from "vitest";
import { parseConfig } from "../../src/engine/config.ts";
import { ledgerOf } from "../../src/ledger/ledger.ts";
import { versionOfImage } from "../../src/objects/installation.ts";
import { bucket, claim, companion, daemonSet, node, pod, S3, world } from "../support/world.ts";

const MIB = 2 ** 20;
const JUICEFS = "csi.juicefs.com";
const starting = (name, rest = {}) => pod(name, { on: "n", phase: "Pending", claims: ["a"], ...rest });
const twoPods = [starting("w1"), starting("w2")];
const mountpoint = (tag) => daemonSet("s3-csi-node", { containers: [{ image: `eks/aws-s3-csi-driver:${tag}` }] });
const madeBy = (version) =>
  companion("mp", "pv-a", { on: "n", labels: { [`${S3}/mounted-by-csi-driver-version`]: version } });
const inline = (mountMode) => ({
  claims: [],
  volumes: [{ name: "m", csi: { driver: "hf.csi.huggingface.co", volumeAttributes: { mountMode } } }],
});
const sidecars = {
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name: "default", labels: { "juicefs.com/enable-injection": "true" } },
};
const mountPod = pod("jfs", {
  on: "n",
  metadata: {
    namespace: "kube-system",
    labels: { "app.kubernetes.io/name": "juicefs-mount", "volume-id": "handle-a" },
  },
});
const mountsInline = {
  apiVersion: "storage.k8s.io/v1",
  kind: "CSIDriver",
  metadata: { name: "hf.csi.huggingface.co" },
  spec: { volumeLifecycleModes: ["Persistent", "Ephemeral"] },
};
const own = { "fuse.example.com": { labels: { app: "fuse" }, requests: { cpu: "250m" }, hostNetwork: true } };
const NONE = [0, 0, 0, 0];

test.each([
  ["JuiceFS shares one of 1 CPU and 1Gi", [bucket("a", {}, JUICEFS), twoPods], {}, [1, 1, 1000, 1024]],
  [
    "JuiceFS reads the volume's requests",
    [bucket("a", { "juicefs/mount-cpu-request": "0" }, JUICEFS), twoPods],
    {},
    [1, 1, 0, 1024],
  ],
  [
    "JuiceFS prefers the claim's requests",
    [
      bucket("a", { "juicefs/mount-cpu-request": "2" }, JUICEFS),
      claim("a", { volumeName: "pv-a" }, { annotations: { "juicefs/mount-cpu-request": "3" } }),
      twoPods,
    ],
    {},
    [1, 1, 3000, 1024],
  ],
  ["JuiceFS's mount pod is matched by the volume's handle", [bucket("a", {}, JUICEFS), twoPods, mountPod], {}, NONE],
  ["JuiceFS starts none where it injects sidecars", [bucket("a", {}, JUICEFS), twoPods, sidecars], {}, NONE],
  ["OSS's takes no address", [bucket("a", {}, "ossplugin.csi.alibabacloud.com"), twoPods], {}, [1, 0, 0, 50]],
  [
    "Hugging Face's are never shared",
    [mountsInline, starting("w1", inline("mountpod")), starting("w2", inline("mountpod"))],
    {},
    [2, 0, 20, 64],
  ],
  ["Hugging Face starts none for a sidecar mount", [mountsInline, starting("w1", inline("sidecar"))], {}, NONE],
  ["Mountpoint v1 starts none", [bucket("a"), twoPods, mountpoint("v1.15.0-eksbuild.1")], {}, NONE],
  [
    "the config overrules the image",
    [bucket("a"), twoPods, mountpoint("v1.0.0")],
    { [S3]: { enabled: true } },
    [1, 1, 0, 0],
  ],
  [
    "a companion of the installed release is shared",
    [bucket("a"), starting("w"), pod("old", { on: "n", claims: ["a"] }), madeBy("2.7.0"), mountpoint("v2.7.0")],
    {},
    NONE,
  ],
  [
    "a companion from before an upgrade is not",
    [bucket("a"), starting("w"), pod("old", { on: "n", claims: ["a"] }), madeBy("2.6.0"), mountpoint("v2.7.0")],
    {},
    [1, 1, 0, 0],
  ],
  [
    "the driver's headroom is not reserved again",
    [bucket("a"), starting("w", { metadata: { labels: { [`${S3}/headroom-for-workload`]: "x" } } })],
    {},
    NONE,
  ],
  ["a driver can be switched off", [bucket("a"), twoPods], { [S3]: { enabled: false } }, NONE],
  ["a driver can be added", [bucket("a", {}, "fuse.example.com"), twoPods], own, [2, 0, 500, 0]],
])("%s", (_sentence, manifests, drivers, [slots, addresses, cpu, mebibytes]) => {
  const { engine, cluster } = world([node("n"), manifests], { drivers });
  const { owed } = ledgerOf(cluster.view.get("Node", "n"), engine.context());
  expect(owed).toEqual({ slots, addresses, cpu, memory: mebibytes * MIB });
});

test("a pod behind the driver's headroom gate is not patched", async () => {
  const gated = pod("w", { claims: ["a"], schedulingGates: [{ name: `${S3}/reserve-headroom-for-mppod` }] });
  expect((await world([bucket("a")]).create(gated)).patch).toEqual([]);
});

test("a misspelt driver is an error, and not a new driver", () => {
  expect(() => parseConfig("drivers:\n  s3.csi.aws.con: {enabled: false}", "c.yaml")).toThrow(
    /c.yaml:2: .*Did you mean "s3.csi.aws.com"/,
  );
});

test.each([
  ["a tag", "example.com/eks/driver:v2.7.0", "2.7.0"],
  ["a tag with a suffix and a digest", "driver:1.0.3-eksbuild.1@sha256:0123", "1.0.3"],
  ["only a registry's port", "example.com:5000/driver", undefined],
  ["a megabyte of tags before its last slash", `${":1.1.1".repeat(170_000)}/driver`, undefined],
])("the release of an image with %s", (_what, image, version) => {
  expect(versionOfImage(image)).toBe(version);
});
