import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ROOT } from "../support/build.ts";
import { run } from "../support/cluster/processes.ts";

/** A file, what it imports, and what the lint says of it. */
const PLANTED = [
  ["engine/up.ts", "../steering/a.ts", "imports run down the layout"],
  ["steering/down.ts", "../engine/a.ts"],
  ["rules/one/across.ts", "../two/a.ts", "no folder in rules/ imports another"],
  ["rules/one/shared.ts", "../a.ts"],
  ["ledger/files.ts", "node:fs", "this folder does no I/O"],
  ["rules/live.ts", "../kube/api.ts", "this folder does no I/O"],
  ["ledger/hash.ts", "node:crypto"],
  ["cluster/hen/a.ts", "../egg/b.ts", "leads back to cluster/hen/"],
  ["cluster/egg/a.ts", "../chick/b.ts", "leads back to cluster/egg/"],
  ["cluster/chick/deep/a.ts", "../../hen/b.ts", "leads back to cluster/chick/"],
  ["cluster/fox/a.ts", "../hen/b.ts"],
  ["utils/a.ts", "zod", "its folder has no place in the layout"],
];

let lint;

beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-layout-"));
  for (const [file, specifier] of PLANTED) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), `import type { T } from "${specifier}";\n`);
  }
  lint = await run(join(ROOT, "node_modules/.bin/tsx"), [join(ROOT, "scripts/lint-layout.ts"), folder]);
  return () => rmSync(folder, { recursive: true });
}, 30_000);

test.for(PLANTED)("the lint judges %s, which imports %s", ([file, _specifier, fault]) => {
  const said = lint.stderr.split("\n").filter((line) => line.includes(`/${file}`));
  expect([lint.code, said]).toEqual([1, fault ? [expect.stringContaining(fault)] : []]);
});
