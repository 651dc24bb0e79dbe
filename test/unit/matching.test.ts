import fc from "fast-check";
import { expect, test } from "vitest";
import { selects } from "../../src/cluster/matching.ts";
import { futureNodes, launchOf } from "../../src/cluster/pools/pools.ts";
import { catalogOf } from "../../src/ec2/catalog.ts";
import { labelsOf } from "../../src/ec2/labels.ts";
import { nodeClass, nodePool, requirement } from "../support/karpenter.ts";

const ZONE = "topology.kubernetes.io/zone";
const CPU = "karpenter.k8s.aws/instance-cpu";
const VALUES = {
  [ZONE]: ["a", "b", "c"],
  [CPU]: ["1", "2", "4"],
  team: ["web", "db"],
  "kubernetes.io/hostname": ["n"],
  constructor: ["x"],
};

const expression = fc.constantFrom(...Object.keys(VALUES)).chain((key) =>
  fc.record({
    key: fc.constant(key),
    operator: fc.constantFrom("In", "NotIn", "Exists", "DoesNotExist", ...(key === CPU ? ["Gt", "Lt"] : [])),
    values: fc.subarray(VALUES[key], { minLength: 1 }),
  }),
);
const placements = fc.record({
  nodeSelector: fc.constantFrom({}, { [ZONE]: "a" }, { team: "web" }),
  terms: fc.array(fc.record({ matchExpressions: fc.array(expression, { maxLength: 3 }) }), { maxLength: 2 }),
});

/** The scheduler's reading, one expression at a time. */
function scheduler({ nodeSelector, terms }, labels) {
  const holds = ({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    const [has, listed] = [value !== undefined, values.includes(value)];
    const [number, bound] = [Number(value), Number(values[0])];
    return { In: listed, NotIn: !listed, Exists: has, DoesNotExist: !has, Gt: number > bound, Lt: number < bound }[
      operator
    ];
  };
  return (
    Object.entries(nodeSelector).every(([key, value]) => labels[key] === value) &&
    (terms.length === 0 ||
      terms.some(({ matchExpressions }) => matchExpressions.length > 0 && matchExpressions.every(holds)))
  );
}

test("a pod runs on a node as the scheduler has it, and on a pool if it would on one of its nodes", () => {
  const type = catalogOf().get("m7a.large");
  const pool = nodePool([requirement(ZONE, "In", "a", "b")], { labels: { team: "web" } });
  const future = futureNodes(launchOf(pool, nodeClass()), [])(type);
  const launched = ["a", "b"].map((zone) => ({
    name: "new",
    labels: { ...labelsOf(type, "karpenter.k8s.aws"), [ZONE]: zone, team: "web", "kubernetes.io/hostname": "new" },
  }));
  const property = fc.property(placements, (placement) => {
    const expected = launched.map(({ labels }) => scheduler(placement, labels));
    expect(launched.map((node) => selects(placement, node))).toEqual(expected);
    expect(selects(placement, future)).toBe(expected.includes(true));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
