import fc from "fast-check";
import { expect, test } from "vitest";
import { objections } from "../../src/engine/verdict.ts";
import { Snapshot, Store } from "../../src/store/store.ts";
import { addManifest } from "../support/add-manifest.ts";
import { ago, aimedAt, binding, bucket, companion, node, pod, world } from "../support/world.ts";

const NODES = ["n0", "n1"];
const BUCKETS = ["a", "b", "c"];
const COMPANION_CPU = { a: 0, b: 1, c: 2 };

const workloads = fc.array(
  fc.record({ claims: fc.subarray(BUCKETS, { maxLength: 2 }), fsGroup: fc.constantFrom(1, 2), cpu: fc.nat(1) }),
  { minLength: 8, maxLength: 8 },
);
const ACTIONS = ["bind", "bind", "bind", "create", "place", "start", "terminate", "delete", "pods", "pods", "storage"];
const steps = fc.array(fc.tuple(fc.constantFrom(...ACTIONS), fc.nat(7), fc.constantFrom(...NODES)), {
  minLength: 30,
  maxLength: 80,
});

/**
 * Plays the steps on a true cluster whose watches lag at will, with a scheduler that counts only the pods it can see.
 * Returns whether some node was ever promised more than it has.
 */
async function overpromises({ specs, slots, script }, config) {
  const truth = new Snapshot();
  const cache = new Snapshot(new Store("live"));
  cache.read = (kind, key) => truth.read(kind, key);
  const { engine, add, remove } = world([], config, cache);
  const lagging = { pods: [], storage: [] };
  const write = (watch, raw) => {
    addManifest(truth, raw);
    lagging[watch].push(() => add(raw));
  };
  const erase = (key) => {
    truth.view.delete("Pod", key);
    lagging.pods.push(() => remove("Pod", key));
  };
  for (const name of NODES) write("storage", node(name, { pods: slots, cpu: "4" }));
  for (const name of BUCKETS) {
    for (const raw of bucket(name, { mountpointContainerResourcesRequestsCpu: `${COMPANION_CPU[name]}` }))
      write("storage", raw);
  }

  const pods = specs.map((spec, position) => ({ ...spec, name: `w${position}`, phase: "Pending" }));
  const companions = new Map();
  const rawOf = ({ name, on, phase, claims, fsGroup, cpu, leaving }) =>
    pod(name, {
      on,
      phase,
      claims,
      requests: { cpu },
      securityContext: { fsGroup },
      metadata: { deletionTimestamp: leaving && ago(0) },
    });
  const keysOf = ({ on, claims, fsGroup }) => claims.map((name) => `${name}-${fsGroup}-${on}`);
  const active = (name) => pods.filter(({ on, leaving, gone }) => on === name && !leaving && !gone);
  const writeCompanion = (key, on, placed) => {
    companions.set(key, { on, placed });
    const where = placed ? { on } : { affinity: aimedAt(on) };
    write("pods", companion(key, `pv-${key[0]}`, { ...where, requests: { cpu: COMPANION_CPU[key[0]] } }));
  };
  for (const each of pods) write("pods", rawOf(each));

  for (const [action, position, target] of script) {
    const subject = pods[position];
    if (action === "pods" || action === "storage") lagging[action].splice(0, position + 1).map((deliver) => deliver());
    else if (subject.gone) continue;
    else if (action === "bind" && !subject.on && !subject.leaving) {
      const seen = [...truth.view.find("podsByNode", target)].filter(({ nodeName }) => nodeName);
      if (seen.length >= slots || seen.reduce((cpu, { requests }) => cpu + requests.cpu, subject.cpu * 1000) > 4000)
        continue;
      if (objections(await engine.review(binding(rawOf(subject), target))).length > 0) continue;
      write("pods", rawOf(Object.assign(subject, { on: target })));
    } else if ((action === "create" || action === "place") && subject.on && !subject.leaving) {
      for (const key of keysOf(subject))
        if (!companions.get(key)?.placed) writeCompanion(key, subject.on, action === "place");
    } else if (action === "start" && subject.on && keysOf(subject).every((key) => companions.get(key)?.placed)) {
      write("pods", rawOf(Object.assign(subject, { phase: "Running" })));
    } else if (action === "terminate") write("pods", rawOf(Object.assign(subject, { leaving: true })));
    else if (action === "delete") {
      subject.gone = true;
      erase(`default/${subject.name}`);
      const used = pods.filter(({ gone }) => !gone).flatMap(keysOf);
      for (const key of keysOf(subject)) if (!used.includes(key) && companions.delete(key)) erase(`mount-s3/${key}`);
    }

    for (const name of NODES) {
      const keys = [...new Set(active(name).flatMap(keysOf))];
      const cpu = [...active(name).map((each) => each.cpu), ...keys.map((key) => COMPANION_CPU[key[0]])];
      if (cpu.length > slots || cpu.reduce((a, b) => a + b, 0) > 4) return true;
    }
  }
  return false;
}

const histories = fc.record({ specs: workloads, slots: fc.integer({ min: 3, max: 7 }), script: steps });

test("no order of bindings, watch events and deletions promises more than a node has", async () => {
  const property = fc.asyncProperty(histories, async (history) => {
    expect(await overpromises(history, {})).toBe(false);
  });
  await fc.assert(property, { seed: 2, numRuns: 500 });
});

test("the same histories do overpromise with the rule off", async () => {
  const outcomes = fc
    .sample(histories, { seed: 2, numRuns: 50 })
    .map((history) => overpromises(history, { mode: "off" }));
  expect((await Promise.all(outcomes)).filter(Boolean).length).toBeGreaterThan(10);
});
