import { X509Certificate } from "node:crypto";
import { describe, expect, test } from "vitest";
import { Certificates, expiryOf, isSignedBy, splitPem } from "../../src/server/tls/certificates.ts";
import { issueServing } from "../../src/server/tls/issue.ts";
import { newKeyring, renewed } from "../../src/server/tls/renewal.ts";

const DAY_MS = 86_400_000;
const START = Math.floor(Date.now() / 1000) * 1000;
const day = (count) => START + count * DAY_MS;
const policy = { hosts: ["slotkeeper.ns.svc"], lifetimeMs: 90 * DAY_MS, authorityLifetimeMs: 270 * DAY_MS };
const fresh = await newKeyring(policy, START);
const authority = { cert: fresh.authorities, key: fresh.authorityKey };

const works = ({ cert, authorities }, now) =>
  expiryOf(cert) > now && splitPem(authorities).some((each) => expiryOf(each) > now && isSignedBy(cert, each));

describe("the certificate", () => {
  test("is renewed by the same authority once a third of its life is left", async () => {
    expect(await renewed(fresh, policy, day(60), true)).toBeUndefined();
    const next = await renewed(fresh, policy, day(61), false);
    expect([expiryOf(next.cert), next.authorities]).toEqual([day(151), fresh.authorities]);
    expect(next.key).not.toBe(fresh.key);
    expect(works(next, day(61))).toBe(true);
  });

  test("is renewed at once for a new name", async () => {
    const next = await renewed(fresh, { ...policy, hosts: [...policy.hosts, "10.0.0.1"] }, START, true);
    expect(new X509Certificate(next.cert).subjectAltName).toBe("DNS:slotkeeper.ns.svc, IP Address:10.0.0.1");
  });
});

describe("a new authority", () => {
  test("joins the bundle first, signs once it is trusted, and stands alone when the old one has expired", async () => {
    const before = await renewed(fresh, policy, day(170), true);
    expect(await renewed(before, policy, day(180), true)).toBeUndefined();

    const joined = await renewed(before, policy, day(181), true);
    const [newest, older] = splitPem(joined.authorities);
    expect([joined.cert, older]).toEqual([before.cert, fresh.authorities]);
    expect(await renewed(joined, policy, day(259), false)).toBeUndefined();

    const signed = await renewed(joined, policy, day(259), true);
    expect([isSignedBy(signed.cert, newest), signed.authorities]).toEqual([true, joined.authorities]);
    expect(await renewed(signed, policy, day(269), true)).toBeUndefined();
    expect(await renewed(signed, policy, day(270), true)).toEqual({ ...signed, authorities: newest });
  });

  test("signs without waiting for trust if everything expired while no replica ran", async () => {
    const now = day(1000);
    const next = await renewed(await renewed(fresh, policy, now, false), policy, now, false);
    expect([works(next, now), splitPem(next.authorities).length]).toEqual([true, 1]);
  });
});

test.each([90, 400])(
  "with %i-day certificates, each works with the bundle of the step before and after",
  async (days) => {
    const longer = { ...policy, lifetimeMs: days * DAY_MS };
    let keyring = await newKeyring(longer, START);
    for (let now = START; now < day(600); now += 5 * DAY_MS) {
      const next = (await renewed(keyring, longer, now, true)) ?? keyring;
      expect(works({ ...next, authorities: keyring.authorities }, now)).toBe(true);
      expect(works({ ...keyring, authorities: next.authorities }, now)).toBe(true);
      keyring = next;
    }
  },
);

test("a replica's last certificate counts until it expires, even with no known authority", async () => {
  const expired = await issueServing(authority, policy.hosts, { now: START, lifetimeMs: -1000 });
  const next = await issueServing(authority, policy.hosts, { now: START, lifetimeMs: DAY_MS });
  const counts = (last) => {
    const certificates = new Certificates({ ...last, authorities: "" });
    certificates.update({ ...next, authorities: "" });
    return certificates.isReplica(new X509Certificate(last.cert));
  };
  expect([counts(fresh), counts(expired)]).toEqual([true, false]);
});
