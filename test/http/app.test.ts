import { pino } from "pino";
import supertest from "supertest";
import { describe, expect, onTestFinished, test } from "vitest";
import { denied, noted, warned } from "../../src/cluster/finding.ts";
import { configSchema } from "../../src/engine/config.ts";
import { Engine } from "../../src/engine/engine.ts";
import { buildApp } from "../../src/server/app.ts";
import { EventRecorder } from "../../src/steering/events.ts";
import { STEERING } from "../../src/steering/new-pod.ts";
import { Snapshot } from "../../src/store/store.ts";
import {
  applied,
  binding,
  bucket,
  claim,
  creation,
  node,
  plainPods,
  pod,
  storageClass,
  termsOf,
  world,
} from "../support/world.ts";

async function serving(engine, options = {}) {
  const app = buildApp({
    review: (request, deadlineMs) => engine.review(request, deadlineMs),
    unready: () => undefined,
    log: pino({ level: "silent" }),
    ...options,
  });
  onTestFinished(() => app.close());
  return supertest(await app.listen({ host: "127.0.0.1", port: 0 }));
}

const reviewOf = ({ phase, group, kind, ...request }) => ({
  apiVersion: "admission.k8s.io/v1",
  kind: "AdmissionReview",
  request: { uid: "42", kind: { group, version: "v1", kind }, ...request },
});

async function answer(engine, request, { query = "", ...options } = {}) {
  const server = await serving(engine, options);
  return (await server.post(`/${request.phase}${query}`).send(reviewOf(request)).expect(200)).body.response;
}

const workload = pod("w", { claims: ["a"] });
const crowded = (cluster) => world([node("n", { pods: 2 }), plainPods("n", 1), bucket("a"), workload], {}, cluster);

describe("a request that is no review", () => {
  const valid = reviewOf(creation(workload));
  const changed = (request) => JSON.stringify({ ...valid, request });
  test.each([
    ["broken JSON", "application/json", '{"kind":', 400, "not valid JSON"],
    ["an empty body", "application/json", "", 400, "cannot be empty"],
    ["a wrong content type", "text/plain", JSON.stringify(valid), 415, "must be application/json"],
    ["a missing uid", "application/json", changed({ ...valid.request, uid: undefined }), 400, "request.uid"],
    ["another version", "application/json", JSON.stringify({ ...valid, apiVersion: "v1beta1" }), 400, "apiVersion"],
    ["a bare pod", "application/json", JSON.stringify(workload), 400, "Not an AdmissionReview v1"],
  ])("with %s gets a clear error", async (_what, type, body, status, message) => {
    const response = await (await serving(crowded().engine)).post("/mutate").type(type).send(body);
    expect([response.status, response.body.message]).toEqual([status, expect.stringContaining(message)]);
  });
});

describe("a review", () => {
  test("of a pod is answered with its uid and a patch that applies", async () => {
    const response = await answer(crowded().engine, creation(workload));
    expect(response).toMatchObject({ uid: "42", allowed: true, patchType: "JSONPatch" });
    expect(termsOf(applied(workload, JSON.parse(atob(response.patch))))).toHaveLength(1);
  });

  test("of a binding that does not fit is refused", async () => {
    expect(await answer(crowded().engine, binding(workload, "n"))).toMatchObject({
      allowed: false,
      status: { code: 403 },
    });
  });

  test.each([
    ["a kind that we do not handle", { ...creation(workload), kind: "ConfigMap" }],
    [
      "another group's NodePool",
      { ...creation(workload), phase: "validate", group: "hypershift.openshift.io", kind: "NodePool" },
    ],
    ["a pod's update", { ...creation(workload), operation: "UPDATE" }],
    ["a pod sent to /validate", { ...creation(workload), phase: "validate" }],
    ["a deletion", { phase: "validate", operation: "DELETE", group: "karpenter.sh", kind: "NodePool", object: null }],
  ])("of %s is allowed as it is", async (_what, request) => {
    expect(await answer(crowded().engine, request)).toEqual({ uid: "42", allowed: true });
  });
});

