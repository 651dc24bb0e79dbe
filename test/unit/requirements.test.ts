import fc from "fast-check";
import { expect, test } from "vitest";
import { catalogOf } from "../../src/ec2/catalog.ts";
import { labelsOf } from "../../src/ec2/labels.ts";
import { admits, launchableTypes, setsOf } from "../../src/ec2/requirements.ts";
import { requirement, types } from "../support/karpenter.ts";

const provider = "karpenter.k8s.aws";
const launched = (requirements, family = "AL2") =>
  launchableTypes(catalogOf(), { provider, family, requirements }).map(({ name }) => name);

const ORACLE = {
  In: (value, values) => values.includes(value),
  NotIn: (value, values) => !values.includes(value),
  Exists: () => true,
  DoesNotExist: () => false,
  Gt: (value, [bound]) => Number(value) > Number(bound),
  Gte: (value, [bound]) => Number(value) >= Number(bound),
  Lt: (value, [bound]) => Number(value) < Number(bound),
  Lte: (value, [bound]) => Number(value) <= Number(bound),
};
const NUMBERS = ["1", "2", "4", "5", "8"];
const requirementsOn = (...keys) =>
  fc.array(
    fc.record({
      key: fc.constantFrom(...keys),
      operator: fc.constantFrom(...Object.keys(ORACLE)),
      values: fc.shuffledSubarray(NUMBERS, { minLength: 1 }),
    }),
    { minLength: 1, maxLength: 4 },
  );

test("an intersection admits a value exactly when each requirement does", () => {
  const property = fc.property(requirementsOn("k"), fc.constantFrom(...NUMBERS, "0", "9", "word"), (all, value) => {
    expect(admits(setsOf(all).get("k"), value)).toBe(
      all.every(({ operator, values }) => ORACLE[operator](value, values)),
    );
  });
  fc.assert(property, { seed: 2, numRuns: 2000 });
});

test("a pool launches the types whose labels pass each of its requirements", () => {
  const everything = launched([]).map((name) => ({ name, labels: labelsOf(catalogOf().get(name), provider) }));
  const property = fc.property(requirementsOn(`${provider}/instance-cpu`, `${provider}/instance-generation`), (all) => {
    const passes = ({ labels }) => all.every(({ key, operator, values }) => ORACLE[operator](labels[key], values));
    expect(launched(all)).toEqual(everything.filter(passes).map(({ name }) => name));
  });
  fc.assert(property, { seed: 2, numRuns: 100 });
});

const gpu = (operator, ...values) => requirement(`${provider}/instance-gpu-count`, operator, ...values);
const cases = {
  "a missing label passes NotIn": ["m5.large", [gpu("NotIn", "1")], true],
  "a missing label passes DoesNotExist": ["m5.large", [gpu("DoesNotExist")], true],
  "a missing label fails Lt": ["m5.large", [gpu("Lt", "1")], false],
  "a missing label fails Exists": ["m5.large", [gpu("Exists")], false],
  "a missing label is judged after the intersection": ["m5.large", [gpu("Exists"), gpu("NotIn", "1")], true],
  "custom keys narrow nothing": ["m5.large", [requirement("team", "In", "a")], true],
  "beta labels are aliases": ["m5.large", [requirement("beta.kubernetes.io/arch", "In", "arm64")], false],
  "metal has an empty hypervisor": ["m5.metal", [requirement(`${provider}/instance-hypervisor`, "In", "")], true],
  "Macs never launch": ["mac2.metal", types("mac2.metal"), false],
  "a1 does not boot AL2023": ["a1.large", [], false, "AL2023"],
  "Windows is amd64 only": ["m7g.large", [], false, "Windows"],
  "a type with only ENI figures is left out": ["i3.metal", [], false],
  "unless the pool names it": [
    "i3.metal",
    [...types("i3.metal"), requirement(`${provider}/instance-cpu`, "Gt", "1")],
    true,
  ],
};
test.each(Object.entries(cases))("%s", (_, [name, requirements, expected, family]) => {
  expect(launched(requirements, family).includes(name)).toBe(expected);
});

test.each([
  ["im4gn.large", { category: "im", generation: "4", family: "im4gn", size: "large", memory: "8192" }],
  ["u-6tb1.112xlarge", { category: "u", generation: "1", family: "u-6tb1" }],
  ["p5.48xlarge", { "gpu-name": "h100", "gpu-count": "8", "local-nvme": "30400", "network-bandwidth": "3200000" }],
  ["inf2.xlarge", { "accelerator-name": "inferentia2", "accelerator-count": "1" }],
])("%s has Karpenter's labels", (name, expected) => {
  const labels = Object.entries(expected).map(([key, value]) => [`${provider}/instance-${key}`, value]);
  expect(labelsOf(catalogOf().get(name), provider)).toMatchObject(Object.fromEntries(labels));
});
