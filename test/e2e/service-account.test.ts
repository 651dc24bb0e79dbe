import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { Api, hasStatus } from "../../src/kube/api.ts";
import { serviceAccount } from "../../src/kube/credentials.ts";
import { test } from "../support/cluster/vitest.ts";

test("a pod's service account reaches the API server, and a replaced token is picked up", async ({ cluster }) => {
  const { folder, credentials, api } = cluster.plane;
  const write = (name: string, content: string) => writeFileSync(join(folder, name), content);
  const env = {
    SLOTKEEPER_SERVICE_ACCOUNT: folder,
    KUBERNETES_SERVICE_HOST: "127.0.0.1",
    KUBERNETES_SERVICE_PORT: new URL(api.url).port,
  };
  expect(() => serviceAccount(env)).toThrow(/SLOTKEEPER_SERVICE_ACCOUNT is set, but there is no/);
  write("token", "expired");
  write("ca.crt", credentials.ca);
  write("namespace", "ops\n");
  expect(() => serviceAccount({ ...env, KUBERNETES_SERVICE_HOST: "" })).toThrow(/KUBERNETES_SERVICE_HOST/);
  expect(serviceAccount({ ...env, KUBERNETES_SERVICE_HOST: "::1" })?.server.hostname).toBe("[::1]");

  const own = serviceAccount(env);
  expect(own).toMatchObject({ namespace: "ops", inCluster: true });
  const client = new Api(own);
  await expect(client.call("GET", "/api/v1/nodes")).rejects.toSatisfy((error) => hasStatus(error, 401));
  write("token", `${credentials.token}\n`);
  expect(await client.call("GET", "/api/v1/nodes")).toMatchObject({ kind: "NodeList" });
  client.close();
});
