import { expect, test } from "vitest";
import { bindingRequest } from "../../src/engine/request.ts";
import { ApiError } from "../../src/kube/api.ts";
import { LiveCluster } from "../../src/kube/live-cluster.ts";
import { InputError } from "../../src/plumbing/errors.ts";
import { buildApp } from "../../src/server/app.ts";
import { withLogging } from "../../src/server/logging.ts";
import { firstCertificate } from "../../src/server/tls/reload.ts";
import { Snapshot } from "../../src/store/store.ts";
import { bindingReview } from "../support/https.ts";
import { keptLog } from "../support/log.ts";
import { world } from "../support/world.ts";

function bug() {
  throw new TypeError("a bug");
}

const WITH_STACK = { err: { stack: expect.stringMatching(/a bug\n\s+at (\w+\.)?bug /) } };

/** The first line that a loop logs. */
async function firstLineOf(loop) {
  const { log, lines } = keptLog();
  const stop = new AbortController();
  const running = loop(log, stop.signal);
  await expect.poll(() => lines.length).toBeGreaterThan(0);
  stop.abort();
  await running;
  return lines[0];
}

const watching = (bytes) => (log, signal) => new LiveCluster({ bytes }, ["Pod"], log).run(signal);
const loading = (load) => (log, signal) => firstCertificate({ pollMs: 1000, load }, log, signal);

test("a review that fails open on an internal error is logged with its stack", async () => {
  const { log, lines } = keptLog();
  const cluster = new Snapshot();
  const { engine } = world([], {}, cluster);
  cluster.staleness = bug;
  await withLogging(
    (request) => engine.review(request),
    log,
    () => {},
  )(bindingRequest("default/w", "", "n"), 1000);
  expect(lines).toMatchObject([{ msg: "allowed unchecked", cause: "error", ...WITH_STACK }]);
});

test("an internal error in a route is logged with its stack, which the caller does not get", async () => {
  const { log, lines } = keptLog();
  const app = buildApp({ review: bug, unready: bug, log });
  const { statusCode, body } = await app.inject({ method: "POST", url: "/validate", body: bindingReview("w", "n") });
  expect([statusCode, lines]).toMatchObject([500, [WITH_STACK]]);
  expect(body).not.toContain("stacks.test.ts");
});

test.for([
  ["a watch", watching],
  ["loading a certificate", loading],
])("an internal error in %s is logged with its stack", async ([_what, loop]) => {
  expect(await firstLineOf(loop(bug))).toMatchObject({ cause: "a bug", ...WITH_STACK });
});

test.for([
  new ApiError(403, "forbidden"),
  new InputError("tls.crt: not a certificate in PEM"),
  Object.assign(new Error("connect ECONNREFUSED"), { code: "ECONNREFUSED" }),
  new DOMException("The operation timed out", "TimeoutError"),
])("a fault outside the process is logged by its cause alone: $message", async (error) => {
  const { cause, err } = await firstLineOf(loading(() => Promise.reject(error)));
  expect([cause, err]).toEqual([error.message, undefined]);
});
