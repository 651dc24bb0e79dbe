import { expiryOf, isSignedBy, type Material, splitPem } from "./certificates.ts";
import { covers } from "./files.ts";
import { issueAuthority, issueServing } from "./issue.ts";

/** All that the Secret holds. The newest authority stands first in `authorities`, and `authorityKey` is its key. */
export interface Keyring extends Material {
  readonly authorityKey: string;
}

export interface Policy {
  readonly hosts: readonly string[];
  readonly lifetimeMs: number;
  readonly authorityLifetimeMs: number;
}

export async function newKeyring({ hosts, lifetimeMs, authorityLifetimeMs }: Policy, now: number): Promise<Keyring> {
  const authority = await issueAuthority({ now, lifetimeMs: authorityLifetimeMs });
  const pair = await issueServing(authority, hosts, { now, lifetimeMs });
  return { ...pair, authorities: authority.cert, authorityKey: authority.key };
}

/**
 * The next step of a renewal, if one is due. Each is renewed with a third of its life left. A new authority first joins
 * the bundle, and signs only once the API servers trust it; the old one stays in the bundle until it expires.
 */
export async function renewed(
  keyring: Keyring,
  policy: Policy,
  now: number,
  isTrusted: boolean,
): Promise<Keyring | undefined> {
  const { cert, authorityKey } = keyring;
  const all = splitPem(keyring.authorities);
  const valid = all.filter((authority) => expiryOf(authority) > now);
  const [newest] = all;
  if (!newest || expiryOf(newest) - now < policy.authorityLifetimeMs / 3) {
    const authority = await issueAuthority({ now, lifetimeMs: policy.authorityLifetimeMs });
    return { ...keyring, authorities: [authority.cert, ...valid].join(""), authorityKey: authority.key };
  }

  const isFromNewest = isSignedBy(cert, newest);
  const works = expiryOf(cert) > now && valid.some((authority) => isSignedBy(cert, authority));
  const isAging = expiryOf(cert) - now < policy.lifetimeMs / 3 || !covers(cert, policy.hosts);
  if (!works || (isFromNewest ? isAging : isTrusted)) {
    const validity = { now, lifetimeMs: policy.lifetimeMs };
    return { ...keyring, ...(await issueServing({ cert: newest, key: authorityKey }, policy.hosts, validity)) };
  }
  return valid.length < all.length ? { ...keyring, authorities: valid.join("") } : undefined;
}
