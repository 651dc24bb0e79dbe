import { createPrivateKey, X509Certificate } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { fileError, readText } from "../../input/document.ts";
import { InputError, messageOf } from "../../plumbing/errors.ts";
import { isSignedBy, splitPem } from "./certificates.ts";
import { issueAuthority, issueServing, type KeyPair } from "./issue.ts";

export function readCertificate(file: string): string {
  const pem = readText(file);
  try {
    for (const each of [pem, ...splitPem(pem)]) new X509Certificate(each);
  } catch {
    throw new InputError(`${file}: not a certificate in PEM`);
  }
  if (pem.split("-----BEGIN CERTIFICATE-----").length - 1 > splitPem(pem).length) {
    throw new InputError(`${file}: one of its certificates is cut short`);
  }
  return pem;
}

export function readKeyPair(certFile: string, keyFile: string): KeyPair {
  const cert = readCertificate(certFile);
  const key = readText(keyFile);
  let matches: boolean;
  try {
    matches = new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    throw new InputError(`${keyFile}: not an unencrypted private key in PEM`);
  }
  if (!matches) throw new InputError(`${keyFile}: not the key of the certificate in ${certFile}`);
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    throw new InputError(`${certFile}: cannot be served: ${messageOf(error)}`);
  }
  return { cert, key };
}

const DAY_MS = 86_400_000;

export const DEVELOPMENT_FOLDER = "certs";

export function covers(cert: string, hosts: readonly string[]): boolean {
  const parsed = new X509Certificate(cert);
  return hosts.every((host) => (isIP(host) ? parsed.checkIP(host) : parsed.checkHost(host)));
}

/** A certificate for local use, with the authority that clients trust in `ca.crt`. Both are kept while they serve. */
export async function developmentCertificate(folder: string, hosts: readonly string[], now: number): Promise<KeyPair> {
  const kept = async (
    name: string,
    isGood: (cert: string) => boolean,
    issue: () => Promise<KeyPair>,
  ): Promise<KeyPair> => {
    const [certFile, keyFile] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
    if (existsSync(certFile) || existsSync(keyFile)) {
      const pair = readKeyPair(certFile, keyFile);
      const { validTo, issuer } = new X509Certificate(pair.cert);
      if (!issuer.includes("slotkeeper-ca-")) {
        throw new InputError(`${certFile}: not made by slotkeeper, and left alone. Pass --tls-cert and --tls-key.`);
      }
      if (Date.parse(validTo) > now + DAY_MS && isGood(pair.cert)) return pair;
    }
    const pair = await issue();
    try {
      mkdirSync(folder, { recursive: true });
      writeFileSync(keyFile, pair.key, { mode: 0o600 });
      writeFileSync(certFile, pair.cert);
    } catch (error) {
      throw fileError(folder, error);
    }
    return pair;
  };
  const validity = { now, lifetimeMs: 365 * DAY_MS };
  const authority = await kept(
    "ca",
    () => true,
    () => issueAuthority(validity),
  );
  const isGood = (cert: string): boolean => covers(cert, hosts) && isSignedBy(cert, authority.cert);
  return kept("tls", isGood, () => issueServing(authority, hosts, validity));
}
