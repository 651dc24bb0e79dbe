import { readdirSync, readFileSync } from "node:fs";
import { Readable } from "node:stream";
import fc from "fast-check";
import { pino } from "pino";
import { expect, test } from "vitest";
import { configSchema } from "../../src/engine/config.ts";
import { Engine } from "../../src/engine/engine.ts";
import { loadSnapshot } from "../../src/input/load.ts";
import { LONGEST_LINE, linesOf } from "../../src/kube/pages.ts";
import { Reflector, TIMING } from "../../src/kube/reflector.ts";
import { parseMillicores, parseUnits } from "../../src/objects/quantity.ts";
import { buildApp } from "../../src/server/app.ts";
import { STEERING } from "../../src/steering/new-pod.ts";
import { Store } from "../../src/store/store.ts";
import { applied, nodeClass, nodePool, pod, validation, world } from "../support/world.ts";

// A hang shows as the test's timeout. SLOTKEEPER_FUZZ multiplies the runs, for a longer search.
const runs = (count) => ({ seed: 6, numRuns: count * Number(process.env.SLOTKEEPER_FUZZ ?? 1) });
const log = pino({ level: "silent" });

/** Texts that are spliced from pieces of valid ones, and so get further than noise would. */
const spliced = (...pieces) =>
  fc
    .array(
      fc.oneof(
        { weight: 8, arbitrary: fc.constantFrom(...pieces) },
        { weight: 1, arbitrary: fc.string({ unit: "binary", maxLength: 4 }) },
      ),
      { maxLength: 24, size: "max" },
    )
    .map((parts) => parts.join(""));

test("any text is a finite quantity or none", () => {
  const texts = fc.oneof(
    spliced("1", "0", "99999999999", ".", "e", "E", "-", "+", "Ki", "Ei", "m", " "),
    fc.stringMatching(/^[+-]?\d{1,30}(\.\d*)?([eE][+-]?\d{1,3}|[KMGE]i?)?$/),
  );
  const property = fc.property(texts, (text) => {
    for (const value of [parseUnits(text), parseMillicores(text)])
      expect(value === undefined || Number.isInteger(value)).toBe(true);
  });
  fc.assert(property, runs(3000));
});

const USER_DATA = [
  "MIME-Version: 1.0\n",
  'Content-Type: multipart/mixed; boundary="B"\n',
  "--B\n",
  "--B--\n",
  "\n",
  "\r\n",
  "---\n",
  "Content-Type: application/node.eks.aws\n\n",
  "Content-Transfer-Encoding: base64\n",
  "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n",
  "spec:\n  kubelet:\n",
  "    flags: [--max-pods=58]\n",
  "    config: {maxPods: 1e9}\n",
  "    maxPodsExpression: ",
  "a: &a [*a]\n",
  "[".repeat(3000),
  "#!/bin/bash\n",
  "--max-pods",
  "=",
  " ",
  "$X",
  "110",
  "[settings.kubernetes]\n",
  "max-pods = ",
  '"',
  "'",
];
const CEL = [
  "vcpus",
  "max_pods",
  "instance_type",
  "min(",
  "max(",
  ")",
  "(",
  ",",
  "+",
  "*",
  "/",
  "%",
  "-",
  "0",
  "1.5",
  "9223372036854775807",
  "?",
  ":",
  "==",
  '"m7a"',
  ".matches(",
  "[",
  "]",
  ".map(x,",
];

test("no userData and no expression makes a rule fail", async () => {
  const { engine } = world([nodePool(["m7a.medium", "m7a.large"])], { cni: { mode: "vpc-cni" } });
  const specs = fc.record({
    amiFamily: fc.constantFrom("AL2023", "Bottlerocket", "Custom"),
    userData: spliced(...USER_DATA),
    kubelet: fc.option(fc.record({ maxPods: spliced(...CEL).map((text) => text.slice(0, 30)) })),
  });
  const property = fc.asyncProperty(specs, async (spec) => {
    expect((await engine.review(validation(nodeClass(spec)))).failOpen).toBeUndefined();
  });
  await fc.assert(property, runs(1000));
});

const cut = (bytes, cuts) =>
  [0, ...cuts.map((at) => at % (bytes.length + 1)).sort((a, b) => a - b)].map((from, each, all) =>
    bytes.subarray(from, all[each + 1]),
  );

