import { X509Certificate } from "node:crypto";
import { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { oncePer } from "../../plumbing/cache.ts";
import type { KeyPair } from "./issue.ts";

/** A certificate to serve, and the authorities that this replica's peers may have theirs from. */
export interface Material extends KeyPair {
  /** PEM; "" if unknown. */
  readonly authorities: string;
}

export function splitPem(bundle: string): string[] {
  return bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g)?.map((pem) => `${pem}\n`) ?? [];
}

/** Epoch milliseconds. */
export function expiryOf(cert: string): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

export function isSignedBy(cert: string, authority: string): boolean {
  return new X509Certificate(cert).verify(new X509Certificate(authority).publicKey);
}

/** The certificate in use, wherever it comes from. */
export class Certificates extends EventEmitter<{ change: [] }> {
  #current: Material;
  #previous: Material;

  constructor(first: Material) {
    super();
    this.#current = first;
    this.#previous = first;
  }

  get current(): Material {
    return this.#current;
  }

  update(next: Material): void {
    const { cert, key, authorities } = this.#current;
    if (next.cert === cert && next.key === key && next.authorities === authorities) return;
    if (next.cert !== cert) this.#previous = this.#current;
    this.#current = next;
    this.emit("change");
  }

  /**
   * Whether a peer is another replica. Replicas share a certificate, but do not renew at the same instant: so the last
   * one counts until it expires, and a newer one for the same names from a known authority.
   */
  isReplica(peer: X509Certificate | undefined): boolean {
    if (!peer) return false;
    const own = [this.#current, this.#previous].map(({ cert }) => new X509Certificate(cert));
    if (peer.fingerprint256 === own[0]?.fingerprint256) return true;
    if (Date.parse(peer.validTo) <= Date.now()) return false;
    if (peer.fingerprint256 === own[1]?.fingerprint256) return true;
    return (
      peer.subjectAltName !== undefined &&
      peer.subjectAltName === own[0]?.subjectAltName &&
      splitPem(this.#current.authorities).some((authority) => isSignedBy(peer.toString(), authority))
    );
  }
}

/**
 * Lets in callers with a certificate from the client authority, and the other replicas. The handshake itself demands
 * nothing, because the kubelet's probes have no certificate.
 */
export function knownClients(certificates: Certificates): (socket: Socket) => boolean {
  return oncePer((socket: Socket) => {
    const tls = socket as TLSSocket;
    const peer = tls.getPeerX509Certificate();
    // A resumed session counts as authorized even if it never showed a certificate.
    return peer !== undefined && (tls.authorized || certificates.isReplica(peer));
  });
}
