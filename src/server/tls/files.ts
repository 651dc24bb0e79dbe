import { createPrivateKey, X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import { readText } from "../../input/text.ts";
import { InputError, messageOf } from "../../objects/unreadable.ts";
import { splitPem } from "./certificates.ts";
import type { KeyPair } from "./issue.ts";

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
