import { test } from "vitest";
import documented from "../fixtures/surface.json" with { type: "json" };
import { ROOT } from "../support/build.ts";
import { cliPath } from "../support/cli.ts";
import { SURFACE } from "../support/surface.ts";

const isInside = (inner, outer) => inner.startsWith(`${outer}.`) || inner.startsWith(`${outer}[`);

// A line that goes missing breaks users. Take it out of the fixture only together with an upgrade step in CHANGELOG.md.
test.concurrent.for(Object.entries(documented))(
  "the %s that the docs show are all there",
  async ([part, lines], { expect }) => {
    const today = await SURFACE[part](ROOT, cliPath);
    // A map or a list that was empty may have gained entries.
    const isKept = (line) => today.some((each) => each === line || (!line.includes(": ") && isInside(each, line)));
    expect(lines.filter((line) => !isKept(line))).toEqual([]);
  },
);
