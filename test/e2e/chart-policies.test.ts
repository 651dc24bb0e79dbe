import { expect } from "vitest";
import { POLICY_KEYS } from "../../scripts/manifests/policy-keys.ts";
import { type Api, collectionPath, type Manifest, objectPath } from "../support/cluster/api.ts";
import { clientOf, helmInstall, render, waitForPolicies } from "../support/cluster/chart.ts";
import type { Cluster } from "../support/cluster/cluster.ts";
import { claim, createNamespace, pod } from "../support/cluster/manifests.ts";
import { test } from "../support/cluster/vitest.ts";
import { waitFor } from "../support/cluster/wait.ts";

const MARKER = "slotkeeper.io/full.slots-2";
const TAINT = { key: "slotkeeper.io/no-addresses", value: "a1", effect: "NoSchedule" };
const THEIRS = { key: "dedicated", value: "db", effect: "NoSchedule" };
const [HOLD, KEEP] = ["slotkeeper.io/holds-node", "karpenter.sh/do-not-disrupt"];
const HELD = { [HOLD]: "true", [KEEP]: "true" };
const BETA = "volume.beta.kubernetes.io/storage-class";
const RELEASED = { "slotkeeper.io/claim-released-at": "2030-01-01T00:00:00Z" };
const ADMISSION = "admissionregistration.k8s.io/v1";

/** No server runs here, so the webhooks match no namespace, and the API server never dials their Service. */
const IDLE = { webhooks: { namespaceSelector: { matchLabels: { no: "namespace" } } } };

const withMetadata = (object: Manifest, more: object) => ({ ...object, metadata: { ...object.metadata, ...more } });
const node = (name: string, annotations = {}, taints = [THEIRS]) => ({
  apiVersion: "v1",
  kind: "Node",
  metadata: { name, annotations, labels: { zone: "a" } },
  spec: { taints },
});
const labels = (map: object) => ({ metadata: { labels: map } });
const annotations = (map: object) => ({ metadata: { annotations: map } });
const forecast = (name: string, spec = {}) =>
  withMetadata(pod(name, { namespace: "ops", spec: { schedulerName: "none.slotkeeper.io", ...spec } }), {
    labels: { "slotkeeper.io/forecast": "true" },
  });
const storageClass = (name: string, notes = {}) => ({
  apiVersion: "storage.k8s.io/v1",
  kind: "StorageClass",
  metadata: { name, annotations: notes },
  provisioner: "kubernetes.io/no-provisioner",
});
function bound(name: string, storageClassName: string | undefined, notes = {}) {
  const made = withMetadata(claim(name, ""), { annotations: notes });
  return { ...made, spec: { ...made.spec, storageClassName, volumeName: name } };
}

const parked = { schedulerName: "none" };
const WEB = withMetadata(pod("web", { spec: parked }), { labels: { app: "web" }, annotations: { note: "a" } });
const CARRIER = withMetadata(pod("carrier", { spec: parked }), {
  labels: { app: "proxy", ...Object.fromEntries(POLICY_KEYS.markerPrefixes.map((each) => [`${each}x`, "true"])) },
});
const NO_MARKERS = labels(Object.fromEntries(POLICY_KEYS.markerPrefixes.map((each) => [`${each}x`, null])));
const [PLAIN, KEPT] = [node("plain"), node("kept", { [KEEP]: "true" })];
const MARKED = node("marked", HELD, [THEIRS, ...POLICY_KEYS.taints.map((key) => ({ ...TAINT, key }))]);
const UNMARKED = { ...annotations({ [HOLD]: null, [KEEP]: null }), spec: { taints: [THEIRS] } };
const FORECAST = forecast("slotkeeper-forecast-a");
const NEIGHBOUR = pod("neighbour", { namespace: "ops", spec: parked });

async function install(cluster: Cluster, values: object) {
  await createNamespace(cluster.api, "ops");
  await cluster.api.createAll([WEB, CARRIER, PLAIN, KEPT, MARKED, FORECAST, NEIGHBOUR]);
  await helmInstall(cluster.plane, "ops", { ...IDLE, ...values });
  await waitForPolicies(cluster, "ops");
  return attemptsOf(await clientOf(cluster, "ops", "slotkeeper"));
}

/** Dry runs. Each resolves to "allowed", to "no right" if RBAC is against it, or else to the error's message. */
function attemptsOf(client: Api) {
  const attempt = (method: string, path: string, body?: object) =>
    client.send(method, `${path}?dryRun=All`, body).then(
      () => "allowed",
      ({ status, message }) => (message.includes(" cannot ") ? "no right" : `${status} ${message}`),
    );
  return {
    client,
    patch: (object: Manifest, body: object, part = "") => attempt("PATCH", objectPath(object) + part, body),
    create: (object: Manifest) => attempt("POST", collectionPath(object), object),
    delete: (object: Manifest) => attempt("DELETE", objectPath(object)),
  };
}

