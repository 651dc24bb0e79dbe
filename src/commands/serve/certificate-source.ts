import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Logger } from "pino";
import type { Config } from "../../config/schema.ts";
import { readText } from "../../input/document.ts";
import type { Api } from "../../kube/api.ts";
import { NAME } from "../../kube/installation.ts";
import { BoundedCache } from "../../plumbing/cache.ts";
import type { Material } from "../../server/tls/certificates.ts";
import { DEVELOPMENT_FOLDER, developmentCertificate, readCertificate, readKeyPair } from "../../server/tls/files.ts";
import type { KeyPair } from "../../server/tls/issue.ts";
import type { CertificateSource } from "../../server/tls/reload.ts";
import { SharedSecret } from "../../server/tls/shared-secret.ts";

const LOOPBACK = ["localhost", "127.0.0.1", "::1"];

interface Surroundings {
  readonly flags: Readonly<{ tlsCert?: string; tlsKey?: string; leaderElect?: boolean; namespace?: string }>;
  readonly config: Config;
  readonly api: Api | undefined;
  readonly namespace: string;
  readonly host: string;
  readonly log: Logger;
  isLeader(): boolean;
}

async function fromFiles(certFile: string, keyFile: string): Promise<CertificateSource> {
  // cert-manager puts the authority beside the certificate, and leaves the file empty if its issuer names none.
  const caFile = join(dirname(certFile), "ca.crt");
  // Checking a pair takes milliseconds, and the files are read every second.
  const checked = new BoundedCache<KeyPair>(1);
  const load = async (): Promise<Material> => ({
    ...checked.get(readText(certFile) + readText(keyFile), () => readKeyPair(certFile, keyFile)),
    authorities: statSync(caFile, { throwIfNoEntry: false })?.size ? readCertificate(caFile) : "",
  });
  // A wrong file is the user's to fix, so the first load must not be retried in silence.
  await load();
  return { pollMs: 1000, load };
}

/** The given files; else for an install the shared Secret; else development certificates. */
export async function certificateSource({
  flags,
  config,
  api,
  namespace,
  host,
  log,
  isLeader,
}: Surroundings): Promise<CertificateSource> {
  if (flags.tlsCert && flags.tlsKey) return fromFiles(flags.tlsCert, flags.tlsKey);
  if (api && (api.credentials.inCluster || flags.leaderElect || flags.namespace)) {
    const service = `${NAME}.${namespace}.svc`;
    const policy = {
      hosts: [service, `${service}.cluster.local`, ...LOOPBACK, ...config.tls.hosts],
      lifetimeMs: config.tls.lifetimeSeconds * 1000,
      authorityLifetimeMs: config.tls.authorityLifetimeSeconds * 1000,
    };
    const secret = new SharedSecret(api, namespace, policy, log);
    return { pollMs: secret.pollMs, load: () => secret.sync(isLeader()) };
  }
  await developmentCertificate(DEVELOPMENT_FOLDER, [...new Set([...LOOPBACK, host, ...config.tls.hosts])], Date.now());
  return fromFiles(join(DEVELOPMENT_FOLDER, "tls.crt"), join(DEVELOPMENT_FOLDER, "tls.key"));
}
