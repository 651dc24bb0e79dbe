import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { CLI, IMAGE_ENV, type Result, type Rig } from "./rig.ts";

const NODES = Number(process.env.BENCH_NODES ?? 5000);
const MOST_MIB = 64;

/** Runs the watchdog through one sweep, and reads its peak from Linux. A probe in the process would add to that. */
async function oneSweep(args: string[], env: Record<string, string>) {
  const child = spawn(process.execPath, [CLI, "watchdog", ...args], {
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  try {
    let began = 0;
    for await (const line of createInterface({ input: child.stdout })) {
      const { msg, objects } = JSON.parse(line);
      if (msg.startsWith("no replica")) began = performance.now();
      if (msg.startsWith("could not") || msg === "no mark stands") throw new Error(line);
      if (msg !== "lifted marks") continue;
      const [, kiB] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"));
      return { miB: Number(kiB) / 1024, objects, seconds: (performance.now() - began) / 1000 };
    }
    throw new Error("the watchdog ended");
  } finally {
    if (child.kill()) await once(child, "exit");
  }
}

/** Every node bears every mark, and there is no Lease. */
export async function watchdog(rig: Rig): Promise<Result[]> {
  const { env, ask } = await rig.standInApi(NODES);
  await ask({ marked: true });
  const server = `https://${env.KUBERNETES_SERVICE_HOST}:${env.KUBERNETES_SERVICE_PORT}`;
  const kubeconfig = rig.write("kubeconfig", {
    clusters: [{ name: "bench", cluster: { server, "certificate-authority": rig.certificate.certFile } }],
    users: [{ name: "bench", user: { token: "none" } }],
    contexts: [{ name: "bench", context: { cluster: "bench", user: "bench" } }],
    "current-context": "bench",
  });
  const ways = {
    "as the chart runs it": oneSweep([], { ...IMAGE_ENV, ...env }),
    "with a kubeconfig and no settings": oneSweep(["--kubeconfig", kubeconfig], {}),
  };
  return Promise.all(
    Object.entries(ways).map(async ([way, run]) => {
      const { miB, objects, seconds } = await run;
      return {
        measure: `Peak memory of the watchdog at ${NODES.toLocaleString("en")} nodes, ${way}`,
        figure: `${miB.toFixed(1)} MiB`,
        target: `${MOST_MIB} MiB`,
        met: miB < MOST_MIB,
        detail: `${objects} objects lifted in ${seconds.toFixed(0)} s`,
      };
    }),
  );
}