const denied = (reason: string) => expect.stringMatching(`^403 .*denied request: slotkeeper may ${reason}`);
const ALLOWED = "allowed";

async function expectEach(cases: Record<string, readonly [Promise<string>, unknown]>) {
  for (const [name, [outcome, wanted]] of Object.entries(cases)) expect.soft(await outcome, name).toEqual(wanted);
}

const until = (what: string, attempt: () => Promise<string>, outcome: RegExp) =>
  waitFor(what, async () => outcome.test(await attempt()), 20_000);

test("the chart's account can write its own marks and nothing else, and nobody else is hindered", async ({
  cluster,
}) => {
  const { api, plane } = cluster;
  const config = { launchAhead: true };
  const as = await install(cluster, { config, admissionPolicy: { mutatedKeys: ["stamp"] } });
  const admin = attemptsOf(api);

  const many = Array.from({ length: 3000 }, (_, index) => `key-${index}`);
  const map = Object.fromEntries(many.map((key) => [key, "x"]));
  const large = withMetadata(pod("large", { spec: { ...parked, tolerations: many.map((key) => ({ key })) } }), {
    labels: map,
    annotations: map,
  });
  const largeNode = withMetadata(node("large", map), { labels: map });
  const optedIn = { "slotkeeper.io/release-after-node-loss": "5m" };
  const claims = {
    local: bound("local", "local"),
    beta: bound("beta", undefined, { [BETA]: "local" }),
    ordinary: bound("ordinary", "gp3"),
    overruled: bound("overruled", undefined, { [BETA]: "gp3" }),
    classless: bound("classless", undefined),
    empty: bound("empty", ""),
    unbound: claim("unbound", "local"),
    unknown: bound("unknown", "no-such-class"),
  };
  await api.createAll([large, largeNode, ...Object.values(claims)]);
  expect(await admin.delete(claims.ordinary), "with no class in the cluster").toBe(ALLOWED);
  await api.createAll([storageClass("local", optedIn), storageClass("gp3")]);
  await until("the classes to count", () => as.delete(claims.ordinary), /denied/);

  const specOf = async (object: Manifest) => (await api.get(objectPath(object))).spec;
  const tolerating = async (object: Manifest, more: object) => ({
    spec: { tolerations: [...(await specOf(object)).tolerations, more] },
  });
  const hastened = (await specOf(WEB)).tolerations.map((each) => ({ ...each, tolerationSeconds: 0 }));
  const tainting = (...taints: object[]) => ({ spec: { taints } });
  const { taints } = await specOf(PLAIN);
  const unmarked = { ...UNMARKED, spec: { taints } };
  const [container] = (await specOf(WEB)).containers;
  const image = { spec: { containers: [{ ...container, image: "other" }] } };
  const cordon = { spec: { unschedulable: true } };
  const status = { status: { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] } };
  const hooks = { apiVersion: ADMISSION, kind: "MutatingWebhookConfiguration", metadata: { name: "slotkeeper" } };
  const [hook, ...laterHooks] = (await api.get(objectPath(hooks))).webhooks;
  const hooking = (more: object) => as.patch(hooks, { webhooks: [{ ...hook, ...more }, ...laterHooks] });
  const secret = (name: string, type: string, notes = {}) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name, namespace: "ops", annotations: notes },
    type,
    data: { "tls.crt": "", "tls.key": "" },
  });
  const token = { "kubernetes.io/service-account.name": "default" };

  const [FIELD, LABEL] = [denied("change no field"), denied("change no label")];
  const [NOTE, POD, DELETION] = [denied("change no annotation"), denied("create no pod"), denied("delete no pod")];
  const [CLASSLESS, ORDINARY] = [denied("delete only a bound claim"), denied("delete only a claim whose Storage")];
  await expectEach({
    "a marker": [as.patch(WEB, labels({ [MARKER]: "true" })), ALLOWED],
    "markers removed": [as.patch(CARRIER, NO_MARKERS), ALLOWED],
    "its toleration": [as.patch(WEB, await tolerating(WEB, TAINT)), ALLOWED],
    "the note of a release": [as.patch(WEB, annotations(RELEASED)), ALLOWED],
    "a key that another webhook writes": [as.patch(WEB, labels({ [MARKER]: "true", stamp: "1" })), ALLOWED],
    "a marker on a large pod": [as.patch(large, labels({ [MARKER]: "true" })), ALLOWED],
    "a toleration on a large pod": [as.patch(large, await tolerating(large, TAINT)), ALLOWED],
    "an image": [as.patch(WEB, image), FIELD],
    "a deadline": [as.patch(WEB, { spec: { activeDeadlineSeconds: 1 } }), FIELD],
    "a finalizer": [as.patch(WEB, { metadata: { finalizers: ["example.com/stay"] } }), FIELD],
    "another label": [as.patch(WEB, labels({ [MARKER]: "true", app: "db" })), LABEL],
    "another label removed": [as.patch(WEB, { metadata: { labels: null } }), LABEL],
    "a forecast's label": [as.patch(NEIGHBOUR, labels({ "slotkeeper.io/forecast": "true" })), LABEL],
    "another annotation": [as.patch(WEB, annotations({ "slotkeeper.io/skip": "all" })), NOTE],
    "another annotation removed": [as.patch(WEB, annotations({ note: null })), NOTE],
    "another toleration": [as.patch(WEB, await tolerating(WEB, { operator: "Exists" })), denied("add no toleration")],
    "a shortened toleration": [as.patch(WEB, { spec: { tolerations: hastened } }), denied("add no toleration")],

    "its taint": [as.patch(PLAIN, tainting(...taints, TAINT)), ALLOWED],
    "its hold": [as.patch(PLAIN, annotations(HELD)), ALLOWED],
    "a loop as the cause of its hold": [as.patch(MARKED, annotations({ [HOLD]: "loop" })), ALLOWED],
    "both removed": [as.patch(MARKED, unmarked), ALLOWED],
    "a hold on a large node": [as.patch(largeNode, annotations(HELD)), ALLOWED],
    "a cordon": [as.patch(PLAIN, cordon), FIELD],
    "a node's label": [as.patch(PLAIN, labels({ zone: "b" })), LABEL],
    "a node's annotation": [as.patch(PLAIN, annotations({ ...HELD, note: "a" })), NOTE],
    "do-not-disrupt alone": [as.patch(PLAIN, annotations({ [KEEP]: "true" })), NOTE],
    "someone's do-not-disrupt removed": [as.patch(KEPT, annotations({ [KEEP]: null })), NOTE],
    "someone's do-not-disrupt adopted": [as.patch(KEPT, annotations(HELD)), NOTE],
    "another taint": [as.patch(PLAIN, tainting(...taints, { ...TAINT, key: "other" })), denied("change no taint")],
    "another taint removed": [as.patch(PLAIN, tainting(TAINT)), denied("change no taint")],
    "a taint that evicts": [as.patch(PLAIN, tainting(...taints, { ...TAINT, effect: "NoExecute" })), denied("set its")],

    "a forecast": [as.create(forecast("new")), ALLOWED],
    "its status": [as.patch(FORECAST, status, "/status"), ALLOWED],
    "its deletion": [as.delete(FORECAST), ALLOWED],
    "a forecast for the scheduler": [as.create(forecast("new", { schedulerName: "default-scheduler" })), POD],
    "the pod that wakes the scheduler": [as.create(forecast("new", { nodeName: "none.slotkeeper.io" })), ALLOWED],
    "a forecast on a node": [as.create(forecast("new", { nodeName: "plain" })), POD],
    "another pod's status": [as.patch(NEIGHBOUR, status, "/status"), denied("write the status of no pod")],
    "another pod deleted": [as.delete(NEIGHBOUR), DELETION],
    "a pod deleted elsewhere": [as.delete(WEB), DELETION],

    "a claim whose class opted in": [as.delete(claims.local), ALLOWED],
    "the same by the beta annotation": [as.delete(claims.beta), ALLOWED],
    "an ordinary claim": [as.delete(claims.ordinary), ORDINARY],
    "an ordinary claim by the beta annotation": [as.delete(claims.overruled), ORDINARY],
    "a claim with no class": [as.delete(claims.classless), CLASSLESS],
    "a claim with an empty class": [as.delete(claims.empty), CLASSLESS],
    "an unbound claim": [as.delete(claims.unbound), CLASSLESS],

    "its Secret": [as.create(secret("slotkeeper-tls", "kubernetes.io/tls")), ALLOWED],
    "a token": [as.create(secret("slotkeeper-tls", "kubernetes.io/service-account-token", token)), denied("create no")],
    "its caBundle": [hooking({ clientConfig: { ...hook.clientConfig, caBundle: "UEVN" } }), ALLOWED],
    "its webhook's address": [hooking({ clientConfig: { url: "https://127.0.0.1" } }), denied("change nothing")],
    "its webhook's reach": [hooking({ matchConditions: [] }), denied("change nothing")],

    "an image, by another": [admin.patch(WEB, image), ALLOWED],
    "a cordon, by another": [admin.patch(PLAIN, cordon), ALLOWED],
    "an ordinary claim, by another": [admin.delete(claims.ordinary), ALLOWED],
  });

  const hookObjects = await render(plane.binaries.helm, {}, { flags: ["--show-only", "templates/cleanup.yaml"] });
  for (const each of hookObjects) if (each.kind !== "Job") await api.create(each);
  const cleanup = attemptsOf(await clientOf(cluster, "ops", "slotkeeper-cleanup"));
  await until("its rights", () => cleanup.delete(FORECAST), /^allowed/);
  await expectEach({
    "cleanup removes markers": [cleanup.patch(CARRIER, NO_MARKERS), ALLOWED],
    "cleanup removes a taint and a hold": [cleanup.patch(MARKED, unmarked), ALLOWED],
    "cleanup sets a marker": [cleanup.patch(WEB, labels({ [MARKER]: "true" })), denied("only remove markers")],
    "cleanup cordons": [cleanup.patch(PLAIN, cordon), FIELD],
    "cleanup deletes another pod": [cleanup.delete(NEIGHBOUR), DELETION],
  });

  const watchdog = attemptsOf(await clientOf(cluster, "ops", "slotkeeper-watchdog"));
  const lease = {
    apiVersion: "coordination.k8s.io/v1",
    kind: "Lease",
    metadata: { name: "slotkeeper", namespace: "ops" },
  };
  await expectEach({
    "the watchdog sets a marker": [watchdog.patch(WEB, labels({ [MARKER]: "true" })), denied("only remove markers")],
    "the watchdog taints": [watchdog.patch(PLAIN, tainting(...taints, TAINT)), denied("set its taint")],
    "the watchdog holds": [watchdog.patch(PLAIN, annotations(HELD)), NOTE],
    "the watchdog copies limits": [watchdog.patch(PLAIN, annotations({ [POLICY_KEYS.limitsCopy]: "s3=0" })), NOTE],
    "the watchdog changes an image": [watchdog.patch(WEB, image), FIELD],
    "the watchdog deletes another pod": [watchdog.delete(NEIGHBOUR), DELETION],
    "the watchdog writes the Lease": [watchdog.patch(lease, {}), "no right"],
    "the watchdog deletes the webhooks": [watchdog.delete(hooks), "no right"],
  });

  // The limit that the docs state, and the value that closes it.
  expect(await as.delete(claims.unknown)).toBe(ALLOWED);
  await helmInstall(plane, "ops", { ...IDLE, config, admissionPolicy: { releaseClasses: ["local"] } });
  await until("a class that does not exist to be denied", () => as.delete(claims.unknown), /releaseClasses/);
  expect(await as.delete(claims.local)).toBe(ALLOWED);

  const policies = `/apis/${ADMISSION}/validatingadmissionpolicies`;
  const broken = { validations: [{ expression: "dyn(request).noSuchField == 1" }] };
  const paramKind = { apiVersion: "example.com/v1", kind: "Missing" };
  await api.send("PATCH", `${policies}/slotkeeper-claim-classes`, { spec: { paramKind } });
  for (const name of ["claims", "nodes", "pods"])
    await api.send("PATCH", `${policies}/slotkeeper-${name}`, { spec: broken });
  await until("the broken policies", () => as.patch(CARRIER, NO_MARKERS), /noSuchField/);
  const others = [admin.patch(WEB, image), admin.patch(PLAIN, cordon), admin.delete(claims.ordinary)];
  expect(await Promise.all(others)).toEqual([ALLOWED, ALLOWED, ALLOWED]);
});

test("with every rule off, the server may still remove every mark, and may set none", async ({ cluster }) => {
  const as = await install(cluster, { config: { mode: "off" } });
  const { taints } = (await cluster.api.get(objectPath(PLAIN))).spec;
  await expectEach({
    "markers removed": [as.patch(CARRIER, NO_MARKERS), ALLOWED],
    "a taint and a hold removed": [as.patch(MARKED, { ...UNMARKED, spec: { taints } }), ALLOWED],
    "a forecast removed": [as.delete(FORECAST), ALLOWED],
    "a marker": [as.patch(WEB, labels({ [MARKER]: "true" })), denied("only remove markers")],
    "a hold": [as.patch(PLAIN, annotations(HELD)), denied("change no annotation")],
    "a taint": [as.patch(PLAIN, { spec: { taints: [...taints, TAINT] } }), denied("set its taint")],
    "the note of a release": [as.patch(WEB, annotations(RELEASED)), denied("change no annotation")],
    "a forecast": [as.create(forecast("new")), "no right"],
  });
  for (const kind of ["pods", "nodes"]) expect((await as.client.get(`/api/v1/${kind}`)).items).not.toEqual([]);
});
