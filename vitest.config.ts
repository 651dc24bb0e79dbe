import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    globalSetup: ["test/support/global-setup.ts"],
    projects: [
      { test: { name: "unit", include: ["test/unit/**/*.test.ts"], testTimeout: 30_000 } },
      { test: { name: "http", include: ["test/http/**/*.test.ts"], testTimeout: 60_000, hookTimeout: 60_000 } },
      { test: { name: "package", include: ["test/package/**/*.test.ts"], testTimeout: 600_000, hookTimeout: 60_000 } },
      {
        test: {
          name: "cluster",
          include: ["test/cluster/**/*.test.ts"],
          globalSetup: ["test/support/cluster/vitest-setup.ts"],
          // A starved webhook fails open, so a control plane gets the machine to itself, after the other projects.
          fileParallelism: false,
          sequence: { groupOrder: 1 },
          testTimeout: 360_000,
          hookTimeout: 60_000,
        },
      },
    ],
  },
});