test("a watch gives the same lines however its bytes are cut", async () => {
  const lines = fc.array(fc.string({ unit: "grapheme", minLength: 1 }).map((text) => JSON.stringify(text)));
  const property = fc.asyncProperty(lines, fc.array(fc.nat()), async (sent, cuts) => {
    const bytes = Buffer.from(sent.map((line) => `${line}\n`).join(""));
    expect((await Readable.from(linesOf(Readable.from(cut(bytes, cuts)))).toArray()).flat()).toEqual(sent);
  });
  await fc.assert(property, runs(300));
});

test("a watch that never ends its line is given up", async () => {
  const chunks = Array(LONGEST_LINE / 2 ** 20 + 1).fill(Buffer.alloc(2 ** 20, "x"));
  await expect(Readable.from(linesOf(Readable.from(chunks))).toArray()).rejects.toThrow("longer than");
});

/** The value with one of its parts, at any depth, replaced. */
function damaged(value, steps, replacement) {
  const keys = typeof value === "object" && value !== null ? Object.keys(value) : [];
  if (keys.length === 0 || steps.length === 0) return replacement;
  const key = keys[steps[0] % keys.length];
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, {
    [key]: damaged(value[key], steps.slice(1), replacement),
  });
}

const junk = fc.oneof(
  fc.constantFrom(null, undefined, "", "__proto__", "constructor", -1, 1e308, [], {}, [null]),
  fc.jsonValue({ maxDepth: 2 }),
);

test("after any damaged watch event, the cache follows the events that come next", async () => {
  const event = (name) => ({ type: "ADDED", object: pod(name, { claims: ["a"], metadata: { resourceVersion: "2" } }) });
  const noise = fc.oneof(
    fc
      .tuple(fc.array(fc.nat(), { maxLength: 6 }), junk)
      .map(([steps, value]) => JSON.stringify(damaged(event("bad"), steps, value))),
    spliced("{", "}", '"type":', '"ERROR"', '"DELETED"', '"BOOKMARK"', ",", '"object":', "null", "\n"),
  );
  const timing = { ...TIMING, firstBackoffMs: 1, longestBackoffMs: 1 };
  const property = fc.asyncProperty(noise, async (bad) => {
    const streams = [`${bad}\n`, `${JSON.stringify(event("good"))}\n`];
    const done = new AbortController();
    const api = {
      bytes: async () => Buffer.from(JSON.stringify({ metadata: { resourceVersion: "1" }, items: [] })),
      open: async () => {
        if (streams.length === 0) done.abort();
        return Readable.from([Buffer.from(streams.shift() ?? "")]);
      },
    };
    const store = new Store("live");
    await new Reflector("Pod", { api, store, log, timing, onLeftOut: () => {} }).run(done.signal);
    expect(store.get("Pod", "default/good")).toBeDefined();
  });
  await fc.assert(property, runs(300));
});

test("a damaged review gets a 400 or an answer, never an internal error, and any patch applies", async () => {
  const engine = new Engine({
    steering: STEERING,
    cluster: loadSnapshot(["examples/cluster"]),
    config: configSchema.parse({}),
  });
  const faults = [];
  const review = async (request) => {
    const verdict = await engine.review(request);
    if (verdict.failOpen?.cause === "error") faults.push(verdict.failOpen.message);
    return verdict;
  };
  const app = buildApp({ review, unready: () => undefined, log });
  const reviews = readdirSync("examples/reviews").map((name) =>
    JSON.parse(readFileSync(`examples/reviews/${name}`, "utf8")),
  );
  const damage = fc.tuple(
    fc.constantFrom("object", "oldObject", undefined),
    fc.array(fc.nat(), { maxLength: 6 }),
    junk,
  );
  const property = fc.asyncProperty(fc.constantFrom(...reviews), damage, async (valid, [part, steps, value]) => {
    const request = part && { ...valid.request, [part]: damaged(valid.request[part], steps, value) };
    const sent = request ? { ...valid, request } : damaged(valid, steps, value);
    const url = valid.request.kind.kind === "Pod" ? "/mutate" : "/validate";
    const response = await app.inject({
      method: "POST",
      url,
      headers: { "content-type": "application/json" },
      body: JSON.stringify(sent),
    });
    expect([200, 400]).toContain(response.statusCode);
    expect(faults).toEqual([]);
    const patch = response.json().response?.patch;
    if (patch) applied(sent.request.object, JSON.parse(Buffer.from(patch, "base64").toString()));
  });
  await fc.assert(property, runs(1500));
});
