import { defineConfig } from "vitest/config";
import { STARVED } from "./test/support/cluster/starvation.ts";

/** Without isolation a worker keeps its modules, and with them its API server, from one file to the next. */
const scenarios = {
  globalSetup: ["test/support/cluster/vitest-setup.ts"],
  isolate: false,
  retry: { count: 1, condition: new RegExp(STARVED) },
  // Only the seeds of the differential test can run side by side within a file.
  maxConcurrency: Number(process.env.SLOTKEEPER_SEEDS_AT_ONCE || 1),
  testTimeout: 360_000,
  hookTimeout: 120_000,
};

const quick = { isolate: false, maxWorkers: 2, hookTimeout: 60_000 };

/** The scenarios in which pods have companions. They run with markers, and again with volume limits. */
const IN_BOTH_MODES = [
  "test/cluster/{companion-slots,node-readiness}.test.ts",
  "test/e2e/{companion-slots,differential,launch-ahead,operations,pinned,priority,resize,right-sizing,spread,stranded}.test.ts",
];

// A starved webhook fails open, so the groups run one after another, and no scenario runs beside a compiler or a burst.
export default defineConfig({
  test: {
    globalSetup: ["test/support/global-setup.ts"],
    projects: [
      { test: { ...quick, name: "unit", include: ["test/unit/**/*.test.ts"], testTimeout: 30_000 } },
      { test: { ...quick, name: "http", include: ["test/http/**/*.test.ts"], testTimeout: 60_000 } },
      { test: { ...quick, name: "commands", include: ["test/commands/**/*.test.ts"], testTimeout: 60_000 } },
      { test: { ...quick, name: "package", include: ["test/package/**/*.test.ts"], testTimeout: 600_000 } },
      {
        test: {
          ...scenarios,
          name: "cluster",
          include: ["test/cluster/**/*.test.ts"],
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          ...scenarios,
          name: "e2e",
          include: ["test/e2e/*.test.ts"],
          maxWorkers: 2,
          sequence: { groupOrder: 2 },
        },
      },
      {
        test: {
          ...scenarios,
          name: "limits",
          include: ["test/e2e/limits/*.test.ts", ...IN_BOTH_MODES],
          provide: { volumeLimits: true },
          maxWorkers: 2,
          sequence: { groupOrder: 3 },
        },
      },
      {
        test: {
          ...scenarios,
          name: "limits-alone",
          include: ["test/e2e/limits/alone/*.test.ts"],
          provide: { volumeLimits: true },
          maxWorkers: 1,
          sequence: { groupOrder: 5 },
        },
      },
      {
        test: {
          ...scenarios,
          name: "e2e-alone",
          include: ["test/e2e/alone/*.test.ts"],
          maxWorkers: 1,
          sequence: { groupOrder: 4 },
        },
      },
    ],
  },
});
