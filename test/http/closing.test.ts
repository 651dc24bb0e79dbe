import { once } from "node:events";
import { type AddressInfo, connect } from "node:net";
import { pino } from "pino";
import { expect, test } from "vitest";
import { NO_OBJECTION } from "../../src/engine/verdict.ts";
import { buildApp } from "../../src/server/app.ts";

test("a connection that never carries a request does not keep the server from closing", async () => {
  const app = buildApp({ review: async () => NO_OBJECTION, unready: () => undefined, log: pino({ enabled: false }) });
  await app.listen({ host: "127.0.0.1", port: 0 });
  const spare = connect((app.server.address() as AddressInfo).port, "127.0.0.1").resume();
  await once(app.server, "connection");

  await Promise.all([app.close(), once(spare, "close")]);
  expect(app.server.listening).toBe(false);
});
