import { test as base, inject } from "vitest";
import { cliPath } from "../cli.ts";
import { type Cluster, startCluster } from "./cluster.ts";
import { diagnose } from "./diagnosis.ts";

/** A test that takes `{ cluster }` gets one of its own, and prints its state if it fails. */
export const test = base.extend<{ cluster: Cluster }>({
  cluster: async ({ task, skip }, use) => {
    const search = inject("controlPlane");
    if ("missing" in search) {
      if (process.env.CI === "true") throw new Error(`With CI=true this test must run. ${search.missing}`);
      return skip("no control plane");
    }
    const cluster = await startCluster({ binaries: search.binaries, cli: cliPath });
    try {
      await use(cluster);
      if (task.result?.state === "fail") console.error(await diagnose(cluster));
    } finally {
      await cluster.stop();
    }
  },
});
