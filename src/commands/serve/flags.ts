import { isIP } from "node:net";
import { InputError } from "../../plumbing/errors.ts";

export interface ServeFlags {
  readonly kubeconfig?: string;
  readonly snapshot?: readonly string[];
  readonly config?: string;
  readonly host?: string;
  readonly port: number;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly clientCa?: string;
  readonly leaderElect?: boolean;
  readonly advertiseAddress?: string;
  readonly namespace?: string;
}

export function checkFlags({ tlsCert, tlsKey, advertiseAddress }: ServeFlags): void {
  if (!tlsCert !== !tlsKey) throw new InputError("--tls-cert and --tls-key go together");
  if (advertiseAddress !== undefined && !isIP(advertiseAddress)) {
    throw new InputError(`--advertise-address ${JSON.stringify(advertiseAddress)} is not an IP address`);
  }
}
