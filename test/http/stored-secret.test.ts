import { createPrivateKey } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { Api } from "../../src/kube/api.ts";
import { isSignedBy } from "../../src/server/tls/certificates.ts";
import { SharedSecret } from "../../src/server/tls/shared-secret.ts";
import { writeCertificate } from "../support/cluster/certificate.ts";
import { folderWith } from "../support/manifest-folder.ts";

const DAY_MS = 86_400_000;

function pair(name: string) {
  const { pem, keyFile } = writeCertificate(folderWith({}), name);
  const key = createPrivateKey(readFileSync(keyFile)).export({ type: "pkcs8", format: "pem" });
  return { cert: pem.replaceAll("\r\n", "\n"), key: key.toString() };
}

/**
 * Clusters hold Secrets of this form, so every release must open it: do not change it to suit the code. It is made
 * without the product's help. RSA keys in PKCS #8; the newest authority first, and `ca.key` is that one's.
 */
async function stored(labels: object = { "app.kubernetes.io/managed-by": "slotkeeper" }) {
  const [older, newest] = [pair("slotkeeper-ca-00000001"), pair("slotkeeper-ca-00000002")];
  const keyring = { ...older, authorities: newest.cert + older.cert, authorityKey: newest.key };
  const secret = {
    apiVersion: "v1",
    kind: "Secret",
    type: "kubernetes.io/tls",
    metadata: { name: "slotkeeper-tls", namespace: "ns", resourceVersion: "7", labels },
    data: {
      "tls.crt": btoa(keyring.cert),
      "tls.key": btoa(keyring.key),
      "ca.crt": btoa(keyring.authorities),
      "ca.key": btoa(keyring.authorityKey),
    },
  };
  const writes = [];
  const server = createServer(async (request, response) => {
    if (request.method !== "GET") writes.push(await json(request));
    response.writeHead(request.url === "/api/v1/namespaces/ns/secrets/slotkeeper-tls" ? 200 : 404);
    response.end(JSON.stringify(secret));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const api = new Api({ server: url, namespace: "ns", inCluster: false, options: async () => ({}) });
  onTestFinished(() => {
    api.close();
    server.close();
  });
  const policy = { hosts: ["127.0.0.1"], lifetimeMs: 30_000, authorityLifetimeMs: 730 * DAY_MS };
  return { keyring, newest, secret, writes, shared: new SharedSecret(api, "ns", policy, pino({ level: "silent" })) };
}

test("a stored Secret is served as it is, and its authority goes on signing", async () => {
  const { keyring, newest, secret, writes, shared } = await stored();
  expect(await shared.sync(false)).toEqual(keyring);
  expect(await shared.sync(true)).toEqual(keyring);
  expect(writes).toEqual([]);

  await expect
    .poll(async () => isSignedBy((await shared.sync(true)).cert, newest.cert), { timeout: 20_000 })
    .toBe(true);
  const data = { ...secret.data, "tls.crt": expect.any(String), "tls.key": expect.any(String) };
  expect(writes).toEqual([{ metadata: { resourceVersion: "7" }, data }]);
});

test("the same Secret without slotkeeper's label is neither served nor written", async () => {
  const { writes, shared } = await stored({});
  await expect(shared.sync(true)).rejects.toThrow("Secret ns/slotkeeper-tls is not slotkeeper's");
  expect(writes).toEqual([]);
});
