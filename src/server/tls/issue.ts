import { generateKeyPair, randomBytes } from "node:crypto";
import { isIP } from "node:net";
import { promisify } from "node:util";
import forge from "node-forge";

/** A certificate and its private key, in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Validity {
  /** Epoch milliseconds. */
  readonly now: number;
  readonly lifetimeMs: number;
}

/** So that a peer whose clock is a little behind accepts a new certificate. */
export const BACKDATE_MS = 5 * 60_000;

const DNS_NAME = 2;
const IP_ADDRESS = 7;

/** RSA because node-forge reads no other key; from `node:crypto` because node-forge would block the event loop. */
async function newKey(): Promise<{ publicKey: string; privateKey: string }> {
  return promisify(generateKeyPair)("rsa", {
    modulusLength: 2048,
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  });
}

async function issue(name: string, extensions: object[], validity: Validity, authority?: KeyPair): Promise<KeyPair> {
  const { publicKey, privateKey } = await newKey();
  const cert = forge.pki.createCertificate();
  cert.publicKey = forge.pki.publicKeyFromPem(publicKey);
  // DER wants a positive number with no leading zero.
  cert.serialNumber = `40${randomBytes(15).toString("hex")}`;
  cert.validity.notBefore = new Date(validity.now - BACKDATE_MS);
  cert.validity.notAfter = new Date(validity.now + validity.lifetimeMs);
  cert.setSubject([{ name: "commonName", value: name }]);
  cert.setIssuer((authority ? forge.pki.certificateFromPem(authority.cert) : cert).subject.attributes);
  cert.setExtensions(extensions);
  cert.sign(forge.pki.privateKeyFromPem(authority?.key ?? privateKey), forge.md.sha256.create());
  return { cert: forge.pki.certificateToPem(cert).replaceAll("\r\n", "\n"), key: privateKey };
}

export function issueAuthority(validity: Validity): Promise<KeyPair> {
  const extensions = [
    { name: "basicConstraints", critical: true, cA: true, pathLenConstraint: 0 },
    { name: "keyUsage", critical: true, keyCertSign: true },
    { name: "subjectKeyIdentifier" },
  ];
  // An old and a new authority stand in one bundle for a while, and must not share a name.
  return issue(`slotkeeper-ca-${randomBytes(4).toString("hex")}`, extensions, validity);
}

export function issueServing(authority: KeyPair, hosts: readonly string[], validity: Validity): Promise<KeyPair> {
  const altNames = hosts.map((host) => (isIP(host) ? { type: IP_ADDRESS, ip: host } : { type: DNS_NAME, value: host }));
  const extensions = [
    { name: "basicConstraints", critical: true, cA: false },
    { name: "keyUsage", critical: true, digitalSignature: true, keyEncipherment: true },
    { name: "extKeyUsage", serverAuth: true, clientAuth: true },
    { name: "subjectAltName", altNames },
  ];
  return issue("slotkeeper", extensions, validity, authority);
}
