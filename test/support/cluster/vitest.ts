import { test as base, inject, type TestContext } from "vitest";
import { cliPath } from "../cli.ts";
import { type ApiServer, startApiServer } from "./api-server.ts";
import type { Binaries } from "./binaries.ts";
import { type Cluster, startCluster } from "./cluster.ts";
import { diagnose } from "./diagnosis.ts";
import { STARVED, watchForStarvation } from "./starvation.ts";

interface Fixtures {
  /** The API servers that this worker's scenarios use in turn. */
  workerServers: ApiServer[];
  /** The same. Only one of them outlasts a file that needed several. */
  idleServers: ApiServer[];
  cluster: Cluster;
}

/** The build that the scenarios try. */
export const productCli = (): string => process.env.SLOTKEEPER_CLI || cliPath;

async function emptyServer(idle: ApiServer[], binaries: Binaries): Promise<ApiServer> {
  const server = idle.pop();
  if (server?.isReusable()) {
    await server.wipe();
    return server;
  }
  await server?.stop();
  return startApiServer(binaries, inject("volumeLimits"));
}

/** Lends a test an empty cluster, and prints its state if the test fails, under `title` or the test's error. */
export async function lendCluster(
  { idleServers, task, skip }: Pick<TestContext & Fixtures, "idleServers" | "task" | "skip">,
  use: (cluster: Cluster) => Promise<void>,
  title?: string,
): Promise<void> {
  const search = inject("controlPlane");
  if ("missing" in search) {
    if (process.env.CI === "true") throw new Error(`With CI=true this test must run. ${search.missing}`);
    return skip("no control plane");
  }
  const server = await emptyServer(idleServers, search.binaries);
  const cluster = await startCluster({ binaries: search.binaries, cli: productCli(), server });
  const starvation = watchForStarvation(cluster);
  try {
    await use(cluster);
    if (task.result?.state !== "fail") return;
    const [sign, error] = [starvation(), task.result.errors?.at(-1)];
    if (sign && error) error.message += `\n${STARVED}: ${sign}`;
    console.error(`${title ?? error?.message}\n${await diagnose(cluster)}`);
  } finally {
    await cluster.stop();
    // A scenario that failed may still be running, and must not reach the next one's cluster.
    if (task.result?.state === "fail") await server.stop();
    else idleServers.push(server);
  }
}

/** A test that takes `{ cluster }` gets an empty one. */
export const test = base.extend<Fixtures>({
  workerServers: [
    // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's needs from this pattern.
    async ({}, use) => {
      const servers: ApiServer[] = [];
      await use(servers);
      await Promise.all(servers.map((server) => server.stop()));
    },
    { scope: "worker" },
  ],
  idleServers: [
    async ({ workerServers }, use) => {
      await use(workerServers);
      await Promise.all(workerServers.splice(1).map((server) => server.stop()));
    },
    { scope: "file" },
  ],
  cluster: ({ idleServers, task, skip }, use) => lendCluster({ idleServers, task, skip }, use),
});
