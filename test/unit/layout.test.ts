import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ROOT } from "../support/build.ts";
import { run } from "../support/cluster/processes.ts";

/** From the top down. leader and tls stand side by side, and neither imports the other. */
const ORDER =
  "cli commands webhook repairs steering leader,tls engine rules kube config manifests capacity model".split(" ");
const LEVELS = new Map(ORDER.flatMap((folders, level) => folders.split(",").map((folder) => [folder, level])));

const importing = (specifier) => `import type { T } from "${specifier}";\n\nexport type U = T;\n`;

/** A file in the folder `from` that imports one in `to`, a folder or a package. */
function plant(from, to, isAllowed) {
  const specifier = LEVELS.has(to.split("/")[0]) ? `./${relative(from, to)}/a.ts`.replace("./../", "../") : to;
  return {
    name: `${from} imports ${to}`,
    file: `src/${from}/${to.replace(/\W/g, "-")}.ts`,
    text: importing(specifier),
    isAllowed,
  };
}

const PLANTED = {
  "an import against the order": [...LEVELS.keys(), "rules/one", "commands/one", "capacity/one"].flatMap((from) => {
    const own = from.split("/")[0];
    const isBarred = (to) => own === "rules" && (to === "kube" || to === "manifests");
    const others = [...LEVELS.keys()].filter((to) => to !== own);
    return others.map((to) => plant(from, to, LEVELS.get(to) > LEVELS.get(own) && !isBarred(to)));
  }),
  "an import from another rule's or command's folder": ["rules", "commands"].flatMap((parent) => [
    plant(`${parent}/one`, `${parent}/two`, false),
    plant(`${parent}/one`, parent, true),
    plant(`${parent}/one`, `${parent}/one/part`, true),
    plant(parent, `${parent}/one`, true),
  ]),
  "I/O in the pure folders": ["rules", "rules/one", "capacity", "capacity/one", "model"].flatMap((from) => [
    ...["node:fs", "node:fs/promises", "fs", "node:https", "node:net", "undici"].map((to) => plant(from, to, false)),
    plant(from, "node:util", true),
    { name: `${from} fetches`, file: `src/${from}/fetch.ts`, text: "export const get = fetch;\n", isAllowed: false },
  ]),
  "a circle of two files, even of types alone": [
    { name: "hen", file: "src/model/hen.ts", text: importing("./egg.ts"), isAllowed: false },
    { name: "egg", file: "src/model/egg.ts", text: importing("./hen.ts"), isAllowed: false },
    { name: "fox", file: "src/model/fox.ts", text: importing("./hen.ts"), isAllowed: true },
  ],
};

let lint;
beforeAll(async () => {
  const cwd = mkdtempSync(join(tmpdir(), "slotkeeper-layout-"));
  for (const file of ["biome.json", "package.json", ".gitignore"]) copyFileSync(join(ROOT, file), join(cwd, file));
  for (const { file, text } of Object.values(PLANTED).flat()) {
    mkdirSync(dirname(join(cwd, file)), { recursive: true });
    writeFileSync(join(cwd, file), text);
  }
  const env = { PATH: `${join(ROOT, "node_modules/.bin")}:${process.env.PATH}` };
  lint = await run("npm", ["run", "lint", "--", "--reporter=github", "--max-diagnostics=none"], { cwd, env });
  return () => rmSync(cwd, { recursive: true });
}, 30_000);

test.for(Object.entries(PLANTED))("`npm run lint` fails on %s, and on nothing beside it", ([_what, planted]) => {
  const misjudged = planted.filter(({ file, isAllowed }) => lint.stdout.includes(`${file},`) === isAllowed);
  expect([lint.code, misjudged.map(({ name }) => name)]).toEqual([1, []]);
});

test("every folder of the source has its place in the order", () => {
  expect(readdirSync(join(ROOT, "src")).filter((folder) => !LEVELS.has(folder))).toEqual([]);
});
