import { describe, expect, test } from "vitest";
import { KINDS } from "../../src/objects/kinds.ts";
import { parseMillicores, parseUnits } from "../../src/objects/quantity.ts";

test.each([
  ["1", 1000],
  ["1.1", 1100],
  ["250m", 250],
  [".5", 500],
  [0.07, 70],
  ["100u", 1],
  ["1e-2", 10],
  ["+2", 2000],
])("%j of CPU is %i millicores", (quantity, expected) => {
  expect(parseMillicores(quantity)).toBe(expected);
});

test.each([
  ["1Ki", 1024],
  ["1.5Gi", 1610612736],
  ["129M", 129e6],
  ["129e6", 129e6],
  ["1E", 1e18],
  ["1E3", 1000],
  ["1500m", 2],
])("%j is %i bytes", (quantity, expected) => {
  expect(parseUnits(quantity)).toBe(expected);
});

test.each(["", "1K", "1ki", "1 Gi", "Gi", "1GB", "1,5", "0x10", "NaN", "1e"])("%j is not a quantity", (quantity) => {
  expect(parseUnits(quantity)).toBeUndefined();
});

const needs = (cpu, rest = {}) => ({ resources: { requests: { cpu } }, ...rest });
const sidecar = (cpu) => needs(cpu, { restartPolicy: "Always" });

test.each([
  ["containers add up", { containers: [needs(1), needs(2)] }, 3],
  ["the largest init container counts alone", { initContainers: [needs(4), needs(3)], containers: [needs(1)] }, 4],
  ["a sidecar runs beside the containers", { initContainers: [sidecar(1)], containers: [needs(2)] }, 3],
  [
    "a sidecar runs beside later init containers only",
    { initContainers: [needs(4), sidecar(2), needs(3)], containers: [] },
    5,
  ],
  ["a limit stands in for a missing request", { containers: [{ resources: { limits: { cpu: 2 } } }] }, 2],
  ["a pod-level request wins", { containers: [needs(1)], resources: { requests: { cpu: 3 } } }, 3],
  ["overhead comes on top", { containers: [needs(1)], overhead: { cpu: 1 } }, 2],
])("%s", (_sentence, spec, cores) => {
  expect(KINDS.Pod.schema.parse({ metadata: {}, spec }).requests.cpu).toBe(cores * 1000);
});

describe("any other resource", () => {
  const GPU = "nvidia.com/gpu";
  const limited = (limits) => ({ resources: { limits } });
  const named = (prefix, amount) => Object.fromEntries(Array.from({ length: 2000 }, (_, at) => [prefix + at, amount]));
  const othersOf = (spec) => KINDS.Pod.schema.parse({ metadata: {}, spec }).requests.others;

  test("is charged as CPU is", () => {
    const containers = [limited({ [GPU]: 1 }), limited({ [GPU]: "2", "ephemeral-storage": "1Ki" })];
    expect(othersOf({ initContainers: [limited({ [GPU]: 2 })], containers, overhead: { "a.io/b": 1 } })).toEqual({
      [GPU]: 3,
      "ephemeral-storage": 1024,
      "a.io/b": 1,
    });
  });

  test("is left out where its amount is none, or no quantity", () => {
    expect(othersOf({ containers: [limited({ cpu: 1, [GPU]: "0", "a.io/b": "lots", "a.io/c": null })] })).toBe(
      undefined,
    );
  });

  test("is kept for the first 16 names of thousands, and those of no amount take no place", () => {
    const others = othersOf({ containers: [limited({ ...named("a.io/", 0), [GPU]: 1, ...named("b.io/", 1) })] });
    expect([Object.keys(others).length, others[GPU]]).toEqual([16, 1]);
  });

  test("takes no place where it is limited but not requested", () => {
    const free = { resources: { requests: named("kubernetes.io/", 0), limits: named("kubernetes.io/", 1) } };
    expect(othersOf({ containers: [free, limited({ [GPU]: 1 })] })).toEqual({ [GPU]: 1 });
  });
});
