import { pino } from "pino";
import { onTestFinished } from "vitest";
import { Controllers } from "../../src/commands/serve/replica.ts";
import { configSchema } from "../../src/engine/config.ts";
import { Engine } from "../../src/engine/engine.ts";
import { ApiError } from "../../src/kube/api.ts";
import { objectPath } from "../../src/kube/live-cluster.ts";
import { keyOf } from "../../src/objects/fields.ts";
import { kindOf } from "../../src/objects/kinds.ts";
import { kindsRead } from "../../src/rules/index.ts";
import { EventRecorder } from "../../src/steering/events.ts";
import { STEERING } from "../../src/steering/new-pod.ts";
import { Snapshot, Store } from "../../src/store/store.ts";
import { addManifest } from "./add-manifest.ts";
import { manualClock } from "./clock.ts";
import { applied, NOW } from "./world.ts";

function merged(target, patch) {
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const entries = Object.entries({ ...target, ...patch }).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.map(([key, value]) => [key, key in patch ? merged(target?.[key], value) : value]));
}

/** The server's controllers over objects in memory, with a clock that the test moves. `fails` picks calls to refuse. */
export function controlled(manifests, config = {}, fails = (_call) => false, options = {}) {
  const [clock, cluster, objects, events, calls] = [
    manualClock(NOW),
    new Snapshot(new Store("live")),
    new Map(),
    [],
    [],
  ];
  const pathTo = (kind, namespace, name) =>
    kind === "Event"
      ? name
      : objectPath(kind === "ConfigMap" ? "AutoscalerStatus" : kind, { namespace: namespace ?? "", name });
  const watched = kindsRead(configSchema.parse(config));
  let version = 0;

  function add(...more) {
    for (const each of more.flat(Number.POSITIVE_INFINITY)) {
      const object = merged(JSON.parse(JSON.stringify(each)), { metadata: { resourceVersion: String(++version) } });
      objects.set(pathTo(object.kind, object.metadata.namespace, object.metadata.name), object);
      if (watched.includes(kindOf(object.apiVersion.split("/").at(-2) ?? "", object.kind, object.metadata.name)))
        addManifest(cluster, object);
    }
  }

  function remove({ kind, metadata: { namespace, name } }) {
    objects.delete(pathTo(kind, namespace, name));
    cluster.view.delete(kind, keyOf({ namespace, name }));
  }

  async function call(method, url, { body } = {}) {
    const path = url.replace(/\/status$/, "");
    const present = objects.get(path);
    calls.push({ method, path: url, body });
    if (fails(calls.at(-1))) throw new ApiError(403, "refused");
    const about = /involvedObject\.uid%3D([^%]+)/.exec(url)?.[1];
    if (about) return { items: [...objects.values()].filter(({ involvedObject }) => involvedObject?.uid === about) };
    if (path.endsWith("/events")) return events.push({ at: clock.now(), ...body });
    if (url.includes("dryRun")) return body;
    if (method === "GET") return present ?? { items: [] };
    if (method === "POST" && path.endsWith("/pods")) {
      return add(merged(body, { apiVersion: "v1", kind: "Pod", metadata: { namespace: path.split("/")[4] } }));
    }
    if (!present) throw new ApiError(404, "not found");
    if (method !== "PATCH") return remove(present);
    if (Array.isArray(body)) {
      add(applied(present, body));
      return objects.get(path);
    }
    const { resourceVersion } = present.metadata;
    if ((body.metadata?.resourceVersion ?? resourceVersion) !== resourceVersion) throw new ApiError(409, "conflict");
    add(merged(present, JSON.parse(JSON.stringify(body))));
    return objects.get(path);
  }

  async function bytes(method, url, options) {
    if (method !== "GET") return Buffer.from(JSON.stringify((await call(method, url, options)) ?? {}));
    const items = [...objects].flatMap(([path, object]) =>
      path.includes(`/${/(\w+)\?/.exec(url)[1]}/`) ? object : [],
    );
    return Buffer.from(JSON.stringify({ metadata: {}, items }));
  }

  add(manifests);
  const engine = new Engine({ steering: STEERING, cluster, config: configSchema.parse(config), clock: clock.now });
  const [api, log] = [{ call, bytes }, pino({ level: "silent" })];
  const recorder = new EventRecorder(api, log, clock.now);
  const record = (finding) => recorder.record(finding);
  const controllers = new Controllers({
    engine,
    api,
    log,
    namespace: "slotkeeper",
    record,
    mayAct: () => true,
    clock,
    ...options,
  });
  onTestFinished(() => controllers.stop());
  const get = (kind, name, namespace = "") => objects.get(pathTo(kind, namespace, name));
  return {
    ...{ api, engine, controllers, events, calls, add, remove, get },
    pass: (seconds = 0) => clock.pass(seconds * 1000),
    all: (kind) => [...objects.values()].filter((object) => object.kind === kind),
    marksOn: (name) => ({
      markers: [...objects.values()]
        .filter(({ kind, spec }) => kind === "Pod" && spec.nodeName === name)
        .flatMap(({ metadata }) => Object.keys(metadata.labels ?? {}))
        .filter((key) => /^slotkeeper\.io\/(full|no-disk)/.test(key)),
      taints: get("Node", name).spec.taints.map(({ key }) => key),
      held: get("Node", name).metadata.annotations?.["karpenter.sh/do-not-disrupt"] === "true",
    }),
  };
}
