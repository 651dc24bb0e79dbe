// A Pepr module that makes slotkeeper's patch for the benchmark's pods. It looks up no claim, which favours Pepr.

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { Server } from "node:net";
import { join } from "node:path";
import { podPassPrefix } from "../dist/objects/terms.js";
import { digest } from "../dist/plumbing/digest.js";

const [peprFolder, scratch] = process.argv.slice(2);

// Pepr serves nothing until it has read its store from an API server.
const store = {
  apiVersion: "pepr.dev/v1",
  kind: "PeprStore",
  metadata: { name: "store", uid: "1", resourceVersion: "1" },
  data: {},
};
const api = createServer((request, response) => {
  request.resume();
  response.setHeader("content-type", "application/json");
  if (request.url.includes("watch=")) response.flushHeaders();
  else response.end(JSON.stringify({ ...store, items: [store] }));
}).listen(0, "127.0.0.1");
await once(api, "listening");
const cluster = { server: `http://127.0.0.1:${api.address().port}`, "insecure-skip-tls-verify": true };
const kubeconfig = {
  clusters: [{ name: "c", cluster }],
  users: [{ name: "u", user: { token: "none" } }],
  contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
  "current-context": "x",
};
process.env.KUBECONFIG = join(scratch, "pepr-kubeconfig");
writeFileSync(process.env.KUBECONFIG, JSON.stringify(kubeconfig));

// Pepr takes no address to listen on, and would take them all.
const { listen } = Server.prototype;
Server.prototype.listen = function onLoopback() {
  return listen.call(this, 0, "127.0.0.1", () =>
    console.log(JSON.stringify({ url: `https://127.0.0.1:${this.address().port}` })),
  );
};

const { a, Capability, PeprModule } = createRequire(join(peprFolder, "package.json"))("pepr");
const capability = new Capability({ name: "slots", description: "" });
capability
  .When(a.Pod)
  .IsCreated()
  .Mutate((pod) => {
    const { metadata, spec } = pod.Raw;
    const { claimName } = spec.volumes.find((volume) => volume.persistentVolumeClaim).persistentVolumeClaim;
    const matchExpressions = [
      { key: "slotkeeper.io/full.slots-2", operator: "Exists" },
      { key: `slotkeeper.io/mount.${digest(`${metadata.namespace}/${claimName}//`)}`, operator: "DoesNotExist" },
      {
        key: podPassPrefix(metadata.namespace) + digest(metadata.generateName + pod.Request.uid),
        operator: "DoesNotExist",
      },
    ];
    const term = {
      labelSelector: { matchExpressions },
      namespaces: ["kube-system"],
      topologyKey: "kubernetes.io/hostname",
    };
    pod.Merge({ spec: { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } } } });
    pod.SetAnnotation(
      "slotkeeper.io/companion-slots",
      "Keeps off nodes that lack 2 slots for the pod and its companion.",
    );
  });
new PeprModule({ description: "", pepr: { uuid: "bench", onError: "ignore", alwaysIgnore: { namespaces: [] } } }, [
  capability,
]);
