import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import type { Certificates } from "./tls/certificates.ts";

/**
 * Lets in callers with a certificate from the client authority, and the other replicas. The handshake itself demands
 * nothing, because the kubelet's probes have no certificate.
 */
export function knownClients(certificates: Certificates): (socket: Socket) => boolean {
  const verdicts = new WeakMap<Socket, boolean>();
  return (socket) => {
    const tls = socket as TLSSocket;
    // A resumed session counts as authorized even if it never showed a certificate.
    const check = (peer = tls.getPeerX509Certificate()): boolean =>
      peer !== undefined && (tls.authorized || certificates.isReplica(peer));
    const verdict = verdicts.get(socket) ?? check();
    verdicts.set(socket, verdict);
    return verdict;
  };
}
