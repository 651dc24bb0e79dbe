// A process that sends its parent what a kubeconfig resolves to, or else why it does not, and ends.
import { loadCredentials } from "../../kube/credentials.ts";
import { messageOf } from "../../plumbing/errors.ts";
import type { Resolved } from "./credentials.ts";

async function read(kubeconfig: string | undefined): Promise<Resolved> {
  const credentials = await loadCredentials(kubeconfig);
  const options = await credentials.options();
  return {
    server: credentials.server.href,
    namespace: credentials.namespace,
    options: options.agent ? undefined : options,
  };
}

process.send?.(await read(process.argv[2]).catch(messageOf), () => process.exit());
