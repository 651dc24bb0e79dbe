import { expect, test } from "vitest";
import { configSchema } from "../../src/engine/config.ts";
import { Compactor } from "../../src/kube/compact.ts";
import { KINDS } from "../../src/objects/kinds.ts";
import { keysRead } from "../../src/rules/index.ts";
import { pod } from "../support/world.ts";

test("the cache keeps what rules and drivers read of a pod, and no other label or annotation", () => {
  const config = configSchema.parse({ drivers: { "fuse.example.com": { labels: { app: "fuse" } } } });
  const labels = { app: "fuse", "slotkeeper.io/full.slots-2": "true", "s3.csi.aws.com/headroom-for-workload": "x" };
  const annotations = { "karpenter.sh/do-not-disrupt": "true", "s3.csi.aws.com/needs-unmount": "true" };
  const metadata = {
    labels: { ...labels, "app.kubernetes.io/name": "web" },
    annotations: { ...annotations, checksum: "0" },
  };
  const parse = () => KINDS.Pod.schema.parse(pod("p", { on: "n", claims: ["a"], requests: { cpu: 1 }, metadata }));
  expect(new Compactor(keysRead(config)).compact("Pod", parse())).toEqual({ ...parse(), labels, annotations });
});
