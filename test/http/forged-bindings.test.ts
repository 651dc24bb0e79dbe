import { pino } from "pino";
import supertest from "supertest";
import { expect, onTestFinished, test } from "vitest";
import { buildApp } from "../../src/server/app.ts";
import { bindingReview } from "../support/https.ts";
import { bucket, carrier, NOW, node, pod, world } from "../support/world.ts";

const NODES = Array.from({ length: 20 }, (_, index) => `n${index}`);
const claims = ["a"];

/** Each node has room for exactly one pod and its companion. */
async function serving() {
  const { engine, markers } = world([
    NODES.map((name) => [node(name, { pods: 3 }), carrier(name)]),
    node("elsewhere"),
    bucket("a"),
    bucket("b"),
    pod("pending", { claims }),
    pod("honest", { claims: ["b"] }),
    pod("bound", { claims, on: "elsewhere" }),
    pod("giant", { requests: { cpu: 1000 } }),
    pod("gated", { claims, schedulingGates: [{ name: "example.com/wait" }] }),
  ]);
  const app = buildApp({
    review: (request, deadlineMs) => engine.review(request, deadlineMs),
    unready: () => undefined,
    log: pino({ level: "silent" }),
  });
  onTestFinished(() => app.close());
  const server = supertest(await app.listen({ host: "127.0.0.1", port: 0 }));
  return {
    send: async (review: object) => (await server.post("/validate").send(review).expect(200)).body.response,
    held: () => engine.reservations.all(NOW).map(({ pod, node }) => [pod, node]),
    markers: () => NODES.map((name) => markers(name)),
  };
}

test.each([
  ["an unknown pod", (on) => bindingReview(`made-up-${on}`, on)],
  ["a pod under another uid", (on) => bindingReview("pending", on, { uid: `uid-${on}` })],
  ["a bound pod", (on) => bindingReview("bound", on, { uid: "uid-bound" })],
  ["a gated pod", (on) => bindingReview("gated", on, { uid: "uid-gated" })],
  ["a pod that is larger than the node", (on) => bindingReview("giant", on, { uid: "uid-giant" })],
  ["an unknown node", (on) => bindingReview("pending", `made-up-${on}`, { uid: "uid-pending" })],
])("reviews that bind %s hold no room and mark no node", async (_what, forge) => {
  const { send, held, markers } = await serving();
  const before = markers();
  for (const name of NODES) expect(await send(forge(name))).toEqual({ uid: "42", allowed: true });
  expect(held()).toEqual([]);
  expect(markers()).toEqual(before);
});

test("one pending pod replayed against every node holds room only on the last", async () => {
  const { send, held, markers } = await serving();
  const before = markers();
  for (const name of NODES) await send(bindingReview("pending", name, { uid: "uid-pending" }));
  expect(held()).toEqual([["default/pending", NODES.at(-1)]]);
  expect(markers().slice(0, -1)).toEqual(before.slice(0, -1));

  const open = [];
  for (const name of NODES) if ((await send(bindingReview("honest", name))).allowed) open.push(name);
  expect(open).toEqual(NODES.slice(0, -1));
});
