import { NONE } from "./fields.ts";
import { HOSTNAME } from "./labels.ts";
import { parseUnits } from "./quantity.ts";

/** What the autoscaler weighs of a pod, beside its placement, its CPU and its memory. */
export interface Demands {
  /** At most this much of each other resource. NaN if an amount is no quantity. */
  readonly resources: ReadonlyMap<string, number>;
  readonly claimsDevices: boolean;
  /** It must share a node with another pod. */
  readonly joinsPod: boolean;
  /** The keys of its required pod affinity, anti-affinity and spread, but for the hostname. */
  readonly topologyKeys: readonly string[];
  readonly hasPreferences: boolean;
}

export const NO_DEMANDS: Demands = {
  resources: new Map(),
  claimsDevices: false,
  joinsPod: false,
  topologyKeys: NONE,
  hasPreferences: false,
};

type Amounts = Readonly<Record<string, unknown>> | null;
type Keyed = { readonly topologyKey?: string | null; readonly whenUnsatisfiable?: string | null };
type Container = { readonly resources?: { readonly requests?: Amounts; readonly limits?: Amounts } | null };
type Preferring = { readonly preferredDuringSchedulingIgnoredDuringExecution?: readonly unknown[] | null };
type PodAffinity = Preferring & { readonly requiredDuringSchedulingIgnoredDuringExecution?: readonly Keyed[] | null };

interface Spec extends Container {
  readonly containers?: readonly Container[] | null;
  readonly initContainers?: readonly Container[] | null;
  readonly overhead?: Amounts;
  readonly resourceClaims?: readonly unknown[] | null;
  readonly topologySpreadConstraints?: readonly Keyed[] | null;
  readonly affinity?: {
    readonly nodeAffinity?: Preferring | null;
    readonly podAffinity?: PodAffinity | null;
    readonly podAntiAffinity?: PodAffinity | null;
  } | null;
}

/** Init containers are added to the rest, which can only make a type look less suitable than it is. */
function otherResources(spec: Spec): Map<string, number> {
  const totals = new Map<string, number>();
  const overhead: Container = { resources: { requests: spec.overhead } };
  for (const { resources } of [...(spec.initContainers ?? NONE), ...(spec.containers ?? NONE), spec, overhead]) {
    for (const [name, written] of Object.entries({ ...resources?.limits, ...resources?.requests })) {
      if (name === "cpu" || name === "memory" || written === undefined || written === null) continue;
      const amount = parseUnits(typeof written === "object" ? "" : String(written)) ?? Number.NaN;
      if (amount !== 0) totals.set(name, (totals.get(name) ?? 0) + amount);
    }
  }
  return totals;
}

export function demandsOf(spec: Spec): Demands {
  const { nodeAffinity, podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const spread = spec.topologySpreadConstraints ?? NONE;
  const requiredSpread = spread.filter(({ whenUnsatisfiable }) => whenUnsatisfiable !== "ScheduleAnyway");
  const joins = podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? NONE;
  const avoids = podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? NONE;
  const keys = new Set([...joins, ...avoids, ...requiredSpread].flatMap(({ topologyKey }) => topologyKey ?? NONE));
  keys.delete(HOSTNAME);
  const resources = otherResources(spec);
  return {
    resources: resources.size > 0 ? resources : NO_DEMANDS.resources,
    claimsDevices: Boolean(spec.resourceClaims?.length),
    joinsPod: joins.some(({ topologyKey }) => topologyKey === HOSTNAME),
    topologyKeys: keys.size > 0 ? [...keys] : NONE,
    hasPreferences:
      requiredSpread.length < spread.length ||
      [nodeAffinity, podAffinity, podAntiAffinity].some(
        (each) => each?.preferredDuringSchedulingIgnoredDuringExecution?.length,
      ),
  };
}
