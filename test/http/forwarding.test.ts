import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { developmentCertificate } from "../../src/server/tls/files.ts";
import { startCli } from "../support/cli.ts";
import { bindingReview, callOnce, logged, metricOf } from "../support/https.ts";
import { stillCluster } from "../support/still-cluster.ts";

test("a follower passes on the leader's refusal, times it once, and leaves counting it to the leader", async () => {
  const refusal = { allowed: false, status: { code: 403, reason: "Forbidden", message: "no room" } };
  const asked = [];
  const leader = createServer(async (call, response) => {
    const { request } = await json(call);
    asked.push(request);
    response.end(JSON.stringify({ response: { uid: request.uid, ...refusal } }));
  }).listen(0, "127.0.0.1");
  await once(leader, "listening");
  onTestFinished(() => leader.close().closeAllConnections());
  const lease = { spec: { holderIdentity: `leader@127.0.0.1:${leader.address().port}`, leaseDurationSeconds: 3600 } };
  const { folder, kubeconfig, close } = await stillCluster({ slotkeeper: lease });
  onTestFinished(close);
  await developmentCertificate(folder, ["127.0.0.1"], Date.now());
  const [cert, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map((file) => readFileSync(join(folder, file)));
  leader.setSecureContext({ cert, key });
  writeFileSync(join(folder, "config.yaml"), "metrics: {port: 0}");

  const flags = "--leader-elect --port 0 --config config.yaml --tls-cert tls.crt --tls-key tls.key".split(" ");
  const follower = startCli(["serve", "--kubeconfig", kubeconfig, ...flags], { cwd: folder });
  onTestFinished(() => follower.stop());
  await follower.until("listen", async () => logged(follower, "listening")[0]);
  const port = Number(new URL(logged(follower, "listening")[0].url).port);
  await follower.until("be ready", async () => (await callOnce(port, "/readyz", { ca })).status === 200);

  const review = bindingReview("w", "n", { dryRun: true });
  expect(JSON.parse((await callOnce(port, "/validate", { ca }, review)).body).response).toEqual({
    uid: "42",
    ...refusal,
  });
  const { uid: _, kind: __, ...binding } = review.request;
  expect(asked).toMatchObject([binding]);
  expect(await metricOf(follower, 'slotkeeper_relayed_bindings_total{outcome="forwarded"}')).toBe(1);
  expect(await metricOf(follower, 'slotkeeper_review_duration_seconds_count{kind="Binding"}')).toBe(1);
  const metrics = await (await fetch(`${logged(follower, "listening")[0].metricsUrl}/metrics`)).text();
  expect(metrics).not.toMatch(/^slotkeeper_decisions_total/m);
});
