import { addressCount, isNitro, podLimit } from "../../ec2/addresses.ts";
import { compileExpression } from "../../ec2/expression.ts";
import { LIGHT_MAX_PODS } from "../../ec2/kubelet.ts";
import type { Host } from "../../sizing/fit.ts";

const ADVICE = "vcpus > 30 ? 250 : 110";

/** The address ceiling in Karpenter's variables. Where the types lose different numbers of ENIs, all lose the most. */
function ceilingOf(hosts: readonly Host[], { network, type }: Host): string | undefined {
  const { cni, hostNetworkPods, efaOnlyEnis } = network;
  if (cni.mode === "auto-mode" || !Number.isFinite(addressCount(type, network))) return undefined;
  if (cni.mode === "overlay") return String(podLimit(type, network));
  const isVpc = cni.mode === "vpc-cni";
  const trunk = isVpc && cni.podEni && hosts.some((host) => host.type.branchEnis);
  const first = isVpc ? Number(cni.customNetworking || cni.excludePrimaryEni === true) : cni.firstInterfaceIndex;
  const lost = efaOnlyEnis + first + Number(trunk);
  const all = isVpc && cni.maxEni ? `min(default_enis, ${cni.maxEni})` : "default_enis";
  const old = [...new Set(hosts.flatMap((host) => (isNitro(host.type) ? [] : (host.type.name.split(".")[0] ?? ""))))];
  const sixteen = old.length > 0 ? `(instance_type.matches("^(${old.join("|")})[.]") ? 1 : 16)` : "16";
  const more = hostNetworkPods - (isVpc ? 0 : cni.reservedAddresses);
  const factors = [
    lost > 0 ? `(${all} - ${lost})` : all,
    "(ips_per_eni - 1)",
    ...(cni.prefixDelegation ? [sixteen] : []),
  ];
  return `${factors.join(" * ")}${more === 0 ? "" : ` ${more > 0 ? "+" : "-"} ${Math.abs(more)}`}`;
}

/** A maxPods that gives each type its own value. Undefined unless it is seen to suit every one. */
export function expressionFor(hosts: readonly Host[]): string | undefined {
  const [first] = hosts;
  if (!first || first.isWindows) return undefined;
  const terms = [ceilingOf(hosts, first), first.reservesForMaxPods && LIGHT_MAX_PODS];
  const expression = terms.reduceRight<string>((rest, term) => (term ? `min(${term}, ${rest})` : rest), ADVICE);
  const compiled = compileExpression(expression);
  const suits = ({ type, network }: Host): boolean => {
    const value = "formula" in compiled && compiled.formula(type, 0);
    return typeof value === "number" && value > 0 && value <= podLimit(type, network);
  };
  return hosts.every(suits) ? expression : undefined;
}
