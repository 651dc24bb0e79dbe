import { fork } from "node:child_process";
import type { RequestOptions } from "node:https";
import type { Credentials } from "../../kube/api.ts";
import { loadCredentials, serviceAccount } from "../../kube/credentials.ts";
import { InputError } from "../../plumbing/errors.ts";

/** A proxy's agent cannot pass between processes, so `options` is absent if the kubeconfig names one. */
export interface Resolved {
  readonly server: string;
  readonly namespace: string | undefined;
  readonly options: RequestOptions | undefined;
}

function resolve(kubeconfig: string | undefined): Promise<Resolved> {
  return new Promise((resolve, reject) => {
    fork(new URL("read-kubeconfig.js", import.meta.url), kubeconfig ? [kubeconfig] : [], { serialization: "advanced" })
      .once("message", (answer: Resolved | string) =>
        typeof answer === "string" ? reject(new InputError(answer)) : resolve(answer),
      )
      .once("error", reject)
      .once("close", () => reject(new InputError("the process that reads the kubeconfig ended without an answer")));
  });
}

/** The library that reads kubeconfigs takes more memory than the whole watchdog, so it runs in a process that ends. */
export async function lightCredentials(kubeconfig: string | undefined): Promise<Credentials> {
  const own = kubeconfig || process.env.KUBECONFIG ? undefined : serviceAccount(process.env);
  if (own) return own;
  const { server, namespace, options } = await resolve(kubeconfig);
  if (!options) return loadCredentials(kubeconfig);
  const unused = [options];
  return {
    server: new URL(server),
    namespace,
    inCluster: false,
    lastsMs: Number.POSITIVE_INFINITY,
    options: async () => unused.pop() ?? (await resolve(kubeconfig)).options ?? {},
  };
}
