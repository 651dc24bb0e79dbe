import { Api } from "../../kube/api.ts";
import { loadCredentials } from "../../kube/credentials.ts";
import { print, printable } from "../terminal.ts";
import { Cleanup } from "./cleanup.ts";

export interface CleanupFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
  readonly dryRun?: boolean;
  readonly scaleDown?: boolean;
  readonly removeRoles?: boolean;
}

export async function cleanup({
  kubeconfig,
  dryRun = false,
  scaleDown = false,
  removeRoles = false,
  ...flags
}: CleanupFlags): Promise<void> {
  const api = new Api(await loadCredentials(kubeconfig, flags.context));
  const namespace = flags.namespace ?? api.credentials.namespace ?? "default";
  let reports = 0;
  const report = (what: string, failure?: string): void => {
    reports++;
    if (failure === undefined) print(process.stdout, `${dryRun ? "Would remove" : "Removed"} ${printable(what)}\n`);
    else {
      print(process.stderr, `slotkeeper: could not remove ${printable(`${what}: ${failure}`)}\n`);
      process.exitCode = 1;
    }
  };
  await new Cleanup({ api, namespace, dryRun, scaleDown, removeRoles, report }).run();
  if (reports === 0)
    print(
      process.stdout,
      `Nothing to remove. The Secret and the Lease were looked for in ${JSON.stringify(namespace)}.\n`,
    );
  api.close();
}
