import { readFileSync } from "node:fs";
import type { Catalog } from "../../ec2/catalog.ts";
import { advisedMaxPods, scriptLimit } from "../../ec2/kubelet.ts";
import { InputError } from "../../plumbing/errors.ts";
import { didYouMean } from "../../plumbing/text.ts";

/** The flags of AWS's max-pods-calculator.sh. */
export interface ScriptFlags {
  readonly instanceType?: string;
  readonly instanceTypeFromImds?: boolean;
  readonly cniVersion?: string;
  readonly cniCustomNetworkingEnabled?: boolean;
  readonly cniPrefixDelegationEnabled?: boolean;
  readonly cniMaxEni?: number;
  readonly showMaxAllowed?: boolean;
}

export const SCRIPT_FLAG = /^(instanceType|cni[A-Z]|showMaxAllowed)/;

/** A Nitro instance's firmware states its type, which spares a call to the metadata service. */
const PRODUCT_NAME = "/sys/devices/virtual/dmi/id/product_name";

export function ownInstanceType(catalog: Catalog, file = PRODUCT_NAME): string {
  let name = "";
  try {
    name = readFileSync(file, "utf8").trim();
  } catch {
    // Not Linux, or no firmware tables: the same answer as for a machine that is no instance.
  }
  if (!catalog.has(name)) throw new InputError(`${file} names no known instance type. Pass --instance-type.`);
  return name;
}

/** The one number that the script prints. */
export function scriptAnswer(flags: ScriptFlags, catalog: Catalog): number {
  const name = flags.instanceTypeFromImds ? ownInstanceType(catalog) : flags.instanceType;
  if (name === undefined) throw new InputError("max-pods-calculator.sh's flags need --instance-type");
  const type = catalog.get(name);
  if (!type) throw new InputError(`unknown instance type ${JSON.stringify(name)}.${didYouMean(name, catalog.keys())}`);
  // The script insists on a version. Without one, any that is still supported has prefixes.
  const version = /^v?(\d+)\.(\d+)/.exec(flags.cniVersion ?? "1.9");
  if (!version)
    throw new InputError(`--cni-version ${JSON.stringify(flags.cniVersion)} is not a version such as 1.19.2`);

  const limit = scriptLimit(type, {
    cniVersion: [Number(version[1]), Number(version[2])],
    customNetworking: flags.cniCustomNetworkingEnabled ?? false,
    prefixDelegation: flags.cniPrefixDelegationEnabled ?? false,
    maxEni: flags.cniMaxEni,
  });
  if (flags.showMaxAllowed) return limit;
  if (type.vcpus === undefined && limit > advisedMaxPods(type)) {
    throw new InputError(
      `the vCPUs of ${name} are unknown. Add them under instanceTypes in the config, or pass --show-max-allowed.`,
    );
  }
  return Math.min(limit, advisedMaxPods(type));
}
