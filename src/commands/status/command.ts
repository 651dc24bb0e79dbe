import { PatientApi } from "../../kube/api.ts";
import { loadCredentials } from "../../kube/credentials.ts";
import { NAME } from "../../kube/installation.ts";
import { checkReach } from "../../server/reach.ts";
import { print } from "../terminal.ts";
import { DEFAULT_PORT } from "./install.ts";
import { isReached, statusOf } from "./report.ts";
import { reachText, statusText } from "./text.ts";

export interface StatusFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
  readonly config?: string;
  readonly format: "text" | "json";
  readonly output?: "text" | "json";
  readonly reach?: boolean;
  readonly port?: number;
}

export async function status(node: string | undefined, flags: StatusFlags): Promise<void> {
  const api = new PatientApi(await loadCredentials(flags.kubeconfig, flags.context));
  function show(report: { readonly healthy: boolean | null }, text: string): void {
    print(process.stdout, (flags.output ?? flags.format) === "json" ? `${JSON.stringify(report, null, 2)}\n` : text);
    process.exitCode = report.healthy === null ? 2 : Number(!report.healthy);
  }
  try {
    if (flags.reach) {
      const reach = await checkReach(api, flags.namespace ?? NAME, flags.port ?? DEFAULT_PORT);
      const report = { healthy: isReached(reach), reach };
      show(report, reachText(reach));
    } else {
      const report = await statusOf(api, node, flags);
      show(report, statusText(report));
    }
  } finally {
    api.close();
  }
}
