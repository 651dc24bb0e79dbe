import fc from "fast-check";
import { expect, test } from "vitest";
import { termsIn } from "../../src/objects/terms.ts";
import { markerOf } from "../../src/steering/choice.ts";
import { applied, bucket, claim, creation, disk, node, storageClass, termsOf, world } from "../support/world.ts";

const absent = (arbitrary) => fc.oneof(fc.constant(undefined), fc.constant(null), arbitrary, arbitrary);
const strings = fc.dictionary(fc.constantFrom("app", "a/b", "x~y", "example.com/role"), fc.string({ maxLength: 4 }));
const term = (key) => ({ topologyKey: "zone", labelSelector: { matchExpressions: [{ key, operator: "Exists" }] } });
const terms = fc.array(
  fc.constantFrom(
    term("app"),
    { topologyKey: "rack", labelSelector: { matchLabels: { a: "b" } } },
    term("slotkeeper.io/full.slots-9"),
  ),
  { maxLength: 3 },
);
const zones = { nodeSelectorTerms: [{ matchExpressions: [{ key: "zone", operator: "In", values: ["a"] }] }] };

const volumes = fc.subarray([
  ...["s3-a", "s3-b", "free", "bound", "missing"].map((claimName) => ({
    name: claimName,
    persistentVolumeClaim: { claimName },
  })),
  { name: "scratch", ephemeral: { volumeClaimTemplate: { spec: { storageClassName: "local" } } } },
  { name: "tmp", emptyDir: {} },
]);

const pods = fc
  .record({
    metadata: fc.record({
      name: fc.constantFrom("web-0", undefined),
      labels: absent(strings),
      annotations: absent(strings),
    }),
    spec: fc.record({
      containers: fc.constant([{ name: "app", futureField: { kept: true } }]),
      volumes,
      affinity: absent(
        fc.record({
          nodeAffinity: absent(fc.constant({ requiredDuringSchedulingIgnoredDuringExecution: zones })),
          podAntiAffinity: absent(
            fc.record({
              requiredDuringSchedulingIgnoredDuringExecution: absent(terms),
              preferredDuringSchedulingIgnoredDuringExecution: absent(
                fc.constant([{ weight: 1, podAffinityTerm: term("x") }]),
              ),
            }),
          ),
        }),
      ),
    }),
  })
  .map((raw) => JSON.parse(JSON.stringify(raw)));

/** What is the user's own: without our keys and terms, and without what is null or empty. */
function usersPart(value) {
  if (Array.isArray(value)) {
    const items = value.filter((item) => !item.labelSelector?.matchExpressions?.[0].key.startsWith("slotkeeper.io/"));
    return items.length > 0 ? items.map(usersPart) : undefined;
  }
  if (typeof value !== "object" || value === null) return value ?? undefined;
  const entries = Object.entries(value)
    .map(([key, inner]) => [key, usersPart(inner)])
    .filter(([key, inner]) => !key.startsWith("slotkeeper.io/") && inner !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

test("every patch applies, keeps the user's fields, and leaves nothing for a second call to do", async () => {
  const { engine } = world([
    node("n"),
    storageClass("local"),
    bucket("s3-a"),
    bucket("s3-b", { mountpointContainerResourcesRequestsCpu: "1" }),
    claim("free", { storageClassName: "local" }),
    disk("d", "n", { takenBy: "bound" }),
  ]);
  let patchedPods = 0;
  const property = fc.asyncProperty(pods, async (raw) => {
    const { patch, findings, failOpen } = await engine.review(creation(raw));
    expect(failOpen).toBeUndefined();
    const result = applied(raw, patch);
    expect(usersPart(result)).toEqual(usersPart(raw));
    const wanted = findings.flatMap(({ need }) => (need ? markerOf(need) : [])).sort();
    const ours = termsOf(result).filter((each) => JSON.stringify(each).includes("slotkeeper.io/"));
    expect(ours).toHaveLength(Math.min(wanted.length, 1));
    expect(termsIn(ours).flatMap(({ parts }) => parts)).toEqual(wanted);
    expect((await engine.review({ ...creation(result), uid: "second" })).patch).toEqual([]);
    if (wanted.length > 0) patchedPods++;
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
  expect(patchedPods).toBeGreaterThan(100);
});
