import { X509Certificate } from "node:crypto";
import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { Agent } from "node:https";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { Peers } from "../../src/server/relay.ts";
import { requestOf, reviewSchema } from "../../src/server/review.ts";
import { Certificates } from "../../src/server/tls/certificates.ts";
import { issueAuthority, issueServing, type KeyPair } from "../../src/server/tls/issue.ts";
import { runCli, startCli } from "../support/cli.ts";
import { waitFor } from "../support/cluster/wait.ts";
import { bindingReview, callOnce, logged } from "../support/https.ts";
import { folderWith } from "../support/manifest-folder.ts";

const validity = { now: Date.now(), lifetimeMs: 3_600_000 };
const [authority, clientAuthority, nextClientAuthority] = await Promise.all([
  issueAuthority(validity),
  issueAuthority(validity),
  issueAuthority(validity),
]);
const serving = (from = authority) => issueServing(from, ["127.0.0.1"], validity);
const [first, second, third] = await Promise.all([serving(), serving(), serving()]);

const fingerprintOf = ({ cert }: KeyPair) => new X509Certificate(cert).fingerprint256;
const filesOf = ({ cert, key }: KeyPair) => ({ "tls.crt": cert, "tls.key": key });
const review = bindingReview("unknown", "node-a");

const command = (folder: string) => [
  ...["serve", "--snapshot", "examples/cluster", "--port", "0"],
  ...["--tls-cert", join(folder, "tls.crt"), "--tls-key", join(folder, "tls.key")],
];

async function serve(folder: string, ...more: string[]) {
  const service = startCli([...command(folder), ...more]);
  onTestFinished(() => service.stop().then(() => undefined));
  await service.until("listen", async () => logged(service, "listening")[0]);
  const port = Number(new URL(logged(service, "listening")[0]?.url ?? "").port);
  const call = (path: string, options = {}, body?: object) =>
    callOnce(port, path, { ca: authority.cert, ...options }, body);
  const serves = async (pair: KeyPair) => (await call("/healthz")).fingerprint === fingerprintOf(pair);
  const complaint = (text: string) =>
    waitFor(
      text,
      () => logged(service, "could not load the certificate").find(({ cause }) => cause?.includes(text)),
      15_000,
    );
  return { port, call, serves, complaint };
}

describe("supplied files", () => {
  test("are loaded again without a restart, and the last good pair serves while they are half written", async () => {
    const folder = folderWith(filesOf(first));
    const { serves, complaint } = await serve(folder);
    const write = (name: string, text: string) => writeFileSync(join(folder, name), text);

    write("tls.crt", second.cert);
    await complaint("not the key of the certificate");
    expect(await serves(first)).toBe(true);
    write("tls.key", second.key.slice(0, 500));
    await complaint("not an unencrypted private key");
    expect(await serves(first)).toBe(true);
    write("tls.crt", second.cert + authority.cert.slice(0, 500));
    write("tls.key", second.key);
    await complaint("cut short");
    expect(await serves(first)).toBe(true);

    write("tls.crt", second.cert + authority.cert);
    await waitFor("the new certificate", () => serves(second));
  });

  test("follow a kubelet's swap of links, also beside an empty ca.crt", async () => {
    const folder = folderWith({});
    const project = (version: string, pair: KeyPair) => {
      mkdirSync(join(folder, version));
      for (const [name, text] of Object.entries({ ...filesOf(pair), "ca.crt": "" })) {
        writeFileSync(join(folder, version, name), text);
      }
      symlinkSync(version, join(folder, "..data_tmp"));
      renameSync(join(folder, "..data_tmp"), join(folder, "..data"));
    };
    project("..1", first);
    for (const name of ["tls.crt", "tls.key", "ca.crt"]) symlinkSync(join("..data", name), join(folder, name));
    const { serves } = await serve(folder);
    expect(await serves(first)).toBe(true);

    for (const [version, pair] of [
      [2, second],
      [3, third],
    ] as const) {
      project(`..${version}`, pair);
      rmSync(join(folder, `..${version - 1}`), { recursive: true });
      await waitFor("the new certificate", () => serves(pair));
    }
  });

  test("that do not belong together stop the start, with the cause", async () => {
    const { code, stderr } = await runCli(command(folderWith(filesOf({ ...first, key: second.key }))));
    expect([code, stderr]).toEqual([2, expect.stringContaining("not the key of the certificate")]);
  });
});

describe("with --client-ca", () => {
  async function guarded() {
    const folder = folderWith({ ...filesOf(first), "ca.crt": authority.cert, "clients.crt": clientAuthority.cert });
    const server = await serve(folder, "--client-ca", join(folder, "clients.crt"));
    const statusFor = async (client: object, path = "/validate") => (await server.call(path, client, review)).status;
    return { ...server, folder, statusFor };
  }

  test("only trusted clients and replicas get a review, and anyone the probes", async () => {
    const { port, call, statusFor } = await guarded();
    const strangers = {
      "no certificate": {},
      "our names from another authority": await serving(nextClientAuthority),
      "other names from our authority": await issueServing(authority, ["other.default.svc"], validity),
      expired: await issueServing(clientAuthority, ["api"], { ...validity, lifetimeMs: -1000 }),
    };
    for (const [who, client] of Object.entries(strangers)) {
      expect([await statusFor(client), await statusFor(client, "/mutate")], who).toEqual([401, 401]);
    }
    // This agent resumes its first session on a second connection.
    const agent = new Agent({ keepAlive: false });
    expect([await statusFor({ agent }), await statusFor({ agent })]).toEqual([401, 401]);
    expect([(await call("/healthz")).status, (await call("/readyz")).status]).toEqual([200, 200]);

    const trusted = { ...(await issueServing(clientAuthority, ["api"], validity)), agent };
    expect([await statusFor(trusted), await statusFor(trusted)]).toEqual([200, 200]);
    for (const pair of [first, second]) {
      const peers = new Peers(new Certificates({ ...pair, authorities: authority.cert }));
      onTestFinished(() => peers.close());
      const answer = await peers.ask(
        { host: "127.0.0.1", port },
        requestOf(reviewSchema.parse(review), "validate"),
        10_000,
      );
      expect(answer).toEqual({ uid: "42", allowed: true });
    }
  });

  test("a new client authority takes the old one's place without a restart", async () => {
    const { folder, statusFor } = await guarded();
    const [old, next] = await Promise.all([serving(clientAuthority), serving(nextClientAuthority)]);
    expect([await statusFor(old), await statusFor(next)]).toEqual([200, 401]);
    writeFileSync(join(folder, "clients.crt"), nextClientAuthority.cert);
    await waitFor("the new authority", async () => (await statusFor(next)) === 200, 15_000);
    expect(await statusFor(old)).toBe(401);
  });
});
