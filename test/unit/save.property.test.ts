import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { readersOf } from "../../src/diagnose/evidence.ts";
import { discreet } from "../../src/diagnose/evidence-text.ts";
import { ALL_KINDS, KINDS } from "../../src/objects/kinds.ts";
import { creating, event, reportOn, savedOf } from "../support/doctor.ts";
import * as w from "../support/world.ts";

const TYPES = [
  ...ALL_KINDS.map((kind) => ({ ...KINDS[kind], kind: KINDS[kind].kind ?? kind })),
  { group: "", kind: "Event" },
  { group: "coordination.k8s.io", kind: "Lease", name: "slotkeeper" },
  { group: "", kind: "Secret" },
];

/** An object with every field that a reader names, one more in every map, and `token(path)` in every string. */
function planted(schema, path, token, into = undefined) {
  const parts = schema.allOf ?? schema.anyOf?.slice(0, 1);
  if (parts) return parts.reduce((value, part) => planted(part, path, token, value), into);
  const type = [schema.type].flat()[0];
  if (type === "array") return [planted(schema.items, path, token, into?.[0])];
  if (type === "boolean") return true;
  if (type === "number" || type === "integer") return 1;
  if (/\.(requests|limits|overhead|allocat\w+)$|capacity$|VolumeSize$/.test(path)) return type === "object" ? {} : "1";
  if (type === "string" || /\.(data\.[^.]+|data\.config\.yaml|env\.value)$/.test(path)) return into ?? token(path);
  const value = { ...(typeof into === "object" && into), [`of ${path}`]: token(`${path}.*`) };
  for (const [name, inner] of Object.entries(schema.properties ?? {}))
    value[name] = planted(inner, `${path}.${name}`, token, value[name]);
  return value;
}

/** By kind, the paths whose token is saved. */
function savedPaths(wrap) {
  const paths = [];
  const token = (path) => wrap(`tok${paths.push(path) - 1}en`);
  const objects = TYPES.map(({ group, kind, name, schema, isRead }) => {
    const readers = [schema, ...readersOf({ group, kind, name })].filter(Boolean);
    const allOf = readers.map((reader) => z.toJSONSchema(reader, { io: "input", unrepresentable: "any" }));
    const { excess, ...object } = planted({ allOf: [{}, ...allOf] }, name ?? kind, token);
    const metadata = { ...object.metadata, name: name ?? (isRead ? "cluster-autoscaler" : "a") };
    if (kind === "Event") object.involvedObject = { kind: "Pod", namespace: "default", name: "waiting" };
    return { ...object, apiVersion: group ? `${group}/v1` : "v1", kind, metadata };
  });
  const found = JSON.stringify(savedOf([objects, creating("waiting", "a")])).matchAll(/tok(\d+)en/g);
  return [...new Set(Array.from(found, ([, at]) => paths[at]))].sort();
}

const PINNED = savedPaths((token) => token);

test("of a token in every string of every kind, only these are saved", async () => {
  await expect(`${PINNED.join("\n")}\n`).toMatchFileSnapshot("../fixtures/saved-fields.txt");
});

test("no form of a value gets it saved from any other field", () => {
  const before = fc.constantFrom("", "--x=", "--token ", '{"password":"', "postgres://app:", "[s3]\nkey = ", "$(");
  const after = fc.constantFrom("", '"}', "@db", ")", " --y", "\n");
  fc.assert(
    fc.property(before, after, (start, end) => {
      expect(savedPaths((token) => start + token + end).filter((path) => !PINNED.includes(path))).toEqual([]);
    }),
    { seed: 22, numRuns: 8 },
  );
});

const program = (container) => w.daemonSet("juicefs-csi-node", { containers: [{ name: "a", ...container }] });

test.for([
  ["attributes of any name", w.bucket("b", { "sftp-pass": "hunter2", configData: "key = hunter2", dsn: "hunter2" })],
  ["a handle", w.volume("v", { csi: { driver: "csi.juicefs.com", volumeHandle: "redis://:hunter2@db" } })],
  ["parameters", w.storageClass("c", { parameters: { dsn: "app:hunter2@tcp(db)" } })],
  ["a flag that is read", program({ args: ['--config={"password":"hunter2"}', "--config", "hunter2"] })],
  ["a URL in a flag that is read", program({ args: ["--driver=pg://a:hunter2@db", "--by-process", "hunter2"] })],
  ["a variable named like a setting", program({ env: [{ name: "AUTH_MODE", value: "hunter2" }] })],
  ["an image's registry", program({ image: "hunter2.example.com/app:1" })],
  ["an Event of a pod that runs", [w.pod("p", { on: "a" }), event("p", "Unhealthy", "hunter2")]],
  ["a label that nothing selects", w.node("b", { labels: { owner: "hunter2" } })],
])("a secret in %s is not saved", ([_where, objects]) => {
  reportOn([w.node("a"), objects]);
  expect(JSON.stringify(savedOf([w.node("a"), objects]))).not.toContain("hunter2");
});

test.for([
  ["dial redis://:hunter2@db:6379/1 failed", "dial redis://***@db:6379/1 failed"],
  ["open app:hunter2@tcp(db)/x", "open ***@tcp(db)/x"],
  ['Get "https://s3/b?sig=hunter2": EOF', 'Get "https://s3/b?***": EOF'],
  ["mount -o user=a,pass=hunter2 //s /m", "mount -o user=*** //s /m"],
  ["rclone --sftp-pass hunter2 failed", "rclone --sftp-pass *** failed"],
  ['bad config {"dsn":"hunter2 x"}', 'bad config {"dsn":"***"}'],
  ["code = Internal desc = key=hunter2", "code = Internal desc = key=***"],
  ['pull "r.io/app:1@sha256:ab" for container=app', 'pull "r.io/app:1@sha256:ab" for container=app'],
])("the message %j is shown and saved as %j", ([message, shown]) => {
  const objects = [w.node("a"), creating("p", "a"), event("p", "FailedMount", message)];
  expect(reportOn(objects).otherPods[0].said[0].message).toBe(shown);
  expect(savedOf(objects).at(-1).message).toBe(shown);
});

test("hiding twice is hiding once, so a saved message reads as it was shown", () => {
  const parts = fc.constantFrom("a", "name", "=", " ", '"', ":", "@", "://", "?", "--", "'", "\\");
  fc.assert(
    fc.property(fc.array(parts, { maxLength: 12, size: "max" }), (words) => {
      const once = discreet("kubelet", words.join(""));
      expect(discreet("kubelet", once)).toBe(once);
    }),
    { seed: 22, numRuns: 5000 },
  );
});
