import type { Cluster } from "../cluster/cluster.ts";
import { lendCluster, test as scenario } from "../cluster/vitest.ts";

/** Adds `{ twin }`, a second empty cluster, so that both runs of a plan can do their waiting at the same time. */
export const test = scenario.extend<{ twin: Cluster }>({
  twin: ({ idleServers, task, skip }, use) => lendCluster({ idleServers, task, skip }, use, "Without slotkeeper"),
});