test("a warning that quotes an annotation of 250,000 spaces is cut short", async () => {
  const annotations = { "slotkeeper.io/volumes-per-node": `a${" ".repeat(250_000)}b` };
  const { engine } = world([storageClass("local", { annotations }), claim("a", { storageClassName: "local" })]);
  const { warnings } = await answer(engine, creation(workload));
  expect(warnings).toEqual(['slotkeeper: StorageClass "local": slotkeeper.io/volumes-per-node is "a'.padEnd(1024)]);
});

test("live reads of a dozen claims put no warning of Node's into the log", async () => {
  const warnings = [];
  const note = (warning) => warnings.push(warning.message);
  process.on("warning", note);
  onTestFinished(() => void process.off("warning", note));
  const claims = Array.from({ length: 12 }, (_, index) => `unseen-${index}`);
  expect(await answer(crowded().engine, creation(pod("w", { claims })))).toEqual({ uid: "42", allowed: true });
  expect(warnings).toEqual([]);
});

describe("failing open", () => {
  const allowedWith = (text) => ({ uid: "42", allowed: true, warnings: [expect.stringContaining(text)] });

  test("a rule that throws denies nothing, and its text stays on one line", async () => {
    const broken = { name: "companion-slots", reads: [], binding: () => JSON.parse("a\r\nb") };
    const engine = new Engine({
      steering: STEERING,
      cluster: crowded().cluster,
      config: configSchema.parse({}),
      rules: [broken],
    });
    const response = await answer(engine, binding(workload, "n"));
    expect(response).toEqual(allowedWith("allowed unchecked"));
    expect(response.warnings[0]).not.toMatch(/[\r\n]/);
  });

  test("a reviewer that rejects denies nothing", async () => {
    const review = () => Promise.reject(new Error("boom"));
    expect(await answer(undefined, binding(workload, "n"), { review })).toEqual(allowedWith("boom"));
  });

  test.each([
    ["a pod", creation(pod("w", { claims: ["unseen"] }))],
    ["a binding", binding(pod("unseen"), "n")],
  ])("a lookup for %s that never answers is given up at half of the API server's timeout", async (_what, request) => {
    const cluster = Object.assign(new Snapshot(), { read: () => new Promise(() => {}) });
    const response = await answer(crowded(cluster).engine, request, { query: "?timeout=1s" });
    expect(response).toEqual(allowedWith("no answer in 500 ms"));
  });

  test("a stale cache refuses nothing", async () => {
    const cluster = Object.assign(new Snapshot(), { staleness: () => "the watch of pods is silent" });
    expect(await answer(crowded(cluster).engine, binding(workload, "n"))).toEqual(allowedWith("is silent"));
  });

  test("an unreadable pod is left to the API server, with the field named", async () => {
    const response = await answer(crowded().engine, creation(pod("w", { requests: { cpu: "lots" } })));
    expect(response).toEqual(allowedWith('spec.containers[0].resources.requests.cpu: "lots" is not a quantity'));
  });
});

test("a server that is not ready says why, and is alive", async () => {
  const server = await serving(undefined, { unready: () => "pods are not listed yet" });
  expect((await server.get("/readyz").expect(503)).text).toBe("pods are not listed yet\n");
  await server.get("/healthz").expect(200);
});

test.for(["\u202e", "\u2066", "\u200f", "\u061c", "\u001b", "\u007f", "\u009b", "\u2028"])(
  "%j reaches no warning, denial or Event as it is",
  async (character) => {
    const escaped = `a\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}b`;
    const message = `a${character}b`;
    const review = async () => ({ findings: [warned("w", message), denied("d", message)], patch: [] });
    expect(await answer(undefined, creation(workload), { review })).toMatchObject({
      warnings: [`slotkeeper: ${escaped}`],
      status: { message: escaped },
    });
    const written = [];
    const api = { call: async (_method, _path, { body }) => written.push(body.message) };
    new EventRecorder(api, undefined, () => 0).record(
      noted("Why", { kind: "Node", namespace: "", name: "n", uid: "u" }, message),
    );
    expect(written).toEqual([escaped]);
  },
);
