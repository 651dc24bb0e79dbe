import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import { parseAllDocuments } from "yaml";
import { folderWith } from "../support/manifest-folder.ts";
import { checkFolder, classNamed, fixFolder, poolOf, yaml } from "../support/repository.ts";

const { kustomize } = inject("controlPlane").binaries;
const HOLDS = { "t3.nano": 4, "m7a.medium": 8, "m7a.large": 29, "m7a.4xlarge": 234 };

const objectsIn = (text) => parseAllDocuments(text).flatMap((each) => each.toJS().items ?? each.toJS());
const read = (folder, ...names) => names.flatMap((name) => objectsIn(readFileSync(join(folder, name), "utf8")));
const poolsOf = (wants) => wants.map(({ types }, at) => poolOf(`n${at}`, types));
const inFolders = (wants) =>
  Object.fromEntries(
    wants.map(({ types }, at) => [
      `e${at}/p.yaml`,
      yaml(poolOf("web", types), poolOf("clash", [`m7a.${4 * (at + 2)}xlarge`], "none")),
    ]),
  );

/** Each lays out a folder, and returns it with a reader of its clusters that owes nothing to slotkeeper. */
const LAYOUTS = {
  anchors(wants) {
    // The library writes an object that it meets twice as an anchor and an alias.
    const blocks = { 20: { maxPods: 20 }, 110: { maxPods: 110 } };
    const items = [...wants.map(({ maxPods }, at) => classNamed(`n${at}`, blocks[maxPods])), ...poolsOf(wants)];
    const folder = folderWith({ "all.yaml": yaml({ apiVersion: "v1", kind: "List", items }) });
    return [folder, () => [read(folder, "all.yaml")]];
  },
  overlays(wants) {
    const patches = wants.map(({ maxPods }, at) => ({
      target: { kind: "EC2NodeClass", name: `n${at}` },
      patch: `- op: add\n  path: /spec/kubelet\n  value: {maxPods: ${maxPods}}\n`,
    }));
    const folder = folderWith({
      "base/kustomization.yaml": "resources: [all.yaml]",
      "base/all.yaml": yaml(...wants.map((_, at) => classNamed(`n${at}`, { maxPods: 20 })), ...poolsOf(wants)),
      "prod/kustomization.yaml": yaml({ resources: ["../base"], patches }),
    });
    const built = (name) => objectsIn(execFileSync(kustomize, ["build", join(folder, name)], { encoding: "utf8" }));
    return [folder, () => ["base", "prod"].map(built)];
  },
  "shared files"(wants) {
    const folder = folderWith({
      "c.yaml": yaml(classNamed("web", { maxPods: wants[0].maxPods })),
      ...inFolders(wants),
    });
    return [folder, () => wants.map((_, at) => read(folder, "c.yaml", `e${at}/p.yaml`))];
  },
  links(wants) {
    const folder = folderWith({
      "class.txt": yaml(classNamed("web", { maxPods: wants[0].maxPods })),
      ...inFolders(wants),
    });
    for (const at of wants.keys()) symlinkSync("../class.txt", join(folder, `e${at}/c.yaml`));
    return [folder, () => wants.map((_, at) => read(folder, `e${at}/c.yaml`, `e${at}/p.yaml`))];
  },
};

function nodesOf(objects) {
  return objects.flatMap(({ kind, spec }) => {
    const { nodeClassRef, requirements } = kind === "NodePool" ? spec.template.spec : {};
    const nodeClass = objects.find((each) => each.kind === "EC2NodeClass" && each.metadata.name === nodeClassRef?.name);
    return nodeClass ? { requirements, maxPods: nodeClass.spec.kubelet?.maxPods } : [];
  });
}

const isDenied = ({ requirements, maxPods }) => requirements[0].values.some((type) => HOLDS[type] < maxPods);
const want = fc.record({
  types: fc.subarray(Object.keys(HOLDS), { minLength: 1, maxLength: 2 }),
  maxPods: fc.constantFrom(20, 110),
});

test.for(Object.keys(LAYOUTS))("over %s, --fix cures what is denied and changes nothing else", async (layout) => {
  vi.stubEnv("PATH", dirname(kustomize));
  onTestFinished(() => void vi.unstubAllEnvs());
  const seen = { fixed: 0, refused: 0 };
  const ways = fc.constantFrom(undefined, "lower", "remove", "narrow");
  await fc.assert(
    fc.asyncProperty(fc.array(want, { minLength: 2, maxLength: 3 }), ways, async (wants, way) => {
      const [folder, clusters] = LAYOUTS[layout](wants);
      const [before, { denials }] = [clusters().flatMap(nodesOf), await checkFolder(folder)];
      const { edits, why } = await fixFolder(folder, way);
      const [after, report] = [clusters().flatMap(nodesOf), await checkFolder(folder)];
      for (const [at, nodes] of before.entries()) {
        if (isDeepStrictEqual(after[at], nodes)) continue;
        expect(isDenied(nodes)).toBe(true);
        expect(after[at].maxPods ?? Infinity).toBeGreaterThan(4);
      }
      expect(report.code).toBe(why ? 1 : 0);
      if (edits.length === 0) expect(after).toEqual(before);
      else expect(report.denials.length).toBeLessThan(denials.length);
      for (const edit of edits.filter((each) => each.way === "lower"))
        expect(after.map(({ maxPods }) => String(maxPods))).toContain(edit.text);
      seen.fixed += Math.sign(edits.length);
      seen.refused += Math.sign(why.length);
    }),
    { seed: 1, numRuns: layout === "overlays" ? 12 : 40 },
  );
  expect(Math.min(seen.fixed, seen.refused)).toBeGreaterThan(0);
});

test("of two patches with one value, only the denied class's changes", async () => {
  vi.stubEnv("PATH", dirname(kustomize));
  onTestFinished(() => void vi.unstubAllEnvs());
  const wants = ["m7a.4xlarge", "m7a.large"].map((type) => ({ types: [type], maxPods: 110 }));
  const [folder, clusters] = LAYOUTS.overlays(wants);
  await fixFolder(folder);
  expect(
    clusters()
      .flatMap(nodesOf)
      .map(({ maxPods }) => maxPods),
  ).toEqual([20, 20, 110, 29]);
});
