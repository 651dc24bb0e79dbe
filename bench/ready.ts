import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Pool } from "undici";
import { pathOf } from "../src/kube/api.ts";
import { PAGE_SIZE } from "../src/kube/pages.ts";
import { KINDS } from "../src/objects/kinds.ts";
import { atMost, inTurns } from "./reviews.ts";
import { cpuMsOf, median, type Result, type Rig } from "./rig.ts";

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);

/** The kinds that grow with a cluster. */
const LISTED = ["Pod", "Node", "NodeClaim", "CSINode", "PersistentVolumeClaim", "PersistentVolume"] as const;

/** Asks for the same pages as slotkeeper does, all kinds at once, and looks at nothing but the token of the next. */
async function download(env: Record<string, string>): Promise<void> {
  const [ca, token] = ["ca.crt", "token"].map((name) =>
    readFileSync(join(env.SLOTKEEPER_SERVICE_ACCOUNT, name), "utf8"),
  );
  const pool = new Pool(`https://127.0.0.1:${env.KUBERNETES_SERVICE_PORT}`, { connect: { ca } });
  const list = async (kind: (typeof LISTED)[number]) => {
    const path = pathOf({ ...KINDS[kind], version: KINDS[kind].versions[0] });
    for (let next = ""; next !== undefined; ) {
      const query = { limit: PAGE_SIZE, ...(next && { continue: next }) };
      const { body } = await pool.request({
        method: "GET",
        path,
        query,
        headers: { authorization: `Bearer ${token}` },
      });
      let head = "";
      for await (const chunk of body) if (head.length < 1024) head += chunk.toString("latin1", 0, 1024);
      next = /"continue":"([^"]+)"/.exec(head)?.[1];
    }
  };
  await Promise.all(LISTED.map(list));
  await pool.close();
}

/** Starts slotkeeper again and again on one cluster, whose API server is the process `pid`. */
export async function timeUntilReady(
  rig: Rig,
  env: Record<string, string>,
  pid: number,
  size: string,
): Promise<Result> {
  const timed = (work: () => Promise<object>) => async () => {
    const [began, cpuBefore] = [performance.now(), cpuMsOf(pid)];
    const more = await work();
    return { seconds: (performance.now() - began) / 1000, apiMs: cpuMsOf(pid) - cpuBefore, ...more };
  };
  async function start() {
    const server = await rig.slotkeeper(env);
    const { cpuMs } = await server.ask();
    server.child.disconnect();
    return { cpuMs };
  }
  await download(env);
  const [ready, dropped] = await inTurns([timed(start), timed(() => download(env))], ROUNDS, 0);
  const of = (rounds, key: string) => rounds.map((round) => round[key]);
  const seconds = (rounds, key: string, per = 1) => `${(median(of(rounds, key)) / per).toFixed(0)} s`;
  return atMost(
    2,
    `Time until ready at ${size}, to downloading the same lists`,
    of(ready, "seconds"),
    of(dropped, "seconds"),
    `${seconds(ready, "seconds")} against ${seconds(dropped, "seconds")}; CPU: slotkeeper ${seconds(ready, "cpuMs", 1000)}, the API server ${seconds(ready, "apiMs", 1000)}`,
  );
}
