import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { chartFiles } from "../../scripts/manifests/generate.ts";

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");

test.for(Object.entries(chartFiles()))("%s is current; if not, run `npm run manifests`", ([path, content]) => {
  expect(read(`manifests/${path}`)).toBe(content);
});

test("the chart installs this version of the package", () => {
  expect(parse(read("manifests/chart/Chart.yaml")).appVersion).toBe(JSON.parse(read("package.json")).version);
});

test("the runbook has a section for each alert", () => {
  const { rules } = parse(read("manifests/chart/files/alerts.yaml")).groups[0];
  expect(read("docs/runbook.md").match(/(?<=^### )Slotkeeper\w+/gm)).toEqual(
    rules.map(({ alert }: { alert: string }) => alert),
  );
});
